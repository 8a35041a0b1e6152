"""Reads two small files back as a user would, and checks them."""

import io
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from kerneldbg.check.result import Result
from kerneldbg.check.settings import Settings
from kerneldbg.errors import CancelledError, KerneldbgError
from kerneldbg.evaluate.arrays import distance, finite_sizes
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.formats.load import SAVED_INPUTS
from kerneldbg.formats.npz import save_archive
from kerneldbg.ir.signature import input_names
from kerneldbg.native.shared import Array
from kerneldbg.session.comparing import against
from kerneldbg.session.session import Session
from kerneldbg.trace.trace import Trace


@dataclass(frozen=True)
class Trial:
    files: Mapping[str, bytes]
    trace: Trace
    result: Result
    # The arguments of `check`, in their folder.
    arguments: tuple[str, ...]


def archived(arrays: Mapping[str, Array]) -> dict[str, bytes]:
    """They go by their order, since not every format keeps an input's name."""
    save_archive(arrays, file := io.BytesIO())
    return {SAVED_INPUTS: file.getvalue()} if arrays else {}


class Trials(Session):
    """A session that has none of the user's inputs, and that stops when theirs is cancelled."""

    def __init__(self, settings: Settings, cancel: threading.Event) -> None:
        super().__init__(replace(settings, inputs={}, archive=None))
        self.checker.runner.cancel = cancel

    def tried(self, files: Mapping[str, bytes]) -> Trial | None:
        """None unless the first file is sound and the second fails."""
        if self.checker.runner.cancel.is_set():
            raise CancelledError("cancelled")
        self.results.clear()
        try:
            with tempfile.TemporaryDirectory(prefix="kerneldbg-") as folder:
                for name, contents in files.items():
                    Path(folder, name).write_bytes(contents)
                trace, arguments = self._read(Path(folder), [*files])
                bad = self.first_bad(trace)
        except CancelledError:
            raise
        except KerneldbgError:
            return None
        first = self.results.get(trace.given[0])
        if bad is not trace.given[-1] or not first or first.status != "reference":
            return None
        return Trial(files, trace, self.results[bad], arguments)

    def _read(self, folder: Path, names: list[str]) -> tuple[Trace, tuple[str, ...]]:
        """Files that a folder does not join, such as MLIR and LLVM IR, are compared by name."""
        traces = self.open([str(folder)])
        if len(traces) == 1 and traces[0].given[1:]:
            return traces[0], (".",)
        traces = against(self, self.open([str(folder / names[0])]), str(folder / names[1]))
        return traces[0], (names[0], "--against", names[1])

    def error(self, trial: Trial) -> float | None:
        """The largest on ordinary inputs, as a share of the output's size."""
        first, second = (each.program for each in trial.trace.given)
        if not (first and second):
            return None
        runner, names = self.checker.runner, input_names(second.inputs, first.inputs)
        try:
            inputs = self.checker.judge(trial.trace, trial.trace.given[0]).inputs.most_ordinary
            renamed = {own: inputs.bits[theirs] for own, theirs in names.items()}
            expected, actual = (
                Evaluator(each, bits, None, runner.cancel, runner=runner).whole(each.outputs[0])
                for each, bits in ((first, inputs.bits), (second, renamed))
            )
        except CancelledError:
            raise
        except KerneldbgError:
            return None
        size = finite_sizes(expected).max(initial=0)
        return float(min(distance(actual, expected).max(initial=0) / (size or 1), 1))
