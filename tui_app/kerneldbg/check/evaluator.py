"""A NumPy evaluator of expressions that shares no code with the lowering.

It evaluates only what the chosen positions need, so its cost does not grow with the tensors.
"""

import math
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kerneldbg.check.arithmetic import Arithmetic
from kerneldbg.check.arrays import rounded, value_dtype
from kerneldbg.errors import CancelledError, TooSlowError
from kerneldbg.ir import indexes
from kerneldbg.ir.nodes import Const, Node, Op, Read, Reduce, Var
from kerneldbg.ir.ordering import Sort, View
from kerneldbg.ir.program import Compute, Input, Layout, Program, Tensor
from kerneldbg.native.shared import Array, storage_dtype
from kerneldbg.turns import give_way

# How many terms a reduction takes at once. In a long chain each holds its own, so takes fewer.
CHUNK, SHORT_CHAIN = 1 << 18, 4
# The variable that counts calls of the kernel. No axis can have this name.
CALL = "#"
DEFAULT_TIMEOUT = 120

Scope = Mapping[str, Array]


class Evaluator:
    """`inputs` are stored bits, with a first axis that counts calls."""

    def __init__(
        self,
        program: Program,
        inputs: Mapping[str, Array],
        arithmetic: Arithmetic | None = None,
        cancel: threading.Event | None = None,
        timeout: float | None = None,
    ) -> None:
        self.program, self._inputs, self._cancel = program, inputs, cancel
        self._arithmetic = arithmetic or Arithmetic()
        self._timeout, self._deadline = timeout or DEFAULT_TIMEOUT, math.inf
        self._known: dict[str, tuple[Array, Array]] = {}
        reductions = sum(each.terms > 1 for each in program.computes)
        self._chunk = CHUNK * SHORT_CHAIN // max(reductions, SHORT_CHAIN)

    def at(self, name: str, positions: Array) -> Array:
        """`positions` count elements in row-major order, through all calls."""
        self._deadline = time.monotonic() + self._timeout
        with np.errstate(all="ignore"):
            return self._at(name, positions)

    def _at(self, name: str, positions: Array) -> Array:
        return np.broadcast_to(self._elements(self.program[name], positions), positions.shape)

    def whole(self, name: str, calls: int = 1) -> Array:
        tensor = self.program[name]
        return self.at(name, np.arange(calls * tensor.size)).reshape(calls, *tensor.shape)

    def _elements(self, tensor: Tensor, positions: Array) -> Array:
        if isinstance(tensor, Input):
            bits = self._inputs[tensor.name].reshape(-1)[positions].view(storage_dtype(tensor.type))
            return self._arithmetic.codec.decode(bits, tensor.type)
        if isinstance(tensor, Sort) or (
            isinstance(tensor, Compute) and not isinstance(tensor.body, Read)
        ):
            return self._remembered(tensor, positions)
        return self._compute(tensor, positions)

    def _remembered(self, tensor: Tensor, positions: Array) -> Array:
        """Computes each element once, or a chain of stencils would cost exponential time."""
        known, values = self._known.get(tensor.name, (np.zeros(0, np.int64), None))
        wanted, inverse = np.unique(positions, return_inverse=True)
        missing = wanted[~np.isin(wanted, known, assume_unique=True)]
        if len(missing) or values is None:
            fresh = np.broadcast_to(self._compute(tensor, missing), missing.shape)
            known = np.concatenate([known, missing])
            order = known.argsort(kind="stable")
            joined = fresh if values is None else np.concatenate([values, fresh])
            known, values = known[order], joined[order]
            self._known[tensor.name] = known, values
        where = np.searchsorted(known, wanted)[inverse].reshape(np.shape(positions))
        return np.asarray(values[where])

    def _compute(self, tensor: Tensor, positions: Array) -> Array:
        if isinstance(tensor, Sort):
            return self._sorted(tensor, positions)
        call, *offsets = coordinates(positions, tensor.shape)
        if isinstance(tensor, View):
            base = self.program[tensor.source]
            steps = sum(
                offset * stride for offset, stride in zip(offsets, tensor.strides, strict=True)
            )
            return self._elements(base, call * base.size + tensor.offset + steps)
        if isinstance(tensor, Layout):
            remainder, quotient = np.divmod(offsets[tensor.axis], tensor.block)
            offsets[tensor.axis] = quotient * tensor.factor + remainder
            return self._elements(
                self.program[tensor.source], position(call, offsets, tensor.shape)
            )
        assert isinstance(tensor, Compute)
        scope = {axis.name: at + axis.start for axis, at in zip(tensor.axes, offsets, strict=True)}
        return self._value(tensor.body, scope | {CALL: call})

    def _sorted(self, tensor: Sort, positions: Array) -> Array:
        rows, where = rows_of(tensor, positions)
        keys, *values = (self._at(name, rows) for name in reversed(tensor.operands))
        order = np.argsort(keys, axis=1, kind="stable")
        items = (values or [keys])[0]
        return (order if tensor.gives_indexes else np.take_along_axis(items, order, 1))[where]

    def value(self, node: Node, scope: Scope) -> Array:
        self._deadline = time.monotonic() + self._timeout
        with np.errstate(all="ignore"):
            return self._value(node, scope)

    def _value(self, node: Node, scope: Scope) -> Array:
        give_way()
        match node:
            case Const():
                number = np.array(
                    node.value, np.float64 if node.type.is_float else value_dtype(node.type)
                )
                return rounded(number, node.type)
            case Var():
                return np.asarray(scope[node.name])
            case Read():
                return self._read(node, scope)
            case Op(name="bitcast", args=(Read() as read,)) if read.tensor in self._inputs:
                # Straight from memory, since a NaN's payload would not survive being a value.
                return self._read(replace(read, type=node.type), scope)
            case Reduce():
                return self._reduce(node, scope)
        assert isinstance(node, Op)
        return self._arithmetic.apply(node, [self._value(arg, scope) for arg in node.args])

    def _read(self, read: Read, scope: Scope) -> Array:
        """Whatever lies outside is zero. Whether that is allowed is for `ir.bounds` to say."""
        tensor = self.program[read.tensor]
        if tensor.type != read.type:
            tensor = replace(tensor, type=read.type)
        offsets, inside = locate(read, tensor, scope)
        if tensor.size == 0:
            return np.zeros((), value_dtype(read.type))
        value = self._elements(tensor, position(scope[CALL], offsets, tensor.shape))
        return value if np.all(inside) else np.where(inside, value, value.dtype.type(0))

    def _reduce(self, node: Reduce, scope: Scope) -> Array:
        shape = np.broadcast_shapes(*map(np.shape, scope.values()))
        flat = {
            name: np.broadcast_to(values, shape).reshape(-1, 1) for name, values in scope.items()
        }
        count = math.prod(shape)
        columns = max(min(node.terms, self._chunk), 1)
        rows = self._chunk // columns
        results = []
        for row in range(0, max(count, 1), rows):
            outer = {name: values[row : row + rows] for name, values in flat.items()}
            height = len(outer[CALL])
            total = np.broadcast_to(self._value(node.identity, {}), (height,))
            for column in range(0, node.terms, columns):
                self._require_time()
                numbers = np.arange(column, min(column + columns, node.terms))
                _, *offsets = coordinates(numbers, [axis.extent for axis in node.axes])
                inner = {
                    axis.name: at + axis.start for axis, at in zip(node.axes, offsets, strict=True)
                }
                terms = np.broadcast_to(
                    self._value(node.body, outer | inner), (height, len(numbers))
                )
                total = self._arithmetic.accumulate(node, total, terms)
            results.append(total)
        return np.concatenate(results).reshape(shape)

    def _require_time(self) -> None:
        if self._cancel and self._cancel.is_set():
            raise CancelledError("cancelled")
        if time.monotonic() > self._deadline:
            raise TooSlowError(
                f"timed out: still evaluating it after {self._timeout:.3g} s (--timeout)"
            )


