"""Evaluation that costs what a step changed: a tensor is known by its formula and its operands."""

import hashlib
from collections.abc import MutableMapping
from typing import Any

from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.ir.program import Call, Compute, Constant, Input, Tensor
from kerneldbg.native.shared import Array


class Recalling(Evaluator):
    """For a program that is small enough to be evaluated whole.

    An operand counts by its values, so a rewrite that keeps them costs nothing downstream.
    All that share a `memory` must have the same arithmetic.
    """

    def __init__(self, memory: MutableMapping[object, Array], *args: Any) -> None:
        super().__init__(*args)
        self._memory = memory
        self._contents: dict[str, object] = {}

    def _remembered(self, tensor: Tensor, positions: Array) -> Array:
        if isinstance(tensor, Compute):
            self._held(tensor)
        return super()._remembered(tensor, positions)

    def _held(self, tensor: Compute) -> Array:
        if tensor.name not in self._wholes:
            self._wholes[tensor.name] = self._whole(tensor)
        return self._wholes[tensor.name]

    def _whole(self, tensor: Compute) -> Array:
        key = tensor.formula, self._calls, *map(self._content, tensor.operands)
        if (values := self._memory.get(key)) is None:
            values = self._memory[key] = super()._whole(tensor)
        return values

    def _content(self, name: str) -> object:
        if name not in self._contents:
            tensor = self.program[name]
            held = self._held(tensor) if isinstance(tensor, Compute) else self._bits(tensor)
            # A bitcast reads these as they are stored.
            stored = isinstance(tensor, Input | Constant | Call)
            ranges = tuple((axis.start, axis.stop) for axis in tensor.axes)
            digest = hashlib.sha256(held.tobytes()).digest()
            self._contents[name] = digest, tensor.type, ranges, stored
        return self._contents[name]
