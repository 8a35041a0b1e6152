"""Checks of IREE's pass logs, beside the compile that wrote them. Both start cold, and run once."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import kernels
from benchmarks.harness import Bench, FailedError, Ratio, SkippedError, kerneldbg
from benchmarks.memory import peaks
from benchmarks.mutation.logs import dumps_of, phases_of, planted

LOG_FLAGS = (
    "--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu",
    "--mlir-disable-threading", "--mlir-print-ir-after-all",
)  # fmt: skip
# As in the corpus's logs of models, which leave out the passes that change nothing.
USUAL = "--iree-llvmcpu-target-cpu=generic", "--mlir-print-ir-after-change"
# This CPU's vectors are unrolled, and every pass is dumped, so a small model has a log of 200 MB.
VERBOSE = ("--iree-llvmcpu-target-cpu=znver3",)
MOST_MEGABYTES = 1500
# Reading the memory of large processes takes time from them.
SAMPLE_SECONDS = 0.1
PEER = "iree-compile writing it"


def write_log(bench: Bench, source: str, *flags: str) -> tuple[Path, float]:
    """The log, and the time that it took."""
    log, started = bench.folder / "model.log", time.perf_counter()
    command = [sys.executable, "-m", "iree.compiler.tools.scripts.iree_compile", *LOG_FLAGS, *flags]
    with log.open("w") as dumps:
        subprocess.run([*command, source], stdout=subprocess.DEVNULL, stderr=dumps, check=True)
    return log, time.perf_counter() - started


def resnet18(bench: Bench) -> Iterator[Ratio]:
    log, theirs = write_log(bench, _model(bench, "resnet18"), *USUAL)
    yield Ratio("check --bisect", _seconds(log, "--bisect"), PEER, theirs, 1.5, True)
    dumps = dumps_of(log.read_text())
    lowering = phases_of(dumps)["lowering"]
    places = [n for n in lowering if planted([dumps[n]], "op", 0) != dumps[n]]
    start = places[len(places) // 2]
    faults = {"a fault": planted(dumps, "op", start), "a lone fault": _in_one(dumps, start)}
    for name, text in faults.items():
        (faulty := bench.folder / "faulty.log").write_text(text)
        ours = _seconds(faulty, "--bisect", first_bad=start)
        yield Ratio(f"check --bisect, {name}", ours, PEER, theirs, 1.5, True)
    yield Ratio("check of every stage", _seconds(log), PEER, theirs, 6, True)
    for name, peak in _megabytes(log).items():
        yield Ratio(f"peak PSS, {name}", peak, "the limit", MOST_MEGABYTES, 1, True, "MB")


def block(bench: Bench) -> Iterator[Ratio]:
    log, theirs = write_log(bench, _model(bench, "block"), *USUAL)
    yield Ratio("check of every stage", _seconds(log), PEER, theirs, 4, True)


def scaling(bench: Bench) -> Iterator[Ratio]:
    def seconds(layers: int) -> float:
        log, _ = write_log(bench, bench.write(kernels.chain(layers)), *USUAL)
        if f"main_dispatch_{layers - 1}_" not in dumps_of(log.read_text())[-1]:
            raise FailedError(f"IREE made fewer than {layers} dispatches")
        return _seconds(log)

    few, many = bench.size((2, 20), (1, 2))
    ours, theirs = seconds(many), seconds(few)
    yield Ratio(f"check, {many} dispatches", ours, f"that of {few}", theirs, 11, True)


def memory(bench: Bench) -> Iterator[Ratio]:
    """Checks every stage of a huge log. Half of its model's layers meet a known fp8 fault."""
    model = bench.size(kernels.model(20), kernels.chain(1))
    log, _ = write_log(bench, bench.write(model), *VERBOSE)
    size = log.stat().st_size / 1e6
    for name, peak in _megabytes(log).items():
        yield Ratio(f"peak PSS, {name}", peak, "the log", size, 1.5, True, "MB")


def _in_one(dumps: list[str], start: int) -> str:
    """The log with the fault only in the dispatch of that dump, though later dumps hold others."""
    [name, *_] = re.findall(r"func @(\w+)", dumps[start])
    function = re.compile(rf"(?ms)^( *)(?:func|llvm)\.func @{name}\(.*?^\1}}")
    later = (function.sub(lambda e: planted([e[0]], "op", 0), each) for each in dumps[start:])
    return "".join([*dumps[:start], *later])


def _megabytes(log: Path, *options: str) -> dict[str, float]:
    """From a run of its own, since sampling would slow one that is timed."""
    found = peaks("check", *options, str(log), statuses=(0, 1), every=SAMPLE_SECONDS)
    return {name: peak * 2**20 / 1e6 for name, peak in found.items()}


def _model(bench: Bench, name: str) -> str:
    if bench.quick:
        return bench.write(kernels.chain(1))
    root = os.environ.get("KERNELDBG_CORPUS")
    if not (root and (path := Path(root, "models", f"{name}.mlir")).exists()):
        raise SkippedError(f"KERNELDBG_CORPUS names no folder with models/{name}.mlir")
    return str(path)


def _seconds(log: Path, *options: str, first_bad: int | None = None) -> float:
    """The log must pass, or else fail at `first_bad`."""
    started = time.perf_counter()
    report = kerneldbg(
        "check", "--json", *options, str(log), statuses=(int(first_bad is not None),)
    )
    seconds = time.perf_counter() - started
    if (blamed := json.loads(report)["traces"][0]["first_bad"]) != first_bad:
        raise FailedError(f"the first wrong stage of {log.name} is {blamed}, not {first_bad}")
    return seconds
