"""An MLIR file as traces, one for each function. The text of a stage is the file's own."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from kerneldbg import limits
from kerneldbg.errors import InputError, InvalidError, NotRunnableError
from kerneldbg.formats.excerpts import alone
from kerneldbg.formats.outline import graph_stage
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.ir.listing import Line, Listing
from kerneldbg.ir.module import Module
from kerneldbg.mlir.calls import CallGraph
from kerneldbg.mlir.hlo_forms import is_hlo, without_helpers
from kerneldbg.mlir.operation import Operation, walk
from kerneldbg.mlir.parser import parse
from kerneldbg.mlir.verifier import first_fault
from kerneldbg.native.runner import Runner
from kerneldbg.trace.stage import Stage, failing
from kerneldbg.trace.trace import Trace
from kerneldbg.translate.mlir_function import expanded, to_graph, uses_unset
from kerneldbg.translate.opaque import has_compiled
from kerneldbg.translate.running.function import interface_of, module_for, with_poison
from kerneldbg.translate.running.interface import Interface
from kerneldbg.translate.running.machine import TOO_LARGE, is_expressed
from kerneldbg.translate.running.scope import Scope

_OPENING = re.compile(
    r'(?:\s|//[^\n]*+)*+(?:[#!][\w$.]+ *=|"?(?:builtin\.)?module\b"?\s*(?:[{@(]|attributes)'
    r'|"?\w+\.func\b)'
)
_LOG = re.compile(r"^// -+// IR Dump |^[^\s/\"#][^\s\"]*:\d+(?::\d+)?: (?:error|note): ", re.M)


def recognises(head: str) -> bool:
    return bool(_OPENING.match(head)) and not _LOG.search(head)


def read(source: Source, options: ReadOptions) -> list[Trace]:
    text = source.text(limits.MODEL_FILE_BYTES)
    try:
        return _traces(text, source, options)
    except InputError as error:
        raise error.at(source.name) from None


def _traces(text: str, source: Source, options: ReadOptions) -> list[Trace]:
    if not (operations := parse(text)):
        raise InputError("line 1: there is no operation")
    functions = [each for each in walk(operations) if each.is_function and each.body]
    if not functions:
        reason = NotRunnableError(f"line {operations[0].line}: no function is defined")
        trace = Trace(source.stem, source.name)
        trace.add(Stage("module", "mlir", lambda: Listing.of("mlir", text), failing(reason)))
        return [trace]
    scope = Scope([each for each in walk(operations) if each.symbol])
    calls = CallGraph(functions)
    lines = text.split("\n")
    faults = {each: fault for each in functions if (fault := first_fault(each, each.line))}
    if is_hlo(functions):
        functions = without_helpers(functions) or functions
    traces = []
    for function in functions:
        trace = Trace(function.symbol if len(functions) > 1 else source.stem, source.name)
        traces.append(trace)
        if fault := _fault_reached(function, faults, calls):
            stage = _as_it_stands(function, lines, failing(fault))
        else:
            shapes = options.shapes_of(function, sole=not functions[1:])
            stage = _stage(function, lines, replace(scope, shapes=shapes), calls, trace)
        trace.add(_with_excerpt(stage, partial(alone, text, function)))
    return traces


def _with_excerpt(stage: Stage, excerpt: Callable[[], str]) -> Stage:
    def updating(updated: Collection[int]) -> Stage:
        assert stage.updating
        return _with_excerpt(stage.updating(updated), excerpt)

    return replace(stage, excerpt=excerpt, updating=updating if stage.updating else None)


def _fault_reached(
    function: Operation, faults: Mapping[Operation, InvalidError], calls: CallGraph
) -> InvalidError | None:
    """Its own or else a callee's, which lies on no line of its text."""
    callees = calls.needed_by(function.symbol) if faults else ()
    inherited = (InvalidError(str(faults[each])) for each in callees if each in faults)
    return faults.get(function) or next(inherited, None)


def _as_it_stands(function: Operation, lines: Sequence[str], build: Callable[[], Module]) -> Stage:
    own = lines[function.line - 1 : function.last_line]
    listing = Listing("mlir", [Line(line) for line in own], function.line)
    return Stage(function.symbol, "mlir", lambda: listing, build, foreign=True)


def _stage(
    function: Operation, lines: Sequence[str], scope: Scope, calls: CallGraph, trace: Trace
) -> Stage:
    """A graph if it is one. Assumptions are noted in `trace`."""
    as_it_stands = partial(_as_it_stands, function, lines)
    if calls.sizes[function.symbol] > limits.OPS:
        return as_it_stands(failing(NotRunnableError(f"line {function.line}: {TOO_LARGE}")))
    needed = calls.needed_by(function.symbol)
    try:
        graph = to_graph(function, scope.shapes, scope.symbols)
        program = expanded(graph, function)
        if has_compiled(graph) and not any(each.operands for each in program.computes):
            raise NotRunnableError("nothing of it is an expression")
    except InvalidError as error:
        return as_it_stands(failing(error))
    except NotRunnableError as reason:
        if _is_all_graph_ops(function, scope):
            # Op by op, the same readings would meet the same obstacle.
            return as_it_stands(failing(reason))
        return _op_by_op(as_it_stands(partial(_module, function, scope)), function, scope, ())
    if uses_unset(program):
        trace.note(f"@{function.symbol} may use elements that it never set; they are taken as 0.")
    # An exporter's helpers have no trace of their own, so they are shown with their caller.
    shown = [function, *(needed if is_hlo(needed) else ())]
    first, last = min(each.line for each in shown), max(each.last_line for each in shown)
    text = Listing("mlir", [Line(each) for each in lines[first - 1 : last]], first)
    return replace(
        graph_stage(function.symbol, graph, program, text),
        foreign=has_compiled(graph),
        with_poison=partial(_with_poison, function, scope),
    )


def _is_all_graph_ops(function: Operation, scope: Scope) -> bool:
    """A call of a function that has no body may be one that prints."""
    ops = [*scope.reached(function)]
    rest = [op for op in ops if not is_expressed(op.name)]
    callees = (scope.find(op.callee) for op in rest if op.callee)
    is_closed = all(each and each.body for each in callees)
    return is_closed and len(rest) < len(ops) and all(op.name.startswith("func.") for op in rest)


def _op_by_op(stage: Stage, function: Operation, scope: Scope, updated: Collection[int]) -> Stage:
    return replace(
        stage,
        build=partial(_module, function, scope, updated),
        with_poison=partial(_with_poison, function, scope, updated),
        updating=partial(_op_by_op, stage, function, scope),
    )


def _module(function: Operation, scope: Scope, updated: Collection[int] = ()) -> Module:
    """A function that is no expression runs as it stands, op by op."""
    return module_for(function, scope, _interface(function, scope).updating(updated))


def _with_poison(
    function: Operation,
    scope: Scope,
    updated: Collection[int] = (),
    certain: bool = False,
    runner: Runner | None = None,
) -> Module | None:
    try:
        interface = _interface(function, scope).updating(updated)
        return with_poison(function, scope, interface, certain, runner)
    except NotRunnableError:
        return None


def _interface(function: Operation, scope: Scope) -> Interface:
    if not (interface := interface_of(function, scope)):
        raise NotRunnableError(
            f"line {function.line}: the signature of @{function.symbol} does not size its buffers"
        )
    return interface
