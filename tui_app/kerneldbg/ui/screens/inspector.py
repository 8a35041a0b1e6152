"""The number inspector: the bits of one element, and every code of each format of up to 8 bits."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Size

from kerneldbg.session import bits
from kerneldbg.session.shown import FORMATS, Format, WrongCodes
from kerneldbg.session.wrong_map import Element
from kerneldbg.ui.drawing.palette import Painted, plain
from kerneldbg.ui.screens.dialogs import Dialog

BYTE_FORMATS = tuple(each for each in FORMATS.values() if each.bits == 8 or each.is_sub_byte)
# The codes in a row, by the format's bits. Sixteen codes get a row each, which spells them out.
COLUMNS = {4: 1, 6: 8, 8: 16}
SIDE, MARGIN = 16, 3
# A cell holds its value where there is room, and otherwise a sign of its kind.
VALUE_CELL, POWER_CELL, SIGN_CELL = 9, 6, 4
# The rows that the element and the grid take together, with the frame.
BOTH_ROWS = 35
LONGEST_LINE = 84
KINDS = {
    "zero": ("0", "name"), "subnormal": ("s", "type"), "normal": ("·", ""), "integer": ("·", ""),
    "infinity": ("∞", "doubt"), "NaN": ("N", "doubt"),
}  # fmt: skip


def coloured_bits(element: Format, code: int, tone: Callable[[str], Style]) -> Text:
    digits = f"{code:0{element.bits}b}"
    if not element.is_float:
        return Text(digits, tone("number"))
    sign, split = int(element.is_signed), element.bits - element.mantissa
    parts = (digits[:sign], "keyword"), (digits[sign:split], "type"), (digits[split:], "number")
    return Text(" ").join(Text(part, tone(name)) for part, name in parts if part)


class Numbers(Painted, can_focus=True):
    """On a short screen, the element and the grid take turns."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "climb(-1)"),
        Binding("down,j", "climb(1)"),
        Binding("left", "move(-1)"),
        Binding("right", "move(1)"),
        Binding("w", "next_wrong"),
        Binding("n", "format(1)"),
        Binding("p", "format(-1)"),
        Binding("tab,i", "turn"),
    ]

    def __init__(
        self, element: Element | None, formats: Sequence[Format], wrong: WrongCodes
    ) -> None:
        super().__init__()
        self.element, self.formats, self._wrong = element, formats, wrong
        self.format, self.on_grid = formats[0], element is None
        own = element and element.type is self.format and self.format.encode(element.expected)
        self.code = min(self.wrong, default=own or 0)
        # The row on which the grid's first codes were last drawn.
        self._top: int | None = None

    @property
    def wrong(self) -> Mapping[int, tuple[float, float]]:
        return self._wrong.get(self.format, {})

    @property
    def _columns(self) -> int:
        return COLUMNS[self.format.bits]

    @property
    def _starts(self) -> range:
        """The first code of each row."""
        return range(0, 1 << self.format.bits, self._columns)

    @property
    def _cell(self) -> int:
        wanted = POWER_CELL if self.format.is_float and not self.format.mantissa else VALUE_CELL
        return wanted if self.app.size.width >= self._columns * wanted + MARGIN + 4 else SIGN_CELL

    def get_content_width(self, container: Size, viewport: Size) -> int:
        return max(MARGIN + self._columns * self._cell, min(viewport.width - 4, LONGEST_LINE))

    def _go(self, code: int) -> None:
        self.code, self.on_grid = code % self._starts.stop, True
        self.refresh(layout=True)

    def action_move(self, codes: int) -> None:
        self._go(self.code + codes)

    def action_climb(self, rows: int) -> None:
        self._go(self.code + rows * self._columns)

    def action_next_wrong(self) -> None:
        self._go(min(self.wrong, key=lambda c: (c <= self.code, c), default=self.code))

    def action_format(self, step: int) -> None:
        self.format = self.formats[(self.formats.index(self.format) + step) % len(self.formats)]
        self._go(self.code)

    def action_turn(self) -> None:
        self.on_grid = not (self.on_grid and self.element)
        self.refresh(layout=True)

    def on_click(self, event: events.Click) -> None:
        if self._top is not None:
            row, column = event.y - self._top, (event.x - MARGIN) // self._cell
            column *= self._columns > 1
            if row in range(len(self._starts)) and column in range(self._columns):
                self._go(self._starts[row] + column)

    def render(self) -> Text:
        both, lines, self._top = self.app.size.height >= BOTH_ROWS, list[Text](), None
        if self.element and (both or not self.on_grid):
            lines += [*self._element(self.element), Text()]
        if both or self.on_grid:
            self._top = len(lines) + 2
            lines += [self._heading(), *self._grid(), *self._chosen()]
        else:
            lines.append(Text(f"tab shows every code of {self.format}", self.tone("dim")))
        for line in lines:
            line.truncate(self.get_content_width(self.size, self.app.size), overflow="ellipsis")
        return Text("\n").join(lines)

    def _element(self, element: Element) -> list[Text]:
        number, values = element.type, {"expected": element.expected, "actual": element.actual}
        mark = ("✗ ", self.tone("bad")) if element.wrong else ("✓ ", self.tone("good"))
        gap = bits.distance(number, *map(number.encode, values.values()))
        lines = [Text.assemble(mark, plain(element.name, "bold"), f"  {number}, {gap}")]
        for label, value in values.items():
            code = number.encode(value)
            # Values reach us decoded, so a NaN has lost its sign and its payload.
            remark = (
                "  (the usual code: a NaN's own bits are not kept)"
                if math.isnan(value)
                else f"  (nearest to {value:.17g})" * (number.decode(code) != value)
            )
            lines += [
                Text.assemble(
                    (f"{label:9}", self.tone("dim")),
                    (bits.shown(number, code), "bold"),
                    f"  {bits.hexadecimal(number, code)}{remark}",
                ),
                Text.assemble(" " * 9, coloured_bits(number, code, self.tone)),
                Text(" " * 9 + bits.meaning(number, code)),
                Text(" " * 9 + bits.neighbours(number, code)),
            ]
        return lines

    def _heading(self) -> Text:
        count = f"✗ {len(self.wrong)} wrong" if self.wrong else "none marked wrong"
        return Text.assemble(
            (self.format.name, "bold"),
            f"  {bits.summary(self.format)}  ",
            (count, self.tone("bad" if self.wrong else "dim")),
        )

    def _grid(self) -> list[Text]:
        dim, cell = self.tone("dim"), self._cell
        if (count := self._columns) == 1:
            return [
                Text(f"code{'value':>{cell - 1}}  bits", dim),
                *map(self._spelled, self._starts),
            ]
        # A row of sixteen is a hexadecimal digit.
        across, down = ("_{:X}", "{0:X}_ ") if count == SIDE else ("+{}", "{1:02X} ")
        columns = "".join(across.format(column).rjust(cell) for column in range(count))
        return [Text(" " * MARGIN + columns, dim)] + [
            Text.assemble(
                (down.format(row, start), dim), *map(self._code, range(start, start + count))
            )
            for row, start in enumerate(self._starts)
        ]

    def _spelled(self, code: int) -> Text:
        number, dim = self.format, self.tone("dim")
        return Text.assemble(
            (bits.hexadecimal(number, code), dim),
            self._code(code),
            "  ",
            coloured_bits(number, code, self.tone),
            (f"  {bits.meaning(number, code).split(': ')[-1]}" * number.is_float, dim),
        )

    def _code(self, code: int) -> Text:
        sign, tone = KINDS[bits.kind(self.format, code)]
        if self._cell == VALUE_CELL:
            value = self.format.decode(code)
            forms = (
                f"{value:.{digits}g}".replace("e-0", "e-").replace("e+", "e")
                for digits in (5, 4, 3, 2, 1)
            )
            sign = next(form for form in forms if len(form) <= VALUE_CELL - 2)
        elif self._cell == POWER_CELL and code <= self.format.largest_code:
            sign = str(code - self.format.bias)
        style = self.tone(tone) if tone else Style()
        if code in self.wrong:
            style = self.tone("bad") + self.wash("removed")
            sign = f"✗{sign}"
        if code == self.code:
            sign, style = f"›{sign}", style + self.wash("cursor")
        return Text(sign.rjust(self._cell), style)

    def _chosen(self) -> list[Text]:
        number, code = self.format, self.code
        last = Text("0 zero  s subnormal  · normal  ∞ infinity  N NaN  ✗ wrong", self.tone("dim"))
        if code in self.wrong:
            expected, actual = self.wrong[code]
            last = Text(f"✗ expected {expected:.9g}, got {actual:.9g}", self.tone("bad"))
        elif self._cell == VALUE_CELL:
            last = Text()
        elif self._cell == POWER_CELL:
            last = Text("Each cell is a power of two.  N NaN  ✗ wrong", self.tone("dim"))
        return [
            Text.assemble(
                f"{bits.hexadecimal(number, code)}  ",
                coloured_bits(number, code, self.tone),
                (f"  = {bits.shown(number, code)}", "bold"),
                f"  {bits.neighbours(number, code)}",
            ),
            Text(bits.meaning(number, code)),
            last,
        ]


class Inspector(Dialog[None]):
    def __init__(self, heading: str, numbers: Numbers) -> None:
        super().__init__(heading, "arrows move, w next wrong, n p format, esc closes")
        self.numbers = numbers

    def compose(self) -> ComposeResult:
        with self.frame():
            yield self.numbers
