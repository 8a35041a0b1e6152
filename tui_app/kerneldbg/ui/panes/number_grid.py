"""A slice of a tensor as a grid of numbers, beside or above the same slice of its partner."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text
from textual.binding import Binding, BindingType

from kerneldbg.session.elements import Elements, Index
from kerneldbg.ui.drawing.palette import Painted, plain

SIDE_BY_SIDE, GAP = 100, 3
# Above both grids, and above each: its title, its statistics and the numbers of its columns.
SHARED_LINES, OWN_LINES = 2, 3
DOWN, ACROSS, FAR = 0, 1, 1 << 62


class NumberGrid(Painted, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(keys, f"move({direction}, {steps})", show=False)
        for keys, direction, steps in (
            ("up", DOWN, -1),
            ("down", DOWN, 1),
            ("pageup", DOWN, -16),
            ("pagedown", DOWN, 16),
            ("left", ACROSS, -1),
            ("right", ACROSS, 1),
            ("home", ACROSS, -FAR),
            ("end", ACROSS, FAR),
        )
    ]

    def __init__(self, titles: Sequence[str]) -> None:
        """`titles` name the stage of each side."""
        super().__init__()
        self._titles, self._message = titles, ""
        self.elements: Elements | None = None
        self.cursor: Index = ()
        # The axes that run down and across. A tensor may have too few for either.
        self._axes: list[int | None] = [None, None]
        self._shape: Index | None = None

    def say(self, message: str) -> None:
        self.elements, self._message = None, message
        self.refresh()

    def show(self, elements: Elements) -> None:
        """The cursor and the axes stay if the shape does."""
        self.elements, shape = elements, elements.sides[0].shape
        if shape != self._shape:
            long = [axis for axis, extent in enumerate(shape) if extent > 1]
            self._axes = [*long[-2:], None, None][:2]
            self._shape, self.cursor = shape, (0,) * len(shape)
        self.refresh()

    def go_to(self, index: Index) -> None:
        self.cursor = index
        self.refresh()

    def action_move(self, direction: int, steps: int) -> None:
        if self._shape and (axis := self._axes[direction]) is not None:
            at = max(0, min(self.cursor[axis] + steps, self._shape[axis] - 1))
            self.go_to(_with(self.cursor, axis, at))

    def next_axis(self, direction: int) -> None:
        """If the other direction had that axis, the two change places."""
        if self._shape:
            old = self._axes[direction]
            new = 0 if old is None else (old + 1) % len(self._shape)
            self._axes[1 - direction] = (
                old if self._axes[1 - direction] == new else self._axes[1 - direction]
            )
            self._axes[direction] = new
            self.refresh()

    def next_slice(self, step: int) -> None:
        """The axes that are not shown count like the digits of a number."""
        index = self.cursor
        for axis, extent in reversed([*enumerate(self._shape or ())]):
            if axis not in self._axes and extent:
                step, at = divmod(index[axis] + step, extent)
                index = _with(index, axis, at)
        self.go_to(index)

    def render(self) -> RenderableType:
        if not (elements := self.elements):
            return Text(plain(self._message).plain)
        if not elements.sides[0].size:
            return Text("It has no elements.")
        count, (width, height) = len(elements.sides), self.size
        tall = 1 if (down := self._axes[DOWN]) is None else elements.axes[down].extent
        stack_fits = SHARED_LINES + count * (OWN_LINES + tall) <= height
        across = count if width >= SIDE_BY_SIDE and not stack_fits else 1
        width = (width - GAP * (across - 1)) // across
        rows = (height - SHARED_LINES) // (count // across) - OWN_LINES
        blocks = [_lines(self._block(elements, n, width, max(rows, 1))) for n in range(count)]
        table = Table.grid(padding=(0, GAP))
        for _ in range(across):
            table.add_column(width=width)
        # The stage before comes first, as in the pair.
        for row in [blocks[::-1]] if across > 1 else ([each] for each in blocks[::-1]):
            table.add_row(*row)
        return Group(_lines(self._heading(elements)), table)

    def _heading(self, elements: Elements) -> Iterator[Text]:
        arrows = dict(zip(self._axes, "↓→", strict=True))
        places = (
            f"{axis.name}{arrows.get(number, '=')}{axis.start + at}"
            for number, (axis, at) in enumerate(zip(elements.axes, self.cursor, strict=True))
        )
        ours, *theirs = (elements.spelled(n, self.cursor) for n in range(len(elements.sides)))
        before = f", was {theirs[0]}" if elements.differs(self.cursor) else ""
        yield Text.assemble(plain(f"[{' '.join(places)}] "), (ours, "bold"), before)
        yield plain(elements.comparison, self.tone("doubt" if elements.differing else "dim"))

    def _block(self, elements: Elements, side: int, width: int, rows: int) -> Iterator[Text]:
        (down, across), cell = self._axes, elements.width + 2
        margin = 0 if down is None else len(str(elements.axes[down].stop)) + 1
        columns = self._page(elements, across, max((width - margin) // cell, 1))
        yield plain(self._titles[side], "bold")
        yield plain(elements.statistics[side], self.tone("dim"))
        numbers = "".join(f"{label:>{cell - 1}} " for _, label in columns)
        yield Text(" " * margin + numbers, self.tone("name"))
        for row, label in self._page(elements, down, rows):
            line = Text.assemble((f"{label:>{margin}}", self.tone("name")))
            for column, _ in columns:
                index = _with(_with(self.cursor, down, row), across, column)
                marked = not side and elements.differs(index)
                text = f"{elements.brief(side, index):>{cell - 1}}{'≠' if marked else ' '}"
                style = self.wash("value") if index == self.cursor else None
                line.append(text, self.tone("doubt") + style if marked else style)
            yield line

    def _page(self, elements: Elements, axis: int | None, room: int) -> list[tuple[int, str]]:
        """The positions along `axis` that are in sight, each with its index."""
        if axis is None:
            return [(0, "")]
        first, own = self.cursor[axis] // room * room, elements.axes[axis]
        return [(at, str(own.start + at)) for at in range(first, min(first + room, own.extent))]


def _with(index: Index, axis: int | None, at: int) -> Index:
    return index if axis is None else (*index[:axis], at, *index[axis + 1 :])


def _lines(lines: Iterator[Text]) -> Text:
    return Text("\n", no_wrap=True, overflow="ellipsis").join(lines)
