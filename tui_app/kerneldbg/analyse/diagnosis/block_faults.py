"""The ways in which quantised kernels go wrong round their conversions, as changes to a formula."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from kerneldbg.analyse.diagnosis.conversion_faults import Fault
from kerneldbg.analyse.diagnosis.misreading import (
    alone_then_together,
    flattened,
    moved,
    stored_at,
)
from kerneldbg.analyse.diagnosis.scale_faults import scale_faults
from kerneldbg.ir.nodes import Const, Node, Op, Read, cast, op
from kerneldbg.ir.numbers import F32, I32, Format, integer
from kerneldbg.ir.program import Compute, Constant, Input, Program, Tensor
from kerneldbg.phrases import listed

NIBBLE = 4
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
        yield from scale_faults(program)


def _swapped_in_memory(read: Read, tensor: Tensor) -> Node:
    if tensor.type.bits == NIBBLE:
        return stored_at(flattened(read.indexes, tensor) ^ 1, tensor)
    word = cast(read, integer(read.type.bits, signed=False), "bitcast")
    low = int("0F" * read.type.size, 16)
    return cast((word & low) << NIBBLE | word >> NIBBLE & low, read.type, "bitcast")


def _swapped_in_rows(read: Read, tensor: Tensor, axis: int = -1) -> Node:
    """Where each row starts a new byte, or where a byte holds neighbours along another axis."""
    if tensor.type.bits != NIBBLE or len(tensor.axes) < -axis:
        return read
    return moved(read, axis, tensor, lambda at: at ^ 1)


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
        for names in alone_then_together(stored):
            words = f"each byte of {listed(names)} is read with its halves exchanged"
            yield Fault(f"nibbles swapped: {words}", formula=partial(misread, names, swap))
        for each in program.results:
            if isinstance(each, Compute) and may_pack(each):
                words = f"each byte of {each.name} is written with its halves exchanged"
                yield Fault(f"nibbles swapped: {words}", formula=partial(miswritten, each, swap))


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
