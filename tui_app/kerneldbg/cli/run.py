"""`kerneldbg run`: one stage's outputs and its time."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kerneldbg import files
from kerneldbg.cli import opening, options
from kerneldbg.cli.terminal import say, say_text
from kerneldbg.errors import InputError, KerneldbgError, OwnPassError
from kerneldbg.text import one_line

if TYPE_CHECKING:
    from kerneldbg.analyse.culprit.found import ValueErrors
    from kerneldbg.check.execute import Execution
    from kerneldbg.trace.stage import Stage
    from kerneldbg.trace.trace import Trace


@options.unlisted("cpu")
@click.command()
@click.argument("path", type=options.PATH)
@click.option("--stage", "key", metavar="STAGE", help="By default the selected stage, or the last.")
@click.option(
    "--output",
    type=options.NEW_FILE,
    metavar="FILE",
    help="Save the results: all in FILE.npz, or one each in FILE.npy, FILE.1.npy, ...",
)
@click.option(
    "--value",
    "values",
    multiple=True,
    metavar="NAME",
    help="Compute this value of a graph in place of its outputs.",
)
@click.option(
    "--errors",
    is_flag=True,
    help="List each value of a graph with its error against the stage before, and the first NaN.",
)
@click.option(
    "--repeat",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Report the best of N runs.",
)
@options.lowering
@options.reading
@options.running
@options.as_json
def run(
    path: str,
    key: str | None,
    output: Path | None,
    values: tuple[str, ...],
    errors: bool,
    repeat: int,
    as_json: bool,
    **given: Any,
) -> None:
    """Compile and run one stage, and time it."""
    if errors and (output or values):
        raise click.UsageError("--errors lists every value, so it takes no --output or --value")
    with opening.new_session(given) as session:
        trace = opening.open_one(session, path, given)
        stage = opening.chosen_stage(session, trace, key)
        if output:
            files.admit(output, overwrite=True)
        try:
            if errors:
                _print_errors(trace, session.errors(trace, stage), as_json)
                return
            execution = session.run(stage, repeat, trace.case, values)
        except KerneldbgError as error:
            kind = type(error) if isinstance(error, InputError | OwnPassError) else KerneldbgError
            raise kind(f"{trace.path}: stage {trace.title(stage)}: {error}") from None
    execution = execution.named(trace.namer(stage).file_names)
    if output:
        files.save(_as_files(execution, output), overwrite=True)
    if as_json:
        say_text(json.dumps(_as_json(trace, stage, execution), indent=1))
    else:
        _print(trace, stage, execution)


def _print_errors(trace: Trace, errors: ValueErrors, as_json: bool) -> None:
    from kerneldbg.report.culprit import error_lines, errors_json

    if as_json:
        say_text(json.dumps(errors_json(trace, errors), indent=1))
    else:
        for line in error_lines(trace, errors):
            say(line)


def _as_files(execution: Execution, output: Path) -> dict[Path, files.Content]:
    from kerneldbg.check.inputs.given import output_paths
    from kerneldbg.formats.npz import save_archive

    if output.suffix.lower() == ".npz":
        arrays = {name: each.array[0] for name, each in execution.outputs.items()}
        return {output: partial(save_archive, arrays)}
    writers = [each.save for each in execution.outputs.values()]
    return dict(zip(output_paths(output, len(writers)), writers, strict=True))


def _as_json(trace: Trace, stage: Stage, execution: Execution) -> dict[str, Any]:
    return {
        "trace": trace.name,
        "stage": stage.name,
        "index": trace.position(stage),
        "kernel_seconds": execution.speed.seconds,
        "gflops": execution.speed.gflops,
        "compile_seconds": execution.compile_seconds,
        "outputs": [
            {"name": name, "type": each.type.name, "shape": each.shape}
            for name, each in execution.outputs.items()
        ],
        "generated_inputs": execution.generated,
        "findings": trace.findings,
    }


def _print(trace: Trace, stage: Stage, execution: Execution) -> None:
    say(
        f"{trace.name}, stage {trace.title(stage)}: ran in {execution.speed}, "
        f"compiled in {execution.compile_seconds:.2g} s"
    )
    respelled = one_line if trace.namer(stage).file_names else stage.respelled
    for name, each in execution.outputs.items():
        say(f"  {respelled(name)}: {each.type}{list(each.shape)}")
    if execution.generated:
        names = respelled(", ".join(execution.generated))
        say(f"  * Random values stood for {names}; --input gives your own.")
    for guess in trace.guesses:
        say(f"  * {guess}")
