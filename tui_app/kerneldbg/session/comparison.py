"""What the code panes draw: one listing, or two that are lined up row by row."""

import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from typing import Any

from kerneldbg.ir.listing import WIDEST_NAME, Line, Listing
from kerneldbg.llvm.origins import without_origins
from kerneldbg.session.abridging import abridged, long_parts
from kerneldbg.text import printable
from kerneldbg.trace.diff import Pair, align, changed_spans
from kerneldbg.trace.values import Value, values_by_line

LEFT, RIGHT = 0, 1
# A stage opens on a new line if one lies within so many rows of its first change.
NEAR_ROWS = 24
# A longer note follows its line, since a margin that wide would leave no room for the code.
WIDEST_MARGIN = 28
# A pane is narrow, so an outline's names are cut to this, and its types follow its ops.
NAME_COLUMN = 18
_LONG_NAME = re.compile(rf"[\w./]{{{WIDEST_NAME + 1},}}")


@dataclass
class Comparison:
    """With one listing, it is the right side."""

    listings: tuple[Listing, Listing]
    metadata: bool
    all_rows: list[Pair]
    rows: list[Pair] = field(default_factory=list)
    folded: set[Pair] = field(default_factory=set)
    # The rows whose long attributes and constants the user has unfolded.
    in_full: set[Pair] = field(default_factory=set)
    width: int = 0
    # For each side, the SSA values of each line.
    values: tuple[list[list[Value]], ...] = ()
    # And the width of its longest note that fits in a margin.
    margins: tuple[int, ...] = ()
    # And the rows that have been drawn, with the way in which they were.
    drawn: dict[int, tuple[object, dict[object, Any]]] = field(default_factory=dict)
    # The width of an outline's names, if its ops come straight after them.
    name_width: int = 0

    @staticmethod
    def of(
        left: Listing | None, right: Listing, metadata: bool, rows: list[Pair] | None = None
    ) -> "Comparison":
        """`rows` are given if the two have been aligned already."""
        if left is None:
            left, rows = (
                Listing(right.language),
                [Pair(None, n, False) for n in range(len(right.lines))],
            )
        elif rows is None:
            rows = align(left, right)
        comparison = Comparison((left, right), metadata, rows)
        if not metadata and any(line.metadata for side in (left, right) for line in side.lines):
            comparison.all_rows = [row for row in rows if not comparison._is_metadata(row)]
        comparison.rows = comparison.all_rows
        if right.folded:
            comparison._fold_roots()
        comparison.values = tuple(each.derived(values_by_line) for each in comparison.listings)
        comparison.margins = tuple(each.derived(_margin) for each in comparison.listings)
        comparison.width = max(each.derived(_width) for each in comparison.listings)
        if not metadata:
            comparison.name_width = max(each.derived(_name_width) for each in comparison.listings)
        return comparison

    @property
    def aligned(self) -> bool:
        return self.listings[LEFT].language == self.listings[RIGHT].language

    def number(self, row: Pair, side: int) -> int | None:
        return row.right if side == RIGHT else row.left

    def row_of(self, numbers: Collection[int], side: int) -> int | None:
        """The first row that shows one of these lines."""
        shown = map(attrgetter("right" if side == RIGHT else "left"), self.rows if numbers else ())
        return next((row for row, number in enumerate(shown) if number in numbers), None)

    def values_at(self, row: int, side: int) -> list[Value]:
        number = self.number(self.rows[row], side) if row < len(self.rows) else None
        return [] if number is None else self.values[side][number]

    def line(self, row: Pair, side: int) -> Line | None:
        number = self.number(row, side)
        return None if number is None else self.listings[side].lines[number]

    def row_text(self, row: Pair, side: int, query: str = "") -> str:
        if not (line := self.line(row, side)):
            return ""
        if row in self.in_full:
            return printable(line.text.expandtabs())
        other = self.line(row, RIGHT - side) if row.changed else None
        return self.text(line, self.listings[side].language, other.text if other else "", query)

    def has_long_parts(self, row: Pair, side: int) -> bool:
        line, language = self.line(row, side), self.listings[side].language
        return bool(line and not (self.metadata or line.cells) and long_parts(line.text, language))

    def toggle_long_parts(self, row: Pair) -> None:
        self.in_full ^= {row}
        self.drawn.clear()

    def text(self, line: Line, language: str = "", other: str = "", query: str = "") -> str:
        if line.cells and self.name_width:
            return printable(_op_first(line.cells, self.name_width))
        text = line.text if self.metadata else _abridged(line.text, language, other, query)
        if not self.metadata and any(e.folded or e.language == "onnx" for e in self.listings):
            text = with_short_paths(text, padded=True)
        return printable(text.expandtabs())

    def _is_metadata(self, row: Pair) -> bool:
        return all(line.metadata for side in (LEFT, RIGHT) if (line := self.line(row, side)))

    def has_children(self, row: Pair, side: int) -> bool:
        number, lines = self.number(row, side), self.listings[side].lines
        return (
            number is not None
            and number + 1 < len(lines)
            and lines[number + 1].indent > lines[number].indent
        )

    def toggle_fold(self, row: Pair, side: int) -> None:
        if row in self.folded or self.has_children(row, side):
            self.folded ^= {row}
        self._hide_folded(side)

    def reveal(self, number: int, side: int) -> None:
        """Opens whatever hides a line."""
        block = self.listings[side].block
        folded = ((row, self.number(row, side)) for row in self.folded)
        self.folded -= {row for row, n in folded if n is not None and number in block(n)[1:]}
        self._hide_folded(side)

    def _fold_roots(self) -> None:
        self.folded = {
            row
            for row in self.all_rows
            for side in ((LEFT, RIGHT) if self.aligned else (RIGHT,))
            if self.has_children(row, side) and (line := self.line(row, side)) and not line.indent
        }
        self._hide_folded(RIGHT)

    def _hide_folded(self, side: int) -> None:
        hidden: tuple[set[int | None], set[int | None]] = ({None}, {None})
        for each in self.folded:
            for which in (LEFT, RIGHT) if self.aligned else (side,):
                if (number := self.number(each, which)) is not None:
                    hidden[which].update(self.listings[which].block(number)[1:])
        self.rows = [
            r for r in self.all_rows if not (r.left in hidden[LEFT] and r.right in hidden[RIGHT])
        ]

    @property
    def opening(self) -> int:
        """The first change, or else the first row of the right side, which may start late.

        A removed line is blank on the right, so a new line just after it comes first.
        """
        shown = (n for n, row in enumerate(self.rows) if row.right is not None)
        first = next(itertools.chain(self.changes(), shown), 0)
        near = enumerate(self.rows[first : first + NEAR_ROWS], first)
        return next((n for n, row in near if row.changed and row.right is not None), first)

    def changes(self) -> Iterator[int]:
        """The first row of each run of changed rows."""
        return (
            n
            for n, row in enumerate(self.rows)
            if row.changed and not (n and self.rows[n - 1].changed)
        )


