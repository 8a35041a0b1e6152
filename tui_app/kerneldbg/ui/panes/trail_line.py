"""A line that says what became of the value that the user follows."""

from rich.text import Text

from kerneldbg.ui.drawing.framed import Line
from kerneldbg.ui.drawing.palette import plain


class TrailLine(Line):
    def __init__(self) -> None:
        super().__init__()
        self._words, self._tone, self.display = "", "name", False

    def tell(self, words: str, tone: str = "name") -> None:
        self._words, self._tone, self.display = words, tone, bool(words)
        self.screen.set_class(bool(words), "following")
        self.refresh()

    def line(self) -> Text:
        hint, words = "  V stops", plain(f" ◆ {self._words}", self.tone(self._tone))
        words.truncate(max(self.size.width - len(hint), 1), overflow="ellipsis")
        return Text.assemble(words, (hint, self.tone("dim")))
