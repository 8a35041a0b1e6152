"""`kerneldbg show`: stages as text, as differences, or in another format."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kerneldbg import files
from kerneldbg.cli import opening, options
from kerneldbg.cli.terminal import say, say_text
from kerneldbg.errors import InputError

if TYPE_CHECKING:
    from kerneldbg.trace.stage import Stage
    from kerneldbg.trace.trace import Trace


@click.command()
@click.argument("path", type=options.PATH)
@click.option("--stage", "key", metavar="STAGE", help="An index, a name, llvm, llvm-opt or asm.")
@click.option("--list", "as_list", is_flag=True, help="List the stages.")
@click.option("--diff", is_flag=True, help="Show what the stage changed.")
@click.option(
    "--tree", is_flag=True, help="Show an expression as a tree, or a graph as an outline."
)
@click.option(
    "--format", "kind", type=click.Choice(["kd", "expr"]), help="Convert expression stages."
)
@click.option(
    "--output",
    type=options.NEW_FILE,
    help="Write the conversion to a file, or .expr files to a folder.",
)
@options.force
@options.lowering
@options.reading
@options.supplying
def show(
    path: str,
    key: str | None,
    as_list: bool,
    diff: bool,
    tree: bool,
    kind: str | None,
    output: Path | None,
    force: bool,
    **given: Any,
) -> None:
    """Print a stage, its changes or the list of stages."""
    with opening.new_session(given) as session:
        if as_list:
            traces = opening.open_traces(session, [path], given)
            for trace in traces:
                if kernel := session.lone_kernel(trace):
                    session.lower(trace, kernel)
                _list(trace, named=len(traces) > 1)
            return
        trace = opening.open_one(session, path, given)
        stage = None if key is None else session.find(trace, key)
    if kind or output:
        implied = "kd" if output and output.suffix.lower() == ".kd" else "expr"
        _convert(trace, stage, kind or implied, output, force)
        return
    stage = stage or trace.selected
    for each in [stage] if stage else trace.given:
        if not stage and len(trace.given) > 1:
            say(f"# {trace.title(each)}")
        if diff:
            _diff(trace, each, tree)
        else:
            say_text((each.tree if tree else each.listing).text.removesuffix("\n"))


def _list(trace: Trace, named: bool) -> None:
    if named:
        say(f"{trace.name}:")
    width = min(max((len(stage.name) for stage in trace.stages), default=0), 40)
    levels = max([5, *(len(stage.level) for stage in trace.stages)])
    for number, stage in enumerate(trace.stages):
        if stage.group and not (number and trace.stages[number - 1].group == stage.group):
            say(stage.group)
        note = "(no change)" if stage.unchanged else " ".join(stage.note.split())
        say(f"{number:3}  {stage.name:{width}}  {stage.level:{levels}}  {note}".rstrip())


def _diff(trace: Trace, stage: Stage, tree: bool) -> None:
    from kerneldbg.trace.diff import unified

    if not (parent := trace.parent(stage)):
        say(f"# {trace.title(stage)} has no stage before it")
        return
    say(f"--- {trace.title(parent)}")
    say(f"+++ {trace.title(stage)}")
    before, after = (each.tree if tree else each.listing for each in (parent, stage))
    for line in unified(before, after) or ["# no change"]:
        say(line, {"+": "green", "-": "red"}.get(line[0]))


def _convert(
    trace: Trace, stage: Stage | None, kind: str, output: Path | None, force: bool
) -> None:
    from kerneldbg.session import exporting

    stages = [stage] if stage else [each for each in trace.given if each.program]
    if not stages:
        raise InputError(f"{trace.path}: it has no expression stage to convert")
    if output:
        files.save(exporting.as_files(trace, stages, output, kind), force)
    elif kind == "kd":
        say_text(exporting.as_kd(trace, stages).removesuffix("\n"))
    else:
        stage = stage or trace.selected or stages[-1]
        say_text(exporting.as_expr(trace, stage, 0).removesuffix("\n"))
    for guess in trace.guesses if kind == "expr" else ():
        say(f"kerneldbg: .expr has no way to record this: {guess}", err=True)
