"""A NumPy evaluator of expressions that shares no code with the lowering.

It evaluates only what the chosen positions need, so its cost does not grow with the tensors. Once
they need much of a tensor, it takes all of it at once, which is faster.
"""

import contextlib
import math
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np

from kerneldbg.errors import CancelledError, TooSlowError
from kerneldbg.evaluate.arithmetic import Arithmetic
from kerneldbg.evaluate.arrays import encode, rounded, value_dtype
from kerneldbg.evaluate.calls import executed, looped, switched
from kerneldbg.evaluate.contraction import contracted
from kerneldbg.evaluate.grids import Grid
from kerneldbg.evaluate.positions import Scope, coordinates, locate, position, rows_of
from kerneldbg.ir.callees import Case, Compiled, While
from kerneldbg.ir.nodes import REDUCTIONS, Axis, Const, Node, Op, Read, Reduce, Var, variables
from kerneldbg.ir.ordering import Sort, View
from kerneldbg.ir.program import Call, Compute, Constant, Input, Layout, Program, Tensor
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array, storage_dtype

# How many terms a reduction takes at once. In a long chain each holds its own, so takes fewer.
CHUNK, SHORT_CHAIN = 1 << 18, 4
# How many elements of a factor a contraction takes at once, and the fewest totals that repay it.
MATRIX, FEWEST_TOTALS = 1 << 22, 512
# A tensor is taken whole once one in so many of its elements is needed.
EAGERNESS = 8
# The variable that counts calls of the kernel. No axis can have this name.
CALL = "#"
DEFAULT_TIMEOUT = 120


