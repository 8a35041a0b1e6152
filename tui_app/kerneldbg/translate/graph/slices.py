"""The ops of `tensor` that take a part of a tensor or put one in a larger."""

from collections.abc import Sequence

from kerneldbg.errors import InvalidError
from kerneldbg.ir.graph import Value
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.types import kept_axes
from kerneldbg.ops import Concatenate, Empty, InsertSlice, Pack, Pad, Slice, Unpack
from kerneldbg.translate import windows
from kerneldbg.translate.graph.reader import Reader, Results, reads
from kerneldbg.translate.graph.tensors import generated
from kerneldbg.translate.windows import has_padding_value


def _sizes(reader: Reader, lists: Sequence[windows.Mixed]) -> list[tuple[int, ...]]:
    return [tuple(map(reader.size, each)) for each in lists]


def _reduced(sizes: Sequence[int], shape: Sequence[int | None]) -> list[int]:
    """The sizes of a slice that `shape` has. It may drop those of 1."""
    kept = [sizes[axis] for axis in kept_axes([size == 1 for size in sizes], shape)]
    if any(want not in (None, size) for size, want in zip(kept, shape, strict=True)):
        raise InvalidError(f"a slice of {list(sizes)} is not {list(shape)}")
    return kept


@reads("tensor.extract_slice")
def _extract_slice(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    return extracted(reader, operation, operands[0])


def extracted(reader: Reader, operation: Operation, part: Value) -> Value:
    starts, sizes, strides = _sizes(reader, windows.slicing(operation))
    if any(starts) or sizes != part.shape or {*strides} - {1}:
        part = reader.builder.add(Slice(starts, sizes, strides), part)
    return reader.builder.reshape(part, _reduced(sizes, operation.result_types[0].shape))


def inserted(reader: Reader, operation: Operation, part: Value, target: Value) -> Value:
    starts, sizes, strides = _sizes(reader, windows.slicing(operation))
    _reduced(sizes, part.shape)
    part, insertion = reader.builder.reshape(part, sizes), InsertSlice(starts, strides)
    insertion.infer([target, part])
    return part if sizes == target.shape else reader.builder.add(insertion, target, part)


@reads("tensor.insert_slice")
def _insert_slice(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    return inserted(reader, operation, *operands[:2])


@reads("tensor.concat")
def _concat(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    return reader.builder.add(Concatenate(operation.number("dim")), *operands)


@reads("tensor.pad")
def _pad(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    source, (low, high) = operands[0], _sizes(reader, windows.padding(operation))
    shape = [sum(parts) for parts in zip(low, source.shape, high, strict=True)]
    return reader.builder.add(Pad(low, high), source, generated(reader, operation, shape))


@reads("tensor.pack", "linalg.pack")
def _pack(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    source, target = (each for each in operands if each.shape)
    if has_padding_value(operation):
        filler = next(each for each in operands if not each.shape)
    else:
        filler = reader.builder.add(Empty(source.type))
    pack = Pack(target.shape, *windows.tiling(operation, source.rank))
    return reader.builder.add(pack, source, filler)


@reads("tensor.unpack", "linalg.unpack")
def _unpack(reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    source, target = (each for each in operands if each.shape)
    return reader.builder.add(Unpack(target.shape, *windows.tiling(operation, target.rank)), source)
