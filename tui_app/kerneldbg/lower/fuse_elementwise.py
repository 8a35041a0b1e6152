from collections import Counter
from dataclasses import dataclass, replace

from kerneldbg.ir.bounds import padding_reached
from kerneldbg.ir.indexes import ranges_of
from kerneldbg.ir.nodes import Read, reads, reduced_axes, substitute, transform, walk
from kerneldbg.ir.program import Compute, Program, Tensor
from kerneldbg.lower.base import ExpressionPass

# A value that is used twice is written out twice, so a chain of such could double at each step.
MOST_NODES = 150


@dataclass(frozen=True)
class FuseElementwise(ExpressionPass):
    """Computes a tensor inside its only reader, where neither reduces and no work is repeated.

    T[i] = A[i] + B[i];  C[i] = max(T[i], 0)   ->   C[i] = max(A[i] + B[i], 0)
    """

    name = "fuse-elementwise"

    def apply(self, program: Program) -> Program:
        uses = Counter(name for each in program.tensors for name in each.operands)
        uses.update(program.outputs)
        fusible: dict[str, Compute] = {}

        def fused(tensor: Compute) -> Tensor:
            if reduced_axes(tensor.body):
                return tensor
            for name in tensor.operands:
                if name in fusible:
                    tensor = absorbing(tensor, fusible.pop(name))
            if uses[tensor.name] == 1:
                fusible[tensor.name] = tensor
            return tensor

        return program.map_computes(fused).pruned()


def absorbing(reader: Compute, source: Compute) -> Compute:
    """`reader` with the formula of `source` in it, or as it was if that would repeat work."""
    read, *others = (each for each in reads(reader.body) if each.tensor == source.name)
    if any(each != read for each in others) or not _takes_each_once(reader, read, source):
        return reader
    places = {axis.name: index for axis, index in zip(source.axes, read.indexes, strict=True)}
    value = substitute(source.body, places)
    body = transform(reader.body, lambda node: value if node == read else node)
    return replace(reader, body=body) if len(list(walk(body))) <= MOST_NODES else reader


def _takes_each_once(reader: Compute, read: Read, source: Compute) -> bool:
    """Whether `read` only renames the axes of `source`, so it neither repeats nor leaves it."""
    return (
        not any(index.children for index in read.indexes)
        and all(axis.var in read.indexes for axis in reader.axes if axis.extent > 1)
        and not any(padding_reached(read.indexes, source.axes, ranges_of(reader.axes)))
    )
