"""Finds where `ub.poison` goes, in one run of a copy that computes marks in place of numbers.

Masked loads leave poison all through an unrolled kernel, and a watch takes ten times as long as
this. Poison is a value with every bit set, and each op gives that if any operand has it. Masks and
positions are computed as usual. No input decides them, so the run stands for all inputs.
"""

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from kerneldbg.ir.module import Module
from kerneldbg.ir.nodes import Const, Node, Op, Read, Var, bits_of, cast, op, select
from kerneldbg.ir.numbers import BOOL, INDEX, Format, integer
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.types import Type
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray
from kerneldbg.translate import scalars
from kerneldbg.translate.running.flow import Definition, Flow, reachable
from kerneldbg.translate.running.holes import DIVISIONS
from kerneldbg.translate.running.machine import Machine, Translation
from kerneldbg.translate.running.scope import Scope
from kerneldbg.translate.running.values import Value
from kerneldbg.translate.scalars import format_of

# These keep every bit of each element that they move.
_MOVING = {
    "vector": "broadcast splat extract insert extract_strided_slice insert_strided_slice shuffle "
    "shape_cast transpose interleave deinterleave to_elements from_elements load store maskedload "
    "maskedstore transfer_read transfer_write mask yield",
    "memref": "load store copy dim subview cast reinterpret_cast collapse_shape expand_shape "
    "assume_alignment extract_strided_metadata dealloc",
    "tensor": "extract insert extract_slice insert_slice parallel_insert_slice dim cast "
    "collapse_shape expand_shape",
    "linalg": "generic yield",
    "scf": "for forall if yield",
    "cf": "br cond_br",
    "func": "return",
}
MOVES = {f"{dialect}.{name}" for dialect, names in _MOVING.items() for name in names.split()}
_SUMS = {f"vector.{e}" for e in ("fma", "contract", "outerproduct", "reduction", "multi_reduction")}


@dataclass(frozen=True)
class Taint:
    sources: Collection[Operation]
    # The ops that compute with data or with poison.
    computing: Collection[Operation]

    @staticmethod
    def of(flow: Flow, sources: Collection[Operation], data: set[Definition]) -> "Taint | None":
        """None unless each op that may meet the poison is known to keep its mark."""
        made = (each for source in sources for each in flow.results[source])
        data, computing = data | reachable(made, lambda each: each.feeds), set()
        for each, operands in flow.operands.items():
            if data.isdisjoint(operands):
                continue
            if _is_steered(each, operands, data):
                return None
            if each.name == "arith.select" and operands[0] not in data:
                continue
            if each.name in scalars.OPS or each.name in _SUMS:
                computing.add(each)
            elif each.name not in MOVES:
                return None
        return Taint(sources, computing)


def _is_steered(user: Operation, operands: list[Definition], data: set[Definition]) -> bool:
    """Whether data may decide where it reads or writes, whether it runs, or whether it traps."""
    if user.name.endswith(DIVISIONS) and operands[-1] in data:
        return True
    steers = user.name.startswith(("scf.", "cf.")) or user.name == "vector.mask"
    steers |= any(each.type.kind in ("memref", "tensor") for each in operands)
    deciding = (None, INDEX, BOOL) if steers else (None, INDEX)
    bounds = operands[:3] if user.name == "scf.for" else []
    return any(e in data and (e.type.format in deciding or e in bounds) for e in operands)


class Tainter(Machine):
    def __init__(self, function: Operation, scope: Scope, taint: Taint) -> None:
        super().__init__(function, scope)
        self._taint = taint

    def translation(self, operation: Operation) -> Translation:
        if operation not in self._taint.sources:
            return super().translation(operation)
        return lambda *_: self._mark(operation.result_types[0])

    def _mark(self, declared: Type) -> Value:
        """It is never a constant, which an op could fold away."""
        element = format_of(declared)
        mark = self.named(self.emit(_marked(Const(BOOL, True), element)), element)
        return self.splat(mark, declared.static_shape) if declared.element else mark

    def let(self, node: Node) -> Node:
        if isinstance(node, Op) and self._computes and (numbers := [*_numbers(node)]):
            node = _marked(functools.reduce(Node.__or__, map(_is_marked, numbers)), node.type)
        return super().let(node)

    @property
    def _computes(self) -> bool:
        if self.active and self.active[-1].name == "vector.mask":
            return self.active[-1].regions[0][0].operations[0] in self._taint.computing
        return bool(self.active) and self.active[-1] in self._taint.computing


def _numbers(node: Node) -> Iterator[Node]:
    """The values that it is computed from, each once, other than positions."""
    if not isinstance(node, Read | Var):
        yield from dict.fromkeys(each for child in node.children for each in _numbers(child))
    elif node.type != INDEX:
        yield node


def _is_marked(value: Node) -> Node:
    if value.type == BOOL:
        return value
    return op("eq", bits := bits_of(value), bits.type.largest)


def _marked(condition: Node, element: Format) -> Node:
    if element == BOOL:
        return condition
    bits = integer(element.bits, signed=False)
    return cast(select(condition, Const(bits, bits.largest), 0), element, "bitcast")


def is_clean(marking: Module, runner: Runner) -> bool:
    """Whether a Tainter's module leaves no mark in its outputs. Its inputs are zeros."""
    buffers = (*marking.inputs, *marking.outputs)
    arrays = {each.name: SharedArray(each.type, each.shape) for each in buffers}
    runner.run(marking, arrays)
    return not any(arrays[each.name].array.view("u1").any() for each in marking.outputs)
