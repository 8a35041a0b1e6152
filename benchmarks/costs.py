"""kerneldbg beside itself: what its passes gain, and what memory, size and compiling cost."""

import contextlib
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import kernels
from benchmarks.harness import (
    KERNELDBG,
    Bench,
    FailedError,
    Ratio,
    SkippedError,
    derivations,
    kerneldbg,
    require_equal,
)
from benchmarks.logs import write_log
from kerneldbg.lower.pipeline import Pipeline
from kerneldbg.native.jit import Linker
from kerneldbg.session import Session

OPTIMISING = (
    "reorder-loops", "tile-registers", "tile-cache", "pack-operands", "vectorise",
    "split-borders", "unroll", "fuse-multiply-add", "parallelise",
)  # fmt: skip
SAMPLE_SECONDS = 0.02
IMPORT_TEXTUAL = (
    "import time; t = time.perf_counter(); import textual.app; print(time.perf_counter() - t)"
)


def check_full(bench: Bench) -> Iterator[Ratio]:
    """Once each, since the slow side takes minutes. Both must find the same."""
    paths = ["sample:banded-matmul"] if bench.quick else [*map(str, derivations())]

    def timed(*options: str) -> tuple[float, list[tuple[str, int, int]]]:
        started = time.perf_counter()
        report = kerneldbg("check", "--full", "--json", *paths, *options, statuses=(0, 1, 3))
        seconds = time.perf_counter() - started
        if "own pipeline fails" in report:
            raise FailedError("a stage fell back to unoptimised code")
        stages = [stage for trace in json.loads(report)["traces"] for stage in trace["stages"]]
        return seconds, [(each["status"], each["checked"], each["mismatches"]) for each in stages]

    ours, found = timed()
    theirs, expected = timed(*(f"--skip-pass={name}" for name in OPTIMISING))
    if found != expected:
        raise FailedError("the optimising passes change what the check finds")
    yield Ratio(f"check --full, {len(found)} stages", ours, "optimising passes off", theirs, 8)


def memory(bench: Bench) -> Iterator[Ratio]:
    b, m, n, k = sizes = bench.size(*kernels.MATMUL)
    data = b * (m * k + n * k + 4 * m * n) / 2**20
    for name, peak in _peaks("run", bench.write(kernels.fp8_matmul(*sizes))).items():
        yield Ratio(f"peak PSS, {name}", peak, "inputs and output", data, 1.5, True, "MiB")


def log_memory(bench: Bench) -> Iterator[Ratio]:
    """Checks every stage of IREE's log for a model. Half its layers meet a known fp8 fault."""
    log, _ = write_log(bench, bench.write(kernels.model(bench.size(20, 2))))
    size = log.stat().st_size / 1e6
    for name, peak in _peaks("check", str(log), statuses=(0, 1)).items():
        yield Ratio(f"peak PSS, {name}", peak * 2**20 / 1e6, "the log", size, 1.5, True, "MB")


def _peaks(*arguments: str, statuses: tuple[int, ...] = (0,)) -> dict[str, float]:
    """In MiB. PSS counts a page that the debugger and its worker share once."""
    if not Path("/proc/self/smaps_rollup").exists():
        raise SkippedError("this system does not report PSS")
    # The first leaves out pages of library files, LLVM's above all, which the system can drop.
    kinds = {"allocated": "Pss_Anon|Pss_Shmem", "with library code": "Pss"}
    peaks = dict.fromkeys(kinds, 0)
    with subprocess.Popen([*KERNELDBG, *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peaks = {
                name: max(peak, _pss(process.pid, kinds[name])) for name, peak in peaks.items()
            }
            time.sleep(SAMPLE_SECONDS)
    if process.returncode not in statuses:
        raise FailedError(f"kerneldbg {arguments[0]} exited {process.returncode}")
    return {name: peak / 2**20 for name, peak in peaks.items()}


def _pss(process: int, kinds: str) -> int:
    """In bytes, with that of its descendants. Any of them may exit meanwhile."""
    total, folder = 0, Path(f"/proc/{process}")
    with contextlib.suppress(OSError):
        sizes = re.findall(rf"^(?:{kinds}): +(\d+)", (folder / "smaps_rollup").read_text(), re.M)
        total += 1024 * sum(map(int, sizes))
        for status in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                if int(status.read_text().rpartition(")")[2].split()[1]) == process:
                    total += _pss(int(status.parent.name), kinds)
    return total


def scaling(bench: Bench) -> Iterator[Ratio]:
    def seconds(*sizes: int) -> float:
        bits = kernels.fp8_operands(*sizes)
        time, actual = bench.ours(kernels.fp8_matmul(*sizes), **bits)
        require_equal(actual, kernels.decoded(bits["A"]) @ kernels.decoded(bits["B"]).mT)
        return time

    side = bench.size(2048, 128)
    small = seconds(1, side, side, side)
    large = seconds(1, 2 * side, 2 * side, 5 * side // 2)
    yield Ratio("fp8 matmul, 10x the work", large, "1x the work", small, 12, cost=True)


def compile_time(bench: Bench) -> Iterator[Ratio]:
    """From an expression to machine code that is ready to call."""
    with Session() as session:
        traces = session.open([*map(str, derivations())])
    programs = [stage.program for trace in traces for stage in trace.given if stage.program]
    linker, times = Linker(), []
    for program in programs[:: bench.size(1, 24)]:
        started = time.perf_counter()
        module = Pipeline().compile(program)
        symbols = [launch.symbol for launch in module.launches]
        linker.link(module.text, symbols, optimised=True, quick=False)
        times.append(time.perf_counter() - started)
    command = [sys.executable, "-c", IMPORT_TEXTUAL]
    theirs = min(float(subprocess.check_output(command)) for _ in range(bench.repeat))
    for label, ours in (("median", statistics.median(times)), ("slowest", max(times))):
        work = f"{label} of {len(times)} stages"
        yield Ratio(work, ours, "importing Textual", theirs, 1, cost=True)
