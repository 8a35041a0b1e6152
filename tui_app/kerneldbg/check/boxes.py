"""The quick way to a match for someone else's large kernel, which runs only some of its tiles.

Tiles can only clear a stage. Whatever they cannot clear is run whole, and judged in the usual way.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from kerneldbg.caches import cached_property
from kerneldbg.check.bound import Bound, Elements
from kerneldbg.check.candidate import Candidate
from kerneldbg.check.comparison import Comparison
from kerneldbg.check.conclusion import Outcome
from kerneldbg.check.definedness import Domain
from kerneldbg.check.effects import effects
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.model import shared
from kerneldbg.check.reference import Reference
from kerneldbg.check.repeats import Repeats
from kerneldbg.check.result import RIGHT, Evidence, Result
from kerneldbg.check.running import Arrays, Positions, mark_unwritten, values_at
from kerneldbg.check.speed import Speed
from kerneldbg.check.suspects import Suspects
from kerneldbg.check.tiles import NEVER, blanks, has_tiles, written_in
from kerneldbg.errors import CrashError, NotRunnableError, TimedOutError
from kerneldbg.evaluate.arithmetic import Float64Arithmetic
from kerneldbg.evaluate.arrays import largest_error, roughly_same
from kerneldbg.evaluate.work import work
from kerneldbg.ir.nodes import Op, Reduce
from kerneldbg.ir.ordering import Sort
from kerneldbg.ir.program import Tensor
from kerneldbg.native import tasks
from kerneldbg.native.protocol import Tiling, Timing
from kerneldbg.native.shared import Array

# The tiles that run come to about so many terms, and are at least so many. The first inputs, which
# show a wrong place, get the first share. The rest, which show a wrong value, get the second.
SHARES = (1_000_000, 64), (300_000, 1)
FEWEST_ELEMENTS = 256
# Primes, so that they line up with no loop.
STRIDES = (1021, 691, 467, 311, 211, 139, 97, 67, 43, 29, 23, 19, 13, 11, 5)
# The evaluator gives whole outputs of so many terms, and takes products so many times faster.
WHOLE_TERMS, PRODUCTS = 20_000_000, 100
# How many are put to the bound, for each way of measuring an error.
JUDGED = 32
# With this share grossly off on exact inputs, the bound is not worth measuring for a match.
HOPELESS = 1 / 8
# A glance runs some tiles on the first inputs alone, and gives one of these.
SEEMS_RIGHT, SEEMS_WRONG = GLIMPSES = tuple(
    Result("not_run", f"at a glance it seems {each}") for each in ("right", "wrong")
)


@dataclass(frozen=True)
class _Choice:
    """Some tiles and the elements that they write in one call. Both are None for all."""

    plan: tasks.Plan | None = None
    positions: Positions | None = None


class Boxes:
    """Tiles are chosen on the first inputs that a stage meets, which are of an ordinary size."""

    def __init__(self, reference: Reference, domain: Domain) -> None:
        self._reference, self._domain = reference, domain
        self._choices: WeakKeyDictionary[Candidate, list[_Choice]] = WeakKeyDictionary()
        self._expected: WeakKeyDictionary[Inputs, dict[str, Array]] = WeakKeyDictionary()
        self._repeats = Repeats()

    @cached_property
    def suits(self) -> bool:
        """Whether the evaluator gives all of the reference's outputs in moments."""
        program = self._reference.program
        if not program or program.calls or any(isinstance(each, Sort) for each in program.tensors):
            return False
        products = sum(
            each.size * each.terms
            for each in program.computes
            if isinstance(each.body, Reduce) and each.body.kind == "sum" and each.type.bits >= 32
            if isinstance(each.body.body, Op) and each.body.body.name == "mul"
        )
        return work(program) - products + products / PRODUCTS <= WHOLE_TERMS

    def outcome(
        self,
        candidate: Candidate,
        comparison: Comparison,
        usual: Callable[[Arrays | None], Result],
        glance: bool,
    ) -> Outcome | None:
        """None if it crashes. `usual` judges a whole run that is not cleared, given a baseline."""
        inputs, outputs = comparison.inputs, comparison.outputs
        try:
            if is_first := candidate not in self._choices:
                self._choices[candidate] = self._chosen(candidate, inputs, outputs)
            choices, choice = self._choices[candidate], _Choice()
            if choices and inputs.kind != "given" and not inputs.focus:
                choice = choices[not is_first]
            mark_unwritten(outputs)
            seconds = candidate.run(inputs, outputs, choice.plan).kernel_seconds / inputs.calls
        except TimedOutError:
            raise
        except CrashError:
            self._choices[candidate] = []
            return None
        result = self._cleared(inputs, outputs, choice.positions, comparison.bound)
        if glance and choice.plan:
            raise NotRunnableError((SEEMS_RIGHT if result else SEEMS_WRONG).reason)
        if not result or self._is_poisoned(candidate, inputs, choice):
            if self.widen(candidate) and choice.plan:
                return self.outcome(candidate, comparison, usual, glance)
            result = usual(self._baseline(inputs) if inputs.leads or not inputs.focus else None)
        if choice.plan:
            return Outcome(inputs, result)
        return Outcome(inputs, replace(result, speed=Speed(seconds)), outputs)

    def _is_poisoned(self, candidate: Candidate, inputs: Inputs, choice: _Choice) -> bool:
        if not (choice.plan and choice.positions) or self._domain.is_blind:
            return False
        return candidate.is_poisoned_in(inputs, choice.plan.tiling, choice.positions)

    def widen(self, candidate: Candidate) -> bool:
        """From now on all of its tiles run. False if they did already."""
        had_some = any(each.plan for each in self._choices.get(candidate, ()))
        self._choices[candidate] = []
        return had_some

    def _chosen(self, candidate: Candidate, inputs: Inputs, outputs: Arrays) -> list[_Choice]:
        """One for each share. Hollow tiles show which elements each of them writes."""
        code, reference = candidate.executable, self._reference
        if not has_tiles(code):
            return []
        plan = tasks.whole(code.module, 1)
        inputs = replace(inputs, arrays=inputs.arrays | blanks(code, reference, inputs.calls))

        def hollow(tiling: Tiling) -> Timing:
            return candidate.run(inputs, outputs, replace(plan, tiling=tiling._replace(hollow=1)))

        def written(tiling: Tiling) -> dict[str, Array]:
            mark_unwritten(outputs)
            hollow(tiling)
            return {name: written_in(each) for name, each in outputs.items()}

        def stride(terms: int, fewest: int) -> int:
            smallest = min(each.size for each in reference.outputs)
            most = min(reference.terms // terms, count // fewest, smallest // FEWEST_ELEMENTS)
            return next((each for each in STRIDES if each <= most), 0)

        def choice(stride: int, others: dict[str, Array]) -> _Choice:
            if not stride:
                return _Choice()
            marks = written(tiling := Tiling(stride, count - 1))
            # Later ops may have spread a missing sum over too much, or made a number of it.
            shares = (np.count_nonzero(each) / each.size for each in marks.values())
            if not all(1 / (4 * stride) < each < 1 for each in shares):
                return _Choice()
            positions = {
                n: np.flatnonzero(at | others[n] if others else at) for n, at in marks.items()
            }
            return _Choice(replace(plan, tiling=tiling), positions)

        count = hollow(Tiling(NEVER)).tiles
        first, rest = (stride(*share) for share in SHARES)
        # What no tile writes is compared too, so an element that is left out always shows.
        untouched = {name: ~at for name, at in written(Tiling()).items()} if first else {}
        return [choice(first, untouched), choice(rest, {})]

    def _cleared(
        self, inputs: Inputs, outputs: Arrays, positions: Positions | None, bound: Bound
    ) -> Result | None:
        computed = []
        for output in self._reference.outputs:
            starts = output.size * np.arange(inputs.calls)[:, np.newaxis]
            at = (starts + positions[output.name]).reshape(-1) if positions else None
            computed.append((output, at, values_at(outputs[output.name], at)))
        return self._repeats.match(
            inputs,
            (each for _, *arrays in computed for each in arrays if each is not None),
            bound,
            lambda own: self._compared([self._elements(inputs, *each) for each in computed], own),
        )

    def _wholes(self, inputs: Inputs) -> dict[str, Array]:
        if inputs not in self._expected:
            assert self._reference.program
            evaluator = self._reference.evaluator(self._reference.program, inputs)
            self._expected[inputs] = {
                each.name: evaluator.whole(each.name, inputs.calls).reshape(-1)
                for each in self._reference.outputs
            }
        return self._expected[inputs]

    def _baseline(self, inputs: Inputs) -> Arrays:
        return {
            e.name: shared(e, self._wholes(inputs)[e.name], inputs.calls)
            for e in self._reference.outputs
        }

    def _elements(
        self, inputs: Inputs, output: Tensor, at: Array | None, actual: Array
    ) -> Elements:
        at = np.arange(len(actual)) if at is None else at
        return Elements(inputs, output, at, self._wholes(inputs)[output.name][at], actual)

    def _compared(self, computed: list[Elements], bound: Bound) -> Result | None:
        """Those that are farthest off go to the bound, which the rest are then well within."""
        inputs, errors = computed[0].inputs, []
        for each in computed:
            suspects = Suspects.among(each)
            if inputs.kind == "exact":
                off = each.part(suspects.positions)
                gross = ~roughly_same(off.actual, off.expected, each.output.type)
                if gross.sum() > HOPELESS * len(each.positions):
                    return None
            worst = each.part(suspects.worst(JUDGED))
            if bound.wrong(worst, are_typical=False).any() or bound.is_far(each):
                return None
            if inputs.are_ordinary:
                errors.append(self._errors(each))
        # Stages with other tiles share only the ends.
        ends = [each.part(np.array([0, -1])) for each in computed]
        seen = {
            hash((inputs.digest, *(each.positions.tobytes() for each in part))): effects(part)
            for part in (ends, computed)
        }
        checked = sum(len(each.positions) for each in computed) // inputs.calls
        total = sum(each.output.size for each in computed)
        result = Result("match", "", checked, total, evidence=_evidence(computed[0]), effects=seen)
        return replace(result, error=max(errors, default=None))

    def _errors(self, elements: Elements) -> tuple[float, float]:
        """The largest against f64 in a sample: the stage's and the reference's."""
        program = self._reference.program
        assert program
        sample = elements.part(np.linspace(0, len(elements.actual) - 1, JUDGED).astype(int))
        evaluator = self._reference.evaluator(program, sample.inputs, Float64Arithmetic())
        ideal = evaluator.at(sample.output.name, sample.positions)
        return largest_error(sample.actual, ideal), largest_error(sample.expected, ideal)


def _evidence(elements: Elements) -> Evidence:
    output, count = elements.output, len(elements.positions)
    is_whole = count == output.size * elements.inputs.calls
    shown = elements.part(np.arange(0, count, -(-count // 1024))) if is_whole else elements
    right = np.zeros(len(shown.positions), bool)
    evidence = Evidence.of(output, shown.positions, shown.expected, shown.actual, right)
    everywhere = np.broadcast_to(np.uint8(RIGHT), output.shape) if is_whole else None
    return replace(evidence, everywhere=everywhere)
