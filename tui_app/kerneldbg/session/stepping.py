"""Starts a stepper on a stage, with the inputs that `run` would give it."""

from kerneldbg.analyse.stepper.stepper import Stepper
from kerneldbg.check.inputs.given import completed
from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.ir.loops import Kernel
from kerneldbg.ir.signature import Port
from kerneldbg.session.session import Session
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace


def loops_of(session: Session, trace: Trace, stage: Stage) -> Stage:
    """The stage itself if it is loops, and otherwise the last loops of its lowering."""
    if stage.level == "loops":
        return stage
    source = stage.source or (trace.reference(stage) if trace.case else stage)
    lowering = session.lower(trace, source) if source.program else []
    if not (loops := [each for each in lowering if each.level == "loops"]):
        raise InputError(f"{trace.path}: stage {trace.title(stage)} has no loops to step through")
    return loops[-1]


def start(session: Session, trace: Trace, stage: Stage, at: str = "") -> Stepper:
    settings = session.settings.on(trace.case)
    try:
        kernel = stage.build()
        assert isinstance(kernel, Kernel)
        if calls := kernel.program.calls:
            raise InputError(f"it cannot be stepped through, since {calls[0].name} is a call")
        buffers = [each for each in kernel.buffers if each.role == "input"]
        settings.resources.admit(sum(each.bytes for each in buffers))
        ports = [Port.of(each) for each in buffers]
        inputs = completed(settings.given(ports), ports, settings.seed)
        arrays = {name: each.array for name, each in inputs.items()}
        return Stepper(kernel, arrays, at, settings.resources.timeout)
    except KerneldbgError as error:
        raise InputError(f"{trace.path}: stage {trace.title(stage)}: {error}") from None
