"""Fills the linked pane: with what the selected stage becomes, or with where it came from."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kerneldbg.session import LOWERED_FORMS
from kerneldbg.ui.comparison import Comparison

if TYPE_CHECKING:
    from kerneldbg.ui.workbench import Workbench


class Linking:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self.form = LOWERED_FORMS[0]
        self._asked: object = None

    @property
    def _wanted(self) -> object:
        """All the stages of a lowering have one source."""
        bench = self._bench
        lowered = bench.stage, self.form, bench.session.settings.pipeline
        return bench.metadata, bench.stage.source or lowered

    @property
    def is_current(self) -> bool:
        return self._wanted == self._asked

    def refresh(self) -> None:
        if self.is_current:
            return
        self._asked, bench = self._wanted, self._bench
        trace, stage, form, metadata = bench.trace, bench.stage, self.form, bench.metadata

        def make() -> tuple[str, Comparison]:
            name, listing = bench.session.linked(trace, stage, form)
            comparison = Comparison.of(None, listing, metadata)
            bench.panes.draw_linked_ahead(comparison)
            return name, comparison

        bench.debugger.links.submit("linked", make, lambda made: bench.panes.show_linked(*made))
