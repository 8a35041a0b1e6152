from dataclasses import dataclass, replace

from kerneldbg.ir.loops import Assign, Kernel, Statement, Store
from kerneldbg.ir.nodes import Op, op
from kerneldbg.lower.base import TargetPass


@dataclass(frozen=True)
class FuseMultiplyAdd(TargetPass):
    """Accumulates each product with one instruction and one rounding, where the target can.

    acc = acc + a * b   ->   acc = fma(a, b, acc)
    """

    name = "fuse-multiply-add"

    def apply(self, kernel: Kernel) -> Kernel:
        return kernel.map_statements(lambda each: [_fused(each)]) if self.target.has_fma else kernel


def _fused(statement: Statement) -> Statement:
    if not isinstance(statement, Assign | Store):
        return statement
    match statement.value:
        case Op(name="add", type=element, args=(total, Op(name="mul") as product)) if (
            total == statement.target and element.is_float and not element.is_narrow
        ):
            return replace(
                statement, value=replace(op("fma", *product.args, total), origin=product.origin)
            )
    return statement
