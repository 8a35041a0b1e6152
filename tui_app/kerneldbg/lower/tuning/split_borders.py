from collections.abc import Iterator
from dataclasses import dataclass, replace

from kerneldbg.ir.indexes import Linear, Ranges, is_static
from kerneldbg.ir.loops import Block, For, If, Kernel, accesses
from kerneldbg.ir.nodes import Lanes, Node, Op, Read, op, variables
from kerneldbg.lower.base import Pass
from kerneldbg.lower.tuning.nests import conjunction, loops_in, map_accesses, tests

_TILES = ("rows", "columns", "vectors")


@dataclass(frozen=True)
class SplitBorders(Pass):
    """Gives the interior, where no read reaches padding and no tile overhangs, code with no tests.

    for k < 3: A[i + k] if i + k < 9 else 0   ->   if i < 7: (for k < 3: A[i + k]) else: as before
    """

    name = "split-borders"

    def apply(self, kernel: Kernel) -> Kernel:
        return kernel.map(lambda nest: replace(nest, body=_split(nest.body, nest.ranges)))


def _steps_over_tiles(loop: For) -> bool:
    return loop.role in _TILES or (loop.spans_box and loop.role != "rest")


def _split(block: Block, ranges: Ranges) -> Block:
    result = []
    for statement in block:
        if isinstance(statement, For):
            inside, inner = statement.inside(ranges), loops_in(statement.body)
            if any(map(_steps_over_tiles, inner)):
                statement = replace(statement, body=_split(statement.body, inside))
            elif _steps_over_tiles(statement) and (inner or statement.step > 1):
                statement = replace(statement, body=_two_versions(statement.body, inside))
        result.append(statement)
    return tuple(result)


def _masks(block: Block, ranges: Ranges) -> Iterator[tuple[Node, Ranges]]:
    for statement in block:
        yield from ((test, ranges) for access in accesses(statement) for test in tests(access.mask))
        for inner in statement.blocks:
            yield from _masks(
                inner, statement.inside(ranges) if isinstance(statement, For) else ranges
            )


def _throughout(test: Node, inner: set[str], ranges: Ranges) -> tuple[Linear, bool] | None:
    """A form in the outer variables alone, and whether the test holds where that is negative."""
    if not (isinstance(test, Op) and test.name in ("lt", "ge")):
        return None
    form = Linear.of(test.args[0] - test.args[1])
    varying = {
        a: s for a, s in form.strides.items() if isinstance(a, Lanes) or variables(a) & inner
    }
    outer = Linear(dict(varying), 0) * -1 + form
    worst = Linear(varying).interval(ranges)[test.name == "lt"]
    return (
        (outer + Linear({}, worst), test.name == "lt")
        if all(map(is_static, outer.strides))
        else None
    )


def _two_versions(body: Block, ranges: Ranges) -> Block:
    inner = {loop.name for loop in loops_in(body)}
    conditions: dict[Node, None] = {}
    settled, unsettled = set(), set()
    for test, scope in _masks(body, ranges):
        if found := _throughout(test, inner, scope):
            form, below = found
            low, high = form.interval(ranges)
            if low < 0 if below else high >= 0:
                settled.add(test)
                if high >= 0 if below else low < 0:
                    conditions[
                        op("lt" if below else "ge", Linear(form.strides).node(), -form.constant)
                    ] = None
                continue
        unsettled.add(test)
    settled -= unsettled

    def unmasked(read: Read) -> Read:
        return replace(
            read, mask=conjunction(test for test in tests(read.mask) if test not in settled)
        )

    interior = map_accesses(body, unmasked)
    condition = conjunction(conditions)
    return interior if condition is None else (If(condition, interior, body),)
