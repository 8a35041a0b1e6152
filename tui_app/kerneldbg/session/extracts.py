"""Cuts a wrong step out as a folder of two small files in the user's own format."""

import itertools
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from kerneldbg import files
from kerneldbg.analyse.culprit.found import Culprit
from kerneldbg.check.result import Result
from kerneldbg.errors import InputError
from kerneldbg.formats.cutting import whole, writer_for
from kerneldbg.formats.cutting.cut import UnwritableError
from kerneldbg.formats.cutting.literals import is_weight
from kerneldbg.formats.load import SAVED_INPUTS
from kerneldbg.formats.source import ARGUMENTS_FILE
from kerneldbg.ir.graph import Graph, GraphNode
from kerneldbg.native.shared import exact_dtype
from kerneldbg.ops.sources import Constant
from kerneldbg.phrases import counted, listed
from kerneldbg.report.extract import Account, Shown
from kerneldbg.session.culprits import Inquiry
from kerneldbg.session.cutting import Found, Search
from kerneldbg.session.reduction import failing_stage, place_of
from kerneldbg.session.session import Session
from kerneldbg.session.trials import Trial, Trials, archived
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

REPORT = "report.md"


@dataclass(frozen=True)
class Extract:
    files: Mapping[str, bytes]
    account: Account

    @property
    def summary(self) -> str:
        return self.account.summary

    @property
    def report(self) -> str:
        return self.account.report

    def save(self, folder: Path, overwrite: bool = False) -> None:
        admit(folder, overwrite)
        if stale := [name for name in _names_in(folder) if name not in self.files]:
            raise InputError(f"{folder}: {listed(stale)} would be left over; name another folder")
        files.save({folder / n: partial(_put, each) for n, each in self.files.items()}, overwrite)


def _put(contents: bytes, file: IO[bytes]) -> None:
    file.write(contents)


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(e.name for e in folder.iterdir() if not e.name.startswith("."))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"{folder}: cannot write a folder there: {error.strerror}") from None


def admit(folder: Path, overwrite: bool) -> None:
    """It must be new, empty, or an earlier reduction, so that checking it checks nothing else."""
    names = _names_in(folder.resolve())
    ours = [n for n in names if n in (REPORT, SAVED_INPUTS) or whole.is_written(n)]
    is_earlier = REPORT in names and any(map(whole.is_written, names))
    if others := [name for name in names if name not in ours or not is_earlier]:
        raise InputError(f"{folder}: it holds other files ({listed(others, 3)}); name a new folder")
    for name in names or [REPORT]:
        files.admit(folder / name, overwrite)


def applies(stage: Stage) -> bool:
    """Whether it came from a compiler's file. Any other is for `reduction.reduce`."""
    return not stage.source and stage.language in ("onnx", "hlo", "mlir", "llvm", "runtime")


def extract(
    session: Session,
    trace: Trace,
    stage: Stage | None = None,
    progress: Callable[[str], None] = lambda _: None,
    flags: Sequence[str] = (),
) -> Extract:
    """`flags` are the options of `check` that give this session's settings."""
    stage = failing_stage(session, trace, stage)
    place = place_of(trace, stage)
    progress("finding the first wrong value")
    culprit = session.culprit(trace, stage)
    step = (culprit.before, culprit.stage) if culprit else _step(session, trace, stage)
    try:
        with Trials(session.settings, session.checker.runner.cancel) as trials:
            found, (before, after) = None, (each.as_graph() for each in step)
            writers = tuple(writer_for(trace, each) for each in step) if before and after else ()
            if (
                culprit
                and culprit.name
                and before
                and after
                and all(each.boundaries for each in writers)
            ):
                partners = partial(_partners, session, trace, stage)
                inquiry = Inquiry(session.checker, session.report(trace), culprit.stage)
                same, ends = inquiry.borders(culprit)
                sure = replace(culprit, same=same)
                search = Search(trials, (before, after), writers, sure, partners, ends, progress)
                found = search.smallest()
            result = session.result(trace, stage)
            excerpts = whole.excerpts(trace, *step, session.options)
            excerpt, trial = (None, found.trial) if found else _alone(trials, excerpts, result)
            is_fed = SAVED_INPUTS in trial.files
            trial = _with_witness(trials, trial)
    except UnwritableError as error:
        raise InputError(f"{place} fails, but nothing was written: {error}") from None
    titles = [trace.title(each if each in trace.graph else stage) for each in step]
    account = _account(trace, titles, culprit, found, trial, flags)
    if excerpt:
        kept = [counted(excerpt.weights, "constant")] * bool(excerpt.weights)
        fed = "the check of the original, which may have had the user's own" * is_fed
        account = replace(account, kept=kept, replaced=excerpt.replaced, fed=fed)
    return Extract({**trial.files, REPORT: account.report.encode()}, account)


