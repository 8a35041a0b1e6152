"""Plants a fault in a whole log, from one dump onward, and asks that this very dump is blamed."""

import itertools
import random
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.mutation.models import SCALE, Model
from kerneldbg.cli import opening
from kerneldbg.report.text import as_lines

# Each phase, with the pass that begins it. What follows the last is host code.
PHASES = {
    "input": "",
    "wrapped": "WrapEntryPoints",
    "regions": "FormDispatchRegions",
    "workgroups": "ConvertDispatchRegionsToWorkgroups",
    "outlined": "OutlineDispatchRegions",
    "stream.tensor": "ConvertToStream",
    "stream.async": "EncodeHostTensors",
    "stream.cmd": "ScheduleAllocation",
    "lowering": "MaterializeInterfaces",
}
HOST = "ConvertToHAL"
# Each fault, in the spellings of every phase: patterns, and what replaces all their matches.
FAULTS = {
    "op": {r"(stablehlo|arith|llvm\.intr)\.maximum": r"\1.minimum"},
    "constant": {re.escape(f"{SCALE:e}"): f"{SCALE * 1.01:e}"},
    "swapped operand": {
        r"(stablehlo\.subtract|arith\.subf|llvm\.fsub) (%\w+), (%\w+)": r"\1 \3, \2"
    },
    "offset": {
        r"(stablehlo\.slice %\w+ )\[1:5": r"\1[0:4",
        r"(extract_slice %\w+\[|subview %\w+\[|load %\w+, offsets = \[)1, 0\]": r"\g<1>0, 0]",
    },
    "offset of a fill": {
        r"(?m)^( *)(stream\.cmd\.fill %\w+, %\w+)\[%c0\w* for": (
            r"\1%planted = arith.constant 4 : index\n\1\2[%planted for"
        )
    },
    "dropped fill": {
        r"linalg\.fill .*outs\((%\w+) : (tensor<\w+>)\) -> .*": r"tensor.cast \1 : \2 to \2",
        r"flow\.tensor\.splat %\w+": "flow.tensor.empty",
        r"stream\.tensor\.splat( on\(\S+\))? %\w+ : \w+ ->": r"stream.tensor.empty\1 :",
        r"stream\.async\.splat( on\(\S+\))? %\w+ : \w+ ->": r"stream.async.alloca\1 :",
        r"(?m)^ *stream\.cmd\.fill .*\n": "",
    },
}
_HEADER = re.compile(r"^(?=// -+// IR Dump )", re.M)


@dataclass(frozen=True)
class Outcome:
    model: str
    # Both are empty for the log as the compiler made it.
    fault: str
    phase: str
    # What went wrong, if anything did.
    surprise: str
    log: str
    report: str

    @property
    def name(self) -> str:
        return f"{self.model} {self.fault} in {self.phase}" if self.fault else self.model


def dumps_of(log: str) -> list[str]:
    return _HEADER.split(log)[1:]


def planted(dumps: Sequence[str], fault: str, start: int) -> str:
    return "".join([*dumps[:start], *(_edited(each, fault) for each in dumps[start:])])


def _edited(dump: str, fault: str) -> str:
    for pattern, replacement in FAULTS[fault].items():
        dump = re.sub(pattern, replacement, dump)
    return dump


def phases_of(dumps: Sequence[str]) -> dict[str, range]:
    """The first dump is in none, since nothing comes before it to compare it with."""
    headers = [each.partition("\n")[0] for each in dumps]
    starts = [1]
    for name in [*PHASES.values(), HOST][1:]:
        later = (n for n in range(starts[-1], len(dumps)) if f" After {name}" in headers[n])
        starts.append(next(later, len(dumps)))
    return dict(zip(PHASES, itertools.starmap(range, itertools.pairwise(starts)), strict=True))


def judge(model: Model, seed: int, count: int | None = None) -> Iterator[Outcome]:
    """The log as it was made, and then each fault in each phase that has a place for it."""
    dumps, chance = dumps_of(model.log()), random.Random(seed)
    yield Outcome(model.name, "", "", *_check("".join(dumps), None, seed))
    cases = [
        (fault, phase, chance.choice(places))
        for phase, numbers in phases_of(dumps).items()
        for fault in FAULTS
        if (places := [n for n in numbers if _edited(dumps[n], fault) != dumps[n]])
    ]
    for fault, phase, start in chance.sample(cases, min(count, len(cases))) if count else cases:
        yield Outcome(model.name, fault, phase, *_check(planted(dumps, fault, start), start, seed))


def _check(log: str, start: int | None, seed: int) -> tuple[str, str, str]:
    """The surprise, the log and the report. Dumps before `start` were checked in the whole log."""
    with opening.new_session({"seed": seed}) as session, tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "passes.log").write_text(log)
        (trace,) = session.open([str(path)], lazily=True)
        if start is None:
            report = session.check_all(trace)
            surprise = {"pass": "", "fail": "false alarm", "unknown": "undecided"}[report.verdict]
            return surprise, log, "\n".join(line for line, _ in as_lines(report))
        while len(trace.stages) <= start and trace.more():
            pass
        result = session.check(trace, stage := trace.stages[start])
        # An edit that makes a dump invalid would be blamed too, but would prove nothing.
        surprise = "" if result.status == "differs" else "survivor"
        return surprise, log, f"{trace.title(stage)} is {result.status}: {result.reason}"


def summary(outcomes: Sequence[Outcome]) -> Iterator[str]:
    tried = Counter(each.phase for each in outcomes)
    right = Counter(each.phase for each in outcomes if not each.surprise)
    yield f"logs that pass  {right.pop('', 0)} of {tried.pop('', 0)}"
    yield f"faults blamed on their dump  {right.total()} of {tried.total()}"
    yield from (f"  {phase:14} {right[phase]} of {tried[phase]}" for phase in PHASES)
