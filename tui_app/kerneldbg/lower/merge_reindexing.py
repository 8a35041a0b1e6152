from dataclasses import dataclass

from kerneldbg.ir.program import Program
from kerneldbg.lower.base import ExpressionPass
from kerneldbg.rewrite.inline import inline_reads, reindexes


@dataclass(frozen=True)
class MergeReindexing(ExpressionPass):
    """Merges the stages that only re-index into their readers.

    T[i, j] = A[j, i];  C[i] = T[i, 2*i]   ->   C[i] = A[2*i, i]
    """

    name = "merge-reindexing"

    def apply(self, program: Program) -> Program:
        names = {tensor.name for tensor in program.tensors if reindexes(tensor)}
        return program.map_computes(lambda each: inline_reads(each, program, names)).pruned()
