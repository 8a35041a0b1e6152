"""Walks a computation. The value of an instruction is a flat list of its arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from kerneldbg import limits
from kerneldbg.errors import InputError, InvalidError, NotRunnableError
from kerneldbg.hlo import attributes
from kerneldbg.hlo.model import Computation, Instruction, Module, Shape
from kerneldbg.ir.admission import admit_size
from kerneldbg.ir.graph import Graph, TensorType, Value
from kerneldbg.ir.numbers import BF16, BOOL, F32, FORMATS, Format
from kerneldbg.native.shared import Array
from kerneldbg.ops import GraphBuilder
from kerneldbg.ops.shape_rules import Ints, require, require_types
from kerneldbg.translate.faults import placed
from kerneldbg.translate.graph.reader import Results
from kerneldbg.translate.graph.stablehlo.reading import Op

# Gives the stored bits of a constant that is written `{...}`.
Elided = Callable[[Instruction, TensorType], Array]
ELEMENTS = {"pred": BOOL} | {
    f"s{each.bits}" if each.kind == "signed" else name.lower(): FORMATS[name]
    for name, each in FORMATS.items()
    if name not in ("bool", "index")
}
_OF_ANY_FORMATS = (
    "convert", "bitcast", "dot", "convolution", "tuple", "get-tuple-element", "fusion", "call",
    "while", "conditional", "custom-call", "opt-barrier", "async", "sort",
)  # fmt: skip


def tensor_type(shape: Shape) -> TensorType:
    if shape.element not in ELEMENTS:
        raise NotRunnableError(f"{shape} is not an array of a number format that we know")
    if shape.dynamic:
        raise NotRunnableError(f"{shape} has a size that is not known")
    return TensorType(ELEMENTS[shape.element], shape.dimensions)


@dataclass(frozen=True)
class HloOp(Op):
    """`attributes` starts empty, and is for StableHLO's names. `sources` define the operands."""

    reader: Reader
    instruction: Instruction
    sources: Sequence[Instruction]

    @property
    def element(self) -> Format:
        return tensor_type(self.instruction.shape.leaves[0]).type

    @property
    def shape(self) -> Ints:
        return self.instruction.shape.leaves[0].dimensions

    def formula(self, number: int) -> Graph:
        return self.reader.graph(self.callee(number))

    def callee(self, number: int = 0) -> Computation:
        names = self.instruction.callees
        require(number < len(names), "it lacks a computation to call")
        require(
            names[number] in self.reader.module.computations, f"%{names[number]} is not defined"
        )
        return self.reader.module.computations[names[number]]

    def written(self, name: str, default: str | None = None) -> str:
        """An attribute under HLO's name."""
        if (value := self.instruction.attributes.get(name, default)) is None:
            raise InvalidError(f"it lacks `{name}`")
        return value

    def listed(self, name: str, default: str | None = None) -> Ints:
        return attributes.integers(self.written(name, default))

    def operand(self, number: int) -> Sequence[Value]:
        """The arrays of one operand."""
        start = sum(len(each.shape.leaves) for each in self.sources[:number])
        return self.operands[start : start + len(self.sources[number].shape.leaves)]

    def padded(self, results: Sequence[Value]) -> list[Value]:
        """With zeros for the results that follow, which only a device has a use for."""
        rest = map(tensor_type, self.instruction.shape.leaves[len(results) :])
        return [*results, *(self.builder.splat(each.type, 0, each.shape) for each in rest)]


HloRule = Callable[[HloOp], Results]


