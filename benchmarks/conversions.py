"""Our compiled truncation beside ml_dtypes', on every f32 there is."""

import contextlib
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Bench, FailedError, Ratio
from kerneldbg.formats.kd.reader import parse
from kerneldbg.ir.numbers import F32, MX, Format
from kerneldbg.lower.pipeline import Pipeline
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray, exact_dtype

CHUNK = 1 << 22


def every_f32(bench: Bench) -> Iterator[Ratio]:
    """Once each, code for code, NaNs included."""
    starts = range(0, 1 << 32, bench.size(CHUNK, 1 << 30))
    with contextlib.closing(Runner()) as runner, np.errstate(all="ignore"):
        for element in MX:
            yield _swept(runner, element, starts)


def _swept(runner: Runner, element: Format, starts: range) -> Ratio:
    program = parse(f"x: f32[{CHUNK}]\ny[i:{CHUNK}] = {element}(x[i])").stages[0].program
    assert program
    module = Pipeline().without(["parallelise"]).compile(program)
    x, y = SharedArray(F32, (CHUNK,)), SharedArray(element, (CHUNK,))
    offsets, expected = np.arange(CHUNK, dtype=np.uint32), np.empty_like(y.array)
    ours = theirs = 0.0
    for start in starts:
        np.add(offsets, start, out=x.array[0].view(np.uint32))
        began = time.perf_counter()
        runner.run(module, {"x": x, "y": y}, optimised=True)
        between = time.perf_counter()
        np.copyto(expected.view(exact_dtype(element)), x.array, "unsafe")
        ours, theirs = ours + between - began, theirs + time.perf_counter() - between
        if (wrong := y.array != expected).any():
            raise FailedError(f"{element} differs for the f32 0x{start + wrong.argmax():08X}")
    return Ratio(f"{len(starts) * CHUNK:,} to {element}", ours, "ml_dtypes", theirs, None)
