"""Pairs the inputs and outputs of a stage with those of its reference."""

from collections.abc import Sequence

from kerneldbg.errors import InvalidError
from kerneldbg.ir.loops import Buffer
from kerneldbg.ir.module import Module
from kerneldbg.ir.ordering import Sort
from kerneldbg.ir.program import Tensor


def _spelled(tensor: Tensor | Buffer) -> str:
    return f"{tensor.type}{list(tensor.shape)}"


def pair(module: Module, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> dict[str, str]:
    """The reference's name for each buffer. Inputs go by name if they can, and outputs by order."""
    by_name = {tensor.name: tensor for tensor in inputs}
    strangers = [buffer.name for buffer in module.inputs if buffer.name not in by_name]
    if strangers and len(module.inputs) != len(inputs):
        raise InvalidError(f"it reads {strangers[0]}, which is not an input of the reference")
    if len(module.outputs) != len(outputs):
        raise InvalidError(
            f"it has {len(module.outputs)} outputs, and the reference has {len(outputs)}"
        )
    theirs = inputs if strangers else [by_name[buffer.name] for buffer in module.inputs]
    pairs = [*zip(module.inputs, theirs, strict=True), *zip(module.outputs, outputs, strict=True)]
    for buffer, tensor in pairs:
        if buffer.shape != tensor.shape or (buffer.role == "input" and buffer.type != tensor.type):
            raise InvalidError(
                f"its {buffer.role} {buffer.name} is {_spelled(buffer)}, "
                f"but the reference's {tensor.name} is {_spelled(tensor)}"
            )
        if module.program and buffer.role == "output":
            _admit_partition(module.program[buffer.name], tensor)
    return {buffer.name: tensor.name for buffer, tensor in pairs}


def _admit_partition(own: Tensor, theirs: Tensor) -> None:
    """We partition by sorting fully, so running could not show that a partition promises less."""
    if not (isinstance(own, Sort) and own.partitions and isinstance(theirs, Sort)):
        return
    if not theirs.partitions or own.kth != theirs.kth:
        wanted = f"element {theirs.kth}" if theirs.partitions else "every element"
        raise InvalidError(f"it puts only element {own.kth} in place, and the reference {wanted}")
