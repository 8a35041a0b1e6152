"""A reference stage: the inputs to try, the places to look, and the values to expect there."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from kerneldbg.caches import cached_property
from kerneldbg.check import edges, exactness, sampling
from kerneldbg.check.arithmetic import ROUNDING, Declared, Value
from kerneldbg.check.given import completed, fit_all
from kerneldbg.check.inputs import Draw, Inputs, Kind, generate, integers, normal
from kerneldbg.check.reference import Reference, work
from kerneldbg.check.settings import Settings
from kerneldbg.check.slack import Bounded
from kerneldbg.ir.nodes import Node, Op, Read, Reduce
from kerneldbg.ir.ordering import Sort
from kerneldbg.ir.program import Program, Tensor
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array

# How many terms the reference evaluates for one set of inputs.
REFERENCE_TERMS = 3_000_000
FEWEST_POSITIONS, MOST_POSITIONS = 64, 4096
# A kernel with fewer outputs than this is called several times.
FEWEST_OUTPUTS = 256
LARGE_INPUT = 1 << 22
# With a tolerance of the user's, integers stay small enough to be exact in any format.
SMALL_INTEGERS = 4
# Every position is evaluated only up to this many, over all calls.
EVERY_POSITION = 1 << 19
# These leave a choice of rounding, or of the sign of a zero.
LOOSE = {*ROUNDING, "sum", "prod", "min", "max", "fmin", "fmax"}


def _operations(nodes: Iterable[Node]) -> set[str]:
    return {
        node.name if isinstance(node, Op) else node.kind
        for node in nodes
        if isinstance(node, Op | Reduce)
    }


def _has_padding(program: Program) -> bool:
    return any(isinstance(node, Read) and node.padding for node in program.nodes())


class Oracle:
    """`family` holds the stages that will be compared with this one, whose seams matter too."""

    def __init__(
        self, program: Program, family: Sequence[Program], settings: Settings, runner: Runner
    ) -> None:
        self.program, self._family = program, [program, *family]
        self._settings, self._runner = settings, runner
        self.inputs: Sequence[Tensor] = program.inputs
        self.outputs = program.results
        self.limit = exactness.widest_limit(program)
        if settings.tolerance:
            self.limit = min(self.limit, SMALL_INTEGERS)
        self._given = fit_all(settings.inputs, self.inputs)
        self._made: list[Inputs] = []
        self._maker = self._make()
        self._expected: dict[tuple[Inputs, str, bool], Value] = {}
        self.bytes = sum(each.size * each.type.size for each in (*self.inputs, *self.outputs))
        runner.resources.admit(self.bytes)

    @property
    def total(self) -> int:
        return sum(output.size for output in self.outputs)

    @property
    def fixes_bits(self) -> bool:
        """Whether its results are fixed to the bit, the sign of zero included."""
        return self._only_converts

    @cached_property
    def _only_converts(self) -> bool:
        return not LOOSE & _operations(node for node in self.program.nodes() if node.type.is_float)

    def excuses(self, rewrite: Program | None, inputs: Inputs) -> bool:
        """A sound rewrite may drop a product of infinity and padding, or overflow elsewhere."""
        if inputs.kind != "extreme" or self._only_converts:
            return False
        assert inputs.probe
        padded = any(_has_padding(each) for each in (self.program, rewrite) if each)
        return padded or inputs.probe.type.bits > 8

    def all_inputs(self) -> Iterator[Inputs]:
        """Made when first needed: a stage that fails early never pays for the rest."""
        for number in itertools.count():
            if number == len(self._made):
                try:
                    self._made.append(next(self._maker))
                except StopIteration:
                    return
                except BaseException:
                    # A generator that raised is finished, and later stages would pass untried.
                    self._maker = itertools.islice(self._make(), number, None)
                    raise
            yield self._made[number]

    def _make(self) -> Iterator[Inputs]:
        if self._given:
            yield self._given_inputs()
        cost = max(work(self.program), *(each.size for each in self.inputs), 1)
        wanted = math.ceil(FEWEST_OUTPUTS / max(self.total, 1))
        calls = max(1, min(wanted, REFERENCE_TERMS // cost))
        if self.limit:
            exact = [integers(self.limit)]
            if any(isinstance(each, Sort) for each in self.program.tensors):
                # Only ties show whether a sort is stable.
                exact.append(integers(min(self.limit, 3)))
            yield self.drawn("exact", exact, calls)
        # A tolerance invites a rewrite to round, so the boundaries of its formats are not sought.
        rounders = [self.program] if self._settings.tolerance else self._family
        targets = [each for program in rounders for each in edges.narrowings(program)]
        if self.inputs:
            yield from edges.edge_inputs(
                self.inputs, self.program, list(dict.fromkeys(targets)), self._settings.seed
            )
        draws = [normal(), normal(-1)]
        if _operations(self.program.nodes()) & {"log", "log2", "sqrt", "pow"}:
            draws.append(normal(1))
        # Large inputs hold each pattern in a part of their own, to save memory.
        large = any(each.size > LARGE_INPUT for each in self.inputs) and len(draws) == 2
        yield self.drawn("realistic", draws, 1 if large else calls * len(draws))

    def _given_inputs(self) -> Inputs:
        return Inputs("given", completed(self._given, self.inputs, self._settings.seed))

    def drawn(self, kind: Kind, draws: list[Draw], calls: int, salt: int = 0) -> Inputs:
        arrays = {
            tensor.name: generate(tensor, calls, draws, [self._settings.seed, number, salt])
            for number, tensor in enumerate(self.inputs)
        }
        return Inputs(kind, arrays, calls)

    @cached_property
    def _samples(self) -> dict[str, Array]:
        count = MOST_POSITIONS
        allowed = max(REFERENCE_TERMS, 2 * work(self.program, 1))
        while count > FEWEST_POSITIONS and work(self.program, count) > allowed:
            count //= 2
        distances = sampling.periods(self._family)
        return {
            output.name: sampling.sample(output.shape, distances, count, self._settings.seed)
            for output in self.outputs
            if output.size > count
        }

    def positions(self, inputs: Inputs, output: Tensor) -> Array:
        """The most telling come first."""
        few = (
            work(self.program) * inputs.calls <= REFERENCE_TERMS
            and output.size * inputs.calls <= EVERY_POSITION
        )
        if inputs.focus.get(output.name) is not None and not few:
            return inputs.focus[output.name]
        if few or output.name not in self._samples:
            return np.arange(output.size * inputs.calls)
        sample = self._samples[output.name]
        return sample + np.arange(len(sample)) % inputs.calls * output.size

    def expected(
        self, inputs: Inputs, output: Tensor, exact: bool, positions: Array | None = None
    ) -> Value:
        """At `positions`, or by default at the usual ones."""
        if positions is not None:
            return self.reference(self.program, inputs, exact).at(output.name, positions)
        key = inputs, output.name, exact
        if key not in self._expected:
            self._expected[key] = self.expected(
                inputs, output, exact, self.positions(inputs, output)
            )
        return self._expected[key]

    def reference(self, program: Program, inputs: Inputs, exact: bool) -> Reference:
        return Reference(
            program, inputs.bits, Declared() if exact else Bounded(), self._runner.cancel
        )
