"""Measures each row and prints its ratios beside their targets."""

import importlib.util
import os
import sys
import tempfile
from pathlib import Path

import click

# These hold OpenBLAS to a slower kernel than it would choose, and it reads them as it loads.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

from benchmarks import conversions, costs, dumps, latency, logs, minilm, networks, peers  # noqa: E402
from benchmarks.harness import Bench, FailedError, SkippedError  # noqa: E402
from benchmarks.mutation.command import mutation  # noqa: E402
from kerneldbg.native.target import host  # noqa: E402

# Each row, and the modules that it needs.
ROWS = {
    "matmul": (peers.matmul, ()),
    "matmul-iree": (peers.matmul_iree, ("iree", "iree.compiler", "iree.runtime")),
    "matmul-mxfp4": (peers.matmul_mxfp4, ()),
    "g2bmm": (peers.g2bmm, ()),
    "conv9x9": (peers.conv9x9, ("torch",)),
    "resnet18": (networks.resnet18, ("jax",)),
    "minilm": (minilm.minilm, ("onnxruntime",)),
    "convert": (peers.convert, ()),
    "every-f32": (conversions.every_f32, ()),
    "argsort": (peers.argsort, ()),
    "sort": (peers.sort, ()),
    "check-full": (costs.check_full, ()),
    "xla-dump": (dumps.xla_dump, ("jax",)),
    "log-resnet18": (logs.resnet18, ("iree", "iree.compiler")),
    "log-block": (logs.block, ("iree", "iree.compiler")),
    "log-scaling": (logs.scaling, ("iree", "iree.compiler")),
    "memory": (costs.memory, ()),
    "log-memory": (logs.memory, ("iree", "iree.compiler")),
    "scaling": (costs.scaling, ()),
    "compile": (costs.compile_time, ()),
    "first-frame": (latency.first_frame, ()),
    "step": (latency.step, ()),
    "help": (latency.help_time, ()),
}


@click.command(epilog=f"Rows: {', '.join(ROWS)}. For the mutation score, see `mutation --help`.")
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)), metavar="[ROW]...")
@click.option("--quick", is_flag=True, help="Try the rows at small sizes. No target applies.")
@click.option("--repeat", type=click.IntRange(min=1), default=3, help="Take the best of N runs.")
def main(rows: tuple[str, ...], quick: bool, repeat: int) -> None:
    """Exits 1 if a result is wrong. A missed target is only printed."""
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), quick, repeat)
        click.echo(f"{host().cpu}, {bench.cores} cores, best of {repeat}{', quick' * quick}")
        for name in rows or ROWS:
            measure, modules = ROWS[name]
            try:
                for module in modules:
                    if not importlib.util.find_spec(module):
                        raise SkippedError(f"{module} is not installed; the bench extra has it")
                for ratio in measure(bench):
                    click.echo(f"{name:12} {ratio.line(judged=not quick)}")
            except SkippedError as reason:
                click.echo(f"{name:12} skipped: {reason}")
            except FailedError as reason:
                click.echo(f"{name:12} FAILED: {reason}")
                failed = True
    raise SystemExit(failed)


if sys.argv[1:2] == ["mutation"]:
    mutation(sys.argv[2:], prog_name="python -m benchmarks mutation")
else:
    main()
