"""The `affine` dialect."""

import functools
import re
from collections.abc import Sequence
from itertools import islice

from kerneldbg.ir.nodes import Node, index, op
from kerneldbg.mlir.affine import parse_map
from kerneldbg.mlir.attributes import attribute
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.tokens import Group, Piece, parameters, prefixed, spell
from kerneldbg.ops.positions import every
from kerneldbg.translate.running.machine import TRANSLATIONS, Machine, Results, translates
from kerneldbg.translate.running.operands import listed, mixed
from kerneldbg.translate.running.ops.atomics import combiner, identity
from kerneldbg.translate.running.ops.scf import choose, counted, grid
from kerneldbg.translate.running.slots import Slots
from kerneldbg.translate.running.values import ONE, ZERO, Value, product, scalar
from kerneldbg.translate.scalars import format_of, formula
from kerneldbg.translate.windows import integers

_SET = re.compile(r"affine_set<(.*?):\s*\((.*)\)>", re.S)


def _extreme(kind: str, nodes: Sequence[Node]) -> Node:
    return functools.reduce(lambda left, right: op(kind, left, right), nodes)


@translates("affine.apply", "affine.min", "affine.max")
def _apply(_: Machine, operation: Operation, args: list[Value]) -> Results:
    return _extreme(operation.name[-3:], operation.attributes["map"]([*map(scalar, args)]))


def _bound(machine: Machine, operation: Operation, kind: str, pieces: Sequence[Piece]) -> Node:
    """`4`, `%n` or `min #map(%i)[%n]`"""
    if pieces[0] == kind:
        pieces = pieces[1:]
    values = [scalar(machine.value(name)) for name in prefixed(pieces)]
    if str(pieces[0])[0] == "%":
        return values[0]
    written = attribute(pieces[:1], operation.attributes["aliases"])
    return index(written) if isinstance(written, int) else _extreme(kind, written(values))


@translates("affine.for")
def _for(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    pieces, attributes = operation.pieces, operation.attributes
    initial = args[len(args) - len(operation.results) :]
    if operation.generic:
        lower, upper = attributes["lowerBoundMap"], attributes["upperBoundMap"]
        given = [*map(scalar, args[: len(args) - len(initial)])]
        count = len(lower.dimensions + lower.symbols)
        step = attributes["step"]
        start, stop = _extreme("max", lower(given[:count])), _extreme("min", upper(given[count:]))
    else:
        to = pieces.index("to")
        end = next((n for n, p in enumerate(pieces) if p in ("step", "iter_args")), len(pieces))
        start = _bound(machine, operation, "max", pieces[2:to])
        stop = _bound(machine, operation, "min", pieces[to + 1 : end])
        step = int(str(pieces[end + 1])) if "step" in pieces else 1
    return counted(machine, operation, [start, stop, index(step)], initial)


@translates("affine.if")
def _if(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    written = operation.attributes["condition" if operation.generic else "map"]
    head, constraints = _SET.findall(str(written))[0]
    tests = []
    for constraint in parameters(constraints):
        left, relation, right = re.split("([<>=]=)", constraint)
        sides = parse_map(f"{head} -> ({left}, {right})")([*map(scalar, args)])
        tests.append(op({">=": "ge", "<=": "le", "==": "eq"}[relation], *sides))
    holds = machine.let(every(tests))
    return choose(machine, operation, [(holds, 0), (holds ^ True, 1)])


def _written(machine: Machine, pieces: Sequence[Piece]) -> list[Node]:
    """`%i + 1, symbol(%n)`"""
    values = prefixed(pieces)
    names = [f"d{n}" for n in range(len(values))]
    text = re.sub(r"%[\w$.#-]+", "{}", spell(pieces).replace("symbol", "")).format(*names)
    return parse_map(f"({', '.join(names)}) -> ({text})")(
        [scalar(machine.value(v)) for v in values]
    )


def _listed(bound: Sequence[Piece], kind: str) -> Sequence[Piece]:
    """`%i + 1` or `min(%i + 1, 8)`"""
    return bound[-1].pieces if bound[0] == kind and isinstance(bound[-1], Group) else bound


def _parallel_bounds(machine: Machine, operation: Operation, args: list[Value]) -> list[list[Node]]:
    """The starts, the stops and the steps."""
    bounds, given = [], map(scalar, args)
    for end, word, kind in (("lower", "=", "max"), ("upper", "to", "min")):
        if written := operation.clause(word):
            groups = [_written(machine, _listed(each, kind)) for each in written.items]
        else:
            ends = operation.attributes[f"{end}BoundsMap"]
            results = iter(ends([next(given) for _ in ends.dimensions + ends.symbols]))
            groups = [[*islice(results, n)] for n in integers(operation, f"{end}BoundsGroups")]
        bounds.append([_extreme(kind, each) for each in groups])
    steps = listed(machine, operation.clause("step")) or map(index, integers(operation, "steps"))
    return [*bounds, [*steps] or [ONE] * len(bounds[0])]


@translates("affine.parallel")
def _parallel(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    kinds = operation.attributes.get("reductions", [])
    if written := operation.clause("reduce"):
        kinds = [each[0] for each in written.items]
    names = [*map(combiner, kinds)]
    totals = Slots(machine)
    pairs = zip(names, operation.result_types, strict=True)
    totals.write([identity(name, format_of(declared)) for name, declared in pairs])
    with grid(machine, _parallel_bounds(machine, operation, args)) as ids:
        terms = zip(names, totals.read(), machine.region(operation, ids), strict=True)
        totals.write([machine.let(formula(name, scalar(a), scalar(b))) for name, a, b in terms])
    return totals.read()


@translates("affine.load", "affine.store", "affine.vector_load", "affine.vector_store")
def _access(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    """As the op that takes plain indexes."""
    verb = "store" if operation.name.endswith("store") else "load"
    # The indexes follow the memref, and a store has its value before that.
    count = 2 if verb == "store" else 1
    if operation.generic:
        at = operation.attributes["map"]([*map(scalar, args[count:])])
    else:
        at = _written(machine, operation.groups("[")[0].pieces)
    dialect = "vector" if "vector" in operation.name else "memref"
    return TRANSLATIONS[f"{dialect}.{verb}"](machine, operation, [*args[:count], *at])


def _basis(machine: Machine, operation: Operation, dynamic: list[Value], rank: int) -> list[Node]:
    """Without the outermost size, which is only a promise."""
    if not operation.generic:
        sizes = listed(machine, operation.clause("into") or operation.clause("by"))
    elif "static_basis" in operation.attributes:
        sizes = mixed(integers(operation, "static_basis"), iter(dynamic))
    else:
        sizes = [*map(scalar, dynamic)]
    return sizes[len(sizes) - rank + 1 :]


@translates("affine.delinearize_index")
def _delinearize(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    basis = _basis(machine, operation, args[1:], len(operation.results))
    quotients = [scalar(args[0]) // product(basis[n:]) for n in range(len(basis) + 1)]
    return [quotients[0], *(each % size for each, size in zip(quotients[1:], basis, strict=True))]


@translates("affine.linearize_index")
def _linearize(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    segments = integers(operation, "operandSegmentSizes")
    rank = segments[0] if segments else len(operation.groups("[")[0].items)
    basis = _basis(machine, operation, args[rank:], rank)
    return sum((scalar(args[n]) * product(basis[n:]) for n in range(rank)), ZERO)
