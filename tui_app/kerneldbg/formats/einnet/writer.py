"""Writes a stage as `.expr`. A layout is spelled out, since `__DLT` would lose it."""

import itertools
import json
from dataclasses import replace
from typing import Any

from kerneldbg.errors import InputError
from kerneldbg.formats.einnet import schema
from kerneldbg.ir.nodes import Axis, Const, Node, Op, Read, Reduce, Var, reads
from kerneldbg.ir.notation import spell
from kerneldbg.ir.numbers import F32, INDEX
from kerneldbg.ir.program import Compute, Input, Layout, Program, Routine, Tensor

_OPERATIONS = {name: number for number, name in schema.OPERATIONS.items()} | {"floordiv": 3}
_FUNCTIONS = {name: number for number, name in schema.FUNCTIONS.items()}
_ROUTINES = {name: number for number, name in schema.ROUTINES.items()}


def write(program: Program, depth: int, name: str, note: str = "") -> str:
    if len(program.outputs) != 1:
        raise InputError(".expr cannot hold a stage with several outputs")
    writer = _Writer(program)
    writer.operand(program.results[0], ())
    header: dict[str, Any] = {"Version": 1, "Msg": f"=== Depth {depth} {name}: {note}"}
    # An input that nothing reads is still part of the kernel's interface.
    named = {node["name"] for node in writer.nodes.values() if node["type"] == schema.TENSOR}
    if unread := [each for each in program.inputs if each.name not in named]:
        header["nnetInputs"] = [writer.operand(each, ()) for each in unread]
    rows = (
        f"  {json.dumps(key)}: {json.dumps(node)}" for key, node in (header | writer.nodes).items()
    )
    return "{\n" + ",\n".join(rows) + "\n}\n"


def _ranges(axes: tuple[Axis, ...]) -> dict[str, list[int]]:
    return {axis.name: [axis.start, axis.stop] for axis in axes}


class _Writer:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._ids = map(str, itertools.count())
        self._written: dict[tuple[str, tuple[int, ...]], str] = {}
        self.nodes: dict[str, Any] = {}

    def _new(self, kind: int, **fields: Any) -> tuple[str, dict[str, Any]]:
        """A node takes its id before its children do, so that the root is 0."""
        key = next(self._ids)
        self.nodes[key] = {"type": kind, **fields}
        return key, self.nodes[key]

    def operand(self, tensor: Tensor, padding: tuple[int, ...]) -> str:
        if (tensor.name, padding) not in self._written:
            self._written[tensor.name, padding] = self._operand(
                tensor, list(padding or [0] * len(tensor.axes))
            )
        return self._written[tensor.name, padding]

    def _operand(self, tensor: Tensor, paddings: list[int]) -> str:
        formula = tensor.spelled()
        if tensor.type != F32 or not isinstance(formula, Compute | Input):
            raise InputError(f".expr cannot hold {tensor.name}: it has only formulas over f32")
        if isinstance(tensor, Layout) and isinstance(formula, Compute):
            formula = replace(formula, routine=Routine("ElementWise"))
        if isinstance(formula, Compute) and (
            not formula.routine or any(a.start for a in formula.axes)
        ):
            return self._stage(formula, paddings)
        key, node = self._new(
            schema.TENSOR, name=tensor.name, shape=tensor.shape, paddings=paddings
        )
        node["source"] = self._routine(formula) if isinstance(formula, Compute) else schema.NONE
        return key

    def _routine(self, tensor: Compute) -> str:
        assert tensor.routine
        kind, args = tensor.routine.kind, tensor.routine.args
        key, node = self._new(_ROUTINES[kind])
        node["inputs"] = [self.operand(each, ()) for each in self._named_operands(tensor)]
        node["expr"] = self._stage(tensor, [0] * len(tensor.axes))
        if kind == "ElementWise":
            node["outputShape"] = tensor.shape
        else:
            node["args"] = [*args[:4], *map(bool, args[4:])] if kind == "Matmul" else args
        return key

    def _named_operands(self, tensor: Tensor) -> list[Tensor]:
        """The tensors that it reads, looking through nested stages."""
        found: dict[str, Tensor] = {}
        for operand in map(self._program.__getitem__, tensor.operands):
            nested = isinstance(operand, Compute) and not operand.routine
            found |= {
                each.name: each for each in (self._named_operands(operand) if nested else [operand])
            }
        return list(found.values())

    def _stage(self, tensor: Compute, paddings: list[int]) -> str:
        key, node = self._new(schema.RANGE, paddings=paddings, loopVarRanges=_ranges(tensor.axes))
        body = tensor.body
        if isinstance(body, Reduce) and body.kind == "sum":
            node["sumVarRanges"], body = _ranges(body.axes), body.body
        node["summand"] = self._value(body)
        return key

    def _value(self, value: Node) -> str:
        match value:
            case Const(value=number) if abs(number) < 1 << 31 and number == int(number):
                return self._new(schema.CONSTANT, val=int(number))[0]
            case Var():
                return self._new(schema.VARIABLE, name=value.name)[0]
            case Read():
                key, node = self._new(schema.SUBSCRIPT, subExprsNum=len(value.indexes))
                node["object"] = self.operand(self._program[value.tensor], value.padding)
                node["indexes"] = [self._value(each) for each in value.indexes]
            case Op(name="cast", args=(inner,)) if inner.type == INDEX and value.type == F32:
                return self._value(inner)
            case Op(name="neg", args=(inner,)):
                return self._value(-1 * inner)
            case Op(name=name, args=(left, right)) if name in _OPERATIONS and _keeps_meaning(value):
                key, node = self._new(schema.BINARY, opType=_OPERATIONS[name])
                node["lhs"], node["rhs"] = self._value(left), self._value(right)
            case Op(name=name, args=(inner,)) if name in _FUNCTIONS:
                key, node = self._new(schema.FUNCTION, funcType=_FUNCTIONS[name])
                node["object"] = self._value(inner)
            case _:
                raise InputError(f".expr cannot hold {spell(value)}")
        return key


def _keeps_meaning(value: Op) -> bool:
    """A division with no tensor in it would be read back as a division of integers."""
    return value.name != "div" or bool(reads(value))
