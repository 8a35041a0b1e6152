"""What the shell offers after Tab. It runs on every press, so it imports nothing of the engine."""

import glob
import re

import click
from click.shell_completion import (
    BashComplete,
    CompletionItem,
    FishComplete,
    ShellComplete,
    ZshComplete,
    add_completion_class,
)

from kerneldbg.samples import PREFIX, SAMPLES

# The default pipeline, which takes NumPy and LLVM to import. A test keeps the two in step.
PASSES = (
    "spell-layouts", "resolve-views", "order-keys", "merge-reindexing", "split-reductions",
    "fuse-elementwise", "fuse-epilogues", "materialise", "generate-loops", "expand-sorts",
    "guard-padding", "simplify-indexes", "reorder-loops", "tile-registers", "pack-constants",
    "tile-cache", "pack-operands", "vectorise", "split-borders", "unroll", "fuse-multiply-add",
    "parallelise", "expand-conversions", "expand-functions", "emit-llvm",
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


def files(
    _context: click.Context, _option: click.Parameter, incomplete: str
) -> list[CompletionItem]:
    return [CompletionItem(incomplete, type="file")]


def passes(_context: click.Context, _option: click.Parameter, incomplete: str) -> list[str]:
    """The last name of a list."""
    before, comma, last = incomplete.rpartition(",")
    return [before + comma + name for name in PASSES if name.startswith(last)]


@add_completion_class
class Bash(BashComplete):
    """Bash makes three words of `sample:NAME` and `--option=VALUE`, and replaces only the last."""

    _typed = ""

    def get_completion_args(self) -> tuple[list[str], str]:
        earlier, incomplete = super().get_completion_args()
        line = re.sub(r"(?<![^\0])sample\0:\0?", PREFIX, "\0".join([*earlier, incomplete]))
        line = re.sub(r"(\0--[\w-]+)\0=\0?", r"\1=", f"\0{line}")[1:]
        *earlier, incomplete = line.split("\0")
        self._typed = PREFIX if incomplete.startswith(PREFIX) else ""
        return earlier, incomplete

    def format_completion(self, item: CompletionItem) -> str:
        return f"{item.type},{item.value.removeprefix(self._typed)}"


class _WholeWords(ShellComplete):
    """click completes the VALUE of `--option=VALUE`, where these shells replace the whole word."""

    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        items = super().get_completions(args, incomplete)
        if option := re.match(r"--[\w-]+=", incomplete):
            for item in items:
                item.value = option[0] + item.value
        return items


@add_completion_class
class Zsh(_WholeWords, ZshComplete):
    source_template = ZshComplete.source_template.replace(
        "_path_files -f", "compset -P '--*='; _path_files -f"
    )


@add_completion_class
class Fish(_WholeWords, FishComplete):
    """click's script would cut a list of passes, or a description, at its first comma."""

    source_template = FishComplete.source_template.replace('split ","', 'split --max 1 ","')
