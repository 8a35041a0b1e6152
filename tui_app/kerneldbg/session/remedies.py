"""The options that say what a file does not, as a form for the user to fill in."""

import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kerneldbg.check.verdict import Report
from kerneldbg.errors import InputError
from kerneldbg.ir.program import Layout
from kerneldbg.session.arrays import kernels
from kerneldbg.session.checks import refusal
from kerneldbg.session.heading import is_held
from kerneldbg.session.session import Session
from kerneldbg.session.watching import Watch
from kerneldbg.trace.trace import Trace

# What each option takes.
FORMS = {
    "source": "the compiler's input, or a .npz of the right outputs",
    "input": "FILE.npz for all the inputs, or NAME=FILE.npy for one",
    "dim": "NAME=N sizes a named dimension",
    "shape": "NAME=4x8 sizes a dynamic argument",
    "layout": "TENSOR=AXIS:FACTOR states a layout",
    "arg": "NAME=f32[511], NAME=out:f32[511] or NAME=511",
}
SOURCE_SUFFIXES = (".onnx", ".mlir", ".hlo", ".ll")


class Field(NamedTuple):
    option: str
    value: str = ""
    # Whether it may close a gap.
    suggested: bool = False


class Reopened(NamedTuple):
    session: Session
    traces: Sequence[Trace]
    watch: Watch | None


def is_pipe(path: str) -> bool:
    """It can be read only once."""
    return path == "-" or Path(path).is_fifo()


def reason(report: Report) -> str:
    if not report.suggestions:
        return "The same files are read and checked again with these options."
    if is_held(report):
        return "Accept or edit the rows marked ›. Other gaps may show once r has run the code."
    why = [f"The verdict is unknown: {report.doubt.rstrip('.')}.", *report.trace.guesses[:2]]
    return " ".join(["Accept or edit the rows marked ›.", *why])


def fields(report: Report, given: Mapping[str, Sequence[str]]) -> list[Field]:
    """What is suggested, what was `given`, and a blank for each option that suits the trace."""
    trace = report.trace
    stated = [Field(option, value) for option in FORMS for value in given.get(option, ())]
    taken = {_subject(each) for each in stated}
    wanted = {_subject(Field(*each)) for each in report.suggestions}
    stated = [each._replace(suggested=_subject(each) in wanted) for each in stated]
    suggested = []
    for option, value in report.suggestions:
        field = Field(option, value or (_likely_source(trace) if option == "source" else ""), True)
        if _subject(field) not in taken:
            taken.add(_subject(field))
            suggested.append(field)
    sizes = (Field("dim", f"{name}={size}") for name, size in trace.dimensions.items())
    # A size that comes from the user's inputs is not stated again, lest they bring others.
    defaults = [e for e in sizes if _subject(e) not in taken and not given.get("input")]
    blanks = (Field(option) for option in _suitable(trace))
    found = [*stated, *defaults, *(each for each in blanks if _subject(each) not in taken)]
    return [*suggested, *sorted(found, key=lambda each: [*FORMS].index(each.option))]


def values(form: Sequence[Field]) -> dict[str, list[str]]:
    """Those of each option. No shell has seen them, so `~` is still to be expanded."""
    return {
        option: [os.path.expanduser(e.value) for e in form if e.option == option and e.value]
        for option in FORMS
    }


def completed_path(typed: str) -> str | None:
    """With the rest of the first file's name that fits. It may follow `NAME=`."""
    start = os.path.expanduser(typed.rpartition("=")[2])
    found = min(glob.glob(f"{glob.escape(start)}*"), default=None) if start else None
    return found and typed + found[len(start) :] + "/" * os.path.isdir(found)


def _subject(field: Field) -> tuple[str, str]:
    """Two fields with one subject would contradict each other."""
    return field.option, "" if field.option == "source" else field.value.partition("=")[0]


def _suitable(trace: Trace) -> list[str]:
    languages = {each.language for each in trace.given}
    tensors = (t for each in trace.given if each.program for t in each.program.tensors)
    suits = {
        "source": not trace.case,
        "dim": bool(trace.dimensions),
        "shape": "mlir" in languages,
        "layout": any(isinstance(each, Layout) for each in tensors),
        "arg": "llvm" in languages,
    }
    return [option for option in FORMS if suits.get(option, True)]


def _likely_source(trace: Trace) -> str:
    """A program beside the log that has its name."""
    log = Path(trace.path)
    beside = (log.parent / (log.name.partition(".")[0] + each) for each in SOURCE_SUFFIXES)
    return next((str(each) for each in beside if each != log and each.is_file()), "")


def try_options(session: Session, traces: Sequence[Trace]) -> None:
    """Raises the InputError that a log would otherwise keep until it is checked."""
    options, settings = session.options, session.settings
    if not (options.arguments or options.shapes or settings.inputs):
        return
    runnable = [inputs for trace in traces for _, inputs in kernels(trace)]
    for inputs in runnable:
        settings.offered(inputs)
    # A misfit is passed over while another function may be meant.
    firsts = (next((e for e in trace.given if not e.host), None) for trace in traces)
    refusals = filter(None, map(refusal, filter(None, firsts))) if not runnable else ()
    given = {each.key: each.text for each in options.arguments}
    for option, value in (cure for each in refusals for cure in each.suggestions):
        if option == "arg" and (text := given.get(value.partition("=")[0])):
            raise InputError(f"--arg {text}: the parameter needs something like {value}")
