"""A graph as an outline of its values, each with its expression tree under it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache

from kerneldbg.errors import KerneldbgError
from kerneldbg.ir.graph import Graph
from kerneldbg.ir.listing import WIDEST_NAME, Line, Listing
from kerneldbg.ir.nodes import Node
from kerneldbg.ir.numbers import INDEX
from kerneldbg.ir.program import Program, Tensor
from kerneldbg.ir.tree import Forest
from kerneldbg.ops.expansion import expand
from kerneldbg.phrases import listed
from kerneldbg.text import one_line
from kerneldbg.trace.stage import Stage

# Columns line up to these widths, so that one long entry does not push all the others apart.
WIDEST_COLUMNS = WIDEST_NAME, 40, 40, 0


def graph_stage(name: str, graph: Graph, program: Program, text: Listing) -> Stage:
    """It shows a file's own text. The origins of `program` are lines, as `expand` leaves them."""
    stage = Stage.of(name, program)

    def render() -> Listing:
        assert stage.program
        origins = defaultdict(set)
        for placed, numbered in zip(_parts(program), _parts(stage.program), strict=True):
            origins[placed.origin].add(numbered.origin)
        rows = enumerate(text.lines, text.first_line)
        return replace(text, lines=[replace(e, origins=frozenset(origins[n])) for n, e in rows])

    return outlined(replace(stage, render=render), graph)


def _parts(program: Program) -> list[Tensor | Node]:
    return [*program.tensors, *(node for node in program.nodes() if node.type != INDEX)]


def outlined(stage: Stage, graph: Graph) -> Stage:
    """`stage` shows the text of `graph`, and its program is the expansion."""
    program = stage.program
    assert program

    @cache
    def text() -> Listing:
        return _marked(stage.render(), graph)

    return replace(
        stage, graph=graph, render=text, outline=lambda: _outline(graph, program, text())
    )


def _lines(graph: Graph) -> dict[str, int]:
    lines = {value.name: n for value, n in zip(graph.inputs, graph.input_lines, strict=False)}
    return lines | {name: node.line for name, node in graph.producers.items()}


def _marks(graph: Graph) -> dict[str, int]:
    """An origin for each value itself, since one that is read in place may leave no node."""
    return {name: -number for number, name in enumerate(graph.values, 1)}


def _marked(text: Listing, graph: Graph) -> Listing:
    marks, by_line = _marks(graph), defaultdict(set)
    for name, line in _lines(graph).items():
        by_line[line].add(marks[name])
    numbered, shown = enumerate(text.lines, text.first_line), stated_values(graph)
    return replace(
        text,
        lines=[replace(each, origins=each.origins | by_line[n]) for n, each in numbered],
        graph=graph,
        definitions={
            name: n - text.first_line for name, n in _lines(graph).items() if name in shown
        },
    )


def stated_values(graph: Graph) -> dict[str, list[str]]:
    """Of each value that gets a row. One that is only a step within an op of the file gets none."""
    lines, readers = _lines(graph), defaultdict(set)
    for node in graph.nodes:
        for each in node.operands:
            readers[each.name].add((node.line, node.spelling))
    outputs = {each.name for each in graph.outputs}
    rows: dict[str, list[str]] = {each.name: [] for each in graph.inputs}
    steps: dict[str, list[str]] = {}
    for name, node in graph.producers.items():
        operands: list[str] = []
        for each in node.operands:
            behind = steps.get(each.name)
            operands += [each.name] if behind is None else [e for e in behind if e not in operands]
        is_step = lines[name] and readers[name] == {(node.line, node.spelling)}
        (steps if is_step and name not in outputs else rows)[name] = operands
    return rows


def _outline(graph: Graph, program: Program, text: Listing) -> Listing:
    """A row stands for the nodes of its own line, and for those of its regions."""
    marks, lines, operands = _marks(graph), _lines(graph), stated_values(graph)
    if text.language == "onnx":
        # That text is our own, in an order that two forms of a model have in common.
        operands = dict(sorted(operands.items(), key=lambda row: lines.get(row[0], 0)))
    trees = dict(_trees(graph, program, operands))
    nodes = {
        number: frozenset(each for each in line.origins if each > 0)
        for number, line in enumerate(text.lines, text.first_line)
    }
    claimed = {origin for line in set(lines.values()) for origin in nodes.get(line, ())}
    rows: list[Line] = []
    definitions = {}
    for name, heading, cells in _headings(graph, text, operands):
        definitions[name] = len(rows)
        own, tree = nodes.get(lines.get(name, 0), frozenset()), trees.get(name, [])
        if below := frozenset[int]().union(*(each.origins for each in tree)):
            own = (below & own) | (below - claimed)
        else:
            tree = [replace(each, origins=own | {marks[name]}) for each in tree]
        rows.append(Line(one_line(heading), own | {marks[name]}, cells=cells))
        if name in graph.producers:
            rows += [replace(each, text=one_line(graph.respelled(each.text))) for each in tree]
    return Listing("tree", rows, folded=True, graph=graph, definitions=definitions)


def _headings(
    graph: Graph, text: Listing, operands: Mapping[str, list[str]]
) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    attributes = {n: each.attributes for n, each in enumerate(text.lines, text.first_line)}
    lines, table, outputs = _lines(graph), {}, {each.name for each in graph.outputs}
    for name, own in operands.items():
        op, places = "input", [f"line {lines[name]}"] if lines.get(name) else []
        if node := graph.producers.get(name):
            taken = listed([graph.spellings[each] for each in own])
            op = f"{node.spelling.rpartition('.')[2] or node.operator.name}({taken})"
            if text.language == "onnx":
                # An op that folded, such as Shape, has lost its operands.
                op = f"{op.removesuffix('()')} {attributes.get(node.line, '')}".rstrip()
            places += filter(None, [node.location])
        places += ["output"] * (name in outputs)
        comment = f"# {', '.join(places)}" if places else ""
        # A space at the start would make the row a child of the one above.
        title = graph.spellings[name]
        title = repr(title) if title != title.strip() else title
        table[name] = title, str(graph.values[name].tensor_type), op, comment
    columns = zip(zip(*table.values(), strict=True), WIDEST_COLUMNS, strict=False)
    widths = [min(max(map(len, cells)), widest) for cells, widest in columns]
    for name, cells in table.items():
        yield name, "  ".join(map(str.ljust, cells, widths)).rstrip(), tuple(map(one_line, cells))


def _trees(
    graph: Graph, program: Program, roots: Collection[str]
) -> Iterator[tuple[str, list[Line]]]:
    """A value that is read in place has no tensor, so it is expanded apart, with no origins."""
    stored = set(roots).intersection(program.names)
    forest = Forest(program, roots)
    yield from ((name, forest.tree(name, depth=1)) for name in roots if name in stored)
    others = [name for name in roots if name not in stored]
    try:
        forest = Forest(expand(graph.with_outputs(others)), roots)
    except KerneldbgError:
        return
    yield from ((name, [Line(e.text) for e in forest.tree(name, depth=1)]) for name in others)
