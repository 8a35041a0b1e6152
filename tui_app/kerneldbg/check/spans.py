"""Which steps of a trace a comparison spans, and what would close the gaps between them.

A stage that was compared vouches for all that went into it since its reference: its own earlier
forms, the code that their runs include, and the earlier forms of that.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kerneldbg.check.result import Result
from kerneldbg.errors import Suggestion
from kerneldbg.phrases import counted
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

Results = Callable[[Stage], Result]


def unspanned(trace: Trace, result: Results) -> list[Stage]:
    """The steps that no comparison spans, in order. Parts are among them."""
    compared = [
        (trace.position(trace.reference(each)), each)
        for each in trace.forms()
        if result(each).status not in ("reference", "not_run")
    ]
    # For each form, the position of the earliest reference that it was held to.
    since: dict[Stage, int] = {}
    for start, stage in sorted(compared, key=lambda each: each[0]):
        waiting: list[Stage | None] = [stage]
        while waiting:
            if (form := waiting.pop()) and form not in since:
                since[form] = start
                waiting += [trace.earlier(form), *trace.includes(form)]
    return [
        each
        for each in trace.steps()
        if not (result(each).fails or (each in since and since[each] < trace.position(each)))
    ]


@dataclass(frozen=True)
class Gap:
    """Unspanned steps of one function, each straight after the other."""

    trace: Trace
    steps: list[Stage]
    result: Results

    @property
    def cause(self) -> str:
        last = self.steps[-1]
        stage = f"stage {self.trace.title(last)}"
        if (result := self.result(last)).status == "not_run":
            return f"{stage} was not run: {result.reason}"
        if self._starts_unrun:
            return f"{stage} is the first form{self._of} that runs"
        return f"{stage}{self._of} could not be compared with what came before it"

    @property
    def remedy(self) -> str:
        last = self.steps[-1]
        if self.result(last).status == "not_run":
            return "That stage, or a later one, has to run"
        if self._starts_unrun:
            return "Give the compiler's input with --source"
        if cure := self.trace.guessed_constants.get(last):
            return cure.rstrip(".")
        if last.graph and last.file and not last.function:
            return "Its signature has to be that of the stages before it"
        flag = "-print-module-scope" if last.level == "llvm" else "--mlir-print-ir-module-scope"
        return f"A caller has to run both before and after it, in dumps of the module ({flag})"

    @property
    def suggestions(self) -> list[Suggestion]:
        found = [each for step in self.steps for each in self.result(step).suggestions]
        ran = self.result(self.steps[-1]).status != "not_run"
        return [*found, Suggestion("source")] if ran and self._starts_unrun else found

    @property
    def _starts_unrun(self) -> bool:
        """Whether its function was there before it, and had never run."""
        form = first = self.trace.earlier(self.steps[0])
        while form and self.result(form).status == "not_run":
            form = self.trace.earlier(form)
        return first is not None and form is None

    @property
    def _of(self) -> str:
        return f" of @{self.steps[-1].function}" * bool(self.steps[-1].function)

    def __str__(self) -> str:
        first, *_, last = map(self.trace.title, [self.steps[0], *self.steps])
        extent = f"from stage {first} to {last}" if self.steps[1:] else f"stage {first}"
        return (
            f"Unchecked: {counted(len(self.steps), 'step')}{self._of}, {extent}. "
            f"The cause is that {self.cause.rstrip('.')}. {self.remedy}."
        )


def gaps(trace: Trace, result: Results) -> list[Gap]:
    ending_at: dict[Stage | None, list[Stage]] = {}
    for step in unspanned(trace, result):
        ending_at[step] = ending_at.pop(trace.earlier(step), [])
        ending_at[step].append(step)
    runs = sorted(ending_at.values(), key=lambda steps: trace.position(steps[0]))
    return [Gap(trace, steps, result) for steps in runs]


def coverage(trace: Trace) -> str:
    """What a pass covers, in one line."""
    steps = trace.steps()
    # A module's last stages often repeat an earlier one, whose check is theirs too.
    ends = [*steps[-1:], *([trace.last] if trace.is_module else ())]
    extent = f", up to stage {trace.title(max(ends, key=trace.position))}" if ends else ""
    count = counted(len({trace.position(each) for each in steps}), "step")
    left_out = "; ".join(_out_of_scope(trace))
    return f"Covered: {count}{extent}." + f" Out of scope: {left_out}." * bool(left_out)


def _out_of_scope(trace: Trace) -> Iterator[str]:
    if trace.stages[0].function or trace.stages[0].host:
        yield "what ran before the first dump"
    if any(each.host and each.function for each in trace.stages):
        yield "host code"
    if any(each.level == "asm" for each in trace.stages):
        yield "assembly"
    yield from trace.out_of_scope
