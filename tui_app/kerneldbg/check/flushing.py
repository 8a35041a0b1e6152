"""The reference as a kernel that flushes subnormals may compute it."""

import numpy as np

from kerneldbg.evaluate.arithmetic import Arithmetic
from kerneldbg.instrument.rounding import rules
from kerneldbg.instrument.rounding.operations import RULES
from kerneldbg.ir.nodes import Op
from kerneldbg.ir.numbers import F32
from kerneldbg.native.shared import Array


class Flushing(Arithmetic):
    """A subnormal that arises on the way is zero to an approximation, as of log or rsqrt."""

    def apply(self, node: Op, args: list[Array]) -> Array:
        if node.type.is_float and RULES.get(node.name) in rules.APPROXIMATED:
            least = min(node.type.smallest_normal, F32.smallest_normal)
            args = [np.where(np.abs(each) < least, each * 0, each) for each in args]
        return super().apply(node, args)
