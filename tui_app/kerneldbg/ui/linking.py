"""Fills the linked pane: with what the selected stage becomes, or with where it came from."""

from kerneldbg.session import LOWERED_FORMS, Session
from kerneldbg.session.comparison import Comparison
from kerneldbg.session.lining_up import Wanted, linked
from kerneldbg.session.remote import Replica
from kerneldbg.session.shown import Stage, Trace
from kerneldbg.ui.jobs import Jobs, between_frames
from kerneldbg.ui.panes.code_panes import CodePanes


class Linking:
    def __init__(self, session: Session, panes: CodePanes, jobs: Jobs) -> None:
        self._session, self._panes, self._jobs = session, panes, jobs
        self._replica = Replica(session, jobs, urgent=True)
        self.form = LOWERED_FORMS[0]
        # A graph's outline and its text are shown together, until the user asks for a lowered form.
        self.twinned = True
        self._asked: object = None

    def _shows_twin(self, stage: Stage) -> bool:
        return self.twinned and stage.graph is not None

    def next_form(self, stage: Stage) -> bool:
        """False if that brings it back to the first."""
        if self._shows_twin(stage):
            self.twinned, self.form = False, LOWERED_FORMS[0]
        else:
            self.form = LOWERED_FORMS[(LOWERED_FORMS.index(self.form) + 1) % len(LOWERED_FORMS)]
            self.twinned = self.form == LOWERED_FORMS[0]
        return not self.twinned

    def _shown(self, view: Wanted) -> str:
        if self._shows_twin(view.right):
            return "text" if view.tree else "outline"
        return self.form

    def _wanted(self, view: Wanted) -> object:
        """All the stages of a lowering have one source."""
        lowered = view.right, self._shown(view), self._session.settings.pipeline
        return view.metadata, view.right.source or lowered

    def is_current(self, view: Wanted) -> bool:
        return self._wanted(view) == self._asked

    def refresh(self, trace: Trace, view: Wanted) -> None:
        if self.is_current(view):
            return
        self._asked, form = self._wanted(view), self._shown(view)

        def make() -> tuple[str, Comparison]:
            name, listing = linked(self._session, self._replica, trace, view.right, form)
            comparison = Comparison.of(None, listing, view.metadata)
            between_frames(self._panes.draw_linked_ahead(comparison))
            return name, comparison

        self._jobs.submit("linked", make, lambda made: self._panes.show_linked(*made))
