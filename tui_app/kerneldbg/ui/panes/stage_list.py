"""The stages of a trace, each with its verdict as it arrives, under folds if they are many."""

import bisect
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import ClassVar, NamedTuple

from textual import events
from textual.binding import Binding, BindingType
from textual.strip import Strip

from kerneldbg.session.roster import Filters, Fold, Roster, Showing, Standing
from kerneldbg.session.shown import MARKS, Report, Stage, Trace, standing
from kerneldbg.ui.drawing.frame import Frame
from kerneldbg.ui.drawing.row_view import RowView
from kerneldbg.ui.drawing.stage_rows import Entry, drawn, shortened

WAITING, RUNNING = "◌", "◍"
# The title leaves a function's name so much room, or else leaves out its phase.
LEAST_NAME = 16


class Item(NamedTuple):
    """A row: a fold, or the place of a stage in the roster."""

    depth: int
    what: Fold | int


class StageList(RowView):
    """The folds round the selected stage and the first wrong one are open by default."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space,enter", "fold", show=False),
        Binding("left", "fold(False)", show=False),
        Binding("right", "fold(True)", show=False),
    ]

    def __init__(self) -> None:
        super().__init__(id="stages")
        self.report: Report | None = None
        self.roster = Roster()
        self.running: Stage | None = None
        self.folded: set[Stage] = set()
        self.showing: Showing = "code"
        self.hide_host = True
        self.only: str | None = None
        # The place of the selected stage.
        self.place = 0
        # The places that are listed. The guest is among them only while it is selected.
        self._listed: list[int] = []
        self._guest: int | None = None
        self._rows: list[Item] = []
        # The row of each place and each fold's key.
        self._row_of: dict[Hashable, int] = {}
        self._open: set[Hashable] = set()
        self._chosen_open: dict[Hashable, bool] = {}
        # The key of the fold that the cursor is on, if it is on one.
        self._on_fold: Hashable = None
        # By row, until the next survey or change of rows.
        self._entries: dict[int, Entry | None] = {}

    @property
    def stages(self) -> list[Stage]:
        """Those that the filters leave, in open folds or not."""
        return [self.roster.order[each] for each in self._listed]

    @property
    def functions(self) -> dict[str, list[Stage]]:
        return self.roster.functions

    @property
    def is_behind(self) -> bool:
        """Whether the file has given further stages since the list was made."""
        return bool(self.report and self.report.trace.given[-1] not in self.roster.places)

    def filters(self, selected: Stage) -> Filters:
        if self.only != selected.function:
            self.only = None
        return Filters(frozenset(self.folded), self.showing, self.hide_host, self.only)

    def show(self, report: Report, roster: Roster, selected: Stage) -> None:
        if not self.report or self.report.trace is not report.trace:
            self._chosen_open.clear()
        self.report, self.roster = report, roster
        self._listed, self._guest = [*roster.listed], None
        self._count_hidden()
        self.set_class(any(self.functions) or report.trace.is_module, "functions")
        self._go_to(roster.places.get(selected, 0), afresh=True)

    def _count_hidden(self) -> None:
        kinds = sorted(self.roster.hidden.items(), reverse=True)
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds)
        if len(f"{counts} hidden") > self.size.width - 4 > 0:
            counts = f"{self.roster.hidden.total():,}"
        by_value = "by value: " * (self.showing == "values" and counts[-1:].isdigit())
        self.subtitle(f"{by_value}{counts} hidden" if kinds else "")

    def _name_place(self) -> None:
        """The title says where the user is, since the folds' own rows may have scrolled away."""
        stage, room = self.roster.order[self.place], self.size.width - 4
        *outer, last = [e.title for e in self._round(self.place)] or ["Stages"]
        if stage.function and last != f"@{stage.function}":
            outer, last = [last] * (last != "Stages"), f"@{stage.function}"
        head = "".join(f"{each} › " for each in outer)
        head *= len(head) + min(len(last), LEAST_NAME) <= room
        self.entitle(head + shortened(last, room - len(head)))

    def on_resize(self) -> None:
        if self.roster.order:
            self._count_hidden()
            self._name_place()

    def choose(self, stage: Stage) -> bool:
        """Moves the cursor to `stage`. False if the list has to be made again to have it."""
        if (place := self.roster.places.get(stage)) is None:
            return False
        self._on_fold = None
        closed = [e.key for e in self._round(place) if self._chosen_open.get(e.key) is False]
        for key in closed:
            del self._chosen_open[key]
        self._go_to(place, afresh=bool(closed))
        return True

    def _go_to(self, place: int, afresh: bool = False) -> None:
        if self._guest is not None:
            self._listed.remove(self._guest)
        index = bisect.bisect_left(self._listed, place)
        guest = None if self._listed[index : index + 1] == [place] else place
        if guest is not None:
            self._listed.insert(index, place)
        bad = self.roster.places.get(self.roster.first_bad) if self.roster.first_bad else None
        opened = {fold.key for each in (place, bad) for fold in self._round(each)}
        if afresh or (guest, opened) != (self._guest, self._open):
            self._guest, self._open = guest, set(opened)
            self._lay_out()
        self.place = place
        self._name_place()
        keys = self._on_fold, place, *(each.key for each in reversed(self._round(place)))
        if (row := next(self._row_of[e] for e in keys if e in self._row_of)) != self.cursor:
            self.move_to(row)

    def _round(self, place: int | None) -> list[Fold]:
        """The folds that hold a place, the outer first."""
        found: list[Fold] = []
        folds: Sequence[Fold] = self.roster.folds
        while place is not None and (n := bisect.bisect(folds, place, key=_start)):
            if place not in folds[n - 1].places:
                break
            found.append(folds[n - 1])
            folds = found[-1].folds
        return found

    def _is_open(self, fold: Fold) -> bool:
        return self._chosen_open.get(fold.key, fold.key in self._open or not self.roster.is_long)

    def _lay_out(self) -> None:
        self._rows = [*self._items(self.roster.folds, range(len(self.roster.order)), 0)]
        keys = (what if isinstance(what, int) else what.key for _, what in self._rows)
        self._row_of, self._entries = {key: row for row, key in enumerate(keys)}, {}
        self.resize_to(len(self._rows))

    def _items(self, folds: Sequence[Fold], places: range, depth: int) -> Iterator[Item]:
        def listed(start: int, stop: int) -> list[int]:
            index = partial(bisect.bisect_left, self._listed)
            return self._listed[index(start) : index(stop)]

        at = places.start
        for fold in folds:
            yield from (Item(depth, each) for each in listed(at, fold.places.start))
            at = fold.places.stop
            if fold.listed or (self._guest is not None and self._guest in fold.places):
                yield Item(depth, fold)
                if self._is_open(fold):
                    yield from self._items(fold.folds, fold.places, depth + 1)
        yield from (Item(depth, each) for each in listed(at, places.stop))

    def beside(self, steps: int) -> Stage | None:
        """The stage that is so many steps from the selected one, if the list goes that far."""
        index = bisect.bisect_left(self._listed, self.place) + steps
        return self.roster.order[self._listed[index]] if 0 <= index < len(self._listed) else None

    def before(self, trace: Trace, stage: Stage) -> Stage | None:
        """Its parent, passing over those of our passes that are hidden for doing nothing."""
        parent = trace.parent(stage)
        while parent and parent.source and parent.unchanged and self.showing != "all":
            parent = trace.parent(parent)
        return parent

    def action_move(self, rows: int) -> None:
        """The selection stays while the cursor is on a fold, and no fold closes under the user."""
        if not self._rows:
            return
        self._chosen_open = dict.fromkeys(self._open, True) | self._chosen_open
        self.move_to(self.cursor + rows)
        if isinstance(what := self._rows[self.cursor].what, Fold):
            self._on_fold = what.key
        else:
            self.place = what
            self.post_message(self.Moved(self))

    def action_fold(self, opens: bool | None = None) -> None:
        """On a stage, or on a fold that is closed already, closing goes for the fold round it."""
        if not self._rows:
            return
        depth, what = self._rows[self.cursor]
        if isinstance(what, int) or (opens is False and not self._is_open(what)):
            if opens or not depth:
                return
            what = self._round(what if isinstance(what, int) else what.places.start)[depth - 1]
        self._on_fold = what.key
        self._chosen_open[what.key] = not self._is_open(what) if opens is None else opens
        self._go_to(self.place, afresh=True)

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()
        offset = event.get_content_offset(self)
        if offset and (row := offset.y + self.scroll_offset.y) < len(self._rows):
            self.action_move(row - self.cursor)
            if isinstance(self._rows[row].what, Fold) and event.chain == 1:
                self.action_fold()

    def lines_in_sight(self, frame: Frame) -> Iterator[Strip]:
        for number, thumb in self.in_sight(frame):
            current = number == self.cursor
            if current or number not in self._entries:
                self._entries[number] = self._entry(*self._rows[number])
            if entry := self._entries[number]:
                look = entry, current, thumb
                yield self.kept(look, partial(drawn, frame, *look))

    def _entry(self, depth: int, what: Fold | int) -> Entry | None:
        assert self.report
        if isinstance(what, Fold):
            handle = " " * depth + ("▾" if self._is_open(what) else "▸")
            status = what.standing.name.lower()
            mark = WAITING if what.standing is Standing.WAITING else MARKS[status]
            return Entry(handle, mark, status, " ", what.title, f" {what.listed:,}")
        stage, trace = self.roster.order[what], self.report.trace
        if stage not in trace.graph:
            return None
        status = standing(self.report, stage, self.roster.unchecked)
        mark = MARKS[status] if stage in self.report.results else WAITING
        return Entry(
            " " * (depth + bool(depth)) + self._indent(stage) + self._branch(what),
            RUNNING if stage is self.running else mark,
            status,
            f"{trace.position(stage):{len(str(len(trace.stages) - 1)) + 1}} ",
            stage.name,
        )

    def _indent(self, stage: Stage) -> str:
        """A branch is set in where it forks, and its further steps stay in line."""
        assert self.report
        branches, depth, each = self.report.trace.branches, 0, stage.source or stage
        while parent := branches.get(each):
            depth += parent not in branches or list(branches.values()).count(parent) > 1
            each = parent
        return " " * depth + ("↳" if stage in branches else " " * bool(depth))

    def _branch(self, place: int) -> str:
        """A lowering hangs from its source."""
        order, index = self.roster.order, bisect.bisect(self._listed, place)
        goes_on = any(order[each].source for each in self._listed[index : index + 1])
        return "└├"[goes_on] if order[place].source else ""


def _start(fold: Fold) -> int:
    return fold.places.start
