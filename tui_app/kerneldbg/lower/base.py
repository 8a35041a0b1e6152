"""What a pass is."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, ClassVar

from kerneldbg.errors import InputError
from kerneldbg.ir.loops import Kernel
from kerneldbg.ir.program import Program
from kerneldbg.native.target import Target, host


@dataclass(frozen=True)
class Pass:
    """A function from IR to IR. Its fields are its options, so a pipeline prints and parses."""

    name: ClassVar[str]
    takes: ClassVar[type] = Kernel
    gives: ClassVar[type] = Kernel
    # Later passes have nothing to work on without it.
    required: ClassVar[bool] = False
    # The least and the greatest value of its integer options.
    bounds: ClassVar[tuple[int, int]] = (0, 1 << 20)

    def __post_init__(self) -> None:
        low, high = self.bounds
        for name, value in self.options.items():
            if type(value) is int and not low <= value <= high:
                raise InputError(f"{self.name}: {name} should be from {low} to {high}, not {value}")

    @property
    def options(self) -> dict[str, Any]:
        return {
            each.name: getattr(self, each.name) for each in dataclasses.fields(self) if each.repr
        }

    def apply(self, code: Any) -> Any:
        raise NotImplementedError

    @property
    def summary(self) -> str:
        return (self.__doc__ or "").partition("\n")[0]

    def __str__(self) -> str:
        options = " ".join(f"{name}={value}" for name, value in self.options.items())
        return f"{self.name}{{{options}}}" if options else self.name


@dataclass(frozen=True)
class ExpressionPass(Pass):
    takes: ClassVar[type] = Program
    gives: ClassVar[type] = Program


@dataclass(frozen=True)
class TargetPass(Pass):
    """One that suits its work to a machine. The pipeline sets that, so it is not an option."""

    target: Target = field(default_factory=host, kw_only=True, repr=False)
