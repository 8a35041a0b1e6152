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
        # A graph's outline and its text are shown together, until the user asks for a lowered form.
        self.twinned = True
        self._asked: object = None

    @property
    def _shows_twin(self) -> bool:
        return self.twinned and self._bench.stage.graph is not None

    def next_form(self) -> bool:
        """False if that brings it back to the first."""
        if self._shows_twin:
            self.twinned, self.form = False, LOWERED_FORMS[0]
        else:
            self.form = LOWERED_FORMS[(LOWERED_FORMS.index(self.form) + 1) % len(LOWERED_FORMS)]
            self.twinned = self.form == LOWERED_FORMS[0]
        self.refresh()
        return not self.twinned

    @property
    def _shown(self) -> str:
        if self._shows_twin:
            return "text" if self._bench.as_tree else "outline"
        return self.form

    @property
    def _wanted(self) -> object:
        """All the stages of a lowering have one source."""
        bench = self._bench
        lowered = bench.stage, self._shown, bench.session.settings.pipeline
        return bench.metadata, bench.stage.source or lowered

    @property
    def is_current(self) -> bool:
        return self._wanted == self._asked

    def refresh(self) -> None:
        if self.is_current:
            return
        self._asked, bench = self._wanted, self._bench
        trace, stage, form, metadata = bench.trace, bench.stage, self._shown, bench.metadata

        def make() -> tuple[str, Comparison]:
            name, listing = bench.session.linked(trace, stage, form)
            comparison = Comparison.of(None, listing, metadata)
            bench.panes.draw_linked_ahead(comparison)
            return name, comparison

        bench.debugger.links.submit("linked", make, lambda made: bench.panes.show_linked(*made))
