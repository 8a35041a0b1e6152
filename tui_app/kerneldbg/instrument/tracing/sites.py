"""The places in a module that log events, and the constants that events refer to."""

from dataclasses import dataclass, field
from typing import Literal

from kerneldbg.llvm.model import Instruction
from kerneldbg.llvm.types import Type
from kerneldbg.llvm.values import Operand

# An event's number is below this. From here on, a number stands for one of `Sites.constants`.
CONSTANTS = 1 << 30

# What the three sources of an event are, by its site's kind:
#   op      its operands
#   pass    the same number, or none where it came from outside
#   reduce  the start value, and the event of the last lane. The other lanes' come just before it
#   split   the wider number. The event's address is its lane
#   join    what gave its first, middle and last bits
#   load    the writers of its first, middle and last bytes
#   store   the number that it stores
#   copy    the writer of the source, whose address stands in place of bits
#   fill    none. Its bits are the byte
#   opaque  none: it writes what is not followed
Kind = Literal["op", "pass", "reduce", "split", "join", "load", "store", "copy", "fill", "opaque"]


@dataclass(frozen=True)
class Site:
    kind: Kind
    instruction: Instruction
    # Of one lane.
    type: Type
    line: int
    # Of the instruction that computed the address of an access.
    address_line: int = 0
    # The part of a narrow float's conversion that it belongs to, if any.
    note: str = ""


@dataclass
class Sites:
    sites: list[Site] = field(default_factory=list)
    # Each with the line that uses it.
    constants: dict[tuple[Operand, int], int] = field(default_factory=dict)

    def add(self, site: Site) -> str:
        self.sites.append(site)
        return f"i32 {len(self.sites) - 1}"

    def constant(self, operand: Operand, line: int) -> int:
        return CONSTANTS + self.constants.setdefault((operand, line), len(self.constants))


def is_number(type_: Type) -> bool:
    """Or a vector of those that an event can hold."""
    return 0 < type_.bits <= 64
