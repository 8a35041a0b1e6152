"""The deliberately wrong rule behind banded_matmul.kd."""

from dataclasses import replace

from kerneldbg import Node, Program, Read
from kerneldbg.ir.indexes import Linear
from kerneldbg.ir.program import Layout


def regroup(program: Program, operand: str = "K", axis: int = 1, factor: int = 3) -> Program:
    """Groups an operand by remainder, but pads only the two ends and not each group."""
    source = program[operand]
    grouped = Layout(f"{operand}r", source.type, source.axes, operand, axis, factor)

    def reading_grouped(node: Node) -> Node:
        if not isinstance(node, Read) or node.tensor != operand:
            return node
        indexes, padding = list(node.indexes), list(node.margins)
        quotient, remainder = Linear.of(indexes[axis]).split(factor)
        indexes[axis] = (quotient + remainder * grouped.block).node()
        padding[axis] //= factor
        return Read(node.type, grouped.name, tuple(indexes), tuple(padding))

    changed = program.transform(reading_grouped)
    return replace(changed, tensors=(*changed.inputs, grouped, *changed.definitions))
