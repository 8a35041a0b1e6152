"""What a stage is held to: an expression that NumPy evaluates, or other code that is run."""

import math
from abc import ABC, abstractmethod
from collections.abc import MutableMapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from kerneldbg.caches import cached_property, recent
from kerneldbg.check import sampling
from kerneldbg.check.aims import Aims
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.interface import laid_out
from kerneldbg.check.recalling import Recalling
from kerneldbg.evaluate.arithmetic import Arithmetic, Float64Arithmetic
from kerneldbg.evaluate.arrays import decode, unwritten
from kerneldbg.evaluate.calls import EndlessError
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.evaluate.work import EVALUATED_TERMS, TERMS_A_SECOND, work
from kerneldbg.ir.module import Module, Recording
from kerneldbg.ir.program import Compute, Program, Tensor
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array, SharedArray

FEWEST_POSITIONS, MOST_POSITIONS = 64, 4096
# Every position is evaluated only up to this many, over all calls.
EVERY_POSITION = 1 << 19
# A loop that takes so many more trips than its condition suggests may never end.
PATIENCE = 200
# Of the tensors that one stage's evaluation leaves for the next.
RECALLED_BYTES, ENTRY_BYTES = 16 << 20, 1 << 10


def is_small(program: Program) -> bool:
    """Whether evaluating every tensor of it takes less time than compiling it would."""
    if program.calls:
        return False
    terms = (t.size * (t.terms if isinstance(t, Compute) else 1) for t in program.tensors)
    return sum(terms) <= EVALUATED_TERMS


class Reference(ABC):
    # Its expression, if it has one.
    program: Program | None = None
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    aims: Aims
    # The work of one call.
    terms: int
    # Whatever is run or evaluated to compare with it keeps to this one's limits.
    runner: Runner
    # It knows the outputs for the user's inputs, and for no others.
    is_recorded = False
    # Whether even its large sums must be evaluated in the order written, as a tolerance needs.
    in_order = True

    @property
    @abstractmethod
    def module(self) -> Module:
        """Its code, compiled plainly."""

    @abstractmethod
    def expected(self, inputs: Inputs, output: Tensor, positions: Array | None = None) -> Array:
        """At `positions`, or by default at its own."""

    def number_of(self, output: str) -> int:
        """Other stages have the same outputs in the same order, whatever they call them."""
        return [each.name for each in self.outputs].index(output)

    def prepare(self, inputs: Inputs) -> None:  # noqa: B027
        """Raises CrashError if it cannot take them."""

    def finishing(self, inputs: Inputs) -> Inputs | None:
        """Without the calls in which one of its loops may never end."""
        return inputs

    def positions(self, inputs: Inputs, output: Tensor) -> Array:
        """The elements that it can afford to give, through all calls, most telling first."""
        return np.arange(output.size * inputs.calls)

    def unrounded(self, inputs: Inputs, output: Tensor) -> Array | None:
        """What f64 arithmetic gives at its own positions, if it can tell."""
        return None

    def evaluator(
        self, program: Program, inputs: Inputs, arithmetic: Arithmetic | None = None
    ) -> Evaluator:
        cancel, timeout = self.runner.cancel, self.runner.resources.timeout
        own = arithmetic or Arithmetic(in_order=self.in_order)
        arguments = program, inputs.bits, own, cancel, timeout, self.runner
        if arithmetic or self.terms * inputs.calls > EVALUATED_TERMS or not is_small(program):
            return Evaluator(*arguments)
        return Recalling(self._recalled, *arguments)

    @cached_property
    def _recalled(self) -> MutableMapping[object, Array]:
        return recent(lambda values: values.nbytes + ENTRY_BYTES, RECALLED_BYTES)


