"""Runs a stage for its outputs and its time, rather than for a verdict."""

import time
from dataclasses import dataclass

from kerneldbg.check.inputs.given import completed
from kerneldbg.check.interface import as_tensors
from kerneldbg.check.settings import Settings
from kerneldbg.check.speed import Speed, flops
from kerneldbg.ir.program import Program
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
    started = time.perf_counter()
    code = stage.build()
    if isinstance(code, Program) and not stage.source:
        module, optimised = settings.pipeline.compile(code), True
    else:
        module, optimised = legalise(code), False
    lowering_seconds = time.perf_counter() - started
    runner.resources.admit_run(module)
    arrays = completed(settings.inputs, as_tensors(module.inputs), settings.seed)
    outputs = {
        each.name: SharedArray(each.type, each.shape, dense=False) for each in module.outputs
    }
    timing = runner.run(module, arrays | outputs, optimised=optimised, repeat=repeat)
    generated = [name for name in arrays if name not in settings.inputs]
    speed = Speed(timing.kernel_seconds, flops(stage, module.program))
    return Execution(outputs, generated, lowering_seconds + timing.compile_seconds, speed)
