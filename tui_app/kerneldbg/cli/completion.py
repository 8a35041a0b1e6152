"""What the shell offers after Tab. It runs on every press, so it imports nothing of the engine."""

import glob
import re

import click
from click.shell_completion import BashComplete, CompletionItem, add_completion_class

from kerneldbg.samples import PREFIX, SAMPLES

# The default pipeline, which takes NumPy and LLVM to import. A test keeps the two in step.
PASSES = (
    "spell-layouts", "resolve-views", "order-keys", "merge-reindexing", "materialise",
    "generate-loops", "expand-sorts", "guard-padding", "simplify-indexes", "reorder-loops",
    "tile-registers", "tile-cache", "pack-operands", "vectorise", "split-borders", "unroll",
    "fuse-multiply-add", "parallelise", "expand-conversions", "emit-llvm",
)  # fmt: skip


class InputPath(click.Path):
    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        return paths(incomplete)


def paths(incomplete: str) -> list[CompletionItem]:
    """Bash lists files only when nothing else is offered, so samples give way to them."""
    samples = [
        CompletionItem(PREFIX + name, help=description)
        for name, (_, description) in SAMPLES.items()
        if incomplete and (PREFIX + name).startswith(incomplete)
    ]
    if samples and not glob.glob(f"{glob.escape(incomplete)}*"):
        return samples
    return [CompletionItem(incomplete, type="file")]


def passes(_context: click.Context, _option: click.Parameter, incomplete: str) -> list[str]:
    """The last name of a list."""
    before, comma, last = incomplete.rpartition(",")
    return [before + comma + name for name in PASSES if name.startswith(last)]


@add_completion_class
class Bash(BashComplete):
    """Bash breaks `sample:NAME` into three words, and replaces only what follows the colon."""

    _typed = ""

    def get_completion_args(self) -> tuple[list[str], str]:
        earlier, incomplete = super().get_completion_args()
        line = re.sub(r"(?<![^\0])sample\0:\0?", PREFIX, "\0".join([*earlier, incomplete]))
        *earlier, incomplete = line.split("\0")
        self._typed = PREFIX if incomplete.startswith(PREFIX) else ""
        return earlier, incomplete

    def format_completion(self, item: CompletionItem) -> str:
        return f"{item.type},{item.value.removeprefix(self._typed)}"
