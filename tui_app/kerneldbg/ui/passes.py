"""The list of lowering passes, from which the user turns one off or on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.text import Text

from kerneldbg.trace.stage import Stage
from kerneldbg.ui.dialogs import Choice

if TYPE_CHECKING:
    from kerneldbg.ui.workbench import Workbench


def choose_pass(bench: Workbench) -> None:
    passes, skipped = bench.session.passes, bench.session.skipped
    names = [each.name for each in passes]
    width = max(map(len, names))
    options = [
        Text.assemble(
            f"{'required' if each.required else 'off' if number in skipped else 'on':8}  ",
            (f"{each.name:{width}}  ", "strike" if number in skipped else "bold"),
            (each.summary, "dim"),
        )
        for number, each in enumerate(passes)
    ]

    def chosen(number: int | None) -> None:
        if number is None:
            return
        if passes[number].required:
            bench.debugger.tell(f"The passes after {names[number]} cannot do without it.")
            return
        # Either thread may hold a stage that is about to go, so both come to rest first.
        bench.checking.cancel()
        checks, views = bench.debugger.checks, bench.debugger.views
        key = f"pass {number}"
        checks.after(key, lambda: views.after(key, lambda: _toggle(bench, number)))

    current = names.index(bench.stage.name) if bench.stage.name in names else min(skipped or {0})
    bench.app.push_screen(Choice("Turn a pass off or on", options, current), chosen)


def _toggle(bench: Workbench, number: int) -> None:
    session, before = bench.session, bench.stage
    lowered = session.toggle_pass(number, bench.traces)
    if bench.pinned not in bench.trace.graph:
        bench.pinned = None
    bench.select(source := before if before in bench.trace.graph else before.source or before)
    state = "off" if number in session.skipped else "on"
    bench.debugger.tell(f"{session.passes[number].name} is {state}.")

    def lower() -> list[Stage]:
        return [stage for trace, each in lowered for stage in session.lower(trace, each)]

    def show(stages: list[Stage]) -> None:
        own = [stage for stage in stages if stage.source is source]
        if own and before is not source and bench.stage is source:
            bench.select(next((each for each in own if each.name == before.name), own[-1]))
        bench.checking.resume()

    bench.debugger.views.submit(f"lower without {number}", lower, show)
