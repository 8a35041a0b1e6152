"""Cuts a module of HLO. Fusions and calls are opened, so that a cut may pass through one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from kerneldbg.formats.cutting.cut import Cut, Port, UnwritableError
from kerneldbg.formats.cutting.literals import is_weight, literal
from kerneldbg.hlo.model import TUPLE, Computation, Instruction, Module, Shape
from kerneldbg.hlo.parser import parse
from kerneldbg.ir.graph import TensorType, Value
from kerneldbg.ir.storage import storage_dtype
from kerneldbg.native.shared import Array
from kerneldbg.ops.folding import fold
from kerneldbg.trace.stage import Stage
from kerneldbg.translate.hlo import RULES
from kerneldbg.translate.hlo.arrays import is_elided, literal_bits
from kerneldbg.translate.hlo.reader import ELEMENTS, HloOp, Reader, tensor_type

_OPENED = ("fusion", "call")
_ELEMENT_NAMES = {element: name for name, element in ELEMENTS.items()}
# Where each attribute states sizes.
_SIZES = dict.fromkeys(("slice", "dynamic_slice_sizes", "slice_sizes"), ".+") | {
    "window": r"\bsize=[\dx]+"
}
# The names of the instructions that lead to one, and then its own.
Path = tuple[str, ...]


class _Recorder(Reader):
    """Reads a module again, to learn which values of its graph each instruction gives."""

    def __init__(self, module: Module) -> None:
        super().__init__(module, RULES, _zeros)
        self.results: dict[Path, list[Value]] = {}

    def _read(self, own: HloOp) -> list[Value]:
        path = tuple(each.name for each in (*self._active, own.instruction))
        self.results[path] = super()._read(own)
        return self.results[path]


def _zeros(_: Instruction, stated: TensorType) -> Array:
    return np.zeros(stated.shape, storage_dtype(stated.type))


class HloWriter:
    suffix = ".hlo"

    def __init__(self, stage: Stage) -> None:
        self._module = module = parse(text_of(stage))
        # The entry with all opened, and the graph's name for each of its arrays.
        self._flat: dict[str, Instruction] = {}
        self._values: dict[str, str] = {}
        self._producers = stage.graph.producers if stage.graph else {}
        self.boundaries: set[str] = set()
        if not stage.graph:
            return
        recorder = _Recorder(module)
        read = recorder.graph(module.entry)
        # A stage may have renamed its inputs.
        self._names = {a.name: b.name for a, b in zip(read.inputs, stage.graph.inputs, strict=True)}
        self._results, inputs = recorder.results, iter(read.inputs)
        arguments = [
            self._add(each, [next(inputs) for _ in each.shape.leaves])
            for each in module.entry.parameters
        ]
        self._open(module.entry, arguments, ())
        self.boundaries = {*self._values.values()} & stage.graph.values.keys()

    def _add(self, instruction: Instruction, values: Sequence[Value] = ()) -> str:
        """Each member of a tuple gets an instruction too, so that a cut can end there."""
        name = _fresh(instruction.name, self._flat)
        self._flat[name], shape = replace(instruction, name=name), instruction.shape
        if values and not shape.is_tuple:
            self._values[name] = self._names.get(values[0].name, values[0].name)
        for number, member in enumerate(shape.members if instruction.opcode != TUPLE else ()):
            index, count = {"index": str(number)}, len(member.leaves)
            got = Instruction(f"{name}.{number}", member, "get-tuple-element", (name,), index)
            self._add(got, values[:count])
            values = values[count:]
        return name

    def _open(self, computation: Computation, arguments: Sequence[str], path: Path) -> str:
        pairs = zip(computation.parameters, arguments, strict=True)
        names = {each.name: self._laid_out(name, each) for each, name in pairs}
        for each in computation.instructions:
            if (here := (*path, each.name)) not in self._results:
                continue
            operands = tuple(names[name] for name in each.operands)
            if each.opcode in _OPENED:
                root = self._open(self._module.computations[each.callees[0]], operands, here)
                names[each.name] = self._laid_out(root, each)
            elif each.opcode == "get-tuple-element" and self._flat[operands[0]].opcode == TUPLE:
                member = self._flat[operands[0]].operands[int(each.attributes["index"])]
                names[each.name] = self._laid_out(member, each)
            else:
                names[each.name] = self._add(replace(each, operands=operands), self._results[here])
        return names[computation.root.name]

    def _laid_out(self, name: str, like: Instruction) -> str:
        """A bitcast means what its operand's layout says, so a change of layout has to stay."""
        if self._flat[name].shape.major_to_minor == like.shape.major_to_minor:
            return name
        copy = self._add(Instruction(like.name, like.shape, "copy", (name,)))
        if name in self._values:
            self._values[copy] = self._values[name]
        return copy

    def write(self, cut: Cut) -> bytes:
        first = {value: name for name, value in reversed(self._values.items())}
        if not all(value in first for port in (*cut.inputs, *cut.outputs) for value in port.values):
            raise UnwritableError("the cut passes through an instruction")
        made: dict[str, Instruction] = {}
        # Each array that a port stands for, with the parameter that takes its place.
        given: dict[str, str] = {}
        for number, port in enumerate(cut.inputs):
            name = _fresh(port.name, self._flat)
            shape = self._flat[first[port.values[0]]].shape if port.values else _shape(port)
            made[name] = Instruction(name, shape, "parameter", literal=str(number))
            given |= {own: name for own, value in self._values.items() if value in port.values}
        outputs = [first[port.values[0]] for port in cut.outputs]
        names: dict[str, str] = {}
        for each in self._between(given, outputs):
            if each.name not in given:
                each = replace(each, operands=tuple(names[name] for name in each.operands))
            elif made[given[each.name]].shape.major_to_minor != each.shape.major_to_minor:
                each = Instruction(each.name, each.shape, "copy", (given[each.name],))
            else:
                names[each.name] = given[each.name]
                continue
            names[each.name], made[each.name] = each.name, self._with_elements(each, cut)
        root = made[names[outputs[0]]]
        if outputs[1:]:
            members = tuple(names[each] for each in outputs)
            shape = Shape(TUPLE, members=tuple(made[each].shape for each in members))
            root = Instruction(_fresh("results", made), shape, TUPLE, members)
        entry = Computation(self._module.entry.name, (*(made | {root.name: root}).values(),), root)
        return str(self._module.rooted(entry).rewritten(lambda e: _resized(e, cut))).encode()

    def _between(self, given: Mapping[str, str], outputs: Sequence[str]) -> Iterator[Instruction]:
        needed = set(outputs)
        for each in reversed(self._flat.values()):
            if each.name in needed and each.name not in given:
                if each.opcode == "parameter":
                    raise UnwritableError(f"no input of the cut stands for %{each.name}")
                needed.update(each.operands)
                self._refuse_weights(each)
        return (each for each in self._flat.values() if each.name in needed)

    def _refuse_weights(self, instruction: Instruction) -> None:
        """The search does not look into a loop, so it would not know of one."""
        for name in instruction.callees:
            for each in self._module.reached(self._module.computations[name]):
                if any(map(holds_weight, each.instructions)):
                    raise UnwritableError(f"%{each.name} holds a weight")

    def _with_elements(self, instruction: Instruction, cut: Cut) -> Instruction:
        """The graph has those that a dump leaves out."""
        if instruction.opcode != "constant" or not (name := self._values.get(instruction.name)):
            return instruction
        if name in cut.constants:
            return holding(instruction, cut.constants[name])
        if is_elided(instruction) and (node := self._producers.get(name)):
            array = fold(node.results[0], lambda value: self._producers.get(value.name))
            return instruction if array is None else holding(instruction, cut.cropped(array))
        return instruction


