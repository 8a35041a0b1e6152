"""Tells the footer what the moment is, so that it shows the keys that lead on from here."""

from kerneldbg.ui.actions.switcher import wrong_module
from kerneldbg.ui.bench import Follower


class Hinting(Follower):
    _another_fails = False

    def forget(self) -> None:
        self._another_fails = False

    def go_on(self) -> None:
        self._another_fails = wrong_module(self._bench) is not None

    def show(self) -> None:
        bench, stage = self._bench, self._bench.stage
        state, result = bench.banner.heading.moment, bench.report[stage]
        may_fail = state in ("fail", "checking", "stopped") or self._another_fails
        moments = {
            # One of "held", "checking", "stopped", and the three verdicts.
            state: True,
            "seeking": may_fail and not bench.screen.has_class("why"),
            "failing": result.fails,
            "witness": result.witness is not None,
            "program": (stage.source or stage).level == "expr",
            "graph": stage.graph is not None,
            "log": any(bench.stage_list.functions) or bench.trace.is_module,
            "kernels": bench.trace.is_module or sum(map(bool, bench.stage_list.functions)) > 1,
            "case": bench.trace.case is not None,
            "several": len(bench.traces) > 1,
        }
        bench.hints.show({name for name, holds in moments.items() if holds})
