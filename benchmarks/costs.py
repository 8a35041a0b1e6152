"""kerneldbg beside itself: what its passes gain, and what memory, size and compiling cost."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks import kernels
from benchmarks.harness import (
    Bench,
    FailedError,
    Ratio,
    derivations,
    kerneldbg,
    require_equal,
)
from benchmarks.memory import peaks
from kerneldbg.lower.pipeline import Pipeline
from kerneldbg.native.jit import Linker
from kerneldbg.session import Session

OPTIMISING = (
    "reorder-loops", "tile-registers", "tile-cache", "pack-operands", "vectorise",
    "split-borders", "unroll", "fuse-multiply-add", "parallelise", "pack-constants",
    "split-reductions", "fuse-epilogues", "expand-functions",
)  # fmt: skip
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
    for name, peak in peaks("run", bench.write(kernels.fp8_matmul(*sizes))).items():
        yield Ratio(f"peak PSS, {name}", peak, "inputs and output", data, 1.5, True, "MiB")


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
