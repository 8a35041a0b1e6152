"""The tensors of a stage, and the numbers that each holds on the inputs of its check."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kerneldbg.analyse.culprit.computed import Computed
from kerneldbg.check.candidate import Candidate
from kerneldbg.check.inputs.given import completed
from kerneldbg.check.inputs.sets import LABELS, Inputs
from kerneldbg.check.interface import laid_out, pair
from kerneldbg.check.judge import Judge
from kerneldbg.check.reference import is_small
from kerneldbg.check.result import Witness
from kerneldbg.check.running import Executable, values_at
from kerneldbg.errors import InputError, KerneldbgError, NotRunnableError
from kerneldbg.evaluate.arrays import decode, unwritten
from kerneldbg.evaluate.calls import EndlessError
from kerneldbg.formats.outline import stated_values
from kerneldbg.ir.graph import Graph
from kerneldbg.ir.module import Recording
from kerneldbg.ir.nodes import Axis
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Program, Tensor, axes_of
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.shared import Array
from kerneldbg.ops.expansion import expand
from kerneldbg.session.checks import HELD
from kerneldbg.session.culprits import Inquiry
from kerneldbg.session.elements import Elements
from kerneldbg.session.session import Session
from kerneldbg.session.tracing import spelling
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# The kinds of inputs as the user chooses them, and the judge's kinds that each stands for.
KINDS = {
    "witness": (),
    "yours": ("given",),
    "exact": ("exact",),
    "realistic": ("realistic",),
    "passed": ("passed",),
    "edge": ("edge", "extreme"),
}


@dataclass(frozen=True)
class Entry:
    name: str
    # As its file spells it.
    label: str
    type: Format
    axes: tuple[Axis, ...]
    role: str = ""
    # What it stands for in the stage before, and the order of that one's axes if it is another.
    partner: "Entry | None" = None
    order: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(each.extent for each in self.axes)


class Wanted(NamedTuple):
    """A kernel is called on many inputs of each kind, and `call` counts them."""

    entry: Entry
    kind: str
    call: int = 0


@dataclass(frozen=True)
class Catalogue:
    stage: Stage
    # The last stage before it that was right.
    before: Stage | None
    entries: Sequence[Entry]
    kinds: Sequence[str]
    # The output that holds the witness, and the witness's place in it.
    witness: tuple[Entry, tuple[int, ...]] | None


@dataclass(frozen=True)
class Contents:
    elements: Elements
    # What the inputs are, and how many calls there are of their kind.
    inputs: str
    calls: int


def catalogue(session: Session, trace: Trace, stage: Stage) -> Catalogue:
    """Raises KerneldbgError if it cannot be run."""
    # The later stages of a manifest's case have only some of its outputs, or only digests.
    stage = trace.reference(stage) if trace.case and not stage.source else stage
    trace.settle(stage)
    if session.must_hold(trace, stage):
        raise KerneldbgError(HELD.reason)
    session.result(trace, stage)
    stage = (report := session.report(trace)).culprit(stage)
    stage.build()
    judge = session.checker.judge(trace, trace.reference(stage))
    entries, outputs = _entries(stage, judge)
    before = next(Inquiry(session.checker, report, stage).right_stages(), None)
    if before:
        before, entries = _partnered(session, trace, stage, before, judge)
    witness, place = _witness(session, trace, stage), None
    if witness:
        number = [each.name for each in judge.reference.outputs].index(witness.output)
        if (holder := entries[outputs[number]]).shape == judge.reference.outputs[number].shape:
            place = holder, witness.index
    plain = {each.kind for each in _plain(judge)} | ({"given"} if trace.case else set())
    has = {"witness": witness, "passed": trace.launcher(stage), "edge": judge.inputs.has_corners}
    kinds = [kind for kind, own in KINDS.items() if has.get(kind) or plain.intersection(own)]
    return Catalogue(stage, before, [*entries.values()], kinds, place)


def _entries(stage: Stage, judge: Judge) -> tuple[dict[str, Entry], Sequence[str]]:
    """By name, and the names of its outputs. Code has no tensors but those of its signature."""
    tensors: Sequence[Tensor] = (*judge.reference.inputs, *judge.reference.outputs)
    inputs, outputs = (
        [t.name for t in e] for e in (judge.reference.inputs, judge.reference.outputs)
    )
    if graph := stage.as_graph():
        values = map(graph.values.__getitem__, stated_values(graph.pruned()))
        tensors = [Tensor(each.name, each.type, axes_of(each.shape)) for each in values]
        inputs, outputs = ([each.name for each in side] for side in (graph.inputs, graph.outputs))
    elif program := stage.program:
        tensors, outputs = program.tensors, [*program.outputs]
        inputs = [each.name for each in program.inputs]
    roles = dict.fromkeys(outputs, "output") | dict.fromkeys(inputs, "input")
    return {
        t.name: Entry(t.name, spelling(graph, t.name), t.type, t.axes, roles.get(t.name, ""))
        for t in tensors
    }, outputs


def _partnered(
    session: Session, trace: Trace, stage: Stage, before: Stage, judge: Judge
) -> tuple[Stage, dict[str, Entry]]:
    """Outputs pair by place, a graph's values by their elements, and other tensors by name."""
    (ours, outputs), measured = _entries(stage, judge), {}
    with contextlib.suppress(NotRunnableError):
        errors = session.errors(trace, stage)
        before, measured = errors.before or before, dict(errors.values)
    theirs, their_outputs = _entries(before, judge)
    places, by_name = dict(zip(outputs, their_outputs, strict=False)), not stage.as_graph()
    for name, entry in ours.items():
        found = measured.get(name)
        partner = places.get(name) or (found.partner if found else name if by_name else None)
        if entry.role != "input" and (other := theirs.get(partner or "")):
            order = found.axes if found and found.partner == partner else ()
            if name in places or found or other.shape == entry.shape:
                ours[name] = replace(entry, partner=other, order=order)
    return before, ours


