"""Chooses a sample, a file or a folder."""

import os
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, OptionList

from kerneldbg.samples import PREFIX, SAMPLES
from kerneldbg.ui.dialogs import Dialog
from kerneldbg.ui.palette import plain

MOST_ENTRIES = 500


class Picker(Dialog[str]):
    """What is typed is a folder and the part of a name. Choosing a subfolder goes into it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
    ]

    def __init__(self) -> None:
        super().__init__("Open", "↑ ↓ choose, enter opens, esc closes")
        self._input, self._list = Input(placeholder="Type a path, or part of a name"), OptionList()
        # The path of each option, and whether choosing it only goes there.
        self._entries: list[tuple[str, bool]] = []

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
        folder, part = os.path.split(os.path.expanduser(typed))
        entries = [
            (PREFIX + name, False, description)
            for name, (_, description) in SAMPLES.items()
            if typed in PREFIX + name
        ]
        if not part or os.path.exists(os.path.join(folder, part)):
            entries.insert(
                0 if typed else len(entries),
                (
                    os.path.join(folder, part) or ".",
                    False,
                    "" if part else "Everything in this folder",
                ),
            )
        for name in self._names(folder, part):
            path = os.path.join(folder, name)
            entries.append((f"{path}/", True, "") if os.path.isdir(path) else (path, False, ""))
        entries = list(dict.fromkeys(entries))
        self._entries = [entry[:2] for entry in entries]
        self._list.set_options(
            Text.assemble(plain(f"{path:28} "), (about, "dim")) for path, _, about in entries
        )
        self._list.highlighted = 0

    @staticmethod
    def _names(folder: str, part: str) -> list[str]:
        try:
            names = sorted(
                entry.name for entry in Path(folder).iterdir() if not entry.name.startswith(".")
            )
        except (OSError, ValueError):
            return []
        return [name for name in ("..", *names) if part.casefold() in name.casefold()][
            :MOST_ENTRIES
        ]

    def action_move(self, rows: int) -> None:
        (self._list.action_cursor_down if rows > 0 else self._list.action_cursor_up)()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if self._entries:
            self._list.action_select()
        else:
            self.dismiss(os.path.expanduser(event.value))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        path, descend = self._entries[event.option_index]
        if descend:
            self._input.value, self._input.cursor_position = path, len(path)
        else:
            self.dismiss(path)
