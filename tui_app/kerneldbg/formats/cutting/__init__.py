"""Writes a part of a stage as a file that stands alone, in the stage's own format."""

from collections.abc import Callable

from kerneldbg.formats.cutting.cut import UnwritableError, Writer
from kerneldbg.formats.cutting.hlo import HloWriter
from kerneldbg.formats.cutting.mlir import MlirWriter
from kerneldbg.trace.stage import Level, Stage
from kerneldbg.trace.trace import Trace


def _onnx(_: Trace, stage: Stage) -> Writer:
    # The `onnx` package is slow to import.
    from kerneldbg.formats.cutting.onnx import OnnxWriter

    return OnnxWriter(stage)


WRITERS: dict[Level, Callable[[Trace, Stage], Writer]] = {
    "hlo": lambda _, stage: HloWriter(stage),
    "mlir": lambda _, stage: MlirWriter(stage),
    "onnx": _onnx,
}


def writer_for(trace: Trace, stage: Stage) -> Writer:
    if stage.language not in WRITERS:
        raise UnwritableError(f"stage {trace.title(stage)} is in no format that can be cut")
    return WRITERS[stage.language](trace, stage)
