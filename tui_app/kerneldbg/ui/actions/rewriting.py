"""Applies a rule at the selected node, as a new branch."""

from functools import partial

from kerneldbg.session.rewriting import Offer, offer
from kerneldbg.ui.actions.branching import grow
from kerneldbg.ui.bench import Bench
from kerneldbg.ui.screens.rule_list import RuleList


def choose_rule(bench: Bench) -> None:
    """In a lowering, the rules are those of the expression that the line came from."""
    trace, stage, jobs = bench.trace, bench.stage.source or bench.stage, bench.app.views
    pane = bench.panes.right
    number = pane.line_number
    selected = frozenset[int]() if number is None else pane.listing.lines[number].origins

    def show(found: Offer) -> None:
        if bench.trace is trace and stage in trace.graph and bench.screen.is_active:
            rules = RuleList(stage, found, jobs)
            bench.app.push_screen(rules, lambda new: grow(bench, stage, new) if new else None)

    jobs.submit("rules", partial(offer, stage, selected), show)
