"""The tensors of one stage: a list of them, and the numbers of one on a chosen kind of inputs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Static

from kerneldbg.errors import KerneldbgError
from kerneldbg.session.tensors import Catalogue, Contents, Entry, Wanted
from kerneldbg.ui import keys
from kerneldbg.ui.drawing.frame import Row
from kerneldbg.ui.drawing.palette import label, plain
from kerneldbg.ui.drawing.row_view import RowView
from kerneldbg.ui.panes.key_hints import KeyHints
from kerneldbg.ui.panes.number_grid import NumberGrid
from kerneldbg.ui.screens.dialogs import Question, help_page

Fetch = Callable[[Wanted, Callable[[Contents | KerneldbgError], object]], None]
ROLES = {"input": " in", "output": " out", "": ""}


class TensorList(RowView):
    def __init__(self, entries: Sequence[Entry]) -> None:
        super().__init__(id="tensors")
        self._entries = entries

    def on_mount(self) -> None:
        self.entitle("Tensors")
        self.resize_to(len(self._entries))

    def row(self, number: int, width: int) -> Row:
        entry, current = self._entries[number], number == self.cursor
        name, room = entry.label, max(width - len(ROLES[entry.role]) - 1, 2)
        # Generated names differ at their ends.
        name = name if len(name) <= room else f"…{name[1 - room :]}"
        role = ROLES[entry.role], self.tone("dim")
        text = Text.assemble("›" if current else " ", plain(name), role)
        return Row(text, background=self.wash("cursor")) if current else Row(text)


class Tensors(Screen[None]):
    """`titles` name the stage and the one before it, and `fetch` computes a tensor."""

    AUTO_FOCUS = "NumberGrid"
    BINDINGS: ClassVar[list[BindingType]] = [
        *keys.bindings(keys.TENSORS),
        Binding("escape,T", "dismiss", show=False),
    ]

    def __init__(self, found: Catalogue, titles: Sequence[str], first: Entry, fetch: Fetch) -> None:
        super().__init__()
        self._found, self._fetch = found, fetch
        self.wanted = Wanted(first, found.kinds[0])
        self._list, self.grid = TensorList(found.entries), NumberGrid(titles)
        self._list.cursor, self._kinds = found.entries.index(first), Static(id="kinds")
        self._sought = ""

    def compose(self) -> ComposeResult:
        yield self._kinds
        yield Horizontal(self._list, self.grid)
        yield KeyHints(keys.TENSORS)

    def on_mount(self) -> None:
        self._turn_to(self.wanted)

    def _turn_to(self, wanted: Wanted) -> None:
        self.wanted, entry = wanted, wanted.entry
        partner = entry.partner and entry.partner.label != entry.label and entry.partner.label
        beside = f", beside {partner}" if partner else ""
        self.grid.border_title = label(f"{entry.label}: {entry.type}{list(entry.shape)}{beside}")
        self.grid.say("Computing…")
        self._name_inputs("")
        self._fetch(wanted, partial(self._arrived, wanted))

    def _arrived(self, wanted: Wanted, found: Contents | KerneldbgError) -> None:
        if wanted is not self.wanted or not self.is_attached:
            return
        if isinstance(found, KerneldbgError):
            self.grid.say(f"✗ {found or 'Cancelled.'}")
            return
        self.grid.show(found.elements)
        call = f", call {wanted.call % found.calls + 1} of {found.calls}" * (found.calls > 1)
        self._name_inputs(found.inputs + call)
        holder, index = self._found.witness or (None, ())
        if wanted.kind == "witness" and wanted.entry == holder:
            self.grid.go_to(index)

    def _name_inputs(self, described: str) -> None:
        kinds = (
            (f"[{kind}]", "bold reverse") if kind == self.wanted.kind else f" {kind} "
            for kind in self._found.kinds
        )
        self._kinds.update(Text.assemble(" Inputs: ", *kinds, f"  {described}"))

    def on_row_view_moved(self, _: RowView.Moved) -> None:
        if (entry := self._found.entries[self._list.cursor]) is not self.wanted.entry:
            self._turn_to(self.wanted._replace(entry=entry))

    def action_tensor(self, step: int) -> None:
        self._list.action_move(step)

    def action_kind(self) -> None:
        kinds = self._found.kinds
        following = kinds[(kinds.index(self.wanted.kind) + 1) % len(kinds)]
        self._turn_to(Wanted(self.wanted.entry, following))

    def action_call(self, step: int) -> None:
        self._turn_to(self.wanted._replace(call=self.wanted.call + step))

    def action_axis(self, direction: int) -> None:
        self.grid.next_axis(direction)

    def action_slice(self, step: int) -> None:
        self.grid.next_slice(step)

    def action_furthest(self) -> None:
        if self.grid.elements and (index := self.grid.elements.furthest) is not None:
            self.grid.go_to(index)

    def action_go(self, typed: str = "", problem: str = "") -> None:
        def answered(text: str | None) -> None:
            if text and self.grid.elements:
                try:
                    self.grid.go_to(self.grid.elements.index(text))
                except KerneldbgError as error:
                    self.action_go(text, str(error))

        self.app.push_screen(
            Question("Go to an index, as in 0, 3", typed, problem=problem), answered
        )

    def action_find(self, problem: str = "") -> None:
        def answered(text: str | None) -> None:
            if not text:
                return
            self._sought, here, entries = text, self._list.cursor, self._found.entries
            onward = [*range(here + 1, len(entries)), *range(here + 1)]
            matches = [n for n in onward if text.casefold() in entries[n].label.casefold()]
            if matches:
                self._list.action_move(matches[0] - here)
            else:
                self.action_find(f"No tensor's name has {text} in it.")

        self.app.push_screen(Question("Find a tensor", self._sought, problem=problem), answered)

    def action_help(self) -> None:
        self.app.push_screen(help_page())
