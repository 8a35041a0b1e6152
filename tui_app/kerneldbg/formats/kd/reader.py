"""Reads a `.kd` file: its stages, and which statements make up each, in what order."""

import ast
import contextlib
import functools
import re
import textwrap
import warnings
from collections.abc import Iterator

import networkx as nx

from kerneldbg import limits
from kerneldbg.errors import InputError
from kerneldbg.formats import extremes
from kerneldbg.formats.kd import syntax
from kerneldbg.formats.kd.syntax import LineError, error, quote
from kerneldbg.formats.kd.tensors import Definition, declared, defined
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.ir.admission import TOO_DEEP, admit_size
from kerneldbg.ir.program import Program, Tensor
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

_DECLARATION = re.compile(
    r"^[ \t]*+(?:\w+ *: *(?:b?f|i|u|bool)\w*\[[\d, ()]*\] *(?:#.*)?$|with stage\()", re.M
)

# How Python's parser begins to tell of its limits, and how we tell of them.
_LIMITS = {"too many nested parentheses": TOO_DEEP, "Exceeds the limit": extremes.TOO_LONG}
# A statement outside the stages is part of each, but is worked out only once.
_shared_by_stages = functools.lru_cache(maxsize=2 * limits.TENSORS)
_definition = _shared_by_stages(defined)


def recognises(head: str) -> bool:
    return bool(_DECLARATION.search(head))


def read(source: Source, options: ReadOptions) -> list[Trace]:
    text = source.text(limits.KD_FILE_BYTES)
    try:
        return [parse(text, source.stem, source.name)]
    except InputError as cause:
        raise cause.at(source.name) from None


def parse(text: str, name: str = "kernel", path: str = "") -> Trace:
    trace = Trace(name, path)
    shared: list[ast.stmt] = []
    blocks: list[tuple[ast.With, ast.Call]] = []
    for statement in _syntax_tree(text).body:
        match statement:
            case ast.With(
                items=[ast.withitem(context_expr=ast.Call(func=ast.Name(id="stage")) as call)]
            ):
                blocks.append((statement, call))
            case ast.Expr(value=ast.Call(func=ast.Name(id="assume")) as call):
                trace.guess(syntax.string(*syntax.arguments(call, "text")))
            case _:
                shared.append(statement)
    stages: list[Stage] = []
    for block, call in blocks:
        title, note = map(syntax.string, syntax.arguments(call, "name", note=""))
        program = _program(shared, block.body, block, thorough=not stages)
        stages.append(Stage.of(title, program, note))
    trace.extend(stages or [Stage.of("kernel", _program([], shared, ast.Pass()))])
    return trace


def _syntax_tree(text: str) -> ast.Module:
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise InputError(f"line {line}: it holds a NUL character")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(textwrap.dedent(text))
    except SyntaxError as cause:
        said = next((ours for its, ours in _LIMITS.items() if cause.msg.startswith(its)), cause.msg)
        raise InputError(f"line {cause.lineno or 1}: {said}") from None
    except (ValueError, RecursionError, MemoryError):
        raise InputError(f"line {extremes.longest_statement(text)}: {TOO_DEEP}") from None


@contextlib.contextmanager
def _on_line(statement: ast.AST) -> Iterator[None]:
    try:
        yield
    except LineError:
        raise
    except InputError as cause:
        raise error(statement, cause) from None


def _program(
    shared: list[ast.stmt], own: list[ast.stmt], place: ast.AST, thorough: bool = True
) -> Program:
    """Definitions outside the stages serve each that uses them. `thorough` types the rest too."""
    tensors, definitions, returned = _sorted_out([*shared, *own])
    owned = [name for name, each in definitions.items() if each in own]
    if not returned and not owned:
        raise error(place, "no tensor is defined; a definition looks like C[i:4] = A[i] + 1")
    outputs = tuple(map(syntax.name, returned)) or (list(definitions)[-1],)
    kept = (*outputs, *owned)
    for name in _in_order(definitions if thorough else _needed(kept, definitions)):
        with _on_line(definitions[name]):
            operands = (tensors[each] for each in _uses(definitions[name]) if each in tensors)
            tensors[name] = _definition(name, definitions[name], *operands)
    for each in returned:
        if syntax.name(each) not in tensors:
            raise error(each, f"no tensor {quote(each)} is declared or defined")
    return Program(Program(tuple(tensors.values()), kept).pruned().tensors, outputs)


def _sorted_out(
    statements: list[ast.stmt],
) -> tuple[dict[str, Tensor], dict[str, Definition], list[ast.expr]]:
    """The inputs, the definitions, and what is returned."""
    inputs: dict[str, Tensor] = {}
    definitions: dict[str, Definition] = {}
    returned: list[ast.expr] = []
    size = 0
    for statement in statements:
        with _on_line(statement):
            size += _size(statement)
            admit_size(nodes=size, tensors=len(inputs) + len(definitions))
            match statement:
                case ast.Return(value=ast.expr() as value):
                    returned = syntax.items(value)
                    continue
                case ast.Expr(value=ast.Constant(value=str())):
                    continue
                case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                    name = syntax.name(
                        target.value if isinstance(target, ast.Subscript) else target
                    )
                case _:
                    raise InputError(f"{quote(statement)} is not an input, a definition or a stage")
            if name in inputs or name in definitions:
                raise InputError(f"{name} is defined twice")
            if isinstance(statement, ast.AnnAssign) and statement.value is None:
                inputs[name] = declared(name, statement.annotation)
            else:
                definitions[name] = statement
    return inputs, definitions, returned


@_shared_by_stages
def _size(statement: ast.stmt) -> int:
    return sum(isinstance(each, ast.expr) for each in ast.walk(statement))


def _needed(names: tuple[str, ...], definitions: dict[str, Definition]) -> dict[str, Definition]:
    needed = {}
    queue = list(names)
    for name in queue:
        if name in definitions and name not in needed:
            needed[name] = definitions[name]
            queue += _uses(definitions[name])
    return needed


def _in_order(definitions: dict[str, Definition]) -> list[str]:
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(definitions)
    for name, statement in definitions.items():
        graph.add_edges_from((used, name) for used in _uses(statement) if used in definitions)
    try:
        return list(
            nx.lexicographical_topological_sort(graph, key=lambda name: definitions[name].lineno)
        )
    except nx.NetworkXUnfeasible:
        cycle = [edge[0] for edge in nx.find_cycle(graph)]
        path = " -> ".join([*cycle, cycle[0]])
        raise error(
            definitions[cycle[0]], f"{cycle[0]} depends on itself, in the cycle {path}"
        ) from None


@_shared_by_stages
def _uses(statement: Definition) -> list[str]:
    """The names that stand for tensors, as opposed to axes or functions."""
    assert statement.value
    axes, called, holders = set(), set(), set()
    for tree in ast.walk(statement):
        match tree:
            case ast.comprehension(target=ast.Name(id=axis)) | ast.Slice(lower=ast.Name(id=axis)):
                axes.add(axis)
            case ast.Call():
                called.add(tree.func)
            case ast.Subscript() | ast.Attribute():
                holders.add(tree.value)
    names = (each for each in ast.walk(statement.value) if isinstance(each, ast.Name))
    used = (e.id for e in names if e not in called and (e in holders or e.id not in axes))
    return list(dict.fromkeys(used))
