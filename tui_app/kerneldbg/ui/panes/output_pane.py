"""Progress, the witness, expected beside actual values, and the map of wrong elements."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import ClassVar

import numpy as np
from rich.cells import set_cell_size
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.strip import Strip

from kerneldbg.session.background import Progress
from kerneldbg.session.shown import MARKS, Evidence, Format, Result, number, summary
from kerneldbg.session.wrong_map import Address, Axes, Cell, Element, WrongMap, elements, ranked
from kerneldbg.ui.drawing.frame import Frame, Row
from kerneldbg.ui.drawing.framed import Framed
from kerneldbg.ui.drawing.palette import plain
from kerneldbg.ui.jobs import Jobs

BAR, LEAST_BODY, GAP = 20, 3, 4
MORE = "… f reads on"
SHADES, CURSOR = "░▒▓█", "◆"
# For a cell with nothing compared, with nothing wrong, and with up to all of it wrong.
GLYPHS = f" ·{SHADES}{CURSOR}"
# The map of a larger output is made off the app's thread.
QUICK_BYTES = 128 << 10


class OutputPane(Framed, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1, 0)", show=False),
        Binding("down", "move(1, 0)", show=False),
        Binding("left", "move(0, -1)", show=False),
        Binding("right", "move(0, 1)", show=False),
        Binding("enter", "pick", show=False),
    ]

    class Picked(Message):
        """The user asks about the element under the cursor."""

    def __init__(self, jobs: Jobs) -> None:
        super().__init__(id="output")
        self.entitle("Output")
        self.result: Result | None = None
        self.evidence: Evidence | None = None
        self.progress: Progress | None = None
        self._jobs, self._waiting = jobs, ""
        self._shape: tuple[int, ...] | None = None
        self._axes: Axes = (None, None)
        self._cell: Cell | None = None
        self._map: WrongMap | None = None
        # The axes and the room for which a map of this evidence was last asked for.
        self._mapped: object = None
        # Where the map was last drawn: its top row, and the columns that a cell takes.
        self._top, self._scale = 0, 1

    def show(self, result: Result | None, waiting: str = "") -> None:
        if result is not self.result or waiting != self._waiting or self.progress:
            self.result, self._waiting, self.progress = result, waiting, None
            self._map = self._cell = None
            self._set_evidence(result.evidence if result else None)

    def show_progress(self, progress: Progress) -> None:
        """The last map of a run stays up until the next is ready."""
        self._map = self._map if self.progress else None
        self.progress = progress
        self._set_evidence(progress.evidence)

    def _set_evidence(self, evidence: Evidence | None) -> None:
        self.evidence, self._mapped = evidence, None
        self.subtitle("e explains, i inspects" if evidence else "")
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
            row, column = self._map.clamped(self._cell)
            self._cell = row + down, column + across
            self.refresh()

    def action_pick(self) -> None:
        self.post_message(self.Picked())

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self._cell = offset.y - self._top, offset.x // self._scale
            self.refresh()

    def _head(self) -> tuple[Evidence, int] | None:
        """The element at the head of the table, or the one that would be if there were room."""
        evidence = self._map.evidence if self._map else self.evidence
        if not evidence or not len(evidence.positions):
            return None
        return evidence, int((self._map.nearest(self._cell) if self._map else ranked(evidence))[0])

    def chosen_address(self) -> Address | None:
        head = self._head()
        return Address.of(*head) if head else None

    def chosen(self) -> Element | None:
        if not (head := self._head()):
            return None
        (element,) = elements(head[0], np.array([head[1]]))
        return element._replace(name=head[0].output + element.name)

    def lines_in_sight(self, frame: Frame) -> Iterator[Strip]:
        width, height = frame.inside.size
        lines = list(self._heading().wrap(self.app.console, max(width, 1)))
        if self.evidence and len(lines) > (room := height - LEAST_BODY) > 1:
            # The findings page has the whole sentence, and only this pane has the map.
            del lines[room:]
            lines[-1].truncate(max(width - len(MORE), 0))
            lines[-1].append(MORE, self.tone("dim"))
        if shows_body := self.evidence and height - len(lines) >= LEAST_BODY:
            lines += [Text()] * (height - len(lines) > 8)
        yield from (self.drawn(frame, Row(line)) for line in lines)
        if shows_body:
            self._top = len(lines) + 1
            yield from self._body(frame, height - len(lines))

    def _heading(self) -> Text:
        if self.progress:
            done, _, checked, wrong = self.progress
            filled, tone = round(done * BAR), self.tone("bad" if wrong else "good")
            counts: list[str | tuple[str, Style]] = [
                f"{checked:,} compared, ",
                (f"{wrong:,} wrong", tone),
            ]
            return Text.assemble(
                ("█" * filled, self.tone("name")),
                ("░" * (BAR - filled), self.tone("dim")),
                f" {done:.0%}  ",
                *(counts if self.evidence else ["running the reference first" * bool(done)]),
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

    def _body(self, frame: Frame, height: int) -> Iterator[Strip]:
        evidence, width = self.evidence, frame.inside.width
        assert evidence
        index_width = len(", ".join(map(str, evidence.shape))) + 2
        room = height - 1, max(width - index_width - 30, 12)
        self._ask_for_map(evidence, room)
        if not (grid := self._map):
            return
        self._scale = max(min(room[1] // grid.seen.shape[1], 3), 1)
        arrows = zip("↓→", grid.axes, strict=True)
        legend = "  ".join(
            f"{evidence.axes[a]}:{evidence.shape[a]} {arrow}"
            for arrow, a in arrows
            if a is not None
        )
        # The table follows the map, however little of its room that takes.
        taken = min(max(grid.seen.shape[1] * self._scale, len(legend)) + GAP, room[1])
        header = f"  {'':{index_width}} {'expected':>12} {'actual':>12}"
        titles = plain(f"{set_cell_size(legend, taken)} {header}", self.tone("dim"))
        yield self.drawn(frame, Row(titles))
        listed = elements(grid.evidence, grid.nearest(self._cell)[: height - 1])
        for cells, element in itertools.zip_longest(self._cells(grid), listed):
            picture = (cells or "")[:taken].ljust(taken)
            # As text, since -0 equals 0.
            look = (
                picture,
                index_width,
                element and (element.type.name, repr(element[2:]), element.name),
            )
            yield self.kept(look, partial(self._line, frame, picture, element, index_width))

    def _ask_for_map(self, evidence: Evidence, room: tuple[int, int]) -> None:
        if self._mapped == (wanted := (self._axes, room)):
            return
        self._mapped, make = wanted, partial(WrongMap.of, evidence, *wanted)
        if evidence.bytes <= QUICK_BYTES:
            self._map = make()
            return

        def made(grid: WrongMap) -> None:
            running = self.progress and self.evidence and self.evidence.shape == evidence.shape
            if running or evidence is self.evidence:
                self._map = grid
                self.refresh()

        self._jobs.submit("map", make, made)

    def _cells(self, grid: WrongMap) -> list[str]:
        shades = 2 + (4 * grid.wrong - 1) // np.maximum(grid.seen, 1)
        kinds, scale = np.where(grid.wrong, shades, grid.seen > 0), self._scale
        cells = [each * scale if each in SHADES else each.center(scale) for each in GLYPHS]
        if self.has_focus:
            kinds[grid.clamped(self._cell)] = GLYPHS.index(CURSOR)
        return ["".join(map(cells.__getitem__, row)) for row in kinds.tolist()]

    def _line(self, frame: Frame, cells: str, element: Element | None, index_width: int) -> Strip:
        picture, table = Text(f"{cells} ", self.tone("good")), Text()
        picture.highlight_regex(f"[{SHADES}]+", self.tone("bad"))
        picture.highlight_regex(CURSOR, self.tone("doubt"))
        if element:
            room = max((frame.inside.width - len(picture) - index_width - 4) // 2, 12)
            values = (_fitted(e, element.type, room) for e in (element.expected, element.actual))
            mark, tone = ("✗", "bad") if element.wrong else ("✓", "good")
            table = Text.assemble(
                (mark, self.tone(tone)),
                f" {element.name:{index_width}} {next(values):>12} ",
                (f"{next(values):>12}", self.tone(tone)),
            )
        return frame.draw(Row(picture, table), 0, False)


def _fitted(value: float, element: Format, room: int) -> str:
    """A long number loses digits, since the edge of the pane would cut its exponent off."""
    whole = number(value, element)
    shorter = (f"{value:.{digits}g}" for digits in range(room, 0, -1))
    return whole if len(whole) <= room else next(each for each in shorter if len(each) <= room)
