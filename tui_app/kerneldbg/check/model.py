"""A reference for a deep model, in which one element needs all the rest."""

import hashlib
import itertools
import time
import weakref
from collections.abc import Mapping, MutableMapping
from dataclasses import replace
from typing import Any

import numpy as np

from kerneldbg.caches import cached_property, recent
from kerneldbg.check.formulas import form_of, padded_apart
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.reference import Evaluated
from kerneldbg.evaluate.arithmetic import Arithmetic, Float64Arithmetic
from kerneldbg.evaluate.arrays import encode, value_dtype
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.evaluate.work import EVALUATED_TERMS, work
from kerneldbg.ir.program import Compute, Constant, Input, Program, Tensor
from kerneldbg.native.shared import Array, SharedArray

# Of all the tensors that are computed, on all the sets of inputs that are remembered.
HELD_BYTES = 1 << 30
# Of the values that only stages have, and how many formulas are remembered with their results.
STAGES_BYTES, RESULTS = 128 << 20, 1 << 15

Values = dict[str, Array]


def fits_whole(program: Program) -> bool:
    """Whether it is formulas alone, whose values can all be held at once."""
    held = sum(each.size * value_dtype(each.type).itemsize for each in program.computes)
    kinds = all(isinstance(each, Input | Constant | Compute) for each in program.tensors)
    return kinds and held <= HELD_BYTES


def is_deep_model(program: Program) -> bool:
    return fits_whole(program) and work(program, 1) > EVALUATED_TERMS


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


class Contents:
    """Gives equal values one array, and knows which of them each formula made of which."""

    def __init__(self) -> None:
        self.results: MutableMapping[object, bytes] = recent(lambda _: 1, RESULTS)
        self._arrays: weakref.WeakValueDictionary[bytes, Array] = weakref.WeakValueDictionary()
        self._kept: MutableMapping[bytes, Array] = recent(lambda each: each.nbytes, STAGES_BYTES)
        self._digests: dict[int, bytes] = {}

    def digest(self, array: Array) -> bytes:
        if (key := id(array)) not in self._digests:
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            self._digests[key] = hashlib.sha256(data.data).digest() + array.dtype.str.encode()
            weakref.finalize(array, self._digests.pop, key, None)
        return self._digests[key]

    def find(self, key: object) -> Array | None:
        digest = self.results.get(key, b"")
        return self._kept[digest] if digest in self._kept else self._arrays.get(digest)

    def add(self, key: object, array: Array, keep: bool) -> Array:
        """One that is not kept lasts for as long as the reference holds it."""
        digest = self.results[key] = self.digest(array)
        if (first := self._arrays.setdefault(digest, array)) is array and keep:
            self._kept[digest] = array
        return first


class Recalled(Stepwise):
    """Computes only what no stage has: a formula counts by its form, and an operand by value."""

    def __init__(
        self, contents: Contents, inputs: Mapping[str, SharedArray], keep: bool, *args: Any
    ) -> None:
        super().__init__(*args)
        self._contents, self._arrays, self._keep = contents, inputs, keep
        self._given = self.program
        steps = (padded_apart(e) if isinstance(e, Compute) else [e] for e in self.program.tensors)
        self.program = replace(self.program, tensors=tuple(itertools.chain(*steps)))

    def everything(self) -> Values:
        return {each.name: self.step(each) for each in self._given.computes}

    def step(self, tensor: Tensor) -> Array:
        assert isinstance(tensor, Compute)
        return [self._recalled(self.program[each.name]) for each in padded_apart(tensor)][-1]

    def _recalled(self, tensor: Tensor) -> Array:
        assert isinstance(tensor, Compute)
        key = form_of(self.program, tensor), *map(self._content, tensor.operands)
        if (values := self._contents.find(key)) is None:
            values = self._contents.add(key, super().step(tensor), self._keep)
        self._wholes[tensor.name] = values
        return values

    def _content(self, name: str) -> object:
        tensor = self.program[name]
        if isinstance(tensor, Input):
            return self._arrays[name].key
        is_stored = isinstance(tensor, Constant)
        held = self._bits(tensor) if is_stored else self._wholes[name]
        return self._contents.digest(held), tensor.type, is_stored


class Model(Evaluated):
    """It is evaluated whole, once for each set of inputs, and is never compiled for its outputs."""

    @cached_property
    def _held(self) -> MutableMapping[object, Values]:
        return recent(lambda values: sum(each.nbytes for each in values.values()), HELD_BYTES)

    @cached_property
    def contents(self) -> Contents:
        return Contents()

    def stepwise(self, program: Program, inputs: Mapping[str, SharedArray]) -> Stepwise:
        bits = {name: each.array for name, each in inputs.items()}
        own = Arithmetic(in_order=self.in_order)
        limits = self.runner.cancel, self.runner.resources.timeout
        keep = program is not self.program
        return Recalled(self.contents, inputs, keep, program, bits, own, *limits)

    def values(self, inputs: Inputs) -> Values:
        """Of every tensor that it computes."""
        if (values := self._held.get(key := weakref.ref(inputs))) is None:
            values = self._held[key] = self.stepwise(self.program, inputs.arrays).everything()
            weakref.finalize(inputs, self._held.pop, key, None)
        return values

    def in_doubles(self, inputs: Inputs) -> Values:
        """Its outputs, with no rounding but that which a conversion asks for."""
        if (values := self._held.get(key := (weakref.ref(inputs), "f64"))) is None:
            own = Stepwise.under(self.runner, self.program, inputs.bits, Float64Arithmetic())
            every = own.everything()
            values = self._held[key] = {name: every[name] for name in self.program.outputs}
        return values

    def baseline(self, inputs: Inputs) -> dict[str, SharedArray]:
        return {each.name: shared(each, self.values(inputs)[each.name]) for each in self.outputs}

    def expected(self, inputs: Inputs, output: Tensor, positions: Array | None = None) -> Array:
        at = self.positions(inputs, output) if positions is None else positions
        return np.asarray(self.values(inputs)[output.name][at])

    def unrounded(self, inputs: Inputs, output: Tensor) -> Array:
        return np.asarray(self.in_doubles(inputs)[output.name][self.positions(inputs, output)])


def shared(tensor: Tensor, values: Array, calls: int = 1) -> SharedArray:
    return SharedArray.holding(
        tensor.type, encode(values, tensor.type).reshape(calls, *tensor.shape)
    )
