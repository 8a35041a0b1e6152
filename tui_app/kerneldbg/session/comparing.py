"""Two files as one trace: a kernel, and another that should equal it or the outputs of a run."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from kerneldbg.check import interface
from kerneldbg.check.inputs.given import fit, output_paths
from kerneldbg.check.interface import as_tensors
from kerneldbg.errors import InputError, InvalidError, KerneldbgError
from kerneldbg.formats.logs.reader import Log
from kerneldbg.formats.npy import load_array
from kerneldbg.ir.listing import Listing
from kerneldbg.ir.module import Module, Recording
from kerneldbg.lower.pipeline import legalise
from kerneldbg.phrases import listed
from kerneldbg.session.session import Session
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

NPY_MAGIC = b"\x93NUMPY"


def against(session: Session, befores: Sequence[Trace], path: str) -> list[Trace]:
    """A file of several functions is paired with the other by their names."""
    if _is_array(Path(path)):
        return [_joined(_only(befores), _recorded(session, _only(befores), Path(path)), path)]
    afters = session.open([path])
    if isinstance(log := afters[0], Log) and not (afters[1:] or isinstance(befores[0], Log)):
        return [_preceded(log, befores)]
    by_name = {_function(trace): trace for trace in afters}
    pairs = [(trace, by_name[_function(trace)]) for trace in befores if _function(trace) in by_name]
    if not (pairs and (befores[1:] or afters[1:])):
        pairs = [(_only(befores), _only(afters))]
    traces = []
    for before, after in pairs:
        trace = _joined(before, after.selected or after.given[-1], path)
        _take_findings(trace, after)
        traces.append(trace)
    return traces


def _preceded(log: Log, sources: Sequence[Trace]) -> Log:
    """The whole log, with its input in front, so that the pass at fault is still named."""
    named = {_function(each): each for each in sources if _function(each) in log.kernels}
    if not named:
        shown = {each.function for each in (log.given[0], *log.given[0].parts)} & {*log.kernels}
        if len(shown) != 1:
            known = listed(log.kernels) or "no function"
            raise InputError(f"{log.path}: --against needs shared names; it has {known}")
        named = {shown.pop(): _only(sources)}
    for kernel, source in named.items():
        if first := log.first_reference(kernel):
            reference = _joined(source, first, log.path).stages[0]
            log.precede(first, reference, _updated(reference, first))
            _take_findings(log, source)
        else:
            log.guess(f"No stage of @{kernel} can run, so none was compared with {source.path}.")
    return log


def _take_findings(trace: Trace, other: Trace) -> None:
    for finding in other.findings:
        (trace.guess if finding in other.guesses else trace.note)(finding)


def _function(trace: Trace) -> str:
    """A file of one function gives its own name to the trace, and the function's to the stage."""
    return trace.name if trace.given[1:] else trace.given[0].name


def _is_array(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(NPY_MAGIC)) == NPY_MAGIC


def _only(traces: Sequence[Trace]) -> Trace:
    if traces[1:]:
        names = listed([trace.name for trace in traces])
        raise InputError(
            f"{traces[0].path}: --against needs one kernel, or shared names; it has {names}"
        )
    return traces[0]


def _first(trace: Trace) -> Stage:
    return trace.selected or trace.given[0]


def _module(stage: Stage) -> Module | None:
    """None if it has no code. Checking will then give that as its status."""
    try:
        return legalise(stage.build())
    except InputError:
        raise
    except KerneldbgError:
        return None


def _fitted(stage: Stage, other: Stage, path: str) -> Stage:
    """An LLVM function takes the types and sizes of its buffers from the other's signature."""
    # A stage of a log leaves its ties to the others behind.
    name = f"{Path(path).name}: {stage.name}"
    stage = replace(stage, name=name, same_as=None, parts=(), callers=())
    if stage.adapt and not other.adapt and other.level != "recorded" and (module := _module(other)):
        return _adapted(stage, module)
    return stage


