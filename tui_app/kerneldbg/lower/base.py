"""What a pass is."""

from dataclasses import dataclass, field
from typing import ClassVar

from kerneldbg.ir.loops import Kernel
from kerneldbg.ir.program import Program
from kerneldbg.ir.steps import Step
from kerneldbg.native.target import Target, host


@dataclass(frozen=True)
class Pass(Step):
    """A step of a lowering. `takes` and `gives` are its levels."""

    takes: ClassVar[type] = Kernel
    gives: ClassVar[type] = Kernel
    # Later passes have nothing to work on without it.
    required: ClassVar[bool] = False


@dataclass(frozen=True)
class ExpressionPass(Pass):
    takes: ClassVar[type] = Program
    gives: ClassVar[type] = Program


@dataclass(frozen=True)
class TargetPass(Pass):
    """One that suits its work to a machine. The pipeline sets that, so it is not an option."""

    target: Target = field(default_factory=host, kw_only=True, repr=False)
