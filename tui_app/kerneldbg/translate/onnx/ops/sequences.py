"""Sequences and optionals, which exist only while the model is read."""

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.ir.numbers import BOOL, I64
from kerneldbg.ops import Concatenate
from kerneldbg.ops.shape_rules import require
from kerneldbg.translate.graph.reader import Bundle
from kerneldbg.translate.onnx.node import Op, reads
from kerneldbg.translate.onnx.ops.movement import split


def _members(own: Op) -> list[Value]:
    if not isinstance(sequence := own.operand(0), Bundle):
        raise InvalidError("it needs a sequence")
    return list(sequence.members)


def _position(own: Op, number: int, count: int, last: int) -> int:
    [position] = own.listed(number, default=[last])
    require(-count <= position <= last, f"{position} is outside a sequence of {count}")
    return int(position)


@reads("SequenceEmpty", "SequenceConstruct")
def _construct(own: Op) -> Value:
    own.ignore("dtype")
    return Bundle.of(own.operands)


@reads("SequenceLength")
def _length(own: Op) -> Value:
    return own.constant(len(_members(own)), I64)


@reads("SequenceAt")
def _at(own: Op) -> Value:
    members = _members(own)
    return members[_position(own, 1, len(members), len(members) - 1)]


@reads("SequenceInsert")
def _insert(own: Op) -> Value:
    members = _members(own)
    members.insert(_position(own, 2, len(members), len(members)), own.operand(1))
    return Bundle.of(members)


@reads("SequenceErase")
def _erase(own: Op) -> Value:
    members = _members(own)
    del members[_position(own, 1, len(members), len(members) - 1)]
    return Bundle.of(members)


@reads("SplitToSequence")
def _split(own: Op) -> Value:
    source, given, keeps_axis = own.operand(0), own.optional(1), own.integer("keepdims")
    axis, sizes = own.axis(source.rank), own.listed(1, default=[1])
    if not (given and given.rank):
        extent, [size] = source.shape[axis], sizes
        require(size > 0, "its parts must have elements")
        sizes = [min(size, extent - start) for start in range(0, extent, size)]
    parts = split(own.builder, source, axis, sizes)
    if given or keeps_axis:
        return Bundle.of(parts)
    return Bundle.of([own.call("Squeeze", each, own.constant([axis], I64)) for each in parts])


@reads("ConcatFromSequence")
def _concat(own: Op) -> Value:
    require(parts := _members(own), "its sequence is empty")
    if own.integer("new_axis"):
        axes = own.constant([own.integer("axis")], I64)
        parts = [own.call("Unsqueeze", each, axes) for each in parts]
    return own.add(Concatenate(own.axis(parts[0].rank)), *parts)


@reads("Optional", "OptionalGetElement")
def _present(own: Op) -> Value:
    """An optional that holds a value is that value."""
    own.ignore("type")
    if (value := own.optional(0)) is None:
        raise NotRunnableError("we cannot run an empty optional")
    return value


@reads("OptionalHasElement")
def _has_element(own: Op) -> Value:
    return own.builder.splat(BOOL, own.optional(0) is not None)