def locate(read: Read, tensor: Tensor, scope: Scope) -> tuple[list[Array], Array]:
    """The offsets of the nearest element to each one read, and whether it is that one."""
    offsets, inside = [], np.ones((), bool)
    for index, axis in zip(read.indexes, tensor.axes, strict=True):
        offset = np.asarray(indexes.evaluate(index, scope) - axis.start)
        if offset.size and (offset.min() < 0 or offset.max() >= axis.extent):
            inside = inside & (offset >= 0) & (offset < axis.extent)
            offset = offset.clip(0, axis.extent - 1)
        offsets.append(offset)
    return offsets, inside


def rows_of(tensor: Sort, positions: Array) -> tuple[Array, tuple[Array, Array]]:
    """The positions of each row that holds one of `positions`, and where those are among them."""
    axis = tensor.axis or 0
    length, stride = tensor.shape[axis], math.prod(tensor.shape[axis + 1 :])
    column = positions // max(stride, 1) % max(length, 1)
    starts, row = np.unique(positions - column * stride, return_inverse=True)
    return starts[:, np.newaxis] + stride * np.arange(length), (row, column)


def coordinates(positions: Array, shape: Sequence[int]) -> list[Array]:
    """The call, then the offset on each axis."""
    offsets = []
    for extent in reversed(shape):
        positions, offset = np.divmod(positions, max(extent, 1))
        offsets.append(offset)
    return [positions, *reversed(offsets)]


def position(call: Array | int, offsets: Sequence[Array | int], shape: Sequence[int]) -> Array:
    total = call
    for offset, extent in zip(offsets, shape, strict=True):
        total = total * extent + offset
    return np.asarray(total)


def work(program: Program, elements: int | None = None) -> int:
    """At most how many terms it takes to evaluate so many elements of each output, or all."""
    demand = {
        tensor.name: tensor.size if elements is None else elements for tensor in program.results
    }
    total = 0
    for tensor in reversed(program.definitions):
        count = demand.get(tensor.name, 0)
        if isinstance(tensor, Compute) and not isinstance(tensor.body, Read):
            count = min(count, tensor.size) * tensor.terms
        elif isinstance(tensor, Sort):
            count = min(count * tensor.shape[tensor.axis or 0], tensor.size)
        total += count
        for name in tensor.operands:
            demand[name] = demand.get(name, 0) + count
    return total
