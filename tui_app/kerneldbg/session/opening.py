"""Opens the traces that a command or `load` is given, with whatever they are compared with."""

from collections.abc import Sequence
from pathlib import Path

from kerneldbg.errors import InputError
from kerneldbg.session import comparing
from kerneldbg.session.session import Session
from kerneldbg.trace.trace import Trace


def opened(
    session: Session,
    paths: Sequence[str],
    name: str | None = None,
    *,
    source: str | None = None,
    against: str | None = None,
    onnxruntime: bool = False,
    keep_models: Path | None = None,
    lazily: bool = False,
) -> list[Trace]:
    """The keywords are the options of those names, and `lazily` is as for `Session.open`."""
    is_compared = bool(against) or source is not None
    if keep_models and (paths[1:] or not onnxruntime):
        raise InputError("--keep-models goes with --onnxruntime, and with one model")
    if onnxruntime and is_compared:
        raise InputError("--onnxruntime makes its own stages, so it takes no --against or --source")
    sources = comparing.open_source(session, source)
    if onnxruntime:
        traces = session.levels(paths, name, keep_models)
    else:
        needs_all = is_compared or session.settings.archive
        traces = session.open(paths, name, lazily and not needs_all, like=sources)
    if against:
        traces = comparing.against(session, traces, against)
    if source is not None:
        traces = comparing.with_source(session, traces, source, sources)
    session.validate(traces)
    return traces
