"""The three code panes, and the selection that links them."""

from collections.abc import Iterator

from kerneldbg.session.comparison import LEFT, RIGHT, Comparison
from kerneldbg.session.shown import MARKS, Listing, Report
from kerneldbg.ui.panes.code_pane import CodePane
from kerneldbg.ui.views import View


class CodePanes:
    def __init__(self) -> None:
        self.left, self.right = CodePane(LEFT, "left"), CodePane(RIGHT, "right")
        self.linked = CodePane(RIGHT, "linked")
        self.left.partner, self.right.partner = self.right, self.left
        self.view: View | None = None
        self._chosen: CodePane | None = None
        self._in_step = False
        # Those of the line that is chosen.
        self._origins = frozenset[int]()
        # Where the cursor was put when the view opened. It goes to a fault only from there.
        self._opened_at: int | None = None

    @property
    def all(self) -> tuple[CodePane, ...]:
        return self.left, self.right, self.linked

    def show(self, view: View, keeps_link: bool) -> None:
        """Unless it `keeps_link`, the linked pane is out of date until `show_linked`."""
        # A log's functions each start with no left side, and the panes must not jump at each.
        stays = self.view and self.left.display and view.right.function
        self.left.display = bool(view.left or stays)
        if not view.left:
            self.left.entitle("nothing comes before it", "dim")
        self.view, self._chosen, self._in_step = view, None, keeps_link and self._in_step
        for pane, stage in ((self.left, view.left), (self.right, view.right)):
            pane.show(view.comparison, stage.note if stage else "")
        if self._in_step:
            self.linked.light((), scroll=False)
        if (row := view.comparison.opening) or any(e.changed for e in view.comparison.rows[:1]):
            self.go_to(row)
        self._opened_at = self.right.cursor

    def draw_ahead(self, view: View) -> Iterator[None]:
        pair, row = view.comparison, view.comparison.opening
        line = pair.line(pair.rows[row], RIGHT) if pair.rows else None
        lit = _lines_of(pair.listings[RIGHT], line.origins) if line else set()
        yield from self.left.draw_ahead(pair, row, ())
        yield from self.right.draw_ahead(
            pair, row, lit, next(iter(pair.values_at(row, RIGHT)), None)
        )

    def draw_linked_ahead(self, comparison: Comparison) -> Iterator[None]:
        lit = _lines_of(comparison.listings[RIGHT], self._origins)
        return self.linked.draw_ahead(comparison, comparison.row_of(lit, RIGHT) or 0, lit)

    def show_linked(self, name: str, comparison: Comparison) -> None:
        self.linked.show(comparison)
        self.linked.entitle(name)
        self._in_step = True
        self.linked.set_class(not name, "empty")
        if self._chosen and self._chosen is not self.linked:
            self.link(self._chosen)

    def label(self, report: Report, pinned: bool) -> None:
        """Puts each stage's name and status on its pane, and marks the lines at fault."""
        for pane, stage in (
            ((self.left, self.view.left), (self.right, self.view.right)) if self.view else ()
        ):
            if stage and stage in report.trace.graph:
                mark = MARKS[report[stage].status] if stage in report.results else ""
                pin = "(pinned)" if pinned and pane is self.left else ""
                tone = "bad" if report[stage].fails else ""
                pane.entitle(f"{report.trace.title(stage)} {mark} {pin}", tone)
                faulty = report[stage].lines if pane.listing.language != "tree" else ()
                if faulty != pane.faulty:
                    pane.faulty = faulty
                    pane.refresh()
                if faulty and pane is self.right and pane.cursor == self._opened_at:
                    self._opened_at = None
                    self.go_to(pane.row_of(faulty) or 0)

    def blame(self, partner: int | None, culprit: int | None) -> None:
        """Marks a line on each side, and brings both into view however far apart they lie."""
        if (partner, culprit) == (self.left.blamed, self.right.blamed):
            return
        self.left.blamed, self.right.blamed = partner, culprit
        if culprit is not None and self.right.cursor == self._opened_at:
            self.go_to(self.right.unfolded(culprit) or 0)
            row = None if partner is None else self.left.unfolded(partner)
            if row is not None and row != self.right.cursor:
                self.left.apart = self.right.apart = True
                self.left.move_to(row)
                self.left.pan_to(partner or 0)
            self.right.pan_to(culprit)
        self.refit()

    def go_to(self, row: int) -> None:
        self.left.cursor = row
        self.right.move_to(row)
        self.link(self.right)

    def step_change(self, direction: int) -> bool:
        beyond = [
            row
            for row in self.right.comparison.changes()
            if (row - self.right.cursor) * direction > 0
        ]
        if beyond:
            self.go_to(beyond[0 if direction > 0 else -1])
        return bool(beyond)

    def refit(self) -> None:
        for pane in self.all:
            pane.fit()

    def link(self, chosen: CodePane) -> None:
        """Lights the relatives of the line under `chosen`'s cursor, in every pane."""
        view, row = self.view, chosen.current
        if not (view and row):
            return
        self._chosen, pair = chosen, view.comparison
        for pane in self.all:
            if pane is not chosen:
                pane.follow(None)
        chosen.follow_cursor()
        # Neighbours in a derivation number their nodes apart, so only the diff relates them.
        kin = view.left is not None and (view.left.source or view.left) is (
            view.right.source or view.right
        )
        if chosen.partner and pair.aligned:
            chosen.partner.cursor = chosen.cursor
            if chosen.apart:
                chosen.apart = chosen.partner.apart = False
                chosen.partner.scroll_at_once(chosen.scroll_offset.y)
                chosen.partner.scroll_x = chosen.partner.scroll_target_x = chosen.scroll_x
        speaker = self.right if chosen is self.left and not kin else chosen
        number = speaker.comparison.number(row, speaker.side)
        origins = frozenset[int]() if number is None else speaker.listing.lines[number].origins
        self._origins, right = origins, _lines_of(self.right.listing, origins)
        left = _lines_of(self.left.listing, origins) if kin else set()
        if pair.aligned and right and not kin:
            left = {
                each.left for each in pair.rows if each.right in right and each.left is not None
            }
        self.right.light(
            right, scroll=chosen is self.linked or (chosen is self.left and not pair.aligned)
        )
        self.left.light(left, scroll=chosen is not self.left and not pair.aligned)
        if self._in_step:
            self.linked.light(_lines_of(self.linked.listing, origins), chosen is not self.linked)


def _lines_of(listing: Listing, origins: frozenset[int]) -> set[int]:
    if not origins:
        return set()
    return {number for number, line in enumerate(listing.lines) if line.origins & origins}
