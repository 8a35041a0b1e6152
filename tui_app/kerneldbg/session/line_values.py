"""What each line of a wrong conversion computes for the failing input.

The stage runs with probes, and again with only the failing element changed. Whatever differs
between the runs belongs to that element, however the stage tiles, unrolls or shuffles.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from kerneldbg.check import interface
from kerneldbg.check.result import Witness, number
from kerneldbg.errors import CancelledError, KerneldbgError, NotRunnableError
from kerneldbg.evaluate.arrays import same
from kerneldbg.ir.listing import Listing
from kerneldbg.ir.module import Module
from kerneldbg.phrases import shortened
from kerneldbg.session.replay import Log, Replay, vector
from kerneldbg.session.session import Session
from kerneldbg.trace import llvm_probes
from kerneldbg.trace.probes import Probes, Site, with_log
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace
from kerneldbg.trace.values import Value, values_by_line
from kerneldbg.translate.llvm.isolate import private
from kerneldbg.translate.running import recorder

WIDEST_LINE = 160
NOT_ELEMENTWISE = "its output does not follow its inputs element by element"


@dataclass(frozen=True)
class LineValues:
    input: str = ""
    # By the line's number in the stage's listing.
    values: Mapping[int, str] = field(default_factory=dict)

    def as_lines(self, listing: Listing) -> list[str]:
        if not self.values:
            return []
        width = max(map(len, self.values.values()))
        rows = (
            f"{value:>{width}} | {n + listing.first_line:4}  {listing.lines[n].text.strip()}"
            for n, value in sorted(self.values.items())
        )
        cut = (shortened(row, WIDEST_LINE) for row in rows)
        return [f"Each value for {self.input}:", *cut]

    def as_json(self, listing: Listing) -> list[dict[str, object]]:
        return [
            {"line": n + listing.first_line, "text": listing.lines[n].text, "value": value}
            for n, value in sorted(self.values.items())
        ]


def line_values(session: Session, trace: Trace, stage: Stage) -> LineValues:
    """Only someone else's MLIR or LLVM IR that has a witness has any."""
    witness = session.report(trace).own(stage).witness
    is_theirs = stage.level in ("mlir", "llvm") and not (stage.source or stage.same_as)
    if not (witness and is_theirs) or witness.inputs.apart:
        return LineValues()
    try:
        return _record(session, trace, stage, witness)
    except CancelledError:
        raise
    except KerneldbgError:
        return LineValues()


def _record(session: Session, trace: Trace, stage: Stage, witness: Witness) -> LineValues:
    probes = Probes()
    module = _probed(stage, trace.reference(stage), probes)
    reference = session.checker.judge(trace, trace.reference(stage)).reference
    if module.layouts:
        raise NotRunnableError("it stores its tensors in a layout of its own")
    names = interface.pair(module, reference.inputs, reference.outputs)
    replay = Replay(with_log(module), probes, names, witness, session.checker.runner)
    if not (replay.failing_input or replay.arguments):
        raise NotRunnableError(NOT_ELEMENTWISE)
    log, outcome = replay.run({})
    if not same(outcome, np.array([witness.actual], outcome.dtype)).all():
        raise NotRunnableError("with its values recorded, it gives another result")
    if replay.arguments:
        return LineValues(replay.arguments, _last_values(stage.listing, log))
    lanes: dict[int, int] = {}
    responds = False
    for changes in replay.variations():
        other, result = replay.run(changes)
        responds |= not same(outcome, result).all()
        lanes = dict(_differences(log, other)) | lanes
    if not (lanes and responds):
        raise NotRunnableError(NOT_ELEMENTWISE)
    return LineValues(replay.failing_input, _follow(stage.listing, log, lanes))


def _probed(stage: Stage, reference: Stage, probes: Probes) -> Module:
    if stage.level == "mlir":
        return recorder.probed(stage, reference, probes)
    if isinstance(module := stage.build(), Module):
        return llvm_probes.probed(module, stage.listing, probes, private)
    raise NotRunnableError("it does not run line by line")


def _differences(log: Log, other: Log) -> Iterator[tuple[int, int]]:
    """Each moment at which two runs differ, and the lane, for as long as they take one path."""
    for moment, ((site, lanes), (other_site, others)) in enumerate(zip(log, other, strict=False)):
        if site is not other_site:
            return
        if lanes != others:
            yield moment, next(n for n, bits in enumerate(lanes) if bits != others[n])


@dataclass(frozen=True, eq=False)
class _Computed:
    site: Site
    lanes: list[int]
    # The lane that comes of the failing element, if one does.
    lane: int | None
    operands: "list[_Computed]"


def _follow(listing: Listing, log: Log, differing: Mapping[int, int]) -> dict[int, str]:
    """The values that come of the failing element, and the others that go into them."""
    on_line = dict(enumerate(values_by_line(listing), listing.first_line))
    latest: dict[Value, _Computed] = {}
    shown: dict[Site, int] = {}
    for moment, (site, lanes) in enumerate(log):
        values, line = on_line.get(site.line, []), site.line - listing.first_line
        operands = [latest[each] for each in values if each in latest and each.definition != line]
        alike = (each.lane for each in operands if each.site.lanes == site.lanes)
        lane = differing.get(moment, next((each for each in alike if each is not None), None))
        computed = _Computed(site, lanes, lane, operands)
        latest |= {each: computed for each in values if each.name == site.name}
        wanted = [computed]
        while wanted and lane is not None:
            each = wanted.pop()
            has_lane = each.site.lanes == site.lanes or len(set(each.lanes)) == 1
            if has_lane and each.site not in shown:
                shown[each.site] = each.lanes[lane % each.site.lanes]
                wanted += each.operands
    lines: dict[int, list[str]] = {}
    for site in sorted(shown, key=lambda each: each.name):
        lines.setdefault(site.line - listing.first_line, []).append(_spelled(site, shown[site]))
    return {line: ", ".join(values) for line, values in lines.items()}


def _last_values(listing: Listing, log: Log) -> dict[int, str]:
    """With so few inputs, every value matters. Of one in a loop, the last is shown."""
    lines: dict[int, list[str]] = {}
    for site, lanes in dict(log).items():
        value = vector([_spelled(site, bits) for bits in lanes])
        lines.setdefault(site.line - listing.first_line, []).append(value)
    return {line: ", ".join(values) for line, values in lines.items()}


def _spelled(site: Site, bits: int) -> str:
    # Indexes are mostly small, and sixteen digits would only widen the margin.
    code = f"0x{bits:0{-(-min(site.bits, 32) // 4)}X}"
    if site.format:
        value = number(site.format.decode(bits), site.format)
        return f"{value} ({code})" if site.format.is_narrow else value
    return ("false", "true")[bits] if site.bits == 1 else code
