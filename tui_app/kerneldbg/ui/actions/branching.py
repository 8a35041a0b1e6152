"""The keys that make, undo, list and save branches."""

import contextlib
from pathlib import Path

from rich.text import Text
from textual.app import SuspendNotSupported

from kerneldbg.errors import KerneldbgError
from kerneldbg.files import ExistsError
from kerneldbg.session import editing
from kerneldbg.session.branches import file_name
from kerneldbg.session.shown import MARKS, Stage
from kerneldbg.session.watching import Bookmark
from kerneldbg.ui.bench import Bench
from kerneldbg.ui.drawing.palette import plain
from kerneldbg.ui.panes.stage_list import WAITING
from kerneldbg.ui.screens.dialogs import Choice, Question, confirm

NONE_YET = "This trace has no branch. a applies a rule, and E edits a stage."


def grow(bench: Bench, parent: Stage, stage: Stage) -> None:
    bench.select(bench.branches.add(bench.trace, parent, stage))
    bench.checking.resume()


def edit(bench: Bench) -> None:
    stage, drafts = bench.stage, bench.branches.drafts
    place = Bookmark.of(bench.trace, stage)
    try:
        original = editing.text_of(stage)
        with contextlib.ExitStack() as terminal:
            # With no terminal to give up, the editor can still be a script or a window.
            with contextlib.suppress(SuspendNotSupported):
                terminal.enter_context(bench.app.suspend())
            # Textual takes the terminal back only if nothing is raised through `suspend`.
            try:
                text, status = editing.in_editor(
                    drafts.get(place, original), editing.file_name(stage)
                )
            finally:
                terminal.close()
    except KerneldbgError as error:
        bench.app.complain(error)
        return
    if text == original or not text.strip():
        drafts.pop(place, None)
        bench.app.tell("Nothing was changed.")
        return
    drafts[place] = text
    try:
        if status:
            raise KerneldbgError(f"the editor ended with status {status}")
        edited = editing.stage_from(text, stage, bench.session.options)
    except KerneldbgError as error:
        bench.app.complain(f"{error}. E goes on with your text.")
    else:
        del drafts[place]
        grow(bench, stage, edited)


def undo(bench: Bench) -> None:
    trace = bench.trace

    def remove() -> None:
        if tip := bench.branches.newest(trace):
            parent = trace.branches[tip]
            bench.branches.remove(tip)
            bench.pinned = bench.pinned if bench.pinned in bench.trace.graph else None
            bench.select(bench.stage if bench.stage in bench.trace.graph else parent)
            bench.app.tell(f"Took back {tip.name}.")
        bench.update()
        bench.checking.resume()

    if trace.branches:
        bench.at_rest(remove)
    else:
        bench.app.tell(NONE_YET)


def choose_branch(bench: Bench) -> None:
    trace, report = bench.trace, bench.report
    tips = [trace.given[-1], *(each for each in trace.branches if trace.tip(each) is each)]

    def option(tip: Stage) -> Text:
        mark = MARKS[report[tip].status] if tip in report.results else WAITING
        if tip not in trace.branches:
            return plain(f"{mark} {trace.title(tip)}  (the file's last stage)")
        own = [each for each in trace.lineage(tip) if each in trace.branches]
        steps = " → ".join(map(trace.title, [trace.branches[own[0]], *own]))
        return plain(f"{mark} {steps}" + "  (unsaved)" * (tip not in bench.branches.saved))

    if not trace.branches:
        bench.app.tell(NONE_YET)
        return
    stage = bench.stage.source or bench.stage
    current = tips.index(trace.tip(stage)) if stage in trace.branches else 0
    choice = Choice("Branches", list(map(option, tips)), current)
    bench.app.push_screen(choice, lambda n: None if n is None else bench.select(tips[n]))


def save(bench: Bench) -> None:
    trace, stage = bench.trace, bench.stage.source or bench.stage
    if stage not in trace.branches:
        bench.app.tell("Select a branch first: B lists them." if trace.branches else NONE_YET)
        return
    tip = trace.tip(stage)

    def write(answer: str | None, overwrite: bool = False) -> None:
        if not answer:
            return
        try:
            bench.branches.save(tip, Path(answer).expanduser(), overwrite)
        except ExistsError:
            question = f"{answer} exists already"
            confirm(bench.app, question, "Overwrite it", lambda: write(answer, overwrite=True))
        except (KerneldbgError, OSError, RuntimeError, ValueError) as error:
            bench.app.push_screen(Question(str(error), answer), write)
        else:
            bench.app.tell(f"Saved {answer}.")

    heading = "Save as a .kd file, or a folder of .expr files" if tip.level == "expr" else "Save as"
    bench.app.push_screen(Question(heading, file_name(trace, tip)), write)
