"""The command that opens the app on the view that it shows now."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kerneldbg.trace.stage import Stage
    from kerneldbg.trace.trace import Trace
    from kerneldbg.ui.workbench import Workbench


@dataclass(frozen=True)
class Call:
    """How the open traces were asked for: the paths, and the words of each option by its name."""

    paths: Sequence[str] = ()
    options: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def of_another(self, path: str, flags: Sequence[str] = ()) -> Call:
        kept = {
            name: w
            for name, w in self.options.items()
            if name not in ("trace", "against", "source", "onnxruntime", "keep_models", "dim")
        }
        return Call([path], kept | {each: [f"--{each}"] for each in flags})


def copy(bench: Workbench) -> None:
    """The terminal is asked to copy it (OSC 52), which works over ssh. Some decline."""
    from kerneldbg.ui.dialogs import Page
    from kerneldbg.ui.palette import plain

    command = shlex.join(_words(bench))
    bench.app.copy_to_clipboard(command)
    remark = "Sent to the clipboard, if your terminal allows it."
    if any(
        _in_file(bench.trace, s) is not (s.source or s) for s in (bench.stage, bench.pinned) if s
    ):
        remark += " A branch is in no file, so this opens where it starts; ctrl+s saves it."
    page = Page("The command for this view", plain(command, "bold"), "", plain(remark, "dim"))
    bench.app.push_screen(page)


def options_in_force(bench: Workbench) -> dict[str, Sequence[str]]:
    from kerneldbg.lower.pipeline import Pipeline

    options = dict(bench.debugger.call.options)
    if len(bench.traces) > 1:
        options["trace"] = ["--trace", bench.trace.name]
    if (pipeline := bench.session.settings.pipeline) != Pipeline():
        options["pipeline"] = ["--pipeline", str(pipeline)]
    return options


def _words(bench: Workbench) -> Iterator[str]:
    call, trace, options = bench.debugger.call, bench.trace, options_in_force(bench)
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
