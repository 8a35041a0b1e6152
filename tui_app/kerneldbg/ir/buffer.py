"""The memory of a tensor, which loops and LLVM IR both name."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from kerneldbg.ir.nodes import Node, Read
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Constant


@dataclass(frozen=True)
class Buffer:
    """Dense and row-major. A temporary lives for one run; each thread has its own local."""

    name: str
    type: Format
    shape: tuple[int, ...]
    role: Literal["input", "output", "temporary", "local", "constant"]
    # What one of that role holds.
    constant: Constant | None = None
    # Whether it already lies in the order in which tiles read it.
    is_packed: bool = False

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.type.size

    def __getitem__(self, indexes: Iterable[Node]) -> Read:
        return Read(self.type, self.name, tuple(indexes))
