"""Cuts a wrong step down to a small case, in a folder that the user names."""

from functools import partial
from pathlib import Path

from kerneldbg import files
from kerneldbg.errors import CancelledError, KerneldbgError
from kerneldbg.session import reduced_case
from kerneldbg.session.remote import Work
from kerneldbg.session.shown import Stage
from kerneldbg.ui.actions.command_line import options_in_force
from kerneldbg.ui.bench import Bench
from kerneldbg.ui.screens.dialogs import Question, confirm

HINT = "type to change it, enter reduces, esc closes"


def reduce(bench: Bench) -> None:
    """Later stages only inherit the first one's fault, unless they are another function's."""
    report, trace = bench.report, bench.trace
    is_own = bench.stage in trace.branches or report.culprit(bench.stage) in report.faults
    stage = bench.stage if is_own and report[bench.stage].fails else report.first_bad
    if not stage:
        bench.app.tell("No stage is known to be wrong, so there is nothing to reduce.")
    elif bench.activity.is_doing("reduce"):
        bench.app.tell("A reduction is under way. c cancels it.")
    else:
        _ask(bench, stage, reduced_case.unused_folder(trace))


def _ask(bench: Bench, stage: Stage, offer: str, problem: str = "") -> None:
    """A folder that will not do is refused before the work begins."""

    def answered(answer: str | None, overwrite: bool = False) -> None:
        if not (answer := (answer or "").strip()):
            return
        try:
            folder = Path(answer).expanduser()
            reduced_case.admit(stage, folder, overwrite)
        except files.ExistsError:
            again = partial(answered, answer, overwrite=True)
            confirm(bench.app, f"{answer} holds an earlier reduction", "Overwrite it", again)
        except (KerneldbgError, OSError, RuntimeError, ValueError) as error:
            _ask(bench, stage, answer, str(error))
        else:
            _start(bench, stage, folder.absolute(), overwrite)

    heading = f"Reduce stage {bench.trace.title(stage)} into the folder"
    bench.app.push_screen(Question(heading, offer, HINT, problem), answered)


def _start(bench: Bench, stage: Stage, folder: Path, overwrite: bool) -> None:
    trace = bench.trace
    work = Work(reduced_case.write, trace, stage, options_in_force(bench), folder, overwrite)

    def done(outcome: str | KerneldbgError) -> None:
        if isinstance(outcome, str):
            bench.activity.conclude(outcome, "good")
        elif isinstance(outcome, CancelledError):
            bench.activity.conclude("The reduction was cancelled, and nothing was written.")
        else:
            bench.activity.conclude(f"Cannot reduce it: {outcome}.", "bad")

    bench.in_background("reduce", f"Reducing stage {trace.title(stage)}", work, done)
