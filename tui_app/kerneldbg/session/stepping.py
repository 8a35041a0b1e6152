"""Starts a stepper on a stage, with the inputs that `run` would give it."""

import numpy as np

from kerneldbg.check.given import fit_all
from kerneldbg.check.inputs import generate, normal
from kerneldbg.check.stepper.stepper import Stepper
from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.ir.loops import Kernel
from kerneldbg.ir.program import Input, axes_of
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
    settings, case = session.settings, trace.case
    try:
        kernel = stage.build()
        assert isinstance(kernel, Kernel)
        buffers = [each for each in kernel.buffers if each.role == "input"]
        settings.resources.admit(sum(each.bytes for each in buffers))
        inputs = [Input(each.name, each.type, axes_of(each.shape)) for each in buffers]
        own = {case.view.source: case.base} if case else {}
        given = fit_all({**own, **settings.inputs}, inputs)
        arrays = {
            each.name: np.ascontiguousarray(given[each.name])
            if each.name in given
            else generate(each, 1, [normal()], [settings.seed, number]).array
            for number, each in enumerate(inputs)
        }
        return Stepper(kernel, arrays, at)
    except KerneldbgError as error:
        raise InputError(f"{trace.path}: stage {trace.title(stage)}: {error}") from None
