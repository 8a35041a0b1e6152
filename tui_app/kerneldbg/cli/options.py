"""The options that commands share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from kerneldbg import limits
from kerneldbg.cli import completion

Command = TypeVar("Command", bound=Callable[..., Any])
Options = dict[str, Any]
PATH = completion.InputPath(allow_dash=True, readable=False)
NEW_FILE = click.Path(path_type=Path, readable=False)


class _Range(click.FloatRange):
    """NaN compares false with every bound, so click would let it through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


NOT_NEGATIVE = _Range(min=0)


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


reading = _together(
    click.option("--trace", metavar="NAME", help="Pick one of several traces."),
    click.option(
        "--layout",
        multiple=True,
        metavar="T=AXIS:FACTOR",
        help="State the layout of a __DLT tensor.",
    ),
    click.option("--shape", multiple=True, metavar="NAME=4x8", help="Size a dynamic argument."),
    click.option(
        "--dim", multiple=True, metavar="NAME=N", help="Size a named dimension of an ONNX model."
    ),
    click.option(
        "--arg",
        multiple=True,
        metavar="NAME=f32[511]",
        help="Describe an LLVM parameter: a buffer, or a value.",
    ),
    click.option(
        "--pipeline",
        metavar="PASSES",
        shell_complete=completion.passes,
        help="Lower through these passes: a,b{option=1},c.",
    ),
    click.option(
        "--skip-pass",
        multiple=True,
        shell_complete=completion.passes,
        metavar="NAME",
        help="Turn a lowering pass off.",
    ),
    click.option("--cpu", metavar="NAME", help="Lower for this CPU, or TRIPLE:CPU. View only."),
)
supplying = _together(
    click.option(
        "--onnxruntime",
        is_flag=True,
        help="Make the stages: ONNX Runtime's levels of a model, and its runs of them.",
    ),
    click.option(
        "--keep-models",
        type=NEW_FILE,
        metavar="FOLDER",
        help="With --onnxruntime: save the model of each level.",
    ),
    click.option(
        "--source",
        type=PATH,
        metavar="FILE",
        help="Put the compiler's input, or the right outputs, first as the reference.",
    ),
    click.option(
        "--input",
        multiple=True,
        metavar="FILE.npz|NAME=FILE.npy",
        shell_complete=completion.files,
        help="Use your own data for all the inputs, or for one.",
    ),
)
running = _together(
    supplying,
    click.option(
        "--seed",
        type=click.IntRange(min=0),
        default=0,
        metavar="N",
        help="Seed the generated inputs.",
    ),
    click.option(
        "--threads",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Threads for a kernel; by default, all cores.",
    ),
    click.option(
        "--timeout",
        type=_Range(min=0, min_open=True),
        metavar="SECONDS",
        help="Time limit for one run.",
    ),
    click.option(
        "--max-memory",
        type=NOT_NEGATIVE,
        default=limits.MEMORY_BYTES >> 30,
        show_default=True,
        metavar="GIB",
        help="Limit on the tensors of one run.",
    ),
)
judging = _together(
    click.option("--full", is_flag=True, help="Compare every element, however long it takes."),
    click.option("--rtol", type=NOT_NEGATIVE, metavar="X", help="Allow this relative error."),
    click.option("--atol", type=NOT_NEGATIVE, metavar="X", help="Allow this absolute error."),
    click.option(
        "--ulp", type=NOT_NEGATIVE, metavar="N", help="Allow this many units in the last place."
    ),
)
checking = _together(
    click.option(
        "--against",
        type=PATH,
        metavar="PATH",
        help="Compare with this kernel, or judge these .npy or .npz outputs.",
    ),
    judging,
)
lowering = click.option("--lower", metavar="STAGE", help="Add this stage's lowering.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force = click.option("--force", is_flag=True, help="Overwrite files that exist.")


def unlisted(*names: str) -> Callable[[click.Command], click.Command]:
    """Shared options that the command accepts but has no use for stay out of its help."""

    def hide(command: click.Command) -> click.Command:
        for option in command.params:
            if isinstance(option, click.Option) and option.name in names:
                option.hidden = True
        return command

    return hide


def typed(context: click.Context, without: Sequence[str]) -> dict[str, list[str]]:
    """The words of each option that this call gave, by the option's name."""
    words: dict[str, list[str]] = {}
    for option in context.command.params:
        name = option.name or ""
        given = context.get_parameter_source(name) is ParameterSource.COMMANDLINE
        if isinstance(option, click.Option) and given and name not in without:
            for value in context.params[name] if option.multiple else [context.params[name]]:
                words.setdefault(name, []).append(option.opts[0])
                if not option.is_flag:
                    words[name].append(str(value))
    return words
