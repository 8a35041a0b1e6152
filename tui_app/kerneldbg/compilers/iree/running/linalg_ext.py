"""IREE's sorts, scans, scatters and gathers, on tensors or on memrefs."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.nodes import Node, index, op
from kerneldbg.ir.numbers import INDEX
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.tokens import spell
from kerneldbg.ops.positions import every, within
from kerneldbg.translate.formulas import convert
from kerneldbg.translate.running.machine import Machine, Results, translates
from kerneldbg.translate.running.ops.linalg import destination, results_of
from kerneldbg.translate.running.risks import INDEXED_BY_DATA
from kerneldbg.translate.running.values import ZERO, Shaped, Value, scalar, shaped

INDEXED_BY_DATA.update(f"iree_linalg_ext.{each}" for each in ("scatter", "gather", "sort"))


def along(view: Shaped, axis: int) -> Shaped:
    """With that axis last."""
    return view.axes([*(n for n in range(view.rank) if n != axis), axis])


@translates("iree_linalg_ext.sort")
def _sort(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    """By insertion, which keeps equal elements in order. An older spelling has no `ins`."""
    count = len(operation.regions[0][0].arguments) // 2
    targets = [destination(machine, each) for each in args[-count:]]
    for source, target in zip(args[:-count], targets, strict=False):
        machine.copy(shaped(source), target)
    views = [along(each, operation.number("dimension")) for each in targets]

    def precedes(first: Sequence[Node], second: Sequence[Node]) -> Node:
        pairs = zip(first, second, strict=True)
        return scalar(machine.region(operation, [each for pair in pairs for each in pair])[0])

    with machine.loops(views[0].sizes) as (*row, last), machine.loop(0, last) as step:
        here, before = [*row, last - step], [*row, last - step - 1]
        later, earlier = ([machine.let(view[at]) for view in views] for at in (here, before))
        # A comparison such as `<=` holds both ways between equals.
        with machine.when(precedes(later, earlier) & (precedes(earlier, later) ^ True)):
            for view, one, other in zip(views, later, earlier, strict=True):
                machine.store(view[before], one)
                machine.store(view[here], other)
    if machine.builder.keeps_poison:
        _require_order(machine, views, precedes)
    return results_of(*targets)


def _require_order(
    machine: Machine, views: Sequence[Shaped], precedes: Callable[[list[Node], list[Node]], Node]
) -> None:
    """Unless the comparison is a weak order, each algorithm has its own answer.

    It is one if no sorted pair is reversed, and neighbours that tie compare alike with all else.
    Under a plain `<`, a NaN breaks that.
    """
    *rows, length = views[0].sizes
    with machine.loops([*rows, length - 1, length]) as (*row, n, k):
        one, next_, third = ([machine.let(v[[*row, at]]) for v in views] for at in (n, n + 1, k))
        apart, first, second = (
            precedes(a, b) ^ precedes(b, a) for a, b in ((one, next_), (one, third), (next_, third))
        )
        is_reversed = op("gt", k, n) & first & precedes(third, one)
        is_broken = is_reversed | ((apart ^ True) & (first ^ second))
        machine.assume(is_broken ^ True)


@translates("iree_linalg_ext.scan")
def _scan(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    """One that is not inclusive starts from its accumulator, and lags by an element."""
    clause = operation.clause("inclusive")
    inclusive = spell(clause.pieces) == "true" if clause else operation.attributes["inclusive"]
    lag = 0 if inclusive else 1
    result, total = (destination(machine, each) for each in args[1:])
    source, sums = (along(e, operation.number("dimension")) for e in (shaped(args[0]), result))
    with machine.loops(source.sizes) as (*row, n):
        with machine.when(op("eq", n, 0)):
            machine.store(sums[[*row, n]], total[row] if lag else source[[*row, n]])
        with machine.when(op("gt", n, 0)):
            (value,) = machine.region(operation, [sums[[*row, n - 1]], source[[*row, n - lag]]])
            machine.store(sums[[*row, n]], scalar(value))
            machine.store(total[row], scalar(value))
    return results_of(result, total)


@contextlib.contextmanager
def _indexed(
    machine: Machine, operation: Operation, slices: Shaped, indices: Shaped, whole: Shaped
) -> Iterator[tuple[list[Node], list[Node]]]:
    """Over each element of `slices`, with its place in `whole`. One outside is undefined."""
    axes = operation.attributes["dimension_map"]
    batch = slices.rank - whole.rank + len(axes)
    if slices.sizes[:batch] != indices.sizes[:batch] and indices.rank <= batch:
        # Older versions let a slice extend along the axes that are indexed.
        batch = indices.rank - 1
    with machine.loops(slices.sizes) as at:
        place = [*[ZERO] * (whole.rank - slices.rank + batch), *at[batch:]]
        for n, axis in enumerate(axes):
            start = indices[[*at[:batch], index(n)][: indices.rank]]
            place[axis] = machine.let(place[axis] + convert(start, INDEX))
        machine.require_inside(whole, place)
        pairs = zip(place, whole.sizes, strict=True)
        with machine.when(every([within(n, size) for n, size in pairs])):
            yield at, place


def _unmasked(args: Sequence[Value]) -> list[Shaped]:
    if len(args) != 3:
        raise NotRunnableError("we do not know what its further operands mean")
    return [*map(shaped, args)]


@translates("iree_linalg_ext.scatter")
def _scatter(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    updates, indices, original = _unmasked(args)
    result = destination(machine, original)
    with _indexed(machine, operation, updates, indices, result) as (at, place):
        (value,) = machine.region(operation, [updates[at], result[place]])
        machine.store(result[place], scalar(value))
    return results_of(result)


@translates("iree_linalg_ext.gather")
def _gather(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    source, indices, output = _unmasked(args)
    result = destination(machine, output)
    with _indexed(machine, operation, result, indices, source) as (at, place):
        value = source[place]
        (combined,) = machine.region(operation, [value, result[at]]) or [value]
        machine.store(result[at], scalar(combined))
    return results_of(result)
