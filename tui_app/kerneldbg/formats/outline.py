"""A graph as an outline of its values, each with its expression tree under it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

from kerneldbg.errors import KerneldbgError
from kerneldbg.ir.graph import Graph
from kerneldbg.ir.listing import Line, Listing
from kerneldbg.ir.nodes import Node
from kerneldbg.ir.numbers import INDEX
from kerneldbg.ir.program import Program, Tensor
from kerneldbg.ir.tree import Forest
from kerneldbg.ops.expansion import expand
from kerneldbg.phrases import listed
from kerneldbg.trace.stage import Stage

# Columns line up to this width, so that one long entry does not push all the others apart.
WIDEST_COLUMN = 40


def graph_stage(name: str, graph: Graph, program: Program, text: Listing) -> Stage:
    """It shows a file's own text. The origins of `program` are lines, as `expand` leaves them."""
    stage = Stage.of(name, program)

    def render() -> Listing:
        assert stage.program
        origins = defaultdict(set)
        for placed, numbered in zip(_parts(program), _parts(stage.program), strict=True):
            origins[placed.origin].add(numbered.origin)
        rows = enumerate(text.lines, text.first_line)
        return replace(text, lines=[Line(each.text, frozenset(origins[n])) for n, each in rows])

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
    numbered = enumerate(text.lines, text.first_line)
    return replace(text, lines=[replace(e, origins=e.origins | by_line[n]) for n, e in numbered])


def _outline(graph: Graph, program: Program, text: Listing) -> Listing:
    """A row stands for the nodes of its own line, and for those of its regions."""
    marks, lines, trees = _marks(graph), _lines(graph), dict(_trees(graph, program))
    nodes = {
        number: frozenset(each for each in line.origins if each > 0)
        for number, line in enumerate(text.lines, text.first_line)
    }
    claimed = {origin for line in set(lines.values()) for origin in nodes.get(line, ())}
    rows = []
    for name, heading in _headings(graph, lines):
        own, tree = nodes.get(lines.get(name, 0), frozenset()), trees.get(name, [])
        if below := frozenset[int]().union(*(each.origins for each in tree)):
            own = (below & own) | (below - claimed)
        else:
            tree = [replace(each, origins=own | {marks[name]}) for each in tree]
        rows += [Line(heading, own | {marks[name]}), *(tree if name in graph.producers else ())]
    return Listing("tree", rows, folded=True)


def _headings(graph: Graph, lines: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    table, outputs = {}, {each.name for each in graph.outputs}
    for name, value in graph.values.items():
        op, places = "input", [f"line {lines[name]}"] if lines.get(name) else []
        if node := graph.producers.get(name):
            operands = listed([graph.spellings[each.name] for each in node.operands])
            op = f"{node.spelling.rpartition('.')[2] or node.operator.name}({operands})"
            places += filter(None, [node.location])
        places += ["output"] * (name in outputs)
        comment = f"# {', '.join(places)}" if places else ""
        table[name] = graph.spellings[name], str(value.tensor_type), op, comment
    widths = [min(max(map(len, each)), WIDEST_COLUMN) for each in zip(*table.values(), strict=True)]
    for name, cells in table.items():
        yield name, "  ".join(map(str.ljust, cells, widths)).rstrip()


def _trees(graph: Graph, program: Program) -> Iterator[tuple[str, list[Line]]]:
    """A value that is read in place has no tensor, so it is expanded apart, with no origins."""
    stored = graph.values.keys() & program.names
    forest = Forest(program, roots=graph.values)
    yield from ((name, forest.tree(name, depth=1)) for name in graph.values if name in stored)
    others = [name for name in graph.values if name not in stored]
    try:
        forest = Forest(expand(graph.with_outputs(others)), roots=graph.values)
    except KerneldbgError:
        return
    yield from ((name, [Line(e.text) for e in forest.tree(name, depth=1)]) for name in others)
