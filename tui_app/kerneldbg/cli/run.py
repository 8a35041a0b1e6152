"""`kerneldbg run`: one stage's outputs and its time."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click

from kerneldbg import files
from kerneldbg.cli import options
from kerneldbg.cli.terminal import say
from kerneldbg.errors import InputError, KerneldbgError


@click.command()
@click.argument("path", type=options.PATH)
@click.option("--stage", "key", metavar="STAGE", help="By default the selected stage, or the last.")
@click.option(
    "--output",
    type=options.NEW_FILE,
    metavar="FILE.npy",
    help="Save the result. Further results go to FILE.1.npy, ...",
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
    path: str, key: str | None, output: Path | None, repeat: int, as_json: bool, **given: Any
) -> None:
    """Compile and run one stage, and time it."""
    with options.new_session(given) as session:
        trace = options.open_one(session, path, given)
        stage = session.find(trace, key) if key is not None else trace.selected or trace.given[-1]
        try:
            execution = session.run(stage, repeat, trace.case)
        except KerneldbgError as error:
            kind = InputError if isinstance(error, InputError) else KerneldbgError
            raise kind(f"{trace.path}: stage {trace.title(stage)}: {error}") from None
    if output:
        names = [
            output,
            *(output.with_suffix(f".{n}{output.suffix}") for n in range(1, len(execution.outputs))),
        ]
        files.save(
            dict(zip(names, (each.save for each in execution.outputs.values()), strict=False)),
            overwrite=True,
        )
    summary = {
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
    if as_json:
        say(json.dumps(summary, indent=1))
        return
    say(
        f"{trace.name}, stage {trace.title(stage)}: ran in {execution.speed}, "
        f"compiled in {execution.compile_seconds:.2g} s"
    )
    for name, each in execution.outputs.items():
        say(f"  {name}: {each.type}{list(each.shape)}")
    if execution.generated:
        say(
            f"  * Random values stood for {', '.join(execution.generated)}; --input gives your own."
        )
    for guess in trace.guesses:
        say(f"  * {guess}")
