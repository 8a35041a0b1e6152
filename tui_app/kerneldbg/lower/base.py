"""What a pass is."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar

from kerneldbg.ir.loops import Kernel
from kerneldbg.ir.program import Program


@dataclass(frozen=True)
class Pass:
    """A function from IR to IR. Its fields are its options, so a pipeline prints and parses."""

    name: ClassVar[str]
    takes: ClassVar[type] = Kernel
    gives: ClassVar[type] = Kernel
    # Later passes have nothing to work on without it.
    required: ClassVar[bool] = False

    def apply(self, code: Any) -> Any:
        raise NotImplementedError

    @property
    def summary(self) -> str:
        return (self.__doc__ or "").partition("\n")[0]

    def __str__(self) -> str:
        options = " ".join(f"{name}={value}" for name, value in dataclasses.asdict(self).items())
        return f"{self.name}{{{options}}}" if options else self.name


@dataclass(frozen=True)
class ExpressionPass(Pass):
    takes: ClassVar[type] = Program
    gives: ClassVar[type] = Program
