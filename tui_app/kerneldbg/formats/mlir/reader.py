"""An MLIR file as traces, one for each function. The text of a stage is the file's own."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from kerneldbg import limits
from kerneldbg.errors import InputError, InvalidError, NotRunnableError
from kerneldbg.formats.mlir.builder import UNDEFINED
from kerneldbg.formats.mlir.calls import CallGraph
from kerneldbg.formats.mlir.functions import to_program
from kerneldbg.formats.mlir.operation import Operation, walk
from kerneldbg.formats.mlir.parser import parse
from kerneldbg.formats.mlir.running.function import Scope, interface_of, module_for
from kerneldbg.formats.mlir.running.machine import TOO_LARGE
from kerneldbg.formats.mlir.running.poison import may_give_poison
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.ir.listing import Line, Listing
from kerneldbg.ir.module import Module
from kerneldbg.ir.nodes import Node
from kerneldbg.ir.numbers import INDEX
from kerneldbg.ir.program import Program, Tensor
from kerneldbg.trace.stage import Stage, failing
from kerneldbg.trace.trace import Trace

_OPENING = re.compile(
    r'(?:\s|//[^\n]*+)*+(?:[#!][\w$.]+ *=|"?(?:builtin\.)?module\b"?\s*(?:[{@(]|attributes)'
    r'|"?\w+\.func\b)'
)
_LOG = re.compile(r"^// -+// IR Dump |^[^\s/\"#][^\s\"]*:\d+(?::\d+)?: (?:error|note): ", re.M)


def recognises(head: str) -> bool:
    return bool(_OPENING.match(head)) and not _LOG.search(head)


def read(source: Source, options: ReadOptions) -> list[Trace]:
    return read_text(source.text(), source.name, options, stem=source.stem)


def read_text(
    text: str, name: str, options: ReadOptions, first_line: int = 1, stem: str = ""
) -> list[Trace]:
    """`name` is what messages call the text. A lone function's trace is named `stem`, if given."""
    try:
        operations = parse(text, first_line)
        functions = [each for each in walk(operations) if each.is_function and each.body]
        if not operations:
            raise InputError(f"line {first_line}: there is no operation")
        lines, traces = text.split("\n"), []
        scope, calls = (
            Scope([each for each in walk(operations) if each.symbol], shapes=options.shapes),
            CallGraph(functions),
        )
        for function in functions:
            own = lines[function.line - first_line : function.last_line - first_line + 1]
            title = function.symbol if len(functions) > 1 or not stem else stem
            traces.append(_trace(Trace(title, name), function, own, scope, calls, options))
            if may_give_poison(function):
                watched = partial(_module, function, replace(scope, keeps_poison=True))
                traces[-1].stages[0].with_poison = watched
    except InputError as error:
        raise error.at(name) from None
    if not traces:
        listing = replace(Listing.of("mlir", text), first_line=first_line)
        reason = NotRunnableError(f"line {operations[0].line}: no function is defined")
        traces.append(Trace(stem or name, name))
        traces[0].add(Stage("module", "mlir", lambda: listing, failing(reason)))
    return traces


def _trace(
    trace: Trace,
    function: Operation,
    lines: Sequence[str],
    scope: Scope,
    calls: CallGraph,
    options: ReadOptions,
) -> Trace:
    too_large = calls.sizes[function.symbol] > limits.OPS
    try:
        if too_large:
            raise NotRunnableError(f"line {function.line}: {TOO_LARGE}")
        program = to_program(function, options.shapes, calls.needed_by(function.symbol))
    except (NotRunnableError, InvalidError) as error:
        listing = Listing("mlir", [Line(line) for line in lines], function.line)
        build: Callable[[], Module] = failing(error)
        if isinstance(error, NotRunnableError) and not too_large:
            build = partial(_module, function, scope)
        trace.add(Stage(function.symbol, "mlir", lambda: listing, build, foreign=True))
        return trace
    if any(node.origin == UNDEFINED for node in program.nodes()):
        trace.note(f"@{function.symbol} may use elements that it never set; they are taken as 0.")
    trace.add(source_stage(function.symbol, program, lines, function.line))
    return trace


def _module(function: Operation, scope: Scope) -> Module:
    """A function that is no expression runs as it stands, op by op."""
    if not (interface := interface_of(function, scope)):
        raise NotRunnableError(
            f"line {function.line}: the signature of @{function.symbol} does not size its buffers"
        )
    return module_for(function, scope, interface)


def source_stage(name: str, program: Program, lines: Sequence[str], first_line: int) -> Stage:
    """A stage that shows MLIR. The origins of `program` are lines, as `to_program` leaves them."""
    stage = Stage.of(name, program)

    def render() -> Listing:
        assert stage.program
        origins = defaultdict(set)
        for placed, numbered in zip(_parts(program), _parts(stage.program), strict=True):
            origins[placed.origin].add(numbered.origin)
        rows = [Line(text, frozenset(origins[n])) for n, text in enumerate(lines, first_line)]
        return Listing("mlir", rows, first_line)

    stage.render = render
    return stage


def _parts(program: Program) -> list[Tensor | Node]:
    return [*program.tensors, *(node for node in program.nodes() if node.type != INDEX)]
