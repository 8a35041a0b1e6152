"""Pairs the inputs and outputs of a stage with those of its reference."""

import math
from collections.abc import Sequence

from kerneldbg.errors import InvalidError
from kerneldbg.ir.loops import Buffer
from kerneldbg.ir.module import Module
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.ordering import Sort
from kerneldbg.ir.program import Input, Tensor, axes_of


def _spelled(tensor: Tensor | Buffer) -> str:
    return f"{tensor.type}{list(tensor.shape)}"


def as_tensors(buffers: Sequence[Buffer]) -> list[Input]:
    return [Input(each.name, each.type, axes_of(each.shape)) for each in buffers]


def meant(own: Format, theirs: Format) -> Format:
    """An integer as wide as the reference's narrow float, or its integer, holds those bits."""
    stored_as_integer = theirs.is_narrow or not theirs.is_float
    holds_bits = not own.is_float and own.bits == theirs.bits and stored_as_integer
    return theirs if holds_bits else own


def input_names(own: Sequence[Tensor | Buffer], theirs: Sequence[Tensor]) -> dict[str, str]:
    """The reference's name for each input. They go by name if they can, and else by order."""
    names, known = [each.name for each in own], [each.name for each in theirs]
    return dict(zip(names, names if set(names) <= set(known) else known, strict=False))


def pair(module: Module, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> dict[str, str]:
    """The reference's name for each buffer. Outputs go by order."""
    by_name = {tensor.name: tensor for tensor in inputs}
    strangers = [buffer.name for buffer in module.inputs if buffer.name not in by_name]
    if strangers and len(module.inputs) != len(inputs):
        raise InvalidError(f"it reads {strangers[0]}, which is not an input of the reference")
    if len(module.outputs) != len(outputs):
        raise InvalidError(
            f"it has {len(module.outputs)} outputs, and the reference has {len(outputs)}"
        )
    names = input_names(module.inputs, inputs)
    theirs = [by_name[names[buffer.name]] for buffer in module.inputs]
    pairs = [*zip(module.inputs, theirs, strict=True), *zip(module.outputs, outputs, strict=True)]
    for buffer, tensor in pairs:
        if not _fits(buffer, tensor, foreign=not module.program):
            raise InvalidError(
                f"its {buffer.role} {buffer.name} is {_spelled(buffer)}, "
                f"but the reference's {tensor.name} is {_spelled(tensor)}"
            )
        if module.program and buffer.role == "output":
            _admit_partition(module.program[buffer.name], tensor)
    return {buffer.name: tensor.name for buffer, tensor in pairs}


def _fits(buffer: Buffer, tensor: Tensor, foreign: bool) -> bool:
    """Someone else's code may well take a tensor as flat memory, or a float as its bits."""
    flat = foreign and len(buffer.shape) <= 1 and math.prod(buffer.shape) == tensor.size
    element = meant(buffer.type, tensor.type) if foreign else buffer.type
    typed = buffer.role != "input" or element == tensor.type
    return typed and (flat or buffer.shape == tensor.shape)


def _admit_partition(own: Tensor, theirs: Tensor) -> None:
    """We partition by sorting fully, so running could not show that a partition promises less."""
    if not (isinstance(own, Sort) and own.partitions and isinstance(theirs, Sort)):
        return
    if not theirs.partitions or own.kth != theirs.kth:
        wanted = f"element {theirs.kth}" if theirs.partitions else "every element"
        raise InvalidError(f"it puts only element {own.kth} in place, and the reference {wanted}")
