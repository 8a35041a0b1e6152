"""Keeps the cursor on one value while the user steps through the passes."""

from functools import partial

from kerneldbg.session.shown import Stage
from kerneldbg.session.trail import Footprint, begun, continued
from kerneldbg.ui.bench import Bench, Follower
from kerneldbg.ui.views import View


class Trail(Follower):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        # Stepping back finds the value that was there, though it has since been fused away.
        self._footprints: dict[Stage, Footprint] = {}
        # The last that had the value, and the view in which the cursor was last put on it.
        self._last: Footprint | None = None
        self._view: View | None = None

    def forget(self) -> None:
        self._footprints, self._last, self._view = {}, None, None
        self._bench.trail.tell("")

    def toggle(self) -> None:
        bench, pane, self._bench.drifts = self._bench, self._bench.panes.right, False
        if self._last:
            self.forget()
        elif view := bench.panes.view:
            name = pane.value.name if pane.value else None
            in_outline = pane.listing.language == "tree"
            work = partial(begun, view.right, pane.line_number, name, in_outline)
            bench.app.links.submit("follow", work, partial(self._learn, self._footprints, view))

    def show(self) -> None:
        bench, view = self._bench, self._bench.panes.view
        if not (self._last and (spot := self._last.spot) and view) or view is self._view:
            return
        self._view = view
        if spot.stage not in bench.trace.graph or view.right not in bench.trace.graph:
            self.forget()
        elif known := self._footprints.get(view.right):
            self._learn(self._footprints, view, known)
        else:
            work = partial(continued, bench.trace, spot, view.right)
            bench.app.links.submit("follow", work, partial(self._learn, self._footprints, view))

    def _learn(self, footprints: dict[Stage, Footprint], view: View, found: Footprint) -> None:
        panes = self._bench.panes
        if footprints is not self._footprints:
            return
        if found.spot:
            self._last = footprints[view.right] = found
        if view is not panes.view:
            return
        self._view = view
        self._bench.trail.tell(found.words, "name" if found.is_sure else "doubt")
        if found.spot:
            line = found.row if panes.right.listing.language == "tree" else found.spot.line
            if line is not None and (row := panes.right.unfolded(line)) is not None:
                panes.go_to(row)
                named = (each for each in panes.right.values_here if each.name == found.spot.name)
                panes.right.follow(next(named, None))


def follow(bench: Bench) -> None:
    bench.follower(Trail).toggle()
