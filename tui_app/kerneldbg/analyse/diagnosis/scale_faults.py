"""The ways in which a block's scale goes wrong, as changes to a formula."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from kerneldbg.analyse.diagnosis.conversion_faults import Fault
from kerneldbg.analyse.diagnosis.misreading import (
    MOST_TENSORS,
    alone_then_together,
    flattened,
    moved,
    stored_at,
)
from kerneldbg.analyse.diagnosis.scales import Scale, scales
from kerneldbg.ir.nodes import Const, Node, Op, Read, cast, index, op, transform, walk
from kerneldbg.ir.numbers import F32
from kerneldbg.ir.program import Compute, Program, Tensor
from kerneldbg.phrases import listed

# From the right block and the number of blocks, to the block whose scale is taken. A kernel that
# steps past the end may wrap, stop, or run on into the next row, and each gets the same words.
_BLOCKS: list[tuple[str, Callable[[Node, int], Node]]] = [
    ("the next block's", lambda block, count: (block + 1) % count),
    ("the next block's", lambda block, count: op("min", block + 1, count - 1)),
    ("the next block's", lambda block, _: block + 1),
    ("the previous block's", lambda block, count: (block - 1) % count),
    ("the previous block's", lambda block, _: op("max", block - 1, 0)),
    ("the previous block's", lambda block, _: block - 1),
    ("the first block's", lambda *_: index(0)),
    ("the last block's", lambda _, count: index(count - 1)),
    ("that of the other block of its pair", lambda block, _: block ^ 1),
    ("that of the block as far from the other end", lambda block, count: index(count - 1) - block),
    ("that of a block twice as long", lambda block, _: block // 2),
    ("that of the first block of its pair", lambda block, _: block // 2 * 2),
]
# The same, from the element's own place and the length of a block.
_ELEMENTS: list[tuple[str, Callable[[Node, int, int], Node]]] = [
    ("that of a block half as long", lambda at, length, count: at * 2 // length % count),
    ("that of a block half as long", lambda at, n, count: op("min", at * 2 // n, count - 1)),
    ("one of the scales in turn: they are tiled, not repeated", lambda at, _, count: at % count),
    *(
        (f"that of a block which starts one element {when}", choose)
        for when, choose in (
            ("early", lambda at, length, count: op("min", (at + 1) // length, count - 1)),
            ("early", lambda at, length, count: (at + 1) // length % count),
            ("late", lambda at, length, _: op("max", at - 1, 0) // length),
        )
    ),
]
# A bias that is one out, or an element format's largest exponent that was forgotten.
_POWERS = [sign * power for power in (1, 2, 3, 4, 7, 8, 15) for sign in (1, -1)]


def scale_faults(program: Program) -> Iterator[Fault]:
    found = scales(program)

    def changed(chosen: Sequence[Scale], change: Callable[[Scale], Node]) -> Program:
        def visit(tensor: Compute) -> Compute:
            wrong = {each.factor: change(each) for each in chosen if each.user == tensor.name}
            return replace(tensor, body=transform(tensor.body, lambda n: wrong.get(n, n)))

        return program.map_computes(visit)

    for names in alone_then_together([*dict.fromkeys(each.tensor.name for each in found)]):
        chosen, own = [each for each in found if each.tensor.name in names], listed(names)
        for words, choose in _wrong_reads(chosen[0]):
            formula = partial(changed, chosen, partial(_taking, choose))
            yield Fault(f"the wrong block's scale: from {own}, {words}", formula=formula)
        for power in _POWERS:
            formula = partial(changed, chosen, partial(lambda n, s: _times(s.factor, n), power))
            yield Fault(f"{_off_by(power, own)} where it is used", formula=formula)
    computed = {e.tensor.name: e.tensor for e in found if isinstance(e.tensor, Compute)}
    computed |= {each.name: each for each in program.computes if _makes_scale(each)}
    for tensor in [*computed.values()][:MOST_TENSORS]:
        for power in _POWERS if tensor.type.is_float else ():
            formula = partial(_rescaled, program, tensor, power)
            yield Fault(f"{_off_by(power, tensor.name)} where it is computed", formula=formula)


def _makes_scale(tensor: Compute) -> bool:
    body = tensor.body
    return not body.type.has_zero and isinstance(body, Op) and body.name != "bitcast"


def _off_by(power: int, name: str) -> str:
    size = f"{2 ** abs(power):,} times too {'large' if power > 0 else 'small'}"
    return f"a scale is off by a power of two: {name} is {size}"


def _times(value: Node, power: int) -> Node:
    if isinstance(value, Op) and value.name in ("cast", "saturate") and value.type.is_narrow:
        return value.with_children((_times(value.args[0], power),))
    wide = value if value.type.is_float and not value.type.is_narrow else cast(value, F32)
    return cast(wide * 2.0**power, value.type)


def _rescaled(program: Program, tensor: Compute, power: int) -> Program:
    wrong = replace(tensor, body=_times(tensor.body, power))
    return program.map(lambda each: wrong if each is tensor else each)


def _taking(choose: Callable[[Read, Tensor], Read], scale: Scale) -> Node:
    return transform(scale.spelled, lambda n: choose(n, scale.tensor) if n == scale.read else n)


def _wrong_reads(like: Scale) -> Iterator[tuple[str, Callable[[Read, Tensor], Read]]]:
    """Axes count from the last, so that a fault can apply to scales of different ranks."""

    def along(axis: int, choose: Callable[[Node, int], Node], read: Read, tensor: Tensor) -> Read:
        if len(tensor.axes) < -axis:
            return read
        astray = moved(read, axis, tensor, lambda block: choose(block, tensor.shape[axis]))
        return stored_at(flattened(astray.indexes, tensor), tensor)

    def by_element(choose: Callable[[Node, int, int], Node], block: Node, count: int) -> Node:
        match next((e for e in walk(block) if isinstance(e, Op) and e.name == "floordiv"), None):
            case Op(args=(at, Const(value=length))):
                return choose(at, int(length), count)
        return block

    def transposed(read: Read, tensor: Tensor) -> Read:
        if len(tensor.axes) < 2:
            return read
        (*outer, row, column), (*others, rows, columns) = read.indexes, tensor.axes
        turned = replace(tensor, axes=(*others, columns, rows))
        return stored_at(flattened((*outer, column, row), turned), tensor)

    rank = len(like.tensor.axes)
    choices: list[tuple[str, Callable[[Node, int], Node]]]
    choices = [*_BLOCKS, *((words, partial(by_element, choose)) for words, choose in _ELEMENTS)]
    for axis in range(-1, -rank - 1, -1):
        where = f"along axis {rank + axis}, " * (rank > 1)
        for words, choose in choices if like.tensor.shape[axis] > 1 else ():
            yield f"{where}each value takes {words}", partial(along, axis, choose)
    yield "the scales are read as if its last two axes were swapped", transposed
