"""What an executable says about one of its dispatch functions."""

import re
from dataclasses import dataclass

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.numbers import FORMATS, Format
from kerneldbg.mlir.operation import Operation, walk

_TILED = re.compile(r"_(?:batch_mmt4d_(\d+)x|mmt4d_)(\d+(?:x\d+){5})(?:_|$)")


@dataclass(frozen=True)
class Tiling:
    """The sizes in a name such as `batch_mmt4d_4x128x256x4096x16x16x1`."""

    batch: tuple[int, ...]
    # Both are in the order M, N, K.
    counts: tuple[int, ...]
    tile: tuple[int, ...]

    @staticmethod
    def named(name: str) -> "Tiling | None":
        if not (found := _TILED.search(name)):
            return None
        sizes = tuple(map(int, found[2].split("x")))
        return Tiling((int(found[1]),) if found[1] else (), sizes[:3], sizes[3:])


def formats(name: str) -> list[Format]:
    """The element types that end a dispatch's name: its operands', then its result's."""
    parts = (part.split("x") for part in reversed(name.split("_")))
    return next(([FORMATS[w] for w in part] for part in parts if FORMATS.keys() >= {*part}), [])


@dataclass(frozen=True)
class Export:
    """The number of workgroups along x, y and z, and the number of push constants."""

    counts: tuple[int, ...]
    constants: int

    @staticmethod
    def of(operations: list[Operation], name: str) -> "Export":
        exports = (op for op in walk(operations) if op.name == "hal.executable.export")
        export = next((op for op in exports if op.symbol == name), None)
        if not (export and export.body and export.body.operations):
            raise NotRunnableError(f"the log does not say how many workgroups run {name}")
        *body, end = export.body.operations
        known = {op.results[0]: op.attributes.get("value") for op in body if op.results}
        counts = [n for n in map(known.get, end.operands) if isinstance(n, int) and n > 0]
        if len(counts) != 3:
            raise NotRunnableError(f"line {end.line}: the number of workgroups is not constant")
        layout = " ".join([str(export.attributes.get("layout")), *map(str, export.pieces)])
        found = re.search(r"constants = (\d{1,3})", layout)
        return Export(tuple(counts), int(found[1]) if found else 0)
