"""The ways in which quantised kernels go wrong round their conversions, as changes to a formula."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from kerneldbg.analyse.faults import Fault
from kerneldbg.analyse.scales import Scale, scales
from kerneldbg.ir.nodes import Const, Node, Op, Read, cast, index, op, transform, walk
from kerneldbg.ir.numbers import F32, I32, Format, integer
from kerneldbg.ir.program import Compute, Constant, Input, Program, Tensor
from kerneldbg.phrases import listed

# Each of these is tried on so many tensors at most, since a model may have hundreds.
MOST_TENSORS = 8
NIBBLE = 4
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
_INTEGER_ROUNDINGS: dict[str, Callable[[Node], Node]] = {
    "ties go away from zero, not to even": lambda x: op("round", x),
    "ties go up, not to even": lambda x: op("floor", x + 0.5),
    "towards zero, not to nearest even": lambda x: op("trunc", x),
    "down, not to nearest even": lambda x: op("floor", x),
}


def is_quantised(program: Program) -> bool:
    """Whether it has values of less than a byte, by their type or by the shifts that part them."""
    return any(each.type.is_sub_byte for each in program.tensors) or any(
        node.type.is_sub_byte or _parts_nibbles(node) for node in program.nodes()
    )


def _parts_nibbles(node: Node) -> bool:
    return isinstance(node, Op) and node.name == "and" and Const(node.type, 15) in node.args


def block_faults(program: Program) -> Iterator[Fault]:
    if quantised := is_quantised(program):
        yield from _nibble_faults(program)
        yield from _integer_faults(program)
    if quantised or any(node.type.is_float and node.type.size == 1 for node in program.nodes()):
        yield from _scale_faults(program)


def _flat(indexes: Sequence[Node], tensor: Tensor) -> Node:
    flat = index(0)
    for at, axis in zip(indexes, tensor.axes, strict=True):
        flat = flat * axis.extent + (at - axis.start)
    return flat


def _stored_at(flat: Node, tensor: Tensor) -> Read:
    """Beyond the last element, it is zero."""
    steps = (flat // max(math.prod(tensor.shape[n + 1 :]), 1) for n in range(len(tensor.axes)))
    return tensor[
        (
            (at % axis.extent if number else at) + axis.start
            for number, (at, axis) in enumerate(zip(steps, tensor.axes, strict=True))
        )
    ]


def _moved(read: Read, number: int, tensor: Tensor, move: Callable[[Node], Node]) -> Read:
    indexes, start = list(read.indexes), tensor.axes[number].start
    indexes[number] = move(indexes[number] - start if start else indexes[number]) + start
    return replace(read, indexes=tuple(indexes))


def _swapped_in_memory(read: Read, tensor: Tensor) -> Node:
    if tensor.type.bits == NIBBLE:
        return _stored_at(_flat(read.indexes, tensor) ^ 1, tensor)
    word = cast(read, integer(read.type.bits, signed=False), "bitcast")
    low = int("0F" * read.type.size, 16)
    return cast((word & low) << NIBBLE | word >> NIBBLE & low, read.type, "bitcast")


def _swapped_in_rows(read: Read, tensor: Tensor, axis: int = -1) -> Node:
    """Where each row starts a new byte, or where a byte holds neighbours along another axis."""
    if tensor.type.bits != NIBBLE or len(tensor.axes) < -axis:
        return read
    return _moved(read, axis, tensor, lambda at: at ^ 1)


def _nibble_faults(program: Program) -> Iterator[Fault]:
    def may_pack(tensor: Tensor) -> bool:
        is_word = tensor.type.kind in ("signed", "unsigned") and tensor.type.size <= 4
        return bool(tensor.axes) and (tensor.type.bits == NIBBLE or is_word)

    def misread(names: Sequence[str], swap: Callable[[Read, Tensor], Node]) -> Program:
        return program.transform(
            lambda n: swap(n, program[n.tensor]) if isinstance(n, Read) and n.tensor in names else n
        )

    def miswritten(output: Tensor, swap: Callable[[Read, Tensor], Node]) -> Program:
        right = replace(output, name=f"{output.name} unswapped")
        renamed = program.map(lambda each: right if each is output else each).transform(
            lambda n: (
                replace(n, tensor=right.name)
                if isinstance(n, Read) and n.tensor == output.name
                else n
            )
        )
        swapped = Compute(output.name, output.type, output.axes, swap(right.element, right))
        return replace(renamed, tensors=(*renamed.tensors, swapped))

    stored = [t.name for t in program.tensors if isinstance(t, Input | Constant) and may_pack(t)]
    for swap in (_swapped_in_memory, _swapped_in_rows, partial(_swapped_in_rows, axis=-2)):
        for names in _alone_then_together(stored):
            words = f"each byte of {listed(names)} is read with its halves exchanged"
            yield Fault(f"nibbles swapped: {words}", formula=partial(misread, names, swap))
        for each in program.results:
            if isinstance(each, Compute) and may_pack(each):
                words = f"each byte of {each.name} is written with its halves exchanged"
                yield Fault(f"nibbles swapped: {words}", formula=partial(miswritten, each, swap))


def _alone_then_together(names: Sequence[str]) -> list[Sequence[str]]:
    return [*([each] for each in names[:MOST_TENSORS]), *([names] if names[1:] else [])]


def _integer_faults(program: Program) -> Iterator[Fault]:
    def fault(words: str, own: Format, nodes: list[Op], wrong: Callable[[Node], Node]) -> Fault:
        """`wrong` takes the operand of each of `nodes` to what stands in its place."""

        def rule(node: Node) -> Node:
            return cast(wrong(node.children[0]), node.type) if node in nodes else node

        return Fault(words, own, formula=partial(program.transform, rule))

    ops = [each for each in program.nodes() if isinstance(each, Op)]
    casts = [each for each in ops if each.name == "cast"]
    ties = [each for each in ops if each.name == "roundeven"]
    types = (each.type for node in casts for each in (node, *node.args))
    for own in dict.fromkeys(each for each in types if each.is_sub_byte and not each.is_float):
        other, half = integer(own.bits, not own.is_signed), own.sign_mask
        if read := [each for each in casts if each.args[0].type == own]:
            as_other = partial(cast, target=other, how="bitcast")
            how = "is not sign-extended" if own.is_signed else "is sign-extended"
            yield fault(f"{own} {how}: it is read as {other}", own, read, as_other)
            offset = partial(_offset, integer(own.bits, signed=False), half)
            yield fault(f"{own} is read as a code with an offset of {half}", own, read, offset)
        if written := [each for each in casts if each.type == own]:
            start = f"conversion to {own}"
            yield fault(f"{start} wraps, and does not saturate", own, written, _through_i32)
            if own.is_signed:
                floor = partial(op, "max", Const(F32, -own.largest))
                clamp = partial(lambda limit, x: limit(cast(x, F32)), floor)
                words = f"{start} saturates at {-own.largest}, not {own.lowest}"
                yield fault(words, own, written, clamp)
            for how, choose in _INTEGER_ROUNDINGS.items() if ties else ():
                yield fault(f"{start} has the wrong rounding: {how}", own, ties, choose)


def _offset(unsigned: Format, half: int, value: Node) -> Node:
    return cast(cast(value, unsigned, "bitcast"), I32) - half


def _through_i32(value: Node) -> Node:
    # A reader spells the lower bound as a maximum, to give a NaN a meaning.
    is_bounded = isinstance(value, Op) and value.name in ("max", "fmax")
    return cast(value.children[0] if is_bounded else value, I32)


def _scale_faults(program: Program) -> Iterator[Fault]:
    found = scales(program)

    def changed(chosen: Sequence[Scale], change: Callable[[Scale], Node]) -> Program:
        def visit(tensor: Compute) -> Compute:
            wrong = {each.factor: change(each) for each in chosen if each.user == tensor.name}
            return replace(tensor, body=transform(tensor.body, lambda n: wrong.get(n, n)))

        return program.map_computes(visit)

    for names in _alone_then_together([*dict.fromkeys(each.tensor.name for each in found)]):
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
        moved = _moved(read, axis, tensor, lambda block: choose(block, tensor.shape[axis]))
        return _stored_at(_flat(moved.indexes, tensor), tensor)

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
        return _stored_at(_flat((*outer, column, row), turned), tensor)

    rank = len(like.tensor.axes)
    choices: list[tuple[str, Callable[[Node, int], Node]]]
    choices = [*_BLOCKS, *((words, partial(by_element, choose)) for words, choose in _ELEMENTS)]
    for axis in range(-1, -rank - 1, -1):
        where = f"along axis {rank + axis}, " * (rank > 1)
        for words, choose in choices if like.tensor.shape[axis] > 1 else ():
            yield f"{where}each value takes {words}", partial(along, axis, choose)
    yield "the scales are read as if its last two axes were swapped", transposed
