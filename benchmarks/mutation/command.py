"""`python -m benchmarks mutation`."""

import fnmatch
import itertools
import re
import shlex
from pathlib import Path

import click

from benchmarks import toolchain
from benchmarks.mutation import kernel_cases, logs, models, scoring


@click.command()
@click.option("--seed", default=0, help="Chooses the sample, and the inputs of each check.")
@click.option("--count", type=click.IntRange(min=1), help="Sample N cases of each sort.")
@click.option("--kernel", "kernels", multiple=True, help="Only this kernel. Wildcards work.")
@click.option(
    "--only", type=click.Choice(["faults", "transformations", "logs"]), help="Only this sort."
)
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the files and the report of each wrong verdict to this folder.",
)
def mutation(
    seed: int, count: int | None, kernels: tuple[str, ...], only: str | None, output: Path | None
) -> None:
    """Plants faults in kernels and transforms them correctly, and prints how many of each fail.

    With --only logs, it plants them in IREE's logs of whole models.

    Exits 1 if any verdict is not the right one.
    """
    if only == "logs":
        raise SystemExit(_score_logs(seed, count, kernels, output))
    if missing := [each for each in kernel_cases.TOOLS if not toolchain.find(each)]:
        raise click.UsageError(f"it needs {', '.join(missing)} of LLVM {toolchain.VERSION}")
    if not (cases := scoring.all_cases(kernels)):
        raise click.UsageError(f"no kernel is called {' or '.join(kernels)}")
    samples = (
        scoring.sample((each for each in cases if each.is_fault == is_fault), seed, count)
        for sort, is_fault in (("faults", True), ("transformations", False))
        if only in (None, sort)
    )
    outcomes = []
    for outcome in scoring.judge(itertools.chain.from_iterable(samples), seed):
        outcomes.append(outcome)
        if outcome.surprise:
            click.echo(f"{outcome.surprise} ({outcome.verdict}): {outcome.case.name}")
            if output:
                _keep(outcome, output, seed)
    click.echo("\n".join(scoring.summary(outcomes)))
    raise SystemExit(any(each.surprise for each in outcomes))


def _score_logs(seed: int, count: int | None, names: tuple[str, ...], output: Path | None) -> bool:
    """Whether there was a surprise."""
    if not models.can_compile():
        raise click.UsageError(f"it needs {models.COMPILER}, from the package iree-base-compiler")
    patterns = names or ("*",)
    chosen = [m for m in models.MODELS if any(fnmatch.fnmatch(m.name, each) for each in patterns)]
    if not chosen:
        raise click.UsageError(f"no model is called {' or '.join(names)}")
    outcomes = []
    for outcome in (each for model in chosen for each in logs.judge(model, seed, count)):
        outcomes.append(outcome)
        if outcome.surprise:
            click.echo(f"{outcome.surprise}: {outcome.name}: {outcome.report.splitlines()[0]}")
            if output:
                output.mkdir(parents=True, exist_ok=True)
                stem = re.sub(r"[^\w-]+", "_", outcome.name)
                (output / f"{stem}.log").write_text(outcome.log)
                (output / f"{stem}.txt").write_text(f"{outcome.report}\n")
    click.echo("\n".join(logs.summary(outcomes)))
    return any(each.surprise for each in outcomes)


def _keep(outcome: scoring.Outcome, folder: Path, seed: int) -> None:
    """Its files, and a note with the command that checks them again."""
    folder.mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"[^\w-]+", "_", f"{outcome.surprise} {outcome.case.name}")
    first, *others = outcome.files.write(folder, stem)
    command = ["kerneldbg", "check", first, f"--seed={seed}"]
    command += [f"--against={each}" for each in others]
    command += [f"--arg={each}" for each in outcome.files.arguments]
    note = f"{outcome.case.name}\n{shlex.join(command)}\n\n{outcome.report}\n"
    (folder / f"{stem}.txt").write_text(note)
