"""The command that opens the app on the view that it shows now."""

import shlex
from collections.abc import Iterator, Sequence

from kerneldbg.session.shown import Stage, Trace
from kerneldbg.ui.bench import Bench
from kerneldbg.ui.drawing.palette import plain
from kerneldbg.ui.screens.dialogs import Page


def copy(bench: Bench) -> None:
    """The terminal is asked to copy it (OSC 52), which works over ssh. Some decline."""
    command = shlex.join(_words(bench))
    bench.app.copy_to_clipboard(command)
    remark = "Sent to the clipboard, if your terminal allows it."
    if any(
        _in_file(bench.trace, s) is not (s.source or s) for s in (bench.stage, bench.pinned) if s
    ):
        remark += " A branch is in no file, so this opens where it starts; ctrl+s saves it."
    page = Page("The command for this view", plain(command, "bold"), "", plain(remark, "dim"))
    bench.app.push_screen(page)


def options_in_force(bench: Bench) -> dict[str, Sequence[str]]:
    options = dict(bench.app.call.options)
    if len(bench.traces) > 1:
        options["trace"] = ["--trace", bench.trace.name]
    if pipeline := bench.session.own_pipeline:
        options["pipeline"] = ["--pipeline", pipeline]
    return options


def _words(bench: Bench) -> Iterator[str]:
    call, trace, options = bench.app.call, bench.trace, options_in_force(bench)
    # A call can lower one stage, and the selected stage has the first claim.
    shown = {"--stage": bench.stage} | ({"--pin": bench.pinned} if bench.pinned else {})
    lowered = next((each.source for each in shown.values() if each.source in trace.given), None)
    if lowered:
        options["lower"] = ["--lower", str(trace.position(lowered))]
    for flag, stage in shown.items():
        options[flag] = [flag, _key(trace, stage, lowered)]
    yield "kerneldbg"
    # A path that looks like an option or a command has to look like a path.
    yield from (f"./{path}" if _ambiguous(path) else path for path in call.paths)
    yield from (word for words in options.values() for word in words)


def _ambiguous(path: str) -> bool:
    return path.isalpha() or (path.startswith("-") and path != "-")


def _in_file(trace: Trace, stage: Stage) -> Stage:
    stage = stage.source or stage
    while stage in trace.branches:
        stage = trace.branches[stage]
    return stage


def _key(trace: Trace, stage: Stage, lowered: Stage | None) -> str:
    """A lowered stage's number depends on what else was lowered, so its name is better."""
    if not lowered or stage.source is not lowered:
        return str(trace.position(_in_file(trace, stage)))
    stages = [*trace.given, *trace.lowering(lowered)]
    unique = sum(each.name == stage.name for each in stages) == 1
    return stage.name if unique else str(stages.index(stage))
