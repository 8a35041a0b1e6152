"""`rewrite` and `derive`: new stages from rules, written as files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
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

_output = click.option(
    "--output",
    type=options.NEW_FILE,
    metavar="FILE.kd|FOLDER",
    help="Write the stages here; by default, print them as .kd.",
)


@options.unlisted("arg", "pipeline", "skip_pass", "cpu")
@click.command()
@click.argument("path", type=options.PATH)
@click.option("--stage", metavar="STAGE", help="Start here; by default, the selected or last one.")
@click.option("--apply", multiple=True, metavar="RULES", help="The rules: a,b{option=1},mine:c.")
@click.option(
    "--name", multiple=True, metavar="NAME[: NOTE]", help="Name the new stages, one after another."
)
@click.option("--list", "listing", is_flag=True, help="List the rules that apply.")
@_output
@options.force
@options.reading
def rewrite(
    path: str,
    stage: str | None,
    apply: tuple[str, ...],
    name: tuple[str, ...],
    listing: bool,
    output: Path | None,
    force: bool,
    **given: Any,
) -> None:
    """Apply rewrite rules to a stage. Each gives a new stage."""
    from kerneldbg.lower.rewriting import expression_of, parse_rewrites, rewritten
    from kerneldbg.rewrite.rules import offered

    if listing == bool(apply) or (listing and (output or name)):
        raise InputError("give either --apply RULES, or --list to see the rules that apply")
    try:
        steps = parse_rewrites(",".join(apply))
    except InputError as error:
        raise error.at("--apply") from None
    if len(name) > len(steps):
        raise InputError(f"--name: there are more names than rules, {len(name)} for {len(steps)}")
    trace, start = _start(path, stage, given)
    if listing:
        program = expression_of(trace, start)
        rules = [rule for each in program.computes for rule in offered(program, each.name)]
        width = max((len(str(rule)) for rule in rules), default=0)
        for rule in rules:
            say(f"{rule!s:{width}}  {rule.summary}")
        if not rules:
            say(f"No rule applies to stage {trace.title(start)}.", err=True)
        return
    made = rewritten(trace, start, steps)
    for number, title in enumerate(name):
        title, _, note = title.partition(": ")
        made[number] = replace(made[number], name=title, note=note or made[number].note)
    _write(trace, start, made, output, force)


@options.unlisted("arg", "pipeline", "skip_pass", "cpu")
@click.command()
@click.argument("path", type=options.PATH)
@click.option("--to", required=True, metavar="KERNEL", help="matmul, conv, g2bmm or gbmm.")
@click.option("--stage", default="0", metavar="STAGE", help="Start here; by default, at stage 0.")
@_output
@options.force
@options.reading
def derive(path: str, to: str, stage: str, output: Path | None, force: bool, **given: Any) -> None:
    """Search for rules that turn a stage into a library kernel."""
    from kerneldbg.lower.rewriting import expression_of
    from kerneldbg.rewrite import search
    from kerneldbg.trace.stage import Stage

    trace, start = _start(path, stage, given)
    if output and output.suffix.lower() == ".kd":
        files.admit(output, force)
    steps = search.derive(expression_of(trace, start), to)
    _write(trace, start, [Stage.of(r.name, code, str(r)) for r, code in steps], output, force)


def _start(path: str, key: str | None, given: options.Options) -> tuple[Trace, Stage]:
    with opening.new_session(given) as session:
        trace = opening.open_one(session, path, given)
    if key is not None:
        return trace, trace.find(key)
    return trace, trace.selected or trace.find("-1")


def _write(
    trace: Trace, start: Stage, made: Sequence[Stage], output: Path | None, force: bool
) -> None:
    """The stages that led to `start` come first, so that a check compares all with stage 0."""
    from kerneldbg.session import exporting

    chain = [start, *made]
    while (parent := trace.parent(chain[0])) and parent.program:
        chain.insert(0, parent)
    if not output:
        say_text(exporting.as_kd(trace, chain).removesuffix("\n"))
        return
    kind = "kd" if output.suffix.lower() == ".kd" else "expr"
    files.save(exporting.as_files(trace, chain, output, kind), force)
    for number, stage in enumerate(chain):
        say(f"{number} {stage.name}  {stage.note if stage in made else ''}".rstrip())
    say(f"Wrote {output}. `kerneldbg check` checks it.")
