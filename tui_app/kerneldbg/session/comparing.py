"""Two files as one trace: `--source` puts a reference before a trace, `--against` a stage after."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from kerneldbg.check import interface
from kerneldbg.errors import InputError, InvalidError
from kerneldbg.formats.logs.reader import Log
from kerneldbg.ir.module import Module, Recording
from kerneldbg.ir.program import Constant
from kerneldbg.phrases import listed
from kerneldbg.session.arrays import entry, holds_arrays, module_of, recorded
from kerneldbg.session.session import Session
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace


def against(session: Session, befores: Sequence[Trace], path: str) -> list[Trace]:
    """What `path` ends as, after each of `befores`. A log stays whole, so its passes are named."""
    if holds_arrays(Path(path)):
        before = _only(session.taking_inputs(befores))
        outputs = recorded(session.settings, before, _first(before), Path(path), "--against")
        return [_joined(before, outputs, path)]
    afters = session.open([path], like=befores)
    if isinstance(log := afters[0], Log) and not (afters[1:] or isinstance(befores[0], Log)):
        return [_preceded_log(log, befores)]
    return [_compared(before, after, path) for before, after in _pairs(befores, afters)]


def open_source(session: Session, path: str | None) -> list[Trace]:
    """It is read before the rest, since an ONNX model takes its sizes from its reference."""
    return [] if path is None or holds_arrays(Path(path)) else session.open([path])


def with_source(
    session: Session, traces: Sequence[Trace], path: str, sources: Sequence[Trace]
) -> list[Trace]:
    """Each trace, with the function of `sources` that it was compiled from as its first stage."""
    files = [list(group) for _, group in itertools.groupby(traces, lambda each: each.path)]
    if case := next((each for each in traces if each.case), None):
        raise InputError(f"{case.path}: a manifest has its own reference, so it takes no --source")
    if not sources:
        chosen = (_only(session.taking_inputs(each)) for each in files)
        return [_expecting(session, each, Path(path)) for each in chosen]
    found: list[Trace] = []
    for afters in files:
        if isinstance(log := afters[0], Log) and not afters[1:]:
            found.append(_preceded_log(log, sources))
        else:
            found += [_preceded(after, source) for source, after in _pairs(sources, afters)]
    return found


def _pairs(befores: Sequence[Trace], afters: Sequence[Trace]) -> list[tuple[Trace, Trace]]:
    """Files of several functions pair by their names."""
    by_name = {_function(trace): trace for trace in afters}
    pairs = [(trace, by_name[_function(trace)]) for trace in befores if _function(trace) in by_name]
    return pairs if pairs and (befores[1:] or afters[1:]) else [(_only(befores), _only(afters))]


def _compared(before: Trace, after: Trace, path: str) -> Trace:
    trace = _joined(before, second := after.selected or after.last, path)
    _doubt_constants(trace, after, second)
    trace.take_findings(after)
    return trace


def _doubt_constants(joined: Trace, origin: Trace, taken: Stage) -> None:
    """A difference proves nothing if the stage that was `taken` may hold guessed constants."""
    if taken.level == "hlo" and origin.guessed_constants:
        joined.guessed_constants[joined.stages[1]] = next(iter(origin.guessed_constants.values()))


def _preceded(trace: Trace, source: Trace) -> Trace:
    if not trace.given[1:]:
        # A lone function may itself have to be fitted to its source.
        joined = _compared(source, trace, trace.path)
        joined.name, joined.path = trace.name, trace.path
        return joined
    trace.precede(trace.given[0], _joined(source, trace.given[0], trace.path).stages[0])
    trace.take_findings(source)
    return trace


def _preceded_log(log: Log, sources: Sequence[Trace]) -> Log:
    named = {_function(each): each for each in sources if _function(each) in log.kernels}
    if not named:
        shown = {each.function for each in (log.given[0], *log.given[0].parts)} & {*log.kernels}
        if len(shown) != 1:
            known = listed(log.kernels) or "no function"
            raise InputError(
                f"{log.path}: it shares no function's name with {sources[0].path}; it has {known}"
            )
        named = {shown.pop(): _only(sources)}
    if log.lacks_constants:
        _lend_constants(log, [*named.values()])
    for kernel, source in named.items():
        first = log.first_reference(kernel)
        if log.constants.seeded:
            log.guess(
                f"@{kernel} was not compared with {source.path}, since the constants there "
                "cannot all be paired with the elided ones."
            )
        elif first:
            reference = _joined(source, first, log.path).stages[0]
            log.update(first, _updated(reference, first))
            log.precede(first, reference)
            log.take_findings(source)
        else:
            log.guess(f"No stage of @{kernel} can run, so none was compared with {source.path}.")
    return log


def _lend_constants(log: Log, sources: Sequence[Trace]) -> None:
    for source in sources:
        first = _first(source)
        if first.level == "mlir":
            log.constants.learn_blobs("\n".join(each.text for each in first.listing.lines))
        tensors = first.program.tensors if first.program else ()
        log.constants.learn_constants(each for each in tensors if isinstance(each, Constant))


def _expecting(session: Session, trace: Trace, path: Path) -> Trace:
    """Outputs judge one set of inputs, so later stages are still held to the first, on all sets."""
    first = entry(trace, session.settings.archive)
    outputs = recorded(session.settings, trace, first, path, "--source")
    trace.vouch(first, replace(outputs, name=f"{path.name}: {outputs.name}"))
    return trace


def _function(trace: Trace) -> str:
    """A file of one function gives its own name to the trace, and the function's to the stage."""
    return trace.name if trace.given[1:] else trace.given[0].name


