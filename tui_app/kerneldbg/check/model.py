"""A reference for a deep model that holds its weights, in which one element needs all the rest."""

import time
from collections.abc import MutableMapping

import numpy as np

from kerneldbg.caches import cached_property, recent
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.reference import EVALUATED_TERMS, Evaluated
from kerneldbg.evaluate.arithmetic import Arithmetic, Float64Arithmetic
from kerneldbg.evaluate.arrays import encode, value_dtype
from kerneldbg.evaluate.evaluator import Evaluator, work
from kerneldbg.ir.program import Compute, Constant, Input, Program, Tensor
from kerneldbg.native.shared import Array, SharedArray

# Of all the tensors that are computed, on all the sets of inputs that are remembered.
HELD_BYTES = 1 << 30

Values = dict[str, Array]


def fits_whole(program: Program) -> bool:
    """Whether it is formulas alone, whose values can all be held at once."""
    held = sum(each.size * value_dtype(each.type).itemsize for each in program.computes)
    kinds = all(isinstance(each, Input | Constant | Compute) for each in program.tensors)
    return kinds and held <= HELD_BYTES


def is_deep_model(program: Program) -> bool:
    return program.has_weights and fits_whole(program) and work(program, 1) > EVALUATED_TERMS


class Stepwise(Evaluator):
    """Takes each tensor whole, in order. The caller may put other `values` in a tensor's place."""

    @property
    def values(self) -> Values:
        return self._wholes

    def step(self, tensor: Tensor) -> Array:
        self._deadline = time.monotonic() + self._timeout
        self._wholes.pop(tensor.name, None)
        with np.errstate(all="ignore"):
            if isinstance(tensor, Compute):
                self._wholes[tensor.name] = self._whole(tensor)
            else:
                self._wholes[tensor.name] = self._at(
                    tensor.name, np.arange(self._calls * tensor.size)
                )
        return self._wholes[tensor.name]

    def everything(self) -> Values:
        return {each.name: self.step(each) for each in self.program.computes}

    def _elements(self, tensor: Tensor, positions: Array) -> Array:
        # A bitcast reads a tensor as another type.
        if tensor.name in self._wholes and tensor.type == self.program[tensor.name].type:
            return np.asarray(self._wholes[tensor.name].take(positions))
        return super()._elements(tensor, positions)

    def _bits(self, tensor: Tensor) -> Array:
        if tensor.name in self._wholes:
            return encode(self._wholes[tensor.name], self.program[tensor.name].type)
        return super()._bits(tensor)


class Model(Evaluated):
    """It is evaluated whole, once for each set of inputs, and is never compiled for its outputs."""

    @cached_property
    def _held(self) -> MutableMapping[object, Values]:
        return recent(lambda values: sum(each.nbytes for each in values.values()), HELD_BYTES)

    def stepwise(self, program: Program, bits: Values, own: Arithmetic | None = None) -> Stepwise:
        own, runner = own or Arithmetic(in_order=self.in_order), self.runner
        return Stepwise(program, bits, own, runner.cancel, runner.resources.timeout)

    def values(self, inputs: Inputs) -> Values:
        """Of every tensor that it computes."""
        if (values := self._held.get(inputs)) is None:
            values = self._held[inputs] = self.stepwise(self.program, inputs.bits).everything()
        return values

    def in_doubles(self, inputs: Inputs) -> Values:
        """Its outputs, with no rounding but that which a conversion asks for."""
        if (values := self._held.get((inputs, "f64"))) is None:
            every = self.stepwise(self.program, inputs.bits, Float64Arithmetic()).everything()
            values = self._held[inputs, "f64"] = {n: every[n] for n in self.program.outputs}
        return values

    def baseline(self, inputs: Inputs) -> dict[str, SharedArray]:
        return {each.name: shared(each, self.values(inputs)[each.name]) for each in self.outputs}

    def expected(self, inputs: Inputs, output: Tensor, positions: Array | None = None) -> Array:
        at = self.positions(inputs, output) if positions is None else positions
        return np.asarray(self.values(inputs)[output.name][at])

    def unrounded(self, inputs: Inputs, output: Tensor) -> Array:
        return np.asarray(self.in_doubles(inputs)[output.name][self.positions(inputs, output)])


def shared(tensor: Tensor, values: Array) -> SharedArray:
    return SharedArray.holding(tensor.type, encode(values, tensor.type).reshape(1, *tensor.shape))