def _witness(session: Session, trace: Trace, stage: Stage) -> Witness | None:
    witness = session.report(trace).own(stage).witness
    return witness if witness and not witness.inputs.apart else None


def _plain(judge: Judge) -> Iterator[Inputs]:
    return itertools.takewhile(lambda each: each.kind not in KINDS["edge"], judge.inputs.sets())


def _calls(session: Session, trace: Trace, stage: Stage, kind: str) -> list[tuple[Inputs, int]]:
    checker, code = session.checker, stage.build()
    judge, sets = checker.judge(trace, trace.reference(stage)), list[Inputs | None]()
    if kind == "witness" and (witness := _witness(session, trace, stage)):
        return [(witness.inputs, witness.call)]
    if kind == "yours" and trace.case:
        settings, tensors = session.settings.on(trace.case), judge.reference.inputs
        sets += [Inputs("given", completed(settings.given(tensors), tensors, settings.seed))]
    elif kind == "passed":
        sets += [checker.launches.usual(checker.launches.calls(trace, stage), judge, code)]
    elif kind == "edge":
        sets += judge.inputs.sets(Candidate(stage, code, judge.reference).aims)
    else:
        sets += _plain(judge)
    return [(e, call) for e in sets if e and e.kind in KINDS[kind] for call in range(e.calls)]


def contents(
    session: Session, trace: Trace, stage: Stage, before: Stage | None, wanted: Wanted
) -> Contents:
    entry, kind, number = wanted
    if not (calls := _calls(session, trace, stage, kind)):
        raise InputError(f"This stage is checked on no {kind} inputs.")
    inputs, call = calls[number % len(calls)]
    one = Inputs(inputs.kind, inputs.of_calls(np.array([call])))
    judge = session.checker.judge(trace, trace.reference(stage))
    values, theirs = _values(judge, stage, entry, one), None
    if before and entry.partner:
        theirs = _values(judge, before, entry.partner, one)
        theirs = theirs.squeeze().transpose(entry.order) if entry.order else theirs
        theirs = theirs.reshape(values.shape) if theirs.size == values.size else None
    elements = Elements.of(entry.type, entry.axes, values, theirs)
    return Contents(elements, LABELS[inputs.kind], len(calls))


def _values(judge: Judge, stage: Stage, entry: Entry, inputs: Inputs) -> Array:
    try:
        if graph := stage.as_graph():
            values = _of_graph(judge, stage.program or expand(graph), graph, entry.name, inputs)
        elif stage.program:
            values = _of_expression(judge, stage.program, entry, inputs)
        else:
            values = _of_code(judge, stage, entry, inputs)
    except EndlessError:
        raise NotRunnableError("one of its loops may never end") from None
    return values.reshape(entry.shape)


def _names(judge: Judge, program: Program) -> Mapping[str, str]:
    return pair(program, judge.reference.inputs, judge.reference.outputs)


def _of_graph(judge: Judge, program: Program, graph: Graph, name: str, inputs: Inputs) -> Array:
    names = _names(judge, program)
    bits = [inputs.bits[names[each.name]] for each in graph.inputs]
    computed = Computed(graph.with_outputs([name]), bits, judge.reference.runner)
    return computed.array(computed.program.outputs[0])


def _of_expression(judge: Judge, program: Program, entry: Entry, inputs: Inputs) -> Array:
    """NumPy would take too long over a large one."""
    names, runner = _names(judge, program), judge.reference.runner
    own = Inputs(inputs.kind, {e.name: inputs.arrays[names[e.name]] for e in program.inputs})
    program = replace(program, outputs=(entry.name,)).pruned()
    if is_small(program) or not program[entry.name].operands:
        return judge.reference.evaluator(program, own).whole(entry.name)
    module = judge.settings.pipeline.compile(program)
    runner.resources.admit_run(module)
    outputs = unwritten(program.results, 1)
    with laid_out(module, own.arrays | outputs) as arrays:
        runner.run(module, arrays, optimised=True)
    return values_at(outputs[entry.name])


def _of_code(judge: Judge, stage: Stage, entry: Entry, inputs: Inputs) -> Array:
    reference = judge.reference
    if entry.role == "input":
        return values_at(inputs.arrays[entry.name])
    if isinstance(code := stage.build(), Recording):
        bits = code.arrays[[each.name for each in reference.outputs].index(entry.name)]
        if bits is None or inputs.kind != "given":
            raise InputError(f"The file of outputs has no {entry.label} for these inputs.")
        return decode(bits, entry.type)
    executable = Executable.of(legalise(code), reference)
    outputs = unwritten(executable.meant(reference.outputs), 1)
    executable.run(reference.runner, inputs.arrays, outputs)
    return values_at(outputs[entry.name])
