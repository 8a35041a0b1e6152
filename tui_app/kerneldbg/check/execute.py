"""Runs a stage for its outputs and its time, rather than for a verdict."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from kerneldbg.check.inputs.given import completed
from kerneldbg.check.interface import laid_out
from kerneldbg.check.settings import Settings
from kerneldbg.check.speed import Speed, flops
from kerneldbg.errors import InputError
from kerneldbg.ir.module import Recording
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

    def named(self, names: Mapping[str, str]) -> "Execution":
        outputs = {names.get(name, name): each for name, each in self.outputs.items()}
        return replace(self, outputs=outputs, generated=[names.get(n, n) for n in self.generated])


def execute(stage: Stage, settings: Settings, runner: Runner, repeat: int = 1) -> Execution:
    """A user's expression goes through the pipeline and O3. Any other stage runs as it stands."""
    runner.start()
    started = time.perf_counter()
    code = stage.build()
    if isinstance(code, Recording):
        raise InputError("it holds outputs, and no code to run")
    if isinstance(code, Program) and not stage.source:
        module, optimised = settings.pipeline.compile(code), True
    else:
        module, optimised = legalise(code), False
    lowering_seconds = time.perf_counter() - started
    runner.resources.admit_run(module)
    signature = module.signature
    given = settings.given(signature.inputs)
    arrays = completed(given, signature.inputs, settings.seed)
    outputs = {
        each.name: SharedArray(each.type, each.shape, dense=False) for each in signature.outputs
    }
    with laid_out(module, arrays | outputs) as stored:
        timing = runner.run(module, stored, optimised=optimised, repeat=repeat)
    generated = [name for name in arrays if name not in given]
    speed = Speed(timing.kernel_seconds, flops(stage, module.program))
    return Execution(outputs, generated, lowering_seconds + timing.compile_seconds, speed)
