"""Reads one stage. Nested stages become tensors S1, S2, ..., since their scope is closed."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kerneldbg.errors import InputError
from kerneldbg.formats.einnet import routines, schema
from kerneldbg.formats.einnet.schema import NodeError, lookup, member, members
from kerneldbg.ir.admission import admit_axes, admit_size
from kerneldbg.ir.names import Names, identifier
from kerneldbg.ir.nodes import Axis, Const, Node, Read, Reduce, Var, cast, index, op
from kerneldbg.ir.numbers import F32, INDEX
from kerneldbg.ir.program import Compute, Input, Layout, Program, Routine, Tensor, axes_of

# The axes of the transposed variants of a Matmul, whose `expr` exists only to change a hash.
DUMMY_AXES = {"transA", "transB", "swapAB"}

Scope = dict[str, Var]


class StageReader:
    """A `__DLT` comes out as a Layout of factor 1, for `layouts` to settle."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document
        self._tensors: dict[str, Tensor] = {}
        self._by_id: dict[str, Tensor] = {}
        self._stages: dict[tuple[tuple[Axis, ...], Node], Tensor] = {}
        self._open: list[str] = []
        self._count = 0
        nodes = [node for node in document.values() if isinstance(node, dict)]
        self._names = Names(
            identifier(str(n.get("name"))) for n in nodes if n.get("type") == schema.TENSOR
        )
        self._spellings: dict[str, str] = {}
        self.findings: list[str] = []

    def read(self) -> Program:
        if not isinstance(self._document.get("0"), dict):
            raise InputError("node 0, the root, is missing or is no object")
        root = self._operand("0", "out")
        if "nnetInputs" in self._document:
            for key in members(self._document, "nnetInputs", str):
                self._operand(key)
        tensors = sorted(self._tensors.values(), key=lambda tensor: not isinstance(tensor, Input))
        return Program(tuple(tensors), (root.name,))

    @contextlib.contextmanager
    def _node(self, key: str) -> Iterator[dict[str, Any]]:
        """Errors raised inside are put down to this node."""
        if not isinstance(self._document.get(key), dict):
            fault = "is no object" if key in self._document else "is missing"
            raise InputError(f"it refers to node {key}, which {fault}")
        if key in self._open:
            cycle = " -> ".join([*self._open[self._open.index(key) :], key])
            raise NodeError(f"node {key}: it contains itself, in the cycle {cycle}")
        self._open.append(key)
        self._count += 1
        try:
            admit_size(self._count, len(self._open), len(self._tensors))
            yield self._document[key]
        except NodeError:
            raise
        except InputError as error:
            raise NodeError(f"node {key}: {error}") from None
        self._open.pop()

    def _operand(self, key: str, name: str = "") -> Tensor:
        if key not in self._by_id:
            with self._node(key) as node:
                kind = member(node, "type", int)
                if kind not in (schema.TENSOR, schema.RANGE):
                    raise InputError(f"expected a Tensor (4) or a RangeOp (2), not type {kind}")
                self._by_id[key] = (
                    self._tensor(node) if kind == schema.TENSOR else self._stage(node, name)
                )
        return self._by_id[key]

    def _stage(self, node: dict[str, Any], name: str) -> Tensor:
        formula = self._formula(node)
        if formula not in self._stages:
            name = self._names.fresh(name) if name else self._names.numbered("S")
            self._stages[formula] = self._tensors[name] = Compute(name, F32, *formula)
        return self._stages[formula]

    def _formula(self, node: dict[str, Any]) -> tuple[tuple[Axis, ...], Node]:
        scope: Scope = {}
        axes, summed = (_axes(node, key, scope) for key in ("loopVarRanges", "sumVarRanges"))
        body = _data(self._value(member(node, "summand", str), scope))
        return axes, Reduce(F32, "sum", summed, body) if summed else body

    def _tensor(self, node: dict[str, Any]) -> Tensor:
        spelling = member(node, "name", str)
        name, axes = identifier(spelling), axes_of(members(node, "shape", int))
        admit_axes(axes)
        if self._spellings.setdefault(name, spelling) != spelling:
            raise InputError(
                f"the tensor names {spelling!r} and {self._spellings[name]!r} are too alike"
            )
        tensor: Tensor = Input(name, F32, axes)
        if (source := member(node, "source", str)) != schema.NONE:
            with self._node(source) as routine:
                tensor = self._produced(tensor, routine)
        if self._tensors.setdefault(name, tensor) != tensor:
            raise InputError(f"tensor {name} stands here with another shape or source than before")
        return tensor

    def _produced(self, result: Tensor, node: dict[str, Any]) -> Tensor:
        kind = lookup(node, "type", schema.ROUTINES)
        operands = [self._operand(key) for key in members(node, "inputs", str)]
        written = self._written(result, member(node, "expr", str), operands)
        if kind == "ElementWise":
            if not written:
                raise InputError("an ElementWise routine needs an 'expr'")
            return (
                replace(written, routine=Routine(kind)) if isinstance(written, Compute) else written
            )
        numbers = (
            int(each) if isinstance(each, bool) else each for each in member(node, "args", list)
        )
        routine = Routine(
            kind, tuple(schema.expect(each, int, "each item of 'args'") for each in numbers)
        )
        called = routines.definition(routine, result, operands)
        if not isinstance(written, Compute):
            return called
        if (finding := routines.disagreement(written, called)) and finding not in self.findings:
            self.findings.append(finding)
        return replace(written, routine=routine)

    def _written(self, result: Tensor, key: str, operands: list[Tensor]) -> Tensor | None:
        """What a routine's `expr` says, if it says anything."""
        if key == schema.NONE:
            return None
        written: Tensor
        with self._node(key) as node:
            if node.get("name") == schema.LAYOUT_PLACEHOLDER:
                if len(operands) != 1 or operands[0].shape != result.shape or not result.shape:
                    raise InputError("a __DLT needs one input, of the shape of its result")
                return Layout(result.name, F32, result.axes, operands[0].name, 0, 1)
            if member(node, "type", int) == schema.TENSOR:
                copied = self._tensor(node)
                written = Compute(result.name, F32, copied.axes, copied.element)
            elif DUMMY_AXES & member(node, "loopVarRanges", dict).keys():
                return None
            else:
                written = Compute(result.name, F32, *self._formula(node))
            if written.shape != result.shape or any(axis.start for axis in written.axes):
                raise InputError(
                    f"its ranges should run from 0 to {result.name}'s shape, {list(result.shape)}"
                )
        return written

    def _value(self, key: str, scope: Scope) -> Node:
        """Integer arithmetic stays an index until it meets data."""
        with self._node(key) as node:
            kind = member(node, "type", int)
            if kind == schema.CONSTANT:
                return index(member(node, "val", int))
            if kind == schema.VARIABLE:
                if (name := member(node, "name", str)) not in scope:
                    raise InputError(
                        f"variable {name!r} is not one of its stage's: {', '.join(scope)}"
                    )
                return scope[name]
            if kind == schema.BINARY:
                left, right = (
                    self._value(member(node, side, str), scope) for side in ("lhs", "rhs")
                )
                return _binary(lookup(node, "opType", schema.OPERATIONS), left, right)
            if kind == schema.FUNCTION:
                argument = _data(self._value(member(node, "object", str), scope))
                return op(lookup(node, "funcType", schema.FUNCTIONS), argument)
            if kind == schema.SUBSCRIPT:
                return self._read(node, scope)
            raise InputError(f"expected a value, not a node of type {kind}")

    def _read(self, node: dict[str, Any], scope: Scope) -> Read:
        key = member(node, "object", str)
        tensor = self._operand(key)
        indexes = tuple(self._value(each, scope) for each in members(node, "indexes", str))
        if len(indexes) != len(tensor.axes):
            raise InputError(
                f"{tensor.name} has {len(tensor.axes)} axes, but gets {len(indexes)} indexes"
            )
        if any(each.type != INDEX for each in indexes):
            raise InputError(f"an index of {tensor.name} depends on tensor data")
        with self._node(key) as source:
            padding = members(source, "paddings", int) if "paddings" in source else []
            if len(padding) not in (0, len(indexes)) or min(padding, default=0) < 0:
                raise InputError(f"'paddings' should be {len(indexes)} numbers, none negative")
        return Read(F32, tensor.name, indexes, tuple(padding))


