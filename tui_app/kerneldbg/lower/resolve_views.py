from dataclasses import dataclass

from kerneldbg.ir.ordering import View
from kerneldbg.ir.program import Program
from kerneldbg.lower.base import ExpressionPass


@dataclass(frozen=True)
class ResolveViews(ExpressionPass):
    """Writes each view out as index arithmetic on its base.

    X = view(base, shape=(5, 3), strides=(1, 5), offset=2)   ->   X[i:5, j:3] = base[i + 5*j + 2]
    """

    name = "resolve-views"

    def apply(self, program: Program) -> Program:
        return program.map(lambda each: each.spelled() if isinstance(each, View) else each)