def _adapted(stage: Stage, like: Module) -> Stage:
    assert stage.adapt
    return replace(stage, build=cache(partial(stage.adapt, [*like.inputs, *like.outputs])))


def _same_buffers(ours: Module, theirs: Module) -> bool:
    return [each.role for each in ours.buffers] == [each.role for each in theirs.buffers]


def _names_permuted(ours: Module, theirs: Module) -> bool:
    kinds = [[(b.role, b.type, b.shape) for b in each.buffers] for each in (ours, theirs)]
    own, other = ([b.name for b in each.inputs] for each in (ours, theirs))
    return kinds[0] == kinds[1] and own != other and set(own) == set(other)


def _updated(*stages: Stage) -> set[int]:
    """The positions of the arguments that any of them writes to."""
    updated = set()
    for module in filter(None, map(_module, stages)) if any(s.updating for s in stages) else ():
        outputs = {each.name for each in module.outputs}
        updated |= {n for n, each in enumerate(module.inputs) if f"{each.name}_out" in outputs}
    return updated


def _with_same_outputs(*stages: Stage) -> list[Stage]:
    """A buffer that either writes to is an output of both."""
    updated = _updated(*stages)
    for own, other in itertools.permutations(stages, 2):
        like = _module(own) if own.updating and other.adapt else None
        if like and not _module(_adapted(other, like)):
            # The LLVM function may write to a pointer that the other only reads.
            updated = set(range(len(like.inputs)))
    return [stage.updating(updated) if stage.updating and updated else stage for stage in stages]


def _joined(before: Trace, second: Stage, path: str) -> Trace:
    first, second = _with_same_outputs(_first(before), second)
    stages = _fitted(first, second, before.path), _fitted(second, first, path)
    ours, theirs = map(_module, stages)
    if ours and first.adapt and second.adapt and not (theirs and _same_buffers(ours, theirs)):
        # A pass may remove the last use of a global, or of a pointer.
        adapted = _adapted(stages[1], ours)
        if module := _module(adapted):
            stages, theirs = (stages[0], adapted), module
    if ours and theirs and first.adapt and second.adapt and _names_permuted(ours, theirs):
        # Callers pass arguments by position, whatever two LLVM functions call them.
        pairs = zip(theirs.buffers, ours.buffers, strict=True)
        theirs = renamed = theirs.renamed({own.name: other.name for own, other in pairs})
        stages = stages[0], replace(stages[1], build=lambda: renamed)
    if ours and theirs and not isinstance(theirs, Recording):
        try:
            interface.pair(theirs, as_tensors(ours.inputs), as_tensors(ours.outputs))
        except InvalidError as error:
            raise InputError(
                f"{path}: its signature does not fit that of {before.path}: {error}"
            ) from None
    trace = Trace(before.name, before.path)
    trace.extend(stages)
    _take_findings(trace, before)
    trace.selected = stages[1]
    return trace


def _recorded(session: Session, trace: Trace, path: Path) -> Stage:
    try:
        module = legalise(_first(trace).build())
    except InputError:
        raise
    except KerneldbgError as error:
        raise InputError(f"{trace.path}: it cannot be run to judge {path}: {error}") from None
    if missing := [each.name for each in module.inputs if each.name not in session.settings.inputs]:
        wanted = " ".join(f"--input {name}=FILE.npy" for name in missing)
        raise InputError(f"{path}: judging it needs the inputs that it was made from: {wanted}")
    paths = output_paths(path, len(module.outputs))
    arrays = [
        fit(load_array(at), each, "--against")
        for at, each in zip(paths, as_tensors(module.outputs), strict=True)
    ]
    recording = Recording("", tuple(module.outputs), (), arrays=tuple(arrays))
    text = "\n".join(
        f"{each.name}: {each.type}{list(each.shape)}  # {at}"
        for each, at in zip(module.outputs, paths, strict=True)
    )
    return Stage("outputs", "recorded", lambda: Listing.of("kd", text), lambda: recording)