def _only(traces: Sequence[Trace]) -> Trace:
    if traces[1:]:
        names = listed([trace.name for trace in traces])
        raise InputError(
            f"{traces[0].path}: a comparison needs one kernel, or shared names; it has {names}"
        )
    return traces[0]


def _first(trace: Trace) -> Stage:
    return trace.selected or trace.given[0]


def _fitted(stage: Stage, other: Stage, path: str) -> Stage:
    """An LLVM function takes the types and sizes of its buffers from the other's signature."""
    # A stage of a log leaves its ties to the others behind.
    name = f"{Path(path).name}: {stage.name}"
    stage = replace(stage, name=name, same_as=None, parts=())
    if (
        stage.adapt
        and not other.adapt
        and other.level != "recorded"
        and (module := module_of(other))
    ):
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
    for module in filter(None, map(module_of, stages)) if any(s.updating for s in stages) else ():
        outputs = {each.name for each in module.outputs}
        updated |= {n for n, each in enumerate(module.inputs) if f"{each.name}_out" in outputs}
    return updated


def _with_same_outputs(*stages: Stage) -> list[Stage]:
    """A buffer that either writes to is an output of both."""
    updated = _updated(*stages)
    for own, other in itertools.permutations(stages, 2):
        like = module_of(own) if own.updating and other.adapt else None
        if like and not module_of(_adapted(other, like)):
            # The LLVM function may write to a pointer that the other only reads.
            updated = set(range(len(like.inputs)))
    return [stage.updating(updated) if stage.updating and updated else stage for stage in stages]


def _joined(before: Trace, second: Stage, path: str) -> Trace:
    first, second = _with_same_outputs(_first(before), second)
    stages = _fitted(first, second, before.path), _fitted(second, first, path)
    ours, theirs = map(module_of, stages)
    if ours and first.adapt and second.adapt and not (theirs and _same_buffers(ours, theirs)):
        # A pass may remove the last use of a global, or of a pointer.
        adapted = _adapted(stages[1], ours)
        if module := module_of(adapted):
            stages, theirs = (stages[0], adapted), module
    if ours and theirs and first.adapt and second.adapt and _names_permuted(ours, theirs):
        # Callers pass arguments by position, whatever two LLVM functions call them.
        pairs = zip(theirs.buffers, ours.buffers, strict=True)
        theirs = renamed = theirs.renamed({own.name: other.name for own, other in pairs})
        stages = stages[0], replace(stages[1], build=lambda: renamed)
    if ours and theirs and not isinstance(theirs, Recording):
        try:
            interface.pair(theirs, ours.signature.inputs, ours.signature.outputs)
        except InvalidError as error:
            hint = f"; --dim sizes {listed([*before.dimensions])}" if before.dimensions else ""
            raise InputError(
                f"{path}: its signature does not fit that of {before.path}: {error}{hint}"
            ) from None
    trace = Trace(before.name, before.path)
    trace.extend(stages)
    trace.take_findings(before)
    _doubt_constants(trace, before, first)
    trace.selected = stages[1]
    return trace
