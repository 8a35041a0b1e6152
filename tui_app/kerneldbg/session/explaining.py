"""Chooses what to explain: the stage, its counterpart, the element and the inputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kerneldbg.analyse.explain import explanation, patterns
from kerneldbg.analyse.explain.algebra import gap
from kerneldbg.analyse.explain.explanation import Explanation, Place
from kerneldbg.check.result import Result
from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.evaluate.arrays import roughly_same
from kerneldbg.session.accounts import Accounts, is_formula
from kerneldbg.session.checks import HELD
from kerneldbg.session.session import Session
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace
from kerneldbg.translate import prints

RIGHT = ("reference", "match")


def explain(
    session: Session,
    trace: Trace,
    stage: Stage | None = None,
    at: Sequence[int] | None = None,
    against: Stage | None = None,
    output: str | None = None,
    call: int | None = None,
    for_scripts: bool = False,
) -> Explanation:
    """By default the first wrong stage, at its culprit or its witness, against the stage before.

    Scripts are promised an element of an output, with all of its terms.
    """
    stage = stage or first_wrong(session, trace)
    result = session.result(trace, stage)
    if result is HELD:
        raise KerneldbgError(f"stage {trace.title(stage)} has no value yet: {result.reason}")
    if result.witness and result.witness.inputs.apart:
        raise KerneldbgError(f"stage {trace.title(stage)} is wrong only {result.reason}")
    if (part := session.report(trace).culprit(stage)) is not stage:
        return explain(session, trace, part, at, against, output, call, for_scripts)
    accounts = Accounts(session, trace, trace.reference(stage))
    is_chosen = for_scripts or at is not None or against or output or call is not None
    if result.witness and not is_chosen and (found := _at_culprit(accounts, stage)):
        return found
    place = _place(accounts, result, at, output)
    if call is not None and call < place.inputs.calls:
        place = replace(place, call=call)
    against = against or _counterpart(session, trace, stage)
    found = _at_output(accounts, against, stage, place)
    if for_scripts:
        found = replace(found, lineup=accounts.terms((against, stage), place))
    witness = result.witness
    # Edge values sit wherever they were put, so where they go wrong is no pattern.
    is_spread = witness and witness.output == place.output.name and not witness.inputs.probe
    if is_spread and result.evidence and not _is_printed(place):
        found = replace(found, patterns=[*found.patterns, *patterns.of_positions(result.evidence)])
    if result.status in ("invalid", "crashed", "not_run"):
        note = f"Stage {trace.title(stage)} is {result.status.replace('_', ' ')}: {result.reason}."
        found = replace(found, notes=[*found.notes, note])
    return found


def of_culprit(session: Session, trace: Trace, stage: Stage) -> Explanation | None:
    part = session.report(trace).culprit(stage)
    return _at_culprit(Accounts(session, trace, trace.reference(part)), part)


def first_wrong(session: Session, trace: Trace) -> Stage:
    if not (bad := session.first_bad(trace)):
        raise InputError(f"{trace.path}: no stage was found wrong; --stage names one to explain")
    return bad


def _at_culprit(accounts: Accounts, stage: Stage) -> Explanation | None:
    """None unless both stages are graphs, whose values there differ on the same operands."""
    culprit = accounts.session.culprit(accounts.trace, stage)
    if not (culprit and culprit.witness and culprit.expected_from):
        return None
    before, after = culprit.before.as_graph(), stage.as_graph()
    if not (before and after):
        return None
    place, (old, new) = accounts.at_culprit(culprit, (before, after))
    is_shown = gap(old.root.value, new.root.value)
    return explanation.explain(place, old, new, _differ) if is_shown else None


def _at_output(accounts: Accounts, against: Stage, stage: Stage, place: Place) -> Explanation:
    results = [accounts.session.result(accounts.trace, each) for each in (against, stage)]
    before, after = (accounts.of(each, place) for each in (against, stage))
    is_wrong: Callable[[float, float], bool] | None = None
    if any(each.fails for each in results):
        is_wrong = lambda a, b: not roughly_same(np.array(b), np.array(a), place.output.type)  # noqa: E731
    witness = results[1].witness
    if witness and (witness.output, witness.position) == (place.output.name, place.position):
        is_wrong = _differ if results[0].status in RIGHT else is_wrong
        drift = gap(after.root.value, witness.actual)
        if drift and drift >= gap(witness.expected, witness.actual) / 2 and not after.formula:
            why = "a traced run gives another value than the run that was checked"
            after = accounts.untraced(stage, place, why, witness.actual)
    return explanation.explain(place, before, after, is_wrong)


def _is_printed(place: Place) -> bool:
    """Printed numbers lie at the start of a long buffer, which has no borders to speak of."""
    return any((e.name, e.shape) == (place.output.name, place.output.shape) for e in prints.OUTPUTS)


def _differ(first: float, second: float) -> bool:
    return bool(gap(first, second))


def _counterpart(session: Session, trace: Trace, stage: Stage) -> Stage:
    """The nearest stage before it that ran on the same inputs. Our lowering has its expression."""
    before, reference = trace.earlier(stage), trace.reference(stage)
    if before and is_formula(before) and is_formula(stage) and trace.reference(before) is reference:
        return before
    while before and not stage.source:
        result = session.results.get(before)
        if result and result.status in RIGHT and trace.reference(before) is reference:
            return before
        before = trace.earlier(before)
    return reference


def _place(accounts: Accounts, result: Result, at: Sequence[int] | None, name: str | None) -> Place:
    trace, witness = accounts.trace, result.witness
    outputs = {each.name: each for each in accounts.reference.outputs}
    if not outputs:
        raise KerneldbgError(f"stage {trace.title(accounts.first)} has no output to explain")
    name = name or (witness.output if witness else next(iter(outputs)))
    name = next((each for each in outputs if accounts.spelling(each) == name), name)
    if name not in outputs:
        known = ", ".join(trace.file_name(accounts.first, each) for each in outputs)
        raise InputError(f"{trace.path}: no output {name!r}; there are {known}")
    output = outputs[name]
    if at is None:
        at = witness.index if witness and witness.output == name else [0] * len(output.shape)
    if len(at) != len(output.shape) or any(
        i not in range(n) for i, n in zip(at, output.shape, strict=True)
    ):
        raise InputError(
            f"{trace.path}: {name} has the shape {list(output.shape)}, so no element {list(at)}"
        )
    if witness:
        return Place(output, tuple(at), witness.inputs, witness.call, accounts.spelling(name))
    inputs = next(accounts.session.checker.judge(trace, accounts.first).inputs.sets())
    return Place(output, tuple(at), inputs, 0, accounts.spelling(name))
