"""Chooses the stages and the inputs on which a culprit is sought and errors are measured."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from kerneldbg.analyse.culprit.borders import Ends, still_same
from kerneldbg.analyse.culprit.computed import Computed
from kerneldbg.analyse.culprit.errors import value_reports
from kerneldbg.analyse.culprit.found import Culprit, ValueErrors
from kerneldbg.analyse.culprit.regions import innermost
from kerneldbg.analyse.culprit.search import Fault, first_fault
from kerneldbg.analyse.culprit.walking import Pair
from kerneldbg.caches import cached_property
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.interface import pair as paired_ports
from kerneldbg.check.judge import Judge
from kerneldbg.check.model import Model
from kerneldbg.check.result import Evidence, Witness
from kerneldbg.check.verdict import Report
from kerneldbg.errors import CancelledError, CrashError, KerneldbgError, NotRunnableError
from kerneldbg.evaluate.calls import EndlessError
from kerneldbg.native.shared import Array
from kerneldbg.ops.expansion import expand
from kerneldbg.session.checker import Checker
from kerneldbg.session.stores import stray_access, wrong_store
from kerneldbg.trace.stage import Stage


class Inquiry:
    """Into one function's stage, which has been checked."""

    def __init__(self, checker: Checker, report: Report, stage: Stage) -> None:
        self._checker, self._report, self._stage = checker, report, stage
        self._trace, self._witness = report.trace, report.own(stage).witness

    @cached_property
    def _judge(self) -> Judge:
        return self._checker.judge(self._trace, self._trace.reference(self._stage))

    def culprit(self) -> Culprit | None:
        in_code = (partial(self._in_code, each) for each in (wrong_store, stray_access))
        searches: list[Callable[[], Culprit | None]] = [self._in_graph, *in_code]
        for search in searches:
            try:
                if culprit := search():
                    return culprit
            except CancelledError:
                raise
            except (KerneldbgError, EndlessError):
                continue
        return None

    def errors(self) -> ValueErrors:
        """On the inputs that show it to be wrong, or else on the user's or on realistic ones."""
        witness = self._witness if self._witness and not self._witness.inputs.apart else None
        inputs, call = (witness.inputs, witness.call) if witness else (self._usual_inputs(), 0)
        try:
            after, before, pair = self._computed(inputs, call)
            fault = self._fault(pair, witness) if pair and witness else None
            reports = value_reports(after, pair, fault)
        except EndlessError:
            raise NotRunnableError("one of its loops may never end") from None
        sites = {name: after.site(name) for name in reports}
        theirs = (each.partner for each in reports.values() if each.partner)
        partners = {name: pair.before.site(name) for name in theirs} if pair else {}
        return ValueErrors(self._stage, before, inputs, reports, sites, partners)

    def borders(self, culprit: Culprit) -> tuple[dict[str, str], Ends]:
        """The values at which a cut may start, and the test of those at which it may end."""
        witness = self._witness
        assert witness
        same, sets = dict(culprit.same), self._judge.inputs.sets()
        usual = (each for each in sets if each.kind in ("exact", "realistic"))
        if other := next((e for e in usual if e.digest != witness.inputs.digest), None):
            try:
                same = still_same(self._pair(other, 0), same)
            except (EndlessError, CrashError, NotRunnableError):
                same = {}
        pair = self._pair(witness.inputs, witness.call)
        number = self._judge.reference.number_of(witness.output)
        return same, Ends(pair, number, witness.position % pair.after.graph.outputs[number].size)

    def _pair(self, inputs: Inputs, call: int) -> Pair:
        *_, pair = self._computed(inputs, call)
        assert pair
        return pair

    def _usual_inputs(self) -> Inputs:
        sets = self._judge.inputs.sets
        return next((e for e in sets() if e.are_ordinary), None) or next(sets())

    def right_stages(self) -> Iterator[Stage]:
        """Those before it, latest first."""
        trace, stage = self._trace, self._stage
        reference = trace.reference(stage)
        while stage is not reference and (earlier := trace.earlier(stage)):
            stage = earlier
            if self._report.own(stage).status == "match" and trace.reference(stage) is reference:
                yield stage
        if reference is not self._stage:
            yield reference

    def _computed(self, inputs: Inputs, call: int) -> tuple[Computed, Stage | None, Pair | None]:
        bits = {name: each[call : call + 1] for name, each in inputs.bits.items()}
        if not (after := self._on(self._stage, bits)):
            raise NotRunnableError("it is not a graph, so it has no named values")
        for stage in self.right_stages():
            if before := self._on(stage, bits):
                return after, stage, Pair(before, after)
        return after, None, None

    def _on(self, stage: Stage, bits: dict[str, Array]) -> Computed | None:
        if not (graph := stage.as_graph()):
            return None
        reference = self._judge.reference
        names = paired_ports(stage.program or expand(graph), reference.inputs, reference.outputs)
        return Computed(graph, [bits[names[e.name]] for e in graph.inputs], self._checker.runner)

    def _fault(self, pair: Pair, witness: Witness) -> Fault | None:
        number = self._judge.reference.number_of(witness.output)
        ours, theirs = (each.graph.outputs[number] for each in (pair.after, pair.before))
        wrong = np.array([witness.position])
        if (seen := self._report.own(self._stage).evidence) and seen.output == witness.output:
            wrong = np.append(wrong, seen.positions[seen.wrong])
        among = wrong[wrong // ours.size == witness.call] % ours.size
        return first_fault(pair, ours.name, theirs.name, among)

    def _in_code(self, search: Callable[..., Culprit | None]) -> Culprit | None:
        stage, result = self._stage, self._report.own(self._stage)
        if (
            stage.level not in ("mlir", "llvm", "loops")
            or stage.program
            or result.status == "invalid"
        ):
            return None
        # One element of a deep model is made by too many instructions to follow.
        is_deep = bool(self._witness) and isinstance(self._judge.reference, Model)
        if is_deep or not (before := next(self.right_stages(), None)):
            return None
        return search(self._checker, self._trace, stage, before, result)

    def _in_graph(self) -> Culprit | None:
        if not (witness := self._witness) or witness.inputs.apart:
            return None
        after, before, pair = self._computed(witness.inputs, witness.call)
        if not (before and pair and (fault := self._fault(pair, witness))):
            return None
        outer = after.site(fault.name), pair.before.site(fault.partner.name)
        site, partner = (inner := innermost(pair, fault)) or outer
        tensor = after.tensors[fault.name]
        expected = pair.expected(fault.partner, tensor)
        actual = after.array(fault.name, fault.walk.values)
        positions = witness.call * tensor.size + np.arange(tensor.size)
        evidence = Evidence.of(tensor, positions, expected, actual, pair.off(actual, expected))
        is_alike = (
            not fault.partner.axes and pair.before.tensors[outer[1].name].shape == tensor.shape
        )
        same = fault.walk.same.items()
        return Culprit(
            **asdict(replace(site, name=fault.name)),
            stage=self._stage,
            before=before,
            partner=replace(partner or outer[1], name=fault.partner.name),
            witness=Witness.of(evidence, witness.inputs),
            expected_from=fault.partner.name if is_alike else "",
            within=outer[0] if inner else None,
            same={
                a: b for a, b in same if a in after.graph.values and b in pair.before.graph.values
            },
        )
