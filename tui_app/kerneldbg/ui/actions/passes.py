"""The list of lowering passes, from which the user turns one off or on, or edits its options."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.widgets import OptionList

from kerneldbg.errors import InputError
from kerneldbg.session.shown import Pass, Stage, Trace
from kerneldbg.ui.bench import Bench
from kerneldbg.ui.screens.dialogs import Choice, Question

# Changes the session's pipeline, and returns the stages that are to be lowered again.
Change = Callable[[], list[tuple[Trace, Stage]]]


class PassList(Choice):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("e", "edit", show=False)]

    def __init__(self, rows: list[Text], current: int, edit: Callable[[int], None]) -> None:
        hint = "enter turns off or on, e edits options, esc closes"
        super().__init__("Lowering passes", rows, current, hint)
        self._edit = edit

    def action_edit(self) -> None:
        if (number := self.query_one(OptionList).highlighted) is not None:
            self.dismiss(None)
            self._edit(number)


def choose_pass(bench: Bench) -> None:
    session = bench.session
    passes, skipped = session.passes, session.skipped
    names = [each.name for each in passes]
    width = max(map(len, names))
    rows = [
        Text.assemble(
            f"{'required' if each.required else 'off' if number in skipped else 'on':8}  ",
            (f"{each.name:{width}}  ", "strike" if number in skipped else "bold"),
            f"{_options(each)}  " if each.options else "",
            (each.summary, "dim"),
        )
        for number, each in enumerate(passes)
    ]

    def toggle(number: int | None) -> None:
        if number is None:
            return
        if passes[number].required:
            bench.app.tell(f"The passes after {names[number]} cannot do without it.")
            return
        news = f"{names[number]} is {'on' if number in skipped else 'off'}."
        _when_idle(bench, lambda: session.toggle_pass(number, bench.traces), news)

    current = names.index(bench.stage.name) if bench.stage.name in names else min(skipped or {0})
    bench.app.push_screen(PassList(rows, current, lambda number: _edit(bench, number)), toggle)


def _options(each: Pass) -> str:
    return " ".join(f"{name}={value}" for name, value in each.options.items())


def _edit(bench: Bench, number: int) -> None:
    session, old = bench.session, bench.session.passes[number]

    def answered(text: str | None) -> None:
        if text is None:
            return
        try:
            new = session.configured(number, text)
        except InputError as error:
            bench.app.push_screen(Question(str(error), text), answered)
            return

        def change() -> list[tuple[Trace, Stage]]:
            passes = [*session.passes[:number], new, *session.passes[number + 1 :]]
            return session.set_passes(passes, session.skipped - {number}, bench.traces)

        _when_idle(bench, change, f"{new.name} has {_options(new)}.")

    if old.options:
        bench.app.push_screen(Question(f"Options of {old.name}", _options(old)), answered)
    else:
        bench.app.tell(f"{old.name} has no options.")


def _when_idle(bench: Bench, change: Change, news: str) -> None:
    bench.at_rest(lambda: _apply(bench, change, news))


def _apply(bench: Bench, change: Change, news: str) -> None:
    session, before = bench.session, bench.stage
    lowered = change()
    if bench.pinned not in bench.trace.graph:
        bench.pinned = None
    source = before if before in bench.trace.graph else before.source or before
    bench.select(source)
    bench.update()
    bench.app.tell(news)

    def lower() -> list[Stage]:
        return [stage for trace, each in lowered for stage in session.lower(trace, each)]

    def show(stages: list[Stage]) -> None:
        own = [stage for stage in stages if stage.source is source]
        if own and before is not source and bench.stage is source:
            bench.select(next((each for each in own if each.name == before.name), own[-1]))
        bench.checking.resume()

    bench.app.views.submit(f"lower: {news}", lower, show)
