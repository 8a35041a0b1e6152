"""Text that knows where it came from: what every pane draws and every diff compares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from kerneldbg.ir.graph import Graph

T = TypeVar("T")
# A longer name overflows its column of an outline, and the app shortens it if it is a path.
WIDEST_NAME = 24


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    origins: frozenset[int] = frozenset()
    # A label for the margin, such as the part of an fp8 expansion that the line belongs to.
    note: str = ""
    # Debug records and attributes, which a reader may want out of the way.
    metadata: bool = False
    # The attributes of the op that it holds, for an outline to repeat.
    attributes: str = ""
    # Of a value in an outline: its name, type, op and remark, which a narrow pane sets out anew.
    cells: tuple[str, ...] = ()

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip())


@dataclass(frozen=True)
class Listing:
    """A tree is a listing too: a node's children are the deeper lines that follow it."""

    language: str
    lines: list[Line] = field(default_factory=list)
    # The number of its first line in the file that it comes from.
    first_line: int = 1
    # It is an outline, whose trees stay folded until the reader opens them.
    folded: bool = field(default=False, kw_only=True)
    # The graph that it shows, and the index of the line that gives each value.
    graph: Graph | None = field(default=None, kw_only=True, compare=False, repr=False)
    definitions: Mapping[str, int] = field(default_factory=dict, kw_only=True, compare=False)
    _derived: dict[object, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    @staticmethod
    def of(language: str, text: str) -> "Listing":
        return Listing(language, [Line(line) for line in text.rstrip("\n").split("\n")])

    @property
    def text(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)

    def derived(self, derive: Callable[["Listing"], T]) -> T:
        """Worked out once: a listing is compared with the stage before it and the stage after."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        found: T = self._derived[derive]
        return found

    def learn(self, derive: Callable[["Listing"], T], found: T) -> None:
        """Takes what another process has derived."""
        self._derived.setdefault(derive, found)

    def block(self, number: int) -> range:
        """Line `number` and the deeper lines under it."""
        end, indent = number + 1, self.lines[number].indent
        while end < len(self.lines) and self.lines[end].indent > indent:
            end += 1
        return range(number, end)
