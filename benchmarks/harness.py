"""Times kerneldbg through its command line, and a peer in this process."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from kerneldbg.native.runner import available_cores

T = TypeVar("T")
KERNELDBG = [sys.executable, "-c", "from kerneldbg.cli.main import main; main()"]
# A BLAS's threads spin for a while after a call, on the cores that we are about to need.
SETTLE_SECONDS = 0.3
# How far sums of f32 in different orders may lie apart, as a share of the largest output.
ROUNDING = 1e-4


class SkippedError(Exception):
    pass


class FailedError(Exception):
    pass


@dataclass(frozen=True)
class Ratio:
    """A speed-up over `peer` that should reach `target`, or a `cost` that should stay within it."""

    work: str
    ours: float
    peer: str
    theirs: float
    target: float | None
    cost: bool = False
    unit: str = "s"

    def line(self, judged: bool) -> str:
        ratio = self.ours / self.theirs if self.cost else self.theirs / self.ours
        text = (
            f"{self.work:26} {self.ours:9.4g} {self.unit:3} {self.peer:26} "
            f"{self.theirs:9.4g} {self.unit:3} {ratio:6.2f}x"
        )
        if self.target is None:
            return text
        met = ratio <= self.target if self.cost else ratio >= self.target
        verdict = ("  met" if met else "  MISSED") if judged else ""
        return f"{text}  target {'<=' if self.cost else '>='} {self.target:g}x{verdict}"


@dataclass(frozen=True)
class Bench:
    folder: Path
    quick: bool
    repeat: int

    @property
    def cores(self) -> int:
        return available_cores()

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def write(self, text: str) -> str:
        path = self.folder / "kernel"
        path.write_text(text)
        return str(path)

    def ours(self, text: str, **inputs: np.ndarray) -> tuple[float, np.ndarray]:
        """The kernel's best time, and its output."""
        output = self.folder / "output.npy"
        arguments = ["--repeat", str(self.repeat), "--output", str(output), "--json"]
        for name, array in inputs.items():
            np.save(path := self.folder / f"{name}.npy", array)
            arguments += ["--input", f"{name}={path}"]
        time.sleep(SETTLE_SECONDS)
        summary = json.loads(kerneldbg("run", self.write(text), *arguments))
        if summary["generated_inputs"]:
            raise FailedError(f"no data was given for {summary['generated_inputs']}")
        return summary["kernel_seconds"], np.load(output)

    def theirs(self, work: Callable[[], Any]) -> tuple[float, np.ndarray]:
        """The peer's best time, and its output."""
        times = []
        for _ in range(self.repeat):
            # Freed first, so that the allocator may hand the peer warm pages, as we have.
            result = None
            started = time.perf_counter()
            result = work()
            times.append(time.perf_counter() - started)
        return min(times), np.asarray(result)


def kerneldbg(*arguments: str, statuses: tuple[int, ...] = (0,)) -> str:
    done = subprocess.run([*KERNELDBG, *arguments], capture_output=True, text=True)
    if done.returncode not in statuses or not done.stdout:
        raise FailedError(f"kerneldbg {arguments[0]} exited {done.returncode}: {done.stderr}")
    return done.stdout


def derivations() -> list[Path]:
    root = os.environ.get("KERNELDBG_CORPUS")
    folders = sorted({each.parent for each in Path(root).glob("einnet/*/*.expr")}) if root else []
    if not folders:
        raise SkippedError("KERNELDBG_CORPUS names no folder with derivations under einnet/")
    return folders


def require_equal(actual: np.ndarray, expected: np.ndarray) -> None:
    _require_shape(actual, expected)
    _require_none((actual != expected) & ((actual == actual) | (expected == expected)))


def require_close(actual: np.ndarray, expected: np.ndarray) -> None:
    _require_shape(actual, expected)
    _require_none(~(np.abs(actual - expected) <= ROUNDING * np.abs(expected).max()))


def _require_shape(actual: np.ndarray, expected: np.ndarray) -> None:
    if actual.shape != expected.shape:
        raise FailedError(f"the output has shape {actual.shape}, not {expected.shape}")


def _require_none(wrong: np.ndarray) -> None:
    if wrong.any():
        raise FailedError(f"{np.count_nonzero(wrong):,} of {wrong.size:,} elements differ")
