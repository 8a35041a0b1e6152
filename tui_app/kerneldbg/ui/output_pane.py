"""Progress, the witness, expected beside actual values, and the map of wrong elements."""

import itertools
from typing import ClassVar, NamedTuple

import numpy as np
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType

from kerneldbg.check.reference import coordinates
from kerneldbg.check.report import MARKS, summary
from kerneldbg.check.result import Evidence, Result, number
from kerneldbg.ir.numbers import Format
from kerneldbg.ui.palette import Painted, plain
from kerneldbg.ui.wrong_map import WrongMap

BAR, LEAST_BODY = 20, 3
MORE = "… f reads on"
SHADES = "░▒▓█"


class Element(NamedTuple):
    name: str
    type: Format
    expected: float
    actual: float
    wrong: bool


class OutputPane(Painted, can_focus=True):
    BORDER_TITLE = "Output"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1, 0)", show=False),
        Binding("down", "move(1, 0)", show=False),
        Binding("left", "move(0, -1)", show=False),
        Binding("right", "move(0, 1)", show=False),
        Binding("enter", "screen.explain(True)", show=False),
    ]

    def __init__(self) -> None:
        super().__init__(id="output")
        self.result: Result | None = None
        self.evidence: Evidence | None = None
        self.progress: float | None = None
        self._waiting = ""
        self._shape: tuple[int, ...] | None = None
        self._axes: tuple[int | None, int | None] = (None, None)
        self._cell: tuple[int, int] | None = None
        self._map: tuple[object, WrongMap] | None = None
        # Where the map was last drawn: its top row, and the columns that a cell takes.
        self._top, self._scale = 0, 1

    def show(self, result: Result | None, waiting: str = "") -> None:
        if result is not self.result or waiting != self._waiting or self.progress is not None:
            self.result, self._waiting, self.progress, self._cell = result, waiting, None, None
            self._set_evidence(result.evidence if result else None)

    def show_progress(self, done: float, evidence: Evidence | None) -> None:
        self.progress = done
        self._set_evidence(evidence)

    def _set_evidence(self, evidence: Evidence | None) -> None:
        self.evidence, self._map = evidence, None
        self.border_subtitle = "e explains, i inspects" if evidence else ""
        if evidence and evidence.shape != self._shape:
            longest = sorted(range(len(evidence.shape)), key=lambda axis: -evidence.shape[axis])
            across, down = [*longest, None, None][:2]
            self._shape, self._axes = evidence.shape, (down, across)
        self.refresh()

    def next_axis(self, which: int) -> None:
        axes = list(self._axes)
        if self._shape and (current := axes[which]) is not None:
            following = (current + 1) % len(self._shape)
            if following == axes[1 - which] and len(self._shape) > 2:
                following = (following + 1) % len(self._shape)
            axes[1 - which] = current if following == axes[1 - which] else axes[1 - which]
            axes[which] = following
            self._axes, self._cell = (axes[0], axes[1]), None
            self.refresh()

    def action_move(self, down: int, across: int) -> None:
        if self._map:
            row, column = self._cursor(self._map[1])
            self._cell = row + down, column + across
            self.refresh()

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self._cell = offset.y - self._top, offset.x // self._scale
            self.refresh()

    def _cursor(self, grid: WrongMap) -> tuple[int, int]:
        rows, columns = grid.seen.shape
        if self._cell:
            return min(max(self._cell[0], 0), rows - 1), min(max(self._cell[1], 0), columns - 1)
        first = self._ranked(np.arange(len(grid.cells)))[:1]
        return divmod(int(grid.cells[first[0]]), columns) if len(first) else (0, 0)

    def _ranked(self, chosen: np.ndarray) -> np.ndarray:
        """Wrong elements first, each kind in order of position."""
        assert self.evidence
        return chosen[np.lexsort((self.evidence.positions[chosen], ~self.evidence.wrong[chosen]))]

    def listed(self) -> np.ndarray:
        """Which of the evidence's elements the table shows: those nearest the chosen cell."""
        if not (self._map and self.evidence and len(self.evidence.positions)):
            return np.zeros(0, int)
        grid = self._map[1]
        if not self._cell:
            return self._ranked(np.arange(len(grid.cells)))
        (row, column), (rows, columns) = (
            self._cursor(grid),
            np.divmod(grid.cells, grid.seen.shape[1]),
        )
        distance = abs(rows - row) + abs(columns - column)
        return self._ranked(np.flatnonzero(distance == distance.min()))

    def _head(self) -> int | None:
        """The element at the head of the table, or the one that would be if there were room."""
        evidence = self.evidence
        if not evidence or not len(evidence.positions):
            return None
        listed = self.listed() if self._map else self._ranked(np.arange(len(evidence.positions)))
        return int(listed[0])

    def chosen_position(self) -> np.ndarray | None:
        which = self._head()
        return self.evidence.positions[which] if self.evidence and which is not None else None

    def chosen(self) -> Element | None:
        evidence, which = self.evidence, self._head()
        if not evidence or which is None:
            return None
        return Element(
            evidence.output + _index(evidence, which),
            evidence.type,
            evidence.expected[which].item(),
            evidence.actual[which].item(),
            bool(evidence.wrong[which]),
        )

    def render(self) -> Text:
        width, height = self.size
        lines = list(self._heading().wrap(self.app.console, max(width, 1)))
        if self.evidence and len(lines) > (room := height - LEAST_BODY) > 1:
            # The findings page has the whole sentence, and only this pane has the map.
            del lines[room:]
            lines[-1].truncate(max(width - len(MORE), 0))
            lines[-1].append(MORE, self.tone("dim"))
        if self.evidence and height - len(lines) >= LEAST_BODY:
            lines += [Text()] * (height - len(lines) > 8)
            self._top = len(lines) + 1
            lines += self._body(self.evidence, width, height - len(lines))
        for line in lines:
            line.truncate(width)
        return Text("\n").join(lines)

    def _heading(self) -> Text:
        if self.progress is not None:
            filled = round(self.progress * BAR)
            checked, wrong = self.evidence.counts if self.evidence else (0, 0)
            return Text.assemble(
                ("█" * filled, self.tone("name")),
                ("░" * (BAR - filled), self.tone("dim")),
                f" {self.progress:.0%}  {checked:,} compared, ",
                (f"{wrong:,} wrong", self.tone("bad" if wrong else "good")),
                ("  c cancels", self.tone("dim")),
            )
        if not self.result:
            return plain(self._waiting, self.tone("dim"))
        status, detail = self.result.status, summary(self.result)
        if status == "reference" and not detail:
            detail = "other stages are compared with this one; r runs it"
        elif (
            status == "match" and self.result.checked < self.result.total and not self.result.speed
        ):
            detail += "; r runs and times it all"
        return Text.assemble(
            (f"{MARKS[status]} {status.replace('_', ' ')}  ", self.tone(status)), plain(detail)
        )

    def _body(self, evidence: Evidence, width: int, height: int) -> list[Text]:
        index_width = len(", ".join(map(str, evidence.shape))) + 2
        room = height - 1, max(width - index_width - 30, 12)
        if not self._map or self._map[0] != (self._axes, room):
            self._map = (self._axes, room), WrongMap.of(evidence, self._axes, room)
        grid = self._map[1]
        self._scale = min(room[1] // grid.seen.shape[1], 3)
        arrows = zip("↓→", self._axes, strict=True)
        legend = "  ".join(
            f"{evidence.axes[a]}:{evidence.shape[a]} {arrow}"
            for arrow, a in arrows
            if a is not None
        )
        picture = [plain(legend, self.tone("dim")), *self._cells(grid)]
        table = [Text(f"  {'':{index_width}} {'expected':>12} {'actual':>12}", self.tone("dim"))]
        table += [
            self._element(evidence, int(each), index_width) for each in self.listed()[: height - 1]
        ]
        rows = []
        for left, right in itertools.zip_longest(picture, table, fillvalue=Text()):
            row = Text.assemble(left)
            row.truncate(room[1], pad=True)
            rows.append(Text.assemble(row, " ", right))
        return rows

    def _cells(self, grid: WrongMap) -> list[Text]:
        rows = []
        for seen, wrong in zip(grid.seen.tolist(), grid.wrong.tolist(), strict=True):
            rows.append(Text())
            # A run of like cells takes one style, since drawing is paid for by the span.
            for glyph, run in itertools.groupby(map(_glyph, seen, wrong)):
                bad = glyph in SHADES
                cell = glyph * self._scale if bad else glyph.center(self._scale)
                rows[-1].append(cell * len(list(run)), self.tone("bad" if bad else "good"))
        if self.has_focus:
            row, column = self._cursor(grid)
            start = column * self._scale
            rows[row] = Text.assemble(
                rows[row][:start],
                ("◆".center(self._scale), self.tone("doubt")),
                rows[row][start + self._scale :],
            )
        return rows

    def _element(self, evidence: Evidence, which: int, index_width: int) -> Text:
        index = _index(evidence, which)
        expected, actual = (
            number(each[which].item(), evidence.type)
            for each in (evidence.expected, evidence.actual)
        )
        mark, tone = ("✗", "bad") if evidence.wrong[which] else ("✓", "good")
        return Text.assemble(
            (mark, self.tone(tone)),
            f" {index:{index_width}} {expected:>12} ",
            (f"{actual:>12}", self.tone(tone)),
        )


def _glyph(seen: int, wrong: int) -> str:
    return SHADES[(4 * wrong - 1) // seen] if wrong else "·" if seen else " "


def _index(evidence: Evidence, which: int) -> str:
    return str([int(each) for each in coordinates(evidence.positions[which], evidence.shape)[1:]])