def _axes(node: dict[str, Any], key: str, scope: Scope) -> tuple[Axis, ...]:
    axes = []
    names = Names(var.name for var in scope.values())
    ranges = member(node, key, dict) if key in node else {}
    for name in ranges:
        if len(ends := members(ranges, name, int)) != 2:
            raise InputError(f"the range of {name!r} should be two numbers")
        if name in scope:
            raise InputError(f"{name!r} is both a loop variable and a sum variable")
        axes.append(Axis(names.fresh(name), *ends))
        scope[name] = axes[-1].var
    admit_axes(axes)
    return tuple(axes)


def _data(value: Node) -> Node:
    return Const(F32, value.value) if isinstance(value, Const) else cast(value, F32)


def _binary(name: str, left: Node, right: Node) -> Node:
    if F32 in (left.type, right.type):
        if name == "mod":
            raise InputError("it takes a remainder of tensor data")
        return op(name, _data(left), _data(right))
    if name in ("div", "mod"):
        if isinstance(right, Const) and right.value <= 0:
            raise InputError(
                f"it divides an index by {right.value}, and a divisor must be positive"
            )
        return left // right if name == "div" else left % right
    if name == "add" and isinstance(right, Const) and right.value < 0:
        return left - -right.value
    return op(name, left, right)
