"""The key that goes from a kernel to its place in the model, and from there to the kernel."""

from functools import partial
from typing import NamedTuple

from kerneldbg.session.places import Place, across
from kerneldbg.session.shown import Stage
from kerneldbg.ui.bench import Bench, Follower


class Position(NamedTuple):
    stage: Stage
    line: int | None
    as_tree: bool


class Crossings(Follower):
    """It remembers where the user left each side, so that the key comes back to that very line."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        # By a kernel's names, and whether it is the model's side.
        self._left: dict[tuple[frozenset[str], bool], Position] = {}

    def forget(self) -> None:
        self._left.clear()

    def cross(self) -> None:
        bench, pane = self._bench, self._bench.panes.right
        if not (view := bench.panes.view) or view.right is not bench.stage:
            return
        here = Position(bench.stage, pane.line_number, bench.as_tree)
        work = partial(across, bench.report, here.stage, here.line, pane.listing.language == "tree")
        bench.app.links.submit("cross", work, partial(self._arrive, here))

    def _arrive(self, here: Position, place: Place) -> None:
        bench = self._bench
        if bench.stage is not here.stage:
            return
        self._left[place.kernel, not place.is_launch] = here
        # An outline writes calls out, so only the text has the line of a fusion.
        fresh = Position(place.stage, place.line, here.as_tree and place.line is None)
        there = self._left.get((place.kernel, place.is_launch), fresh)
        stage, line, bench.as_tree = there if there.stage in bench.trace.graph else fresh
        bench.select(stage, line)
        if bench.stage_list.only:
            bench.relist()


def cross(bench: Bench) -> None:
    bench.follower(Crossings).cross()
