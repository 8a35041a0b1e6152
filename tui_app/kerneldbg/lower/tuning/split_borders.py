from collections.abc import Iterator
from dataclasses import dataclass, replace

from kerneldbg.ir.indexes import Linear, Ranges, interval, is_static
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


def _throughout(test: Node, inner: set[str], ranges: Ranges) -> Node | None:
    """A test of the outer variables alone, under which `test` holds in all of the inner loops."""
    if not (isinstance(test, Op) and test.name in ("lt", "ge")):
        return None
    form = Linear.of(test.args[0] - test.args[1])
    varying, outer = {}, {}
    for atom, stride in form.strides.items():
        if isinstance(atom, Lanes) or variables(atom) & inner:
            varying[atom] = stride
        else:
            outer[atom] = stride
    if not all(map(is_static, outer)):
        return None
    low, high = Linear(varying, form.constant).interval(ranges)
    worst = high if test.name == "lt" else low
    return op(test.name, Linear(outer).node(), -worst)


def _outcomes(test: Node, ranges: Ranges) -> tuple[bool, bool]:
    """Whether a test that `_throughout` made can hold, and whether it can fail."""
    assert isinstance(test, Op)
    low, high = interval(test.args[0] - test.args[1], ranges)
    return (low < 0, high >= 0) if test.name == "lt" else (high >= 0, low < 0)


def _two_versions(body: Block, ranges: Ranges) -> Block:
    inner = {loop.name for loop in loops_in(body)}
    conditions: list[Node] = []
    settled, unsettled = set(), set()
    for test, scope in _masks(body, ranges):
        if outer := _throughout(test, inner, scope):
            can_hold, can_fail = _outcomes(outer, ranges)
            if can_hold:
                settled.add(test)
                if can_fail:
                    conditions.append(outer)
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
