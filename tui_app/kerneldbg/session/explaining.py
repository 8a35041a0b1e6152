"""Chooses what to explain: the stage, its counterpart, the element and the inputs."""

from collections.abc import Sequence
from dataclasses import replace

from kerneldbg.analyse.explain import explanation
from kerneldbg.analyse.explain.compiled import compiled_value
from kerneldbg.analyse.explain.explanation import Explanation, Place, is_formula
from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.session.session import HELD, Session
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace


def explain(
    session: Session,
    trace: Trace,
    stage: Stage | None = None,
    at: Sequence[int] | None = None,
    against: Stage | None = None,
    output: str | None = None,
    call: int | None = None,
) -> Explanation:
    """By default the first wrong stage, at its witness, against the stage before it."""
    stage = stage or first_wrong(session, trace)
    result = session.result(trace, stage)
    if result is HELD:
        raise KerneldbgError(f"stage {trace.title(stage)} has no value yet: {result.reason}")
    if result.witness and result.witness.inputs.apart:
        raise KerneldbgError(f"stage {trace.title(stage)} is wrong only {result.reason}")
    against = against or _counterpart(trace, stage)
    place = _place(session, trace, stage, at, output)
    place = replace(place, timeout=session.settings.resources.timeout)
    if call is not None and call < place.inputs.calls:
        place = replace(place, call=call)

    witness = result.witness
    if witness and witness.output != place.output.name:
        witness = None

    def run(each: Stage) -> float:
        if each is stage and witness and witness.position == place.position:
            return witness.actual
        try:
            return compiled_value(each, place, session.checker.runner)
        except KerneldbgError as error:
            raise KerneldbgError(f"stage {trace.title(each)} has no value: {error}") from None

    # Edge values sit wherever they were put, so where they go wrong is no pattern.
    evidence = result.evidence if witness and not witness.inputs.probe else None
    found = explanation.explain(trace, (against, stage), place, run, evidence)
    before = replace(found.before, respelled=against.respelled)
    found = replace(found, before=before, after=replace(found.after, respelled=stage.respelled))
    if result.status in ("invalid", "crashed", "not_run"):
        note = f"Stage {trace.title(stage)} is {result.status.replace('_', ' ')}: {result.reason}."
        found = replace(found, notes=[*found.notes, note])
    return found


def first_wrong(session: Session, trace: Trace) -> Stage:
    if not (bad := session.first_bad(trace)):
        raise InputError(f"{trace.path}: no stage was found wrong; --stage names one to explain")
    return bad


def _counterpart(trace: Trace, stage: Stage) -> Stage:
    parent, reference = trace.parent(stage), trace.reference(stage)
    if parent and is_formula(parent) and is_formula(stage) and trace.reference(parent) is reference:
        return parent
    return reference


def _place(
    session: Session, trace: Trace, stage: Stage, at: Sequence[int] | None, name: str | None
) -> Place:
    reference, witness = trace.reference(stage), session.results[stage].witness
    if not (program := reference.program):
        lacking = reference if stage.program else stage
        raise KerneldbgError(f"stage {trace.title(lacking)} has no expression to explain it by")
    name = name or (witness.output if witness else program.outputs[0])
    if name not in program.outputs:
        raise InputError(
            f"{trace.path}: no output {name!r}; there are {', '.join(program.outputs)}"
        )
    output = program[name]
    if at is None:
        at = witness.index if witness and witness.output == name else [0] * len(output.shape)
    if len(at) != len(output.shape) or any(
        i not in range(n) for i, n in zip(at, output.shape, strict=True)
    ):
        raise InputError(
            f"{trace.path}: {name} has the shape {list(output.shape)}, so no element {list(at)}"
        )
    if witness:
        return Place(program, output, tuple(at), witness.inputs, witness.call)
    inputs = next(session.checker.judge(trace, reference).inputs.sets())
    return Place(program, output, tuple(at), inputs)
