"""A line above the footer, for slow work that the user asked for and for what came of it."""

from rich.text import Text

from kerneldbg.ui.drawing.palette import Painted, plain


class Activity(Painted):
    """Unlike a message it stays, so that one who looked away still learns the outcome."""

    def __init__(self) -> None:
        super().__init__()
        self._doing: dict[str, str] = {}
        self._outcome = "", "dim"
        self.display = False

    def begin(self, key: str, doing: str) -> None:
        self._doing[key] = doing
        self.conclude("")

    def end(self, key: str) -> None:
        if self._doing.pop(key, None):
            self.conclude(*self._outcome)

    def is_doing(self, key: str) -> bool:
        return key in self._doing

    def conclude(self, outcome: str, tone: str = "doubt") -> None:
        self._outcome = outcome, tone
        self.display = bool(outcome or self._doing)
        self.refresh(layout=True)

    def render(self) -> Text:
        outcome, tone = self._outcome
        lines = [(plain(f"◍ {each}…"), "c cancels") for each in self._doing.values()]
        if outcome:
            lines.append((plain(outcome, self.tone(tone)), "esc clears"))
        dim = self.tone("dim")
        return Text("\n").join(Text.assemble(text, (f"  {key}", dim)) for text, key in lines)