# A row is drawn again whenever the cursor passes it.
changed_words = lru_cache(400)(changed_spans)


@lru_cache(256)
def _abridged(text: str, language: str = "", other: str = "", query: str = "") -> str:
    """Remembered, since one constant's line may run to megabytes."""
    return abridged(without_origins(text), language, other, query)


def with_short_paths(text: str, padded: bool = False) -> str:
    """`/encoder/layer.3/attention/query/Add_output_0` becomes `…3…query/Add`."""

    def short(found: re.Match[str]) -> str:
        name = found[0]
        separator = "/" if "/" in name else "."
        *scopes, last = name.removesuffix("_output_0").split(separator)
        if len(scopes) < 2 or (separator == "." and not last.isalpha()) or ".py" in name:
            return name
        numbers = re.findall(r"\d+", separator.join(scopes[:-1]))
        brief = "…".join(["", *numbers, f"{scopes[-1]}{separator}{last}"])
        return brief.ljust(WIDEST_NAME) if padded and not found.start() else brief

    return _LONG_NAME.sub(short, text)


def _op_first(cells: tuple[str, ...], width: int) -> str:
    name, kind, op, remark = (with_short_paths(_abridged(each)) for each in cells)
    if len(name) > width:
        name = f"{name[: width - 7]}…{name[-6:]}"
    return f"{name:{width}} {op}  {kind}  {remark}".rstrip()


def _name_width(listing: Listing) -> int:
    names = (line.cells[0] for line in listing.lines if line.cells)
    return min(max(map(len, names), default=0), NAME_COLUMN)


def _margin(listing: Listing) -> int:
    lengths = (len(line.note) for line in listing.lines)
    return max((each for each in lengths if each <= WIDEST_MARGIN), default=0)


def _width(listing: Listing) -> int:
    return max((len(line.text) + len(line.note) for line in listing.lines), default=0)
