"""What a function needs to know of its surroundings."""

from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.formats.mlir.operation import Operation


@dataclass(frozen=True)
class Scope:
    """`symbols` are the functions and globals beside it. `workgroups` counts along x, y and z."""

    symbols: Sequence[Operation] = ()
    workgroups: tuple[int, ...] | None = None

    def find(self, symbol: object) -> Operation | None:
        name = str(symbol).strip('@"')
        return next((each for each in self.symbols if each.symbol == name), None)
