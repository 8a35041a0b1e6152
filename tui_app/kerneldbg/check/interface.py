"""Where a stage meets its reference: the names of its tensors, and their places in memory."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kerneldbg.errors import InvalidError
from kerneldbg.evaluate.arrays import wrapped
from kerneldbg.ir.module import Module
from kerneldbg.ir.ordering import Sort
from kerneldbg.ir.program import Program, Tensor
from kerneldbg.ir.signature import Port, Signature
from kerneldbg.ir.storage import packed, unpacked
from kerneldbg.native.protocol import POISON
from kerneldbg.native.shared import Array, SharedArray


def pair(
    code: Module | Program, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> dict[str, str]:
    """The reference's name for each buffer."""
    program = code if isinstance(code, Program) else code.program
    signature = (
        Signature.of(code.inputs, code.results) if isinstance(code, Program) else code.signature
    )
    names = signature.paired(Signature.of(inputs, outputs))
    if program:
        for own, theirs in zip(signature.outputs, outputs, strict=True):
            _admit_partition(program[own.name], theirs)
    return names


def _admit_partition(own: Tensor, theirs: Tensor) -> None:
    """We partition by sorting fully, so running could not show that a partition promises less."""
    if not (isinstance(own, Sort) and own.partitions and isinstance(theirs, Sort)):
        return
    if not theirs.partitions or own.kth != theirs.kth:
        wanted = f"element {theirs.kth}" if theirs.partitions else "every element"
        raise InvalidError(f"it puts only element {own.kth} in place, and the reference {wanted}")


@contextlib.contextmanager
def laid_out(module: Module, arrays: Mapping[str, SharedArray]) -> Iterator[dict[str, SharedArray]]:
    """Logical arrays as `module` stores them. What it writes is in `arrays` afterwards."""
    ports = [each for each in module.layouts if each.name in arrays]
    own = {
        each.name: SharedArray.holding(
            arrays[each.name].type, stored(each, arrays[each.name].array)
        )
        for each in ports
    }
    yield {**arrays, **own}
    for each in ports:
        if each in module.signature.outputs:
            target = arrays[each.name].array
            target[...] = logical(each, own[each.name].array).reshape(target.shape)
    for buffer in module.outputs:
        shared = arrays.get(buffer.name)
        if shared and buffer.type.is_sub_byte:
            # Foreign code may leave anything in the spare bits of each byte. Ours writes a float
            # with zeros there, so all ones still shows an element that was never written.
            tells = bool(module.program) and buffer.type.is_float
            written = ~(tells & (shared.array.view(np.uint8) == POISON))
            np.copyto(shared.array, wrapped(shared.array, shared.type), where=written)


def stored(port: Port, calls: Array) -> Array:
    """Padding is zero. Here and in `logical`, the first axis counts calls."""
    tiled = _tiled(port, calls)
    if not port.packing:
        return tiled
    flat = tiled.reshape(len(calls), -1)
    data = packed(flat, port.packing).view(calls.dtype)
    return np.pad(data, [(0, 0), (0, flat.shape[1] - data.shape[1])]).reshape(tiled.shape)


def _tiled(port: Port, calls: Array) -> Array:
    if not (storage := port.storage):
        return calls
    padding = [(0, storage.padded(axis) - extent) for axis, extent in enumerate(port.shape)]
    padded = np.pad(calls.reshape(len(calls), *port.shape), [(0, 0), *padding])
    order = _by_axis(storage.digits)
    split = padded.reshape(len(calls), *(storage.shape[n - 1] for n in order[1:]))
    return split.transpose(np.argsort(order))


def logical(port: Port, calls: Array) -> Array:
    """A mask that has a flag for each byte gives it to all the values there."""
    if port.packing:
        flat = calls.reshape(len(calls), -1)
        if flat.dtype == bool:
            flat = flat[:, np.arange(flat.shape[1]) // port.packing.per_byte]
        else:
            flat = unpacked(flat, port.packing, port.type, flat.shape[1])
        calls = flat.reshape(calls.shape)
    if not (storage := port.storage):
        return calls
    split = calls.reshape(len(calls), *storage.shape).transpose(_by_axis(storage.digits))
    padded = split.reshape(len(calls), *map(storage.padded, range(len(port.shape))))
    return np.asarray(padded[(slice(None), *map(slice, port.shape))])


def _by_axis(digits: Sequence[tuple[int, int]]) -> list[int]:
    """The axes of stored calls, in the order that brings each logical axis's digits together."""
    return [0, *sorted(range(1, len(digits) + 1), key=lambda n: digits[n - 1][0])]
