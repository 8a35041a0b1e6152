from dataclasses import dataclass

from kerneldbg.ir.program import Layout, Program
from kerneldbg.lower.base import ExpressionPass


@dataclass(frozen=True)
class SpellLayouts(ExpressionPass):
    """Writes each layout out as index arithmetic.

    T = layout(A, axis=0, factor=4)   ->   T[i:12] = A[4*(i%3) + i//3]
    """

    name = "spell-layouts"

    def apply(self, program: Program) -> Program:
        return program.map(lambda each: each.spelled() if isinstance(each, Layout) else each)
