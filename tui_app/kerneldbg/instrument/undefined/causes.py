"""Why a value is undefined. A shadow holds this in 16 bits, and 0 means that it is defined."""

from dataclasses import dataclass
from enum import IntEnum

from kerneldbg.llvm.types import I16

SHADOW = I16
# The bits below a shadow's degree, which number its cause.
NUMBER = 0x3FFF
# What memory holds until it is written. A read puts its own cause in the place of this.
UNWRITTEN_BYTE = 0x7F
UNWRITTEN = 0x0101 * UNWRITTEN_BYTE
# The verdict on a call that ran out of steps or of memory.
UNFINISHED = 0xFFFF
NEVER_WRITTEN = "a read of what was never written"
UNREPRESENTABLE = "a float that its integer type cannot hold"
BROKEN_ASSUMPTION = "an assumption that does not hold"
OUTSIDE = "an access outside a buffer"


class Degree(IntEnum):
    """A worse one is larger, so the shadow of a result is the largest of its operands'."""

    # One value, but any is right: frozen poison, or a subnormal that may be flushed.
    ARBITRARY = 0x0000
    UNDEF = 0x4000
    POISON = 0x8000
    # Undefined behaviour, which ends the call.
    FATAL = 0xC000


@dataclass(frozen=True)
class Cause:
    what: str
    line: int


class Causes:
    """Numbers the causes of one module."""

    def __init__(self) -> None:
        self._numbers: dict[Cause, int] = {}

    def shadow(self, degree: Degree, cause: Cause) -> int:
        number = self._numbers.setdefault(cause, len(self._numbers) + 1)
        return degree | min(number, UNWRITTEN & NUMBER)

    def __getitem__(self, shadow: int) -> Cause:
        number = shadow & NUMBER
        if number == UNWRITTEN & NUMBER:
            return Cause("an undefined value", 0)
        return [*self._numbers][number - 1]
