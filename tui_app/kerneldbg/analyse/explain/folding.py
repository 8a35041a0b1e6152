"""A tree as a screenful of rows: open at one node, and with its long sums folded."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kerneldbg.analyse.explain.algebra import NEUTRAL, members
from kerneldbg.analyse.explain.sentences import symbol, value
from kerneldbg.analyse.explain.tree import CUT, STORED, UNWRITTEN, Tree
from kerneldbg.ir.notation import spell_axes
from kerneldbg.phrases import counted

MOST_ROWS, MOST_TERMS = 24, 4
# Of a longer way down to the open node, only so many steps at its start and its end are shown.
FIRST_STEPS, LAST_STEPS = 3, 9
# Of a longer run of stores that pass one value on, only the ends are shown.
MOST_COPIES = 4
FOLDED = {"add": "Σ", "mul": "Π"}


class Row(NamedTuple):
    """`parts` says that this is where the tree parts from the other."""

    depth: int
    text: str
    value: str
    line: int = 0
    parts: bool = False


class _View(NamedTuple):
    """How a node looks when it is open. `rest` stands for the operands that it leaves out."""

    text: str
    operands: tuple[Tree, ...]
    rest: str = ""


def rows(root: Tree, focus: Tree | None = None) -> list[Row]:
    return list(_Folding(root, focus).rows(root, 0))


class _Folding:
    def __init__(self, root: Tree, focus: Tree | None) -> None:
        self._focus, self._leading = focus, {focus}
        for node in root.walk():
            if not self._leading.isdisjoint(node.operands):
                self._leading.add(node)
        self._views: dict[Tree, _View] = {}
        way = [root]
        while way[-1] is not focus and way[-1] in self._leading:
            way.append(next(e for e in self._view(way[-1]).operands if e in self._leading))
        if (skipped := len(way) - FIRST_STEPS - LAST_STEPS) > 1:
            last = way[FIRST_STEPS]
            self._views[last] = _View(f"... {counted(skipped, 'step')}", (way[-LAST_STEPS],))
            way[FIRST_STEPS + 1 : -LAST_STEPS] = []
        self._open = set(way)
        room = MOST_ROWS - sum(len(self._view(each).operands) for each in way)
        # What is nearest to the focus opens first.
        waiting = deque(each for node in reversed(way) for each in self._view(node).operands)
        while waiting:
            view = self._view(node := waiting.popleft())
            if node not in self._open and (size := len(view.operands) + bool(view.rest)) <= room:
                self._open.add(node)
                room -= size
                waiting += _deciding(node) or view.operands

    def rows(self, node: Tree, depth: int) -> Iterator[Row]:
        """A node that is used again is open only the first time."""
        view, is_open = self._view(node), node in self._open
        self._open.discard(node)
        text = view.text if is_open or not view.operands else f"{view.text} ..."
        yield Row(depth, text, value(node), node.line, node is self._focus)
        if is_open and view.rest:
            yield Row(depth + 1, view.rest, "")
        for operand in view.operands if is_open else ():
            yield from self.rows(operand, depth + 1)

    def _view(self, node: Tree) -> _View:
        if node not in self._views:
            folded = self._copied(node) or self._folded(node)
            self._views[node] = folded or _View(_label(node), node.operands)
        return self._views[node]

    def _copied(self, node: Tree) -> _View | None:
        """A loop that carries a tensor copies each element on every turn."""
        last, count = node, 1
        while last.op == STORED and last.operands[0].op == STORED:
            last, count = last.operands[0], count + 1
            if last is self._focus:
                break
        if count <= MOST_COPIES:
            return None
        return _View(f"{_label(node)}  after {count - 2:,} copies", (last,))

    def _folded(self, node: Tree) -> _View | None:
        if node.op not in NEUTRAL:
            return None
        terms, count = node.operands, len(node.operands)
        if not node.axes:
            found = members(node, {node.op: 1}, lambda e: e is not self._focus and not e.axes)
            terms, count = tuple(found), found.total()
            if count <= MOST_TERMS:
                return None
        shown = next((n for n, each in enumerate(terms) if each in self._leading), None)
        if shown is None:
            shown = next((n for n, each in enumerate(terms) if each.operands), 0)
        name = FOLDED.get(node.op, node.op)
        text = f"{name} of {counted(count, 'term')}"
        if node.axes:
            at = np.unravel_index(shown, [axis.extent for axis in node.axes])
            own = (f"{a.name} = {a.start + n}" for a, n in zip(node.axes, at, strict=True))
            text = f"{name} {spell_axes(node.axes)}, shown at {', '.join(own)}"
        rest = f"... {counted(count - 1, 'other term')}" if count > 1 else ""
        return _View(text, (terms[shown],), rest)


def _deciding(node: Tree) -> tuple[Tree, ...]:
    """Of a select, its condition and the branch that it takes."""
    if node.op != "select":
        return ()
    condition, *branches = node.operands
    return condition, branches[not condition.value]


def _label(node: Tree) -> str:
    if node.op == CUT:
        return f"not followed: {node.remark}"
    if node.op == UNWRITTEN:
        return f"{node.element or 'memory'}, not yet written"
    if node.element:
        name = str(node.element)
        return f"{name}  from {node.remark}" if node.remark not in ("", name) else name
    if not node.operands:
        return node.remark or value(node)
    text = f"→ {node.type}" if node.op == "cast" else symbol(node.op)
    return f"{text}  ({node.remark})" if node.remark else text
