"""Turns a wrong step into the text of a small `.kd` file that has been seen to fail alike."""

import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kerneldbg.analyse.reduce.cropping import Step
from kerneldbg.analyse.reduce.difference import Difference
from kerneldbg.analyse.reduce.moves import only_output
from kerneldbg.analyse.reduce.search import shrink_difference, shrink_failure
from kerneldbg.check.result import Result
from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.formats.kd import reader, writer
from kerneldbg.ir.admission import require_formulas
from kerneldbg.lower.driver import lower, run_passes
from kerneldbg.session.session import Session
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# For trials that compile. Once it is spent, the smallest step so far is the result.
SEARCH_SECONDS = 45
# The options that a failure may depend on, and that the file cannot hold.
REPLAYED = ("pipeline", "skip_pass", "cpu", "seed", "threads", "timeout", "rtol", "atol", "ulp")


@dataclass(frozen=True)
class Reduction:
    text: str
    stage: Stage
    status: str
    reason: str
    outputs_before: int
    outputs_after: int


def reduce(
    session: Session, trace: Trace, stage: Stage | None = None, flags: Sequence[str] = ()
) -> Reduction:
    """`flags` are the options of `check` that give a fresh process this session's settings."""
    stage = failing_stage(session, trace, stage)
    result = session.result(trace, stage)
    place = place_of(trace, stage)
    stages = _stages(session, trace, stage)
    step = tuple(each.program for each in stages if each.program)
    if len(step) < len(stages):
        raise InputError(f"{place} fails, but it has no expression, and only those can be reduced")
    try:
        for program in step:
            require_formulas(program, "be reduced")
    except InputError as error:
        raise error.at(place) from None
    reducer = _Reducer(session, trace, stage, result, stages, flags)
    steps = list(dict.fromkeys([step, *reducer.shrink(step)]))
    for smaller in _retreat(steps):
        text = reducer.text(smaller)
        if (reason := reducer.replay(text)) is not None:
            before, after = (sum(t.size for t in s[-1].results) for s in (step, smaller))
            return Reduction(text, stage, result.status, reason, before, after)
    raise KerneldbgError(f"{place} does not fail alike in a fresh process, so nothing was written")


def place_of(trace: Trace, stage: Stage) -> str:
    return f"{trace.path or trace.name}: stage {trace.title(stage)}"


def failing_stage(session: Session, trace: Trace, stage: Stage | None) -> Stage:
    """`stage`, which must fail, or else the first that does."""
    if stage and not (result := session.result(trace, stage)).fails:
        raise InputError(
            f"{place_of(trace, stage)} does not fail "
            f"({result.status}), so there is nothing to reduce"
        )
    if not (bad := stage or session.first_bad(trace)):
        raise InputError(
            f"{trace.path or trace.name}: no stage fails, so there is nothing to reduce "
            f"({session.report(trace).headline})"
        )
    return bad


def _retreat(steps: list[Step]) -> list[Step]:
    """From the smallest back to the first, in strides that double. A fresh check draws its own
    inputs, which may miss a fault that has become slight."""
    distances = {min(2**n, len(steps)) for n in range(len(steps).bit_length() + 1)}
    return [steps[-distance] for distance in sorted(distances)]


def _stages(session: Session, trace: Trace, stage: Stage) -> list[Stage]:
    """A stage is set against its parent, or against its reference if the parent is not right."""
    parent = trace.parent(stage)
    if stage.source or not parent or not stage.program:
        return [stage.source or stage]
    status = session.result(trace, parent).status
    return [parent if status in ("match", "reference") else trace.reference(stage), stage]


def _symptom(status: str, reason: str) -> tuple[str, ...]:
    """What a failure keeps as it shrinks: its status, and its words short of the numbers."""
    if status == "differs":
        return status, *re.findall("never written", reason)
    if stray := re.match(r"(\w+ reads \w+).* out of bounds: .*(axis \d+)", reason):
        return status, *stray.groups()
    return status, re.sub(r"-?\d+", "", reason.partition("\n")[0])


@dataclass(frozen=True)
class _Reducer:
    session: Session
    trace: Trace
    stage: Stage
    result: Result
    stages: list[Stage]
    flags: Sequence[str]

    def shrink(self, step: Step) -> Iterator[Step]:
        if self.stage.source or self.result.status != "differs":
            end = time.monotonic() + SEARCH_SECONDS
            yield from shrink_failure(step, lambda s: time.monotonic() < end and self._fails(s))
        elif (found := self._difference(step)) and found.kind:
            yield from shrink_difference(found)

    def _difference(self, step: Step) -> Difference | None:
        witness, reference = self.result.witness, self.trace.reference(self.stage).program
        if not (witness and reference and step[1:]):
            return None
        inputs = {name: bits[witness.call :][:1] for name, bits in witness.inputs.bits.items()}
        if any(each.name not in inputs for program in step for each in program.inputs):
            return None
        return Difference(
            only_output(step, reference.outputs.index(witness.output)),
            inputs,
            witness.index,
            witness.inputs.kind == "exact",
            self.session.settings.tolerance,
            self.session.settings.resources.timeout,
        )

    def text(self, step: Step) -> str:
        stages = [Stage.of(s.name, p) for s, p in zip(self.stages, step, strict=True)]
        command = shlex.join(["kerneldbg", "check", "FILE", *self.flags])
        comments = [f"Reduced from {self.trace.name}, stage {self.trace.title(self.stage)}."]
        if self.flags:
            comments.append(f"Fails under: {command}")
        heading = "".join(f"# {each if each.isprintable() else ascii(each)}\n" for each in comments)
        return heading + writer.write(stages, self.trace.guesses)

    def _is_same(self, status: str, reason: str) -> bool:
        return _symptom(status, reason) == _symptom(self.result.status, self.result.reason)

    def _fails(self, step: Step) -> bool:
        try:
            trace = reader.parse(self.text(step))
        except InputError:
            return False
        suspects, settings = trace.stages[-1:], self.session.settings
        if self.stage.source:
            # O3 takes most of a lowering's time, and only LLVM IR can fail by it.
            stages_of = lower if self.stage.level in ("llvm", "asm") else run_passes
            trace.extend(stages_of(suspects[0], settings.pipeline, settings.target), suspects[0])
            suspects = [each for each in trace.stages[1:] if each.name == self.stage.name]
        results = (self.session.checker.check(trace, each) for each in suspects)
        return any(self._is_same(each.status, each.reason) for each in results)

    def replay(self, text: str) -> str | None:
        """The reason that a fresh process gives, if it sees the same failure in the same stage."""
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "reduced.kd")).write_text(text, encoding="utf-8")
            command = [sys.executable, "-P", "-m", "kerneldbg", "check", "--json", str(path)]
            done = subprocess.run([*command, *self.flags], capture_output=True, check=False)
        if done.returncode != 1 or not done.stdout:
            return None
        (report,) = json.loads(done.stdout)["traces"]
        bad = report["stages"][report["first_bad"]]
        placed = bool(self.stage.source) or report["first_bad"] == len(self.stages) - 1
        alike = bad["name"] == self.stage.name and self._is_same(bad["status"], bad["reason"])
        return str(bad["reason"]) if placed and alike else None
