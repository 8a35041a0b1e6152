"""From a call's options to a session and its traces. Importing the engine waits until then."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kerneldbg import limits
from kerneldbg.cli.options import Options
from kerneldbg.errors import InputError
from kerneldbg.phrases import listed

if TYPE_CHECKING:
    from kerneldbg.check.settings import Settings
    from kerneldbg.formats.source import ReadOptions
    from kerneldbg.session import Session
    from kerneldbg.trace.stage import Stage
    from kerneldbg.trace.trace import Trace


def _pairs(options: Options, name: str, pattern: str, form: str) -> list[re.Match[str]]:
    pairs = []
    for text in options.get(name, ()):
        if not (found := re.fullmatch(f"%?([^=]+)={pattern}", text)):
            raise InputError(f"--{name} {text}: expected {form}")
        pairs.append(found)
    return pairs


def new_session(options: Options) -> Session:
    from kerneldbg.session import Session

    settings = _settings(options)
    return Session(settings, _read_options(options, settings))


def _is_archive(text: str) -> bool:
    """A path may have `=` in it, so what exists decides."""
    suffix = Path(text).suffix.lower()
    return suffix != ".npy" if os.path.isfile(text) else suffix == ".npz" and "=" not in text


def _settings(options: Options) -> Settings:
    from kerneldbg.check.settings import Settings, Tolerance
    from kerneldbg.formats.npy import load_array
    from kerneldbg.formats.npz import load_archive
    from kerneldbg.ir.names import identifier
    from kerneldbg.lower.pipeline import Pipeline
    from kerneldbg.native.cpus import target_named
    from kerneldbg.native.runner import Resources, available_cores

    whole = [each for each in options.get("input", ()) if _is_archive(each)]
    if whole[1:]:
        raise InputError(f"--input {whole[1]}: {whole[0]} already gives all the inputs")
    named = [each for each in options.get("input", ()) if each not in whole]
    inputs = _pairs({"input": named}, "input", "(.+)", "NAME=FILE.npy, or FILE.npz")
    pipeline = Pipeline.parse(options["pipeline"]) if options.get("pipeline") else Pipeline()
    threads = options.get("threads") or available_cores()
    # Capped, since `inf` is a fair way to ask for no limit.
    memory = int(min(options.get("max_memory", limits.MEMORY_BYTES >> 30), 1 << 30) * 2**30)
    return Settings(
        seed=options.get("seed", 0),
        full=options.get("full", False),
        inputs={identifier(pair[1]): load_array(Path(pair[2]).expanduser()) for pair in inputs},
        tolerance=Tolerance(*map(options.get, ("rtol", "atol", "ulp"))),
        pipeline=pipeline.without(options.get("skip_pass", ())),
        target=target_named("native" if options.get("cpu") is None else options["cpu"]),
        resources=Resources(threads, options.get("timeout"), memory, bool(options.get("threads"))),
        archive=load_archive(Path(whole[0]).expanduser(), memory) if whole else None,
    )


def _read_options(options: Options, settings: Settings) -> ReadOptions:
    from kerneldbg.formats.source import ReadOptions
    from kerneldbg.ir.names import identifier
    from kerneldbg.translate.arguments import Argument

    layouts = _pairs(options, "layout", "([0-9]{1,9}):([0-9]{1,18})", "TENSOR=AXIS:FACTOR")
    shapes = _pairs(options, "shape", "([0-9]{1,18}(?:[x,][0-9]{1,18})*)", "NAME=4x8")
    dims = _pairs(options, "dim", "([1-9][0-9]{0,11}|0)", "NAME=N, as in batch_size=4")
    return ReadOptions(
        {identifier(pair[1]): (int(pair[2]), int(pair[3])) for pair in layouts},
        {identifier(pair[1]): tuple(map(int, re.split("[x,]", pair[2]))) for pair in shapes},
        tuple(map(Argument.parse, options.get("arg", ()))),
        settings.archive,
        settings.inputs,
        {pair[1]: int(pair[2]) for pair in dims},
    )


def open_traces(
    session: Session, paths: Sequence[str], options: Options, lazily: bool = False
) -> list[Trace]:
    from kerneldbg.session.opening import opened

    traces = opened(
        session,
        paths,
        options.get("trace"),
        source=options.get("source"),
        against=options.get("against"),
        onnxruntime=options.get("onnxruntime", False),
        keep_models=options.get("keep_models"),
        lazily=lazily and options.get("lower") is None,
    )
    for trace in traces if options.get("lower") is not None else ():
        try:
            session.lower(trace, trace.find(options["lower"]))
        except InputError as error:
            raise error.at("--lower") from None
    return traces


def open_one(session: Session, path: str, options: Options) -> Trace:
    return only(session.taking_inputs(open_traces(session, [path], options)), path)


def open_wrong(session: Session, path: str, options: Options) -> Trace:
    """As `open_one`, but of several traces it takes the one that fails, if just one does."""
    traces = session.taking_inputs(open_traces(session, [path], options))
    wrong = [each for each in traces if session.first_bad(each)] if traces[1:] else []
    if len(wrong) == 1:
        return wrong[0]
    # The error names only the first few.
    return only(sorted(traces, key=lambda each: each not in wrong), path)


def only(traces: Sequence[Trace], path: str) -> Trace:
    if traces[1:]:
        names = listed([trace.name for trace in traces])
        raise InputError(f"{path}: it holds {len(traces)} traces; --trace picks one of {names}")
    return traces[0]


def chosen_stage(session: Session, trace: Trace, key: str | None) -> Stage:
    """By default the one that the path selects, or else the last."""
    if key is not None:
        return session.find(trace, key)
    return trace.selected or trace.last
