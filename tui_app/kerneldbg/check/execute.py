"""Runs a stage for its outputs and its time, rather than for a verdict."""

import time
from dataclasses import dataclass

import numpy as np

from kerneldbg.check.given import fit_all
from kerneldbg.check.inputs import generate, normal
from kerneldbg.check.settings import Settings
from kerneldbg.check.speed import Speed, flops
from kerneldbg.ir.program import Input, Program, axes_of
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray
from kerneldbg.trace.stage import Stage


@dataclass(frozen=True)
class Execution:
    outputs: dict[str, SharedArray]
    # The inputs that the user did not give, which were drawn from the seed.
    generated: list[str]
    compile_seconds: float
    speed: Speed


def execute(stage: Stage, settings: Settings, runner: Runner, repeat: int = 1) -> Execution:
    """A user's expression goes through the pipeline and O3. Any other stage runs as it stands."""
    runner.start()
    started, code = time.perf_counter(), stage.build()
    best = isinstance(code, Program) and not stage.source
    module = (
        settings.pipeline.compile(code) if best and isinstance(code, Program) else legalise(code)
    )
    lowering_seconds = time.perf_counter() - started
    runner.resources.admit(sum(buffer.bytes for buffer in module.buffers))
    inputs = [Input(each.name, each.type, axes_of(each.shape)) for each in module.inputs]
    given = fit_all(settings.inputs, inputs)
    arrays = {
        each.name: SharedArray.holding(each.type, given[each.name][np.newaxis])
        if each.name in given
        else generate(each, 1, [normal()], [settings.seed, number])
        for number, each in enumerate(inputs)
    }
    outputs = {
        each.name: SharedArray(each.type, each.shape, dense=False) for each in module.outputs
    }
    timing = runner.run(module, arrays | outputs, optimised=best, repeat=repeat)
    generated = [name for name in arrays if name not in given]
    speed = Speed(timing.kernel_seconds, flops(stage, module.program))
    return Execution(outputs, generated, lowering_seconds + timing.compile_seconds, speed)
