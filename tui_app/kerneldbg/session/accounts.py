"""Gets from each stage its account of one element: by evaluating it, or by tracing its run."""

from collections.abc import Mapping
from dataclasses import dataclass

from kerneldbg.analyse.culprit.found import Culprit
from kerneldbg.analyse.explain.around import around
from kerneldbg.analyse.explain.compiled import compiled_value
from kerneldbg.analyse.explain.explanation import Account, Place
from kerneldbg.analyse.explain.formulas import Formula
from kerneldbg.analyse.explain.lineup import Lineup, side_by_side
from kerneldbg.analyse.explain.terms import Expansion, TooManyTermsError
from kerneldbg.analyse.explain.tree import CUT, Tree
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.reference import Reference
from kerneldbg.errors import CancelledError, InvalidError, KerneldbgError
from kerneldbg.evaluate.arithmetic import Arithmetic
from kerneldbg.evaluate.arrays import encode
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.ir.graph import Graph
from kerneldbg.ir.program import Program, Tensor
from kerneldbg.ir.signature import input_names
from kerneldbg.native.shared import Array
from kerneldbg.ops.expansion import expand
from kerneldbg.session.session import Session
from kerneldbg.session.tracing import spelling, traced
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace


def is_formula(stage: Stage) -> bool:
    return stage.program is not None and not stage.source


@dataclass(frozen=True)
class Accounts:
    """For the stages that are compared with `first`. Inputs go by the names that it gives them."""

    session: Session
    trace: Trace
    first: Stage

    @property
    def reference(self) -> Reference:
        return self.session.checker.judge(self.trace, self.first).reference

    def spelling(self, name: str) -> str:
        return spelling(self.first.graph, name)

    def of(self, stage: Stage, place: Place) -> Account:
        if stage.program and is_formula(stage):
            return self._evaluated(stage, stage.program, place)
        try:
            where = place.inputs, place.output.name, place.position
            root = traced(self.session.checker, self.trace, stage, *where)
        except CancelledError:
            raise
        except KerneldbgError as error:
            return self.untraced(stage, place, str(error))
        return Account(self.trace.title(stage), root)

    def untraced(self, stage: Stage, place: Place, why: str, value: float | None = None) -> Account:
        title = self.trace.title(stage)
        try:
            value = compiled_value(stage, place, self.reference) if value is None else value
        except CancelledError:
            raise
        except KerneldbgError as error:
            raise KerneldbgError(f"stage {title} has no value: {error}") from None
        return Account(title, Tree(CUT, value, place.output.type, remark=why))

    def _evaluated(self, stage: Stage, program: Program, place: Place) -> Account:
        outputs = self.reference.outputs
        if [each.shape for each in program.results] != [each.shape for each in outputs]:
            raise self._unlike(stage)
        # A numbered program has lost its lines.
        program = expand(stage.graph) if stage.graph else program
        names = self._inputs(stage, program)
        bits = {own: place.inputs.bits[theirs] for own, theirs in names.items()}
        shown = {own: self.spelling(theirs) for own, theirs in names.items()}
        output = program.outputs[self.reference.number_of(place.output.name)]
        return self._account(
            stage, stage.graph, self._evaluator(program, bits), output, shown, place
        )

    def terms(self, stages: tuple[Stage, Stage], place: Place) -> Lineup | None:
        """By the names that `check --json` and `run` use, and whether or not they show a cause."""
        sides, number = [], self.reference.number_of(place.output.name)
        for stage in stages:
            if not (stage.program and is_formula(stage)):
                return None
            inputs = self._inputs(stage, stage.program).items()
            names = {
                **stage.file_names,
                **{a: self.trace.file_name(self.first, b) for a, b in inputs},
            }
            output, at = stage.program.outputs[number], place.position % place.output.size
            try:
                sides.append(Expansion(stage.program, names, output, at).terms)
            except TooManyTermsError:
                return None
        lineup = side_by_side(*sides)
        old, new = ({name for term in terms for name in term.within} for terms in sides)
        return None if (lineup.missing or lineup.extra) and old != new else lineup

    def at_culprit(
        self, culprit: Culprit, graphs: tuple[Graph, Graph]
    ) -> tuple[Place, list[Account]]:
        """Both trees stop at the values that are right, and take those from the stage before."""
        (before, after), witness = graphs, culprit.witness
        assert witness
        firsts = {v: k for k, v in self._inputs(culprit.before, expand(before)).items()}
        given = self._inputs(culprit.stage, expand(after)).items()
        same = {**culprit.same, **{own: firsts[name] for own, name in given if name in firsts}}
        if any(each.name not in same for each in after.inputs):
            raise self._unlike(culprit.stage)
        old, new = around(before, after, (culprit.expected_from, witness.output), same)
        sides = (
            (culprit.before, before, old, {each.name: each.name for each in old.inputs}),
            (culprit.stage, after, new, {each.name: same[each.name] for each in new.inputs}),
        )
        wanted = list(dict.fromkeys(name for *_, names in sides for name in names.values()))
        values = self._values(before, wanted, firsts, witness.inputs) if wanted else {}
        output = expand(new).results[0]
        output = Tensor(witness.output, output.type, output.axes)
        name = spelling(after, witness.output)
        place, accounts = Place(output, witness.index, witness.inputs, witness.call, name), []
        for stage, graph, cut, names in sides:
            program = expand(cut)
            evaluator = self._evaluator(program, {a: values[b] for a, b in names.items()})
            shown = {own: spelling(before, theirs) for own, theirs in names.items()}
            accounts.append(
                self._account(stage, graph, evaluator, program.outputs[0], shown, place)
            )
        return place, accounts

    def _values(
        self, graph: Graph, names: list[str], own: Mapping[str, str], inputs: Inputs
    ) -> dict[str, Array]:
        program = expand(graph.with_outputs(names))
        evaluator = self._evaluator(program, {b: inputs.bits[a] for a, b in own.items()})
        return {
            name: encode(evaluator.whole(each.name, inputs.calls), each.type)
            for name, each in zip(names, program.results, strict=True)
        }

    def _account(
        self,
        stage: Stage,
        graph: Graph | None,
        evaluator: Evaluator,
        output: str,
        inputs: Mapping[str, str],
        place: Place,
    ) -> Account:
        names = {name: spelling(graph, name) for name in evaluator.program.names} | dict(inputs)
        formula = Formula(evaluator, output, names, has_lines=graph is not None)
        return Account(self.trace.title(stage), formula.tree(place.position), formula)

    def _evaluator(self, program: Program, bits: Mapping[str, Array]) -> Evaluator:
        reference = self.reference
        arithmetic = Arithmetic(in_order=reference.in_order)
        return Evaluator.under(reference.runner, program, bits, arithmetic)

    def _inputs(self, stage: Stage, program: Program) -> dict[str, str]:
        """The reference's name for each."""
        theirs = {each.name: each for each in self.reference.inputs}
        names = input_names(program.inputs, self.reference.inputs)
        pairs = [(program[a], theirs[b]) for a, b in names.items()]
        if len(pairs) < len(program.inputs) or any(
            (a.shape, a.type) != (b.shape, b.type) for a, b in pairs
        ):
            raise self._unlike(stage)
        return names

    def _unlike(self, stage: Stage) -> InvalidError:
        title = self.trace.title(stage)
        return InvalidError(f"the inputs or outputs of stage {title} are not its reference's")