def _alone(
    trials: Trials, excerpts: Iterable[whole.Excerpt], result: Result
) -> tuple[whole.Excerpt, Trial]:
    """The first that fails as the stage did, on its own inputs if generated ones miss the fault."""
    seen = _inputs_of(result)
    for inputs, excerpt in itertools.product([{}, seen] if seen else [{}], excerpts):
        trial = trials.tried({name: text.encode() for name, text in excerpt.files.items()} | inputs)
        if trial and trial.result.status == result.status:
            return excerpt, trial
    raise UnwritableError("no part of it fails alike once it stands alone")


def _step(session: Session, trace: Trace, stage: Stage) -> tuple[Stage, Stage]:
    """The function that fails, after the last form of it that was right."""
    report = session.report(trace)
    before = trace.earlier(after := report.culprit(stage))
    while before and report.own(before).status not in ("match", "reference"):
        before = trace.earlier(before)
    if (before := before or trace.reference(after)) is after:
        raise InputError(
            f"{place_of(trace, stage)} fails, "
            "but no sound stage comes before it, so there is no step to reduce"
        )
    return before, after


def _partners(session: Session, trace: Trace, stage: Stage) -> dict[str, str]:
    values = session.errors(trace, stage).values
    return {name: each.partner for name, each in values.items() if each.partner}


def _with_witness(trials: Trials, trial: Trial) -> Trial:
    """With the inputs on which it was seen to fail, and checked again as it then stands."""
    if SAVED_INPUTS in trial.files or not (inputs := _inputs_of(trial.result)):
        return trial
    return trials.tried({**trial.files, **inputs}) or trial


def _inputs_of(result: Result) -> dict[str, bytes]:
    if not (witness := result.witness):
        return {}
    arrays = {
        name: np.array(each.array[witness.call % each.calls]).view(exact_dtype(each.type))
        for name, each in witness.inputs.arrays.items()
    }
    return archived(arrays)


def _account(
    trace: Trace,
    titles: Sequence[str],
    culprit: Culprit | None,
    found: Found | None,
    trial: Trial,
    flags: Sequence[str],
) -> Account:
    graphs = [each.as_graph() for each in trial.trace.given[-2:]]
    names = [name for name in trial.files if name not in (SAVED_INPUTS, ARGUMENTS_FILE)]
    before, after = map(Shown, names[-2:], titles, map(_ops, graphs))
    drawn = {a.tobytes() for cut in (found.cuts if found else ()) for a in cut.constants.values()}
    kept = [name for graph in graphs if graph for name in _weights(graph, drawn)]
    witness, first = trial.result.witness, ""
    if culprit:
        source = f", from {Path(culprit.source).name}" * bool(culprit.source)
        first = f"{culprit.value} ({culprit.op}){source}"
    arrays = witness.inputs.arrays if witness and SAVED_INPUTS in trial.files else {}
    return Account(
        trace.name,
        (before, after),
        shlex.join(["kerneldbg", "check", *trial.arguments, *flags]),
        f"{trial.result.status}: {witness or trial.result.reason}",
        first,
        [f"{name}: {each.type}{list(each.shape)}" for name, each in arrays.items()],
        found.plan.sizes if found else {},
        [*dict.fromkeys(kept)],
        len(drawn),
        _origin(found, culprit) if found and culprit and found.plan.is_fed else "",
    )


def _origin(found: Found, culprit: Culprit) -> str:
    half, ports = found.region.before, found.cuts[0].inputs
    names = {*found.region.data, *(name for port in ports for name in port.values)}
    assert culprit.witness
    origins = ["the user's own inputs"] * (culprit.witness.inputs.kind == "given")
    origins += ["the original's weights"] * bool(names & half.side.weighted)
    return " and ".join(origins) or "a run of the whole original"


def _ops(graph: Graph | None) -> list[str] | None:
    """One op of a file may be several nodes, which then share its line."""
    if not graph:
        return None
    return [*{node.line: node.spelling for node in graph.pruned().nodes if node.operands}.values()]


def _weights(part: object, drawn: set[bytes]) -> Iterator[str]:
    """It looks at what was written and not at what was meant to be, and into loops' bodies too."""
    if isinstance(part, GraphNode) and isinstance(held := part.operator, Constant):
        if is_weight(held.type, held.array) and held.array.tobytes() not in drawn:
            value = part.results[0]
            yield f"{value.spelling or value.name} ({value.tensor_type})"
    elif isinstance(part, Graph | GraphNode | tuple):
        inner = part.nodes if isinstance(part, Graph) else part
        if isinstance(inner, GraphNode):
            inner = tuple(vars(inner.operator).values())
        yield from (name for each in inner for name in _weights(each, drawn))
