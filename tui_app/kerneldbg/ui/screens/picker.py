"""Chooses a sample, a file or a folder."""

import os
from pathlib import Path
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, OptionList

from kerneldbg.samples import PREFIX, SAMPLES
from kerneldbg.ui.drawing.palette import plain
from kerneldbg.ui.screens.dialogs import Dialog

MOST_ENTRIES = 500


class Entry(NamedTuple):
    path: str
    about: str = ""
    # Choosing it only goes there.
    descend: bool = False


def _entries(typed: str) -> list[Entry]:
    folder, part = os.path.split(os.path.expanduser(typed))
    samples = (Entry(PREFIX + name, about) for name, (_, about) in SAMPLES.items())
    entries = [each for each in samples if typed in each.path]
    if not part or os.path.exists(os.path.join(folder, part)):
        itself = Entry(
            os.path.join(folder, part) or ".", "" if part else "Everything in this folder"
        )
        entries.insert(0 if typed else len(entries), itself)
    for name in _names(folder, part)[:MOST_ENTRIES]:
        path = os.path.join(folder, name)
        entries.append(Entry(f"{path}/", descend=True) if os.path.isdir(path) else Entry(path))
    return list(dict.fromkeys(entries))


def _names(folder: str, part: str) -> list[str]:
    try:
        names = sorted(
            each.name for each in Path(folder).iterdir() if not each.name.startswith(".")
        )
    except (OSError, ValueError):
        return []
    return [name for name in ("..", *names) if part.casefold() in name.casefold()]


class Picker(Dialog[str]):
    """What is typed is a folder and the part of a name. Choosing a subfolder goes into it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
    ]

    def __init__(self) -> None:
        super().__init__("Open", "↑ ↓ choose, enter opens, esc closes")
        self._input, self._list = Input(placeholder="Type a path, or part of a name"), OptionList()
        self._entries: list[Entry] = []

    def compose(self) -> ComposeResult:
        self._input.select_on_focus = False
        with self.frame():
            yield self._input
            yield self._list

    def on_mount(self) -> None:
        self._fill("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._fill(event.value)

    def _fill(self, typed: str) -> None:
        self._entries = _entries(typed)
        self._list.set_options(
            Text.assemble(plain(f"{each.path:28} "), (each.about, "dim")) for each in self._entries
        )
        self._list.highlighted = 0

    def action_move(self, rows: int) -> None:
        (self._list.action_cursor_down if rows > 0 else self._list.action_cursor_up)()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if self._entries:
            self._list.action_select()
        else:
            self.dismiss(os.path.expanduser(event.value))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        path, _, descend = self._entries[event.option_index]
        if descend:
            self._input.value, self._input.cursor_position = path, len(path)
        else:
            self.dismiss(path)