def text_of(stage: Stage) -> str:
    return stage.excerpt() if stage.excerpt else stage.listing.text


def holds_weight(instruction: Instruction) -> bool:
    if instruction.opcode != "constant" or instruction.shape.is_tuple:
        return False
    element = tensor_type(instruction.shape).type
    return is_elided(instruction) or is_weight(element, literal_bits(instruction))


def holding(constant: Instruction, array: Array) -> Instruction:
    """Its shape is still to be made that of `array`."""
    written = literal(array, tensor_type(constant.shape).type, "{}")
    return replace(constant, literal=written, line=0)


def _fresh(name: str, taken: Mapping[str, Instruction]) -> str:
    while name in taken:
        name += "_"
    return name


def _shape(port: Port) -> Shape:
    return Shape(_ELEMENT_NAMES[port.type.type], port.type.shape)


def _smaller(shape: Shape, cut: Cut) -> Shape:
    members = tuple(_smaller(each, cut) for each in shape.members)
    return replace(shape, dimensions=cut.shape(shape.dimensions), members=members)


def _resized(instruction: Instruction, cut: Cut) -> Instruction:
    shape, stated = _smaller(instruction.shape, cut), dict(instruction.attributes)
    # One that was given its elements just now has no line.
    is_cropped = instruction.opcode == "constant" and instruction.line and not shape.is_tuple
    if is_cropped and shape != instruction.shape:
        instruction = holding(instruction, cut.cropped(literal_bits(instruction)))
    for key in stated.keys() & _SIZES.keys():
        stated[key] = re.sub(_SIZES[key], lambda sizes: cut.restated(sizes[0]), stated[key])
    return replace(instruction, shape=shape, attributes=stated)