class Evaluator:
    """`inputs` are stored bits, with a first axis that counts calls."""

    # Whether it may compute elements that were not asked for.
    eager = True
    # How many more trips a loop may make than its condition suggests.
    patience = math.inf

    def __init__(
        self,
        program: Program,
        inputs: Mapping[str, Array],
        arithmetic: Arithmetic | None = None,
        cancel: threading.Event | None = None,
        timeout: float | None = None,
        runner: Runner | None = None,
    ) -> None:
        self.program, self._inputs, self._cancel = program, inputs, cancel
        self._arithmetic = arithmetic or Arithmetic()
        self._timeout, self._deadline = timeout or DEFAULT_TIMEOUT, math.inf
        self._known: dict[str, tuple[Array, Array]] = {}
        self._runner, self._calls = runner, max(map(len, inputs.values()), default=1)
        self._wholes: dict[str, Array] = {}
        self._results: dict[object, list[Array]] = {}
        reductions = sum(each.terms > 1 for each in program.computes)
        self._chunk = CHUNK * SHORT_CHAIN // max(reductions, SHORT_CHAIN)

    @classmethod
    def under(
        cls, runner: Runner, program: Program, inputs: Mapping[str, Array], arithmetic: Arithmetic
    ) -> Self:
        """It stops when `runner` is cancelled or out of time, and has it run any compiled code."""
        return cls(program, inputs, arithmetic, runner.cancel, runner.resources.timeout, runner)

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
        if isinstance(tensor, Input | Constant | Call):
            mode: Literal["wrap", "raise"] = "wrap" if isinstance(tensor, Constant) else "raise"
            bits = self._bits(tensor).reshape(-1).take(positions, mode=mode)
            return self._arithmetic.codec.decode(bits.view(storage_dtype(tensor.type)), tensor.type)
        if isinstance(tensor, Sort) or (
            isinstance(tensor, Compute) and not isinstance(tensor.body, Read)
        ):
            return self._remembered(tensor, positions)
        return self._compute(tensor, positions)

    def _bits(self, tensor: Tensor) -> Array:
        """Of all of it, through all calls. A constant has them just once."""
        if isinstance(tensor, Input):
            return self._inputs[tensor.name]
        if isinstance(tensor, Constant):
            return tensor.array
        if isinstance(tensor, Call):
            if (site := tensor.site) not in self._results:
                self._results[site] = self._called(tensor)
            return self._results[site][tensor.result]
        return encode(self._at(tensor.name, np.arange(self._calls * tensor.size)), tensor.type)

    def _stored(self, names: Sequence[str]) -> list[Array]:
        stored = []
        for tensor in (self.program[name] for name in names):
            bits = self._bits(tensor).view(storage_dtype(tensor.type))
            calls = 1 if isinstance(tensor, Constant) else self._calls
            shaped = bits.reshape(calls, *tensor.shape)
            stored.append(np.broadcast_to(shaped, (self._calls, *tensor.shape)))
        return stored

    def _called(self, call: Call) -> list[Array]:
        arguments = self._stored(call.arguments)
        if isinstance(call.callee, While):
            return looped(call.callee, arguments, self._calls, self._outputs, self.patience)
        if isinstance(call.callee, Case):
            return switched(call.callee, arguments, self._calls, self._outputs)
        assert isinstance(call.callee, Compiled)
        with contextlib.closing(Runner()) as spare:
            return executed(call.callee, arguments, self._calls, self._runner or spare)

    def _outputs(self, program: Program, arguments: Sequence[Array], calls: int) -> list[Array]:
        self._require_time()
        inputs = {each.name: bits for each, bits in zip(program.inputs, arguments, strict=True)}
        limits = self._cancel, self._timeout, self._runner
        inner = Evaluator(program, inputs, self._arithmetic, *limits)
        inner._deadline, inner._calls, inner.patience = self._deadline, calls, self.patience
        return inner._stored(program.outputs)

    def _whole(self, tensor: Compute) -> Array:
        """Each variable has an axis of its own, so that nothing is worked out more than once."""
        self._require_time()
        grid = Grid([Axis(CALL, 0, self._calls), *tensor.axes])
        return np.broadcast_to(self._value(tensor.body, grid), grid.shape).reshape(-1)

    def _all(self, tensor: Tensor) -> Array:
        """Its values, through all calls. A constant has them just once."""
        if isinstance(tensor, Input | Constant | Call):
            bits = self._bits(tensor).view(storage_dtype(tensor.type))
            return self._arithmetic.codec.decode(bits, tensor.type)
        if tensor.name in self._wholes:
            return self._wholes[tensor.name]
        return self._at(tensor.name, np.arange(self._calls * tensor.size))

    def _remembered(self, tensor: Tensor, positions: Array) -> Array:
        """Computes each element once, or a chain of stencils would cost exponential time."""
        known, values = self._known.get(tensor.name, (np.zeros(0, np.int64), None))
        is_much = 0 < self._calls * tensor.size <= EAGERNESS * (len(known) + np.size(positions))
        if (
            is_much
            and self.eager
            and isinstance(tensor, Compute)
            and tensor.name not in self._wholes
        ):
            self._wholes[tensor.name] = self._whole(tensor)
        if tensor.name in self._wholes:
            # With no inputs, every call gives the same.
            return np.asarray(self._wholes[tensor.name].take(positions, mode="wrap"))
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
            case Op(name="bitcast", args=(Read() as read,)) if (
                not node.type.is_sub_byte
                and isinstance(self.program[read.tensor], Input | Constant | Call)
            ):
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
        elif isinstance(scope, Grid) and tensor.size and read.type.decode(0) == 0:
            view = scope.view(read, tensor, lambda: self._all(tensor))
            if view is not None:
                return view
        offsets, inside = locate(read, tensor, scope, self._value)
        zero = np.array(read.type.decode(0), value_dtype(read.type))
        if tensor.size == 0:
            return zero
        call = 0 if isinstance(tensor, Constant) else scope[CALL]
        value = self._elements(tensor, position(call, offsets, tensor.shape))
        return value if np.all(inside) else np.where(inside, value, zero.astype(value.dtype))

    def _contracted(self, node: Reduce, scope: Scope) -> Array | None:
        """A sum of products whose factors each serve many of the totals."""
        product, dtype = node.body, self._arithmetic.accumulator(node.type)
        is_product = isinstance(product, Op) and product.name == "mul"
        if node.kind != "sum" or not is_product or dtype is None or not node.terms:
            return None
        used = [{CALL, *variables(each)} & scope.keys() for each in product.children]
        shapes = [np.broadcast_shapes(*(np.shape(scope[name]) for name in own)) for own in used]
        shape, largest = np.broadcast_shapes(*shapes), max(map(math.prod, shapes))
        if math.prod(shape) < max(FEWEST_TOTALS, 2 * largest):
            return None
        total, step = np.zeros(shape, dtype), max(MATRIX // largest, 1)
        grid = Grid([*scope.axes, *node.axes]) if isinstance(scope, Grid) else None
        for first in range(0, node.terms, step):
            self._require_time()
            count = min(step, node.terms - first)
            factors = []
            for factor, names, own in zip(product.children, used, shapes, strict=True):
                padded = *(1,) * (len(shape) - len(own)), *own, count
                if grid and count == node.terms:
                    spread = *padded[:-1], *grid.shape[len(shape) :]
                    values = np.broadcast_to(self._value(factor, grid), spread).reshape(padded)
                else:
                    outer = {name: np.expand_dims(scope[name], -1) for name in names}
                    values = self._value(factor, outer | _terms(node, first, count))
                factors.append(np.broadcast_to(values.astype(dtype, copy=False), padded))
            total = contracted(total, factors[0], factors[1], self._arithmetic.in_order)
        return total if dtype == np.float64 else total.astype(value_dtype(node.type))

    def _windowed(self, node: Reduce, grid: Grid) -> Array | None:
        """Many totals of few terms, as in pooling, which all take one term at a time."""
        count, is_plain = math.prod(grid.shape), self._arithmetic.accumulator(node.type) is not None
        is_few = node.terms * FEWEST_TOTALS <= count and count * node.terms <= MATRIX
        if not (is_plain and is_few and node.type.is_float and not node.type.is_narrow):
            return None
        self._require_time()
        inner = Grid([*grid.axes, *node.axes])
        terms = np.broadcast_to(self._value(node.body, inner), inner.shape)
        total, step = self._value(node.identity, {}), Op(node.type, REDUCTIONS[node.kind], ())
        for at in np.ndindex(inner.shape[len(grid.shape) :]):
            total = self._arithmetic.apply(step, [total, terms[..., *at]])
        return total

    def _reduce(self, node: Reduce, scope: Scope) -> Array:
        if (totals := self._contracted(node, scope)) is not None:
            return totals
        if isinstance(scope, Grid) and (totals := self._windowed(node, scope)) is not None:
            return totals
        # Along a variable that it does not use, every total is the same.
        scope = {name: scope[name] for name in {CALL, *variables(node)} & scope.keys()}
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
                width = min(columns, node.terms - column)
                values = self._value(node.body, outer | _terms(node, column, width))
                terms = np.broadcast_to(values, (height, width))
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


def _terms(node: Reduce, first: int, count: int) -> dict[str, Array]:
    """The values of its variables in so many terms."""
    _, *offsets = coordinates(np.arange(first, first + count), [axis.extent for axis in node.axes])
    return {axis.name: at + axis.start for axis, at in zip(node.axes, offsets, strict=True)}
