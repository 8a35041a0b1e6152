from collections import Counter
from dataclasses import dataclass

from kerneldbg.ir.nodes import Reduce, reads, reduced_axes, walk
from kerneldbg.ir.program import Compute, Program, Tensor
from kerneldbg.lower.base import ExpressionPass
from kerneldbg.lower.fuse_elementwise import absorbing


@dataclass(frozen=True)
class FuseEpilogues(ExpressionPass):
    """Joins a reduction to its only reader, which then finishes each tile while that is at hand.

    T[i] = sum(A[i, k] for k);  C[i] = max(T[i], 0)   ->   C[i] = max(sum(A[i, k] for k), 0)
    """

    name = "fuse-epilogues"

    def apply(self, program: Program) -> Program:
        uses = Counter(name for each in program.tensors for name in each.operands)
        uses.update(program.outputs)

        def fused(tensor: Compute) -> Tensor:
            if reduced_axes(tensor.body):
                return tensor
            for source in (program[name] for name in tensor.operands if uses[name] == 1):
                if isinstance(source, Compute) and _finishes(tensor, source):
                    return absorbing(tensor, source)
            return tensor

        return program.map_computes(fused).pruned()


def _finishes(reader: Compute, source: Compute) -> bool:
    """Partial sums wait in the reader's buffer, so it needs their type and their order."""
    totals = [node for node in walk(source.body) if isinstance(node, Reduce)]
    read, *others = (each for each in reads(reader.body) if each.tensor == source.name)
    if others or len(totals) != 1 or totals[0].type != reader.type:
        return False
    long = [axis.var for axis in reader.axes if axis.extent > 1]
    clash = {axis.name for axis in totals[0].axes} & {axis.name for axis in reader.axes}
    return [each for each in read.indexes if each in long] == long and not clash
