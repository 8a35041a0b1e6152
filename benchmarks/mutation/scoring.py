"""Checks cases as `kerneldbg check` does, in one session, and counts the verdicts."""

import fnmatch
import itertools
import random
import tempfile
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.mutation import hlo_cases, kernel_cases
from benchmarks.mutation.cases import Case, Files
from kerneldbg.cli import opening
from kerneldbg.errors import KerneldbgError
from kerneldbg.report.culprit import culprit_lines
from kerneldbg.report.text import as_lines
from kerneldbg.session import Session
from kerneldbg.translate.arguments import Argument

SOURCES = (kernel_cases.cases, hlo_cases.cases)
# A mutant may loop for ever.
TIMEOUT_SECONDS = 10
# For each kernel, the mutants that are no faults, with the reason for each.
EQUIVALENT = tomllib.loads((Path(__file__).parent / "equivalent.toml").read_text())


@dataclass(frozen=True)
class Outcome:
    case: Case
    files: Files
    # pass, fail or unknown; or `refused` if the files were not accepted.
    verdict: str
    report: str
    # The lines that the culprit is given as: its own, and that of the op or the store around it.
    blamed: tuple[int, ...] = ()

    @property
    def is_located(self) -> bool | None:
        """Whether the culprit is a planted line. None unless a planted fault was found."""
        if self.verdict != "fail" or not self.case.planted:
            return None
        return any(line in self.case.planted for line in self.blamed)

    @property
    def is_equivalent(self) -> bool:
        return self.case.change in EQUIVALENT.get(self.case.kernel, ())

    @property
    def surprise(self) -> str:
        """What is wrong with the verdict, if anything."""
        if self.is_equivalent:
            return "labelled equivalent, but fails" if self.verdict == "fail" else ""
        if self.case.is_fault:
            return "" if self.verdict == "fail" else "survivor"
        return {"pass": "", "fail": "false alarm"}.get(self.verdict, "undecided")


def all_cases(kernels: Sequence[str] = ()) -> list[Case]:
    """`kernels` holds names, which may have wildcards and need no suffix."""

    def wanted(name: str) -> bool:
        spellings = name, Path(name).stem
        return not kernels or any(fnmatch.filter(spellings, each) for each in kernels)

    return [case for source in SOURCES for case in source(wanted)]


def sample(cases: Iterable[Case], seed: int, count: int | None) -> Iterator[tuple[Case, Files]]:
    """`count` of those that apply, or all of them in order."""
    cases = list(cases)
    if count is not None:
        random.Random(seed).shuffle(cases)
    return itertools.islice(((case, files) for case in cases if (files := case.make())), count)


def judge(made: Iterable[tuple[Case, Files]], seed: int) -> Iterator[Outcome]:
    options = {"seed": seed, "timeout": TIMEOUT_SECONDS}
    with opening.new_session(options) as session, tempfile.TemporaryDirectory() as folder:
        for number, (case, files) in enumerate(made):
            paths = files.write(Path(folder), str(number))
            try:
                yield Outcome(case, files, *check(session, paths, files.arguments))
            except Exception as error:
                error.add_note(f"while checking {case.name}")
                raise


def check(
    session: Session, paths: Sequence[str], arguments: Sequence[str] = ()
) -> tuple[str, str, tuple[int, ...]]:
    """The verdict, the report and the culprit's lines, on one file or on a second against it."""
    session.options = replace(session.options, arguments=tuple(map(Argument.parse, arguments)))
    try:
        traces = opening.open_traces(session, paths[:1], {"against": "".join(paths[1:])})
        reports = list(session.check_each(traces))
    except KerneldbgError as error:
        return "refused", str(error), ()
    verdict = min((each.verdict for each in reports), key=("fail", "unknown", "pass").index)
    lines = [line for each in reports for line, _ in as_lines(each)]
    if not (failing := next((each.trace for each in reports if each.first_bad), None)) or not (
        culprit := session.culprit(failing)
    ):
        return verdict, "\n".join(lines), ()
    blamed = tuple(each.line for each in (culprit, culprit.within) if each)
    return verdict, "\n".join([*lines, *culprit_lines(failing, culprit)]), blamed


def summary(outcomes: Sequence[Outcome]) -> Iterator[str]:
    faults = [each.verdict for each in outcomes if each.case.is_fault and not each.is_equivalent]
    correct = [each.verdict for each in outcomes if not each.case.is_fault]
    equivalent = sum(each.is_equivalent for each in outcomes)
    undecided = len(correct) - correct.count("pass") - correct.count("fail")
    yield f"faults found  {_failing(faults)}; {equivalent} equivalent mutants left out"
    yield f"false alarms  {_failing(correct)}; {undecided} correct transformations undecided"
    if located := [each for each in outcomes if each.is_located is not None]:
        yield f"culprit right {_located(located)} of the planted faults that were found"
    for suffix in sorted({each.files.suffix for each in located}):
        own = [each for each in located if each.files.suffix == suffix]
        yield f"  {suffix:5}       {_located(own)}"


def _located(outcomes: Sequence[Outcome]) -> str:
    hits = sum(bool(each.is_located) for each in outcomes)
    return f"{hits} of {len(outcomes)} ({hits / len(outcomes):.1%})"


def _failing(verdicts: list[str]) -> str:
    failing = verdicts.count("fail")
    return f"{failing} of {len(verdicts)} ({failing / max(len(verdicts), 1):.1%})"
