"""The options that commands share, and the session that they describe."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from kerneldbg import limits
from kerneldbg.cli import completion
from kerneldbg.errors import InputError

if TYPE_CHECKING:
    from kerneldbg.session import Session
    from kerneldbg.trace.trace import Trace

Command = TypeVar("Command", bound=Callable[..., Any])
Options = dict[str, Any]
PATH = completion.InputPath(allow_dash=True, readable=False)
NEW_FILE = click.Path(path_type=Path, readable=False)
NOT_NEGATIVE = click.FloatRange(min=0)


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
    click.option(
        "--shape", multiple=True, metavar="NAME=4x8", help="Size a dynamic MLIR argument."
    ),
    click.option(
        "--arg",
        multiple=True,
        metavar="NAME=f32[256]",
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
running = _together(
    click.option(
        "--input", multiple=True, metavar="NAME=FILE.npy", help="Use your own data for an input."
    ),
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
        type=click.FloatRange(min=0, min_open=True),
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
        help="Compare with this kernel, or judge this .npy output.",
    ),
    judging,
)
lowering = click.option("--lower", metavar="STAGE", help="Add this stage's lowering.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force = click.option("--force", is_flag=True, help="Overwrite files that exist.")


def typed(context: click.Context, without: Sequence[str]) -> dict[str, list[str]]:
    """The words of each option that this call gave, by the option's name."""
    words: dict[str, list[str]] = {}
    for option in context.command.params:
        name = option.name or ""
        given = context.get_parameter_source(name) is ParameterSource.COMMANDLINE
        if isinstance(option, click.Option) and given and name not in without:
            for value in context.params[name] if option.multiple else [context.params[name]]:
                words.setdefault(name, []).append(option.opts[0])
                words[name] += [] if option.is_flag else [str(value)]
    return words


def _pairs(options: Options, name: str, pattern: str, form: str) -> list[re.Match[str]]:
    pairs = []
    for text in options.get(name, ()):
        if not (found := re.fullmatch(f"%?([^=]+)={pattern}", text)):
            raise InputError(f"--{name} {text}: expected {form}")
        pairs.append(found)
    return pairs


def new_session(options: Options) -> Session:
    from kerneldbg.check.compare import Tolerance
    from kerneldbg.check.settings import Settings
    from kerneldbg.formats.arguments import Argument
    from kerneldbg.formats.npy import load_array
    from kerneldbg.formats.source import ReadOptions
    from kerneldbg.ir.names import identifier
    from kerneldbg.lower.pipeline import Pipeline
    from kerneldbg.native.cpus import target_named
    from kerneldbg.native.runner import Resources, available_cores
    from kerneldbg.session import Session

    layouts = _pairs(options, "layout", "([0-9]{1,9}):([0-9]{1,18})", "TENSOR=AXIS:FACTOR")
    shapes = _pairs(options, "shape", "([0-9]{1,18}(?:[x,][0-9]{1,18})*)", "NAME=4x8")
    inputs = _pairs(options, "input", "(.+)", "NAME=FILE.npy")
    pipeline = Pipeline.parse(options["pipeline"]) if options.get("pipeline") else Pipeline()
    memory = min(options.get("max_memory", limits.MEMORY_BYTES >> 30), 1 << 30) * 2**30
    settings = Settings(
        seed=options.get("seed", 0),
        full=options.get("full", False),
        inputs={identifier(pair[1]): load_array(Path(pair[2]).expanduser()) for pair in inputs},
        tolerance=Tolerance(*map(options.get, ("rtol", "atol", "ulp"))),
        pipeline=pipeline.without(options.get("skip_pass", ())),
        target=target_named("native" if options.get("cpu") is None else options["cpu"]),
        resources=Resources(
            options.get("threads") or available_cores(), options.get("timeout"), int(memory)
        ),
    )
    return Session(
        settings,
        ReadOptions(
            {identifier(pair[1]): (int(pair[2]), int(pair[3])) for pair in layouts},
            {identifier(pair[1]): tuple(map(int, re.split("[x,]", pair[2]))) for pair in shapes},
            tuple(map(Argument.parse, options.get("arg", ()))),
        ),
    )


def open_traces(
    session: Session, paths: Sequence[str], options: Options, lazily: bool = False
) -> list[Trace]:
    lazily = lazily and not options.get("against") and options.get("lower") is None
    traces = session.open(paths, options.get("trace"), lazily)
    if options.get("against"):
        from kerneldbg.session.comparing import against

        traces = against(session, traces, options["against"])
    session.validate(traces)
    for trace in traces if options.get("lower") is not None else ():
        try:
            session.lower(trace, trace.find(options["lower"]))
        except InputError as error:
            raise error.at("--lower") from None
    return traces


def open_one(session: Session, path: str, options: Options) -> Trace:
    return only(open_traces(session, [path], options), path)


def only(traces: Sequence[Trace], path: str) -> Trace:
    if traces[1:]:
        names = ", ".join(trace.name for trace in traces[:8]) + ", ..." * (len(traces) > 8)
        raise InputError(f"{path}: it holds {len(traces)} traces; --trace picks one of {names}")
    return traces[0]