class Evaluated(Reference):
    """`family` holds the stages that will be compared with it, whose seams matter too."""

    program: Program

    def __init__(
        self,
        program: Program,
        family: Sequence[Program],
        seed: int,
        runner: Runner,
        in_order: bool = True,
    ) -> None:
        self.program, self.aims, self.terms = program, Aims.of(program), work(program)
        self.inputs, self.outputs = program.inputs, program.results
        self.in_order = in_order or self.terms <= EVALUATED_TERMS
        self._family, self._seed, self.runner = [program, *family], seed, runner
        self._known: WeakKeyDictionary[Inputs, dict[tuple[str, bool], Array]] = WeakKeyDictionary()
        self._patience = PATIENCE if program.calls else math.inf

    @cached_property
    def module(self) -> Module:
        return legalise(self.program)

    @cached_property
    def _samples(self) -> dict[str, Array]:
        count = MOST_POSITIONS
        allowed = max(EVALUATED_TERMS, 2 * work(self.program, 1))
        while count > FEWEST_POSITIONS and work(self.program, count) > allowed:
            count //= 2
        distances = sampling.periods(self._family)
        return {
            output.name: sampling.sample(output.shape, distances, count, self._seed)
            for output in self.outputs
            if output.size > count
        }

    def finishing(self, inputs: Inputs) -> Inputs | None:
        while self._patience < math.inf and inputs.kind != "given":
            try:
                for output in self.outputs:
                    self._usual(inputs, output, False, self._patience)
                break
            except EndlessError as error:
                if not (endless := np.isin(np.arange(inputs.calls), error.calls)).all():
                    inputs = inputs.without(endless)
                elif error.cycles and not inputs.are_unusual and (mended := inputs.unsigned()):
                    # As for a greatest common divisor, whose caller has taken away the signs.
                    inputs = mended
                elif error.cycles or inputs.are_unusual or self._patience > PATIENCE:
                    return None
                else:
                    # A loop that counts is merely long. One that watches floats gets another try.
                    watches = any(each.type.is_float for each in error.loop.condition.nodes())
                    self._patience = 10 * PATIENCE if watches else math.inf
        return inputs

    def positions(self, inputs: Inputs, output: Tensor) -> Array:
        size = output.size * inputs.calls
        if self.terms * inputs.calls <= EVALUATED_TERMS and size <= EVERY_POSITION:
            return np.arange(size)
        if output.name in inputs.focus:
            return inputs.focus[output.name]
        if (sample := self._samples.get(output.name)) is None:
            return np.arange(size)
        return np.asarray(sample + np.arange(len(sample)) % inputs.calls * output.size)

    def expected(self, inputs: Inputs, output: Tensor, positions: Array | None = None) -> Array:
        if positions is None:
            return self._usual(inputs, output, unrounded=False)
        usual = self._known.get(inputs, {}).get((output.name, False))
        own = self.positions(inputs, output)
        if usual is not None and np.isin(positions, own).all():
            order = own.argsort()
            return np.asarray(usual[order[np.searchsorted(own, positions, sorter=order)]])
        return self.evaluator(self.program, inputs).at(output.name, positions)

    def unrounded(self, inputs: Inputs, output: Tensor) -> Array | None:
        return self._usual(inputs, output, unrounded=True) if self.program.computes else None

    def _usual(
        self, inputs: Inputs, output: Tensor, unrounded: bool, patience: float = math.inf
    ) -> Array:
        known, key = self._known.setdefault(inputs, {}), (output.name, unrounded)
        if key not in known:
            arithmetic = Float64Arithmetic() if unrounded else None
            own = self.evaluator(self.program, inputs, arithmetic)
            own.patience = patience
            known[key] = own.at(output.name, self.positions(inputs, output))
        return known[key]


class Executed(Reference):
    def __init__(self, module: Module, runner: Runner) -> None:
        self._module, self.aims, self.runner = module, Aims.of(module), runner
        self.inputs, self.outputs = module.signature.inputs, module.signature.outputs
        self.terms = int(module.seconds * TERMS_A_SECOND)
        self._known: WeakKeyDictionary[Inputs, dict[str, SharedArray]] = WeakKeyDictionary()

    @property
    def module(self) -> Module:
        return self._module

    def prepare(self, inputs: Inputs) -> None:
        if inputs not in self._known:
            outputs = unwritten(self.outputs, inputs.calls)
            with laid_out(self.module, inputs.arrays | outputs) as arrays:
                self.runner.run(self.module, arrays)
            self._known[inputs] = outputs

    def expected(self, inputs: Inputs, output: Tensor, positions: Array | None = None) -> Array:
        self.prepare(inputs)
        bits = self._known[inputs][output.name].array.reshape(-1)
        return decode(bits if positions is None else bits[positions], output.type)


class Recorded(Executed):
    """The right outputs, from a file. Their kernel runs only to show what rounding explains."""

    is_recorded = True

    def __init__(self, recording: Recording, runner: Runner) -> None:
        super().__init__(recording.kernel, runner)
        self._arrays = recording.arrays

    def prepare(self, inputs: Inputs) -> None:
        if inputs not in self._known:
            self._known[inputs] = {
                each.name: SharedArray.holding(each.type, array[np.newaxis])
                for each, array in zip(self.outputs, self._arrays, strict=True)
            }


def is_large(reference: Reference) -> bool:
    """Whether it is an expression that is evaluated only where asked, since all would take long."""
    return type(reference) is Evaluated and reference.terms > EVALUATED_TERMS