class Reader:
    def __init__(self, module: Module, rules: Mapping[str, HloRule], elided: Elided | None) -> None:
        self.module, self.elided, self._rules = module, elided, rules
        self._builder: GraphBuilder | None = None
        # The instructions that are being read, outermost first.
        self._active: list[Instruction] = []
        self._steps = 0

    def graph(self, computation: Computation) -> Graph:
        """The whole, or a region of the instruction in hand."""

        def inputs(builder: GraphBuilder) -> list[Value]:
            found = []
            for parameter in computation.parameters:
                self._begin(builder, parameter)
                pairs = zip(
                    _names(parameter), map(tensor_type, parameter.shape.leaves), strict=True
                )
                found += [builder.input(name, each.type, each.shape) for name, each in pairs]
                self._active.pop()
            return found

        return self.region(lambda builder: self.call(builder, computation, inputs(builder)))

    def region(self, body: Callable[[GraphBuilder], Sequence[Value]]) -> Graph:
        outer = self._builder
        builder = self._builder = outer.region() if outer else GraphBuilder()
        # XLA does not keep the sign of a zero: it simplifies x + 0 to x.
        builder.fast_maths.add("nsz")
        try:
            return builder.finish(body(builder))
        finally:
            self._builder = outer

    def call(
        self, builder: GraphBuilder, computation: Computation, arguments: Sequence[Value]
    ) -> list[Value]:
        """Writes it out. What its root does not need is only checked, and need not be runnable."""
        wanted = [tensor_type(leaf) for e in computation.parameters for leaf in e.shape.leaves]
        require_types("it passes", arguments, wanted)
        rest = iter(arguments)
        values = {e.name: [next(rest) for _ in e.shape.leaves] for e in computation.parameters}

        def read(into: GraphBuilder, each: Instruction) -> None:
            operands = [value for name in each.operands for value in values[name]]
            sources = [computation.named[name] for name in each.operands]
            values[each.name] = self._read(HloOp(into, {}, operands, self, each, sources))

        needed, aside, depth = _needed(computation), builder.region(), len(self._active)
        for each in computation.instructions:
            if each.opcode == "parameter":
                continue
            if each.name in needed:
                read(builder, each)
            elif values.keys() >= set(each.operands):
                try:
                    read(aside, each)
                except NotRunnableError:
                    del self._active[depth:]
        return values[computation.root.name]

    def _begin(self, builder: GraphBuilder, instruction: Instruction) -> None:
        """An error is this instruction's until it leaves `_active`."""
        is_recursive = any(each is instruction for each in self._active)
        self._active.append(instruction)
        require(not is_recursive, "it calls itself")
        admit_size(depth=len(self._active))
        self._steps += 1
        if self._steps > limits.OPS:
            raise InputError(f"with calls written out, it is over {limits.OPS:,} ops")
        location = next(filter(None, map(self.module.location, reversed(self._active))), "")
        builder.begin(instruction.line, location, instruction.opcode, _names(instruction))

    def _read(self, own: HloOp) -> list[Value]:
        instruction = own.instruction
        self._begin(own.builder, instruction)
        if instruction.opcode not in self._rules:
            raise NotRunnableError("not an op that we can run")
        stated = [*map(tensor_type, instruction.shape.leaves)]
        if self._mixes_precisions(instruction, [*own.operands, *stated]):
            raise NotRunnableError("it mixes bf16 and f32, as only a TPU does")
        made = self._rules[instruction.opcode](own)
        results = own.builder.end([made] if isinstance(made, Value) else made)
        if [each.tensor_type for each in results] != stated:
            given, wanted = (", ".join(map(str, e)) or "nothing" for e in (results, stated))
            raise InvalidError(f"it gives {given}, not {wanted}")
        self._active.pop()
        return results

    def _mixes_precisions(self, instruction: Instruction, types: Sequence[TensorType]) -> bool:
        """Elsewhere that is invalid. Only a TPU's layouts have tiles."""
        if "T(" not in self.module.attributes.get("entry_computation_layout", ""):
            return False
        is_free = instruction.opcode.startswith(_OF_ANY_FORMATS)
        return not is_free and {BF16, F32} <= {each.type for each in types}

    def located(self, error: Exception, computation: Computation) -> Exception:
        """`error`, with the instruction that was being read."""
        culprit = self._active[-1] if self._active else computation.root
        return placed(error, f"line {culprit.line}: {culprit.opcode}", (culprit.line - 1,))


def _names(instruction: Instruction) -> list[str]:
    name, count = f"%{instruction.name}", len(instruction.shape.leaves)
    return [name] if count == 1 else [f"{name}#{number}" for number in range(count)]


def _needed(computation: Computation) -> set[str]:
    needed = {computation.root.name}
    for each in reversed(computation.instructions):
        if each.name in needed:
            needed.update(each.operands)
    return needed
