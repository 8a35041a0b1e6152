"""Whether a module is worth watching, judged without running it.

Facts flow along a graph whose nodes are values and the contents of allocations, with no regard to
order. Loop counters and constants are taken to be sound as indexes and as bounds.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.instrument.flow import has_loop, in_order, reachable_functions, user_line
from kerneldbg.instrument.undefined.calls import (
    ALLOCATORS,
    COPIES,
    TRAPS,
    UNWRITTEN_ROUTINE,
    routine,
)
from kerneldbg.instrument.undefined.hazards import SHIFTS, Hazards, constants
from kerneldbg.instrument.undefined.holes import uses_a_hole
from kerneldbg.instrument.undefined.variables import Variables
from kerneldbg.ir.module import Module
from kerneldbg.llvm.model import Function, Instruction
from kerneldbg.llvm.parser import parse
from kerneldbg.llvm.types import Type
from kerneldbg.llvm.values import POISON, Global, Local, Operand, Value

# A number that depends on the inputs, and one made by an instruction that may give poison.
_DATA, _SUSPECT = "data", "suspect"


@dataclass(frozen=True)
class _Memory:
    """As a fact, that a value may point into it. As a node, what it holds."""

    name: Hashable
    # It may be read before it is written.
    is_blank: bool = False
    is_output: bool = False


@dataclass(frozen=True)
class Risk:
    """`suspects` are the instructions that may give poison, if nothing else can go wrong."""

    suspects: Sequence[tuple[Function, Instruction]] = ()


def may_be_undefined(module: Module, certain: bool = False) -> Risk | None:
    """With `certain`, it leaves out floats' promises and unwritten buffers, as a Watch may."""
    try:
        return _Risks(module, certain).found()
    except (InvalidError, NotRunnableError):
        # Nor can it be watched.
        return None


class _Risks:
    def __init__(self, module: Module, certain: bool) -> None:
        self._code, self._certain = parse(module.text), certain
        self._has_holes = "undef" in module.text or "poison" in module.text
        self._functions = reachable_functions(self._code, (e.symbol for e in module.launches))
        self._facts: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
        self._flows: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
        # For each pointer, the nodes that are loaded through it and those that are stored.
        self._loads: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        self._stores: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        # Nodes that must not have that fact.
        self._forbidden: list[tuple[Hashable, str]] = []
        # Likewise, for the sake of the suspects alone.
        self._doubted: list[tuple[Hashable, str]] = []
        self._suspects: list[tuple[Function, Instruction]] = []
        self._read: list[Hashable] = []
        self._trusts_parameters = False
        self._pass_buffers(module)

    def found(self) -> Risk | None:
        if any(self._is_plainly_risky(each) for each in self._functions):
            return Risk()
        self._spread()
        facts = self._facts
        read = (each for pointer in self._read for each in facts[pointer])
        if any(fact in facts[node] for node, fact in self._forbidden) or (
            not self._certain and any(isinstance(e, _Memory) and e.is_blank for e in read)
        ):
            return Risk()
        if not any(fact in facts[node] for node, fact in self._doubted):
            return None
        return Risk(() if self._trusts_parameters else self._suspects)

    def _pass_buffers(self, module: Module) -> None:
        roles = {each.name: each.role for each in module.buffers}
        for launch in module.launches:
            function = self._code.functions.get(launch.symbol)
            for parameter, given in zip(
                function.parameters if function else (), launch.buffers, strict=False
            ):
                name = module.place(given)[0]
                memory = _Memory(
                    name, roles[name] not in ("input", "output"), roles[name] == "output"
                )
                self._facts[launch.symbol, parameter.name].add(memory)
                self._facts[memory].add(_DATA)
                if memory.is_output:
                    self._doubted.append((memory, _SUSPECT))

    def _is_plainly_risky(self, function: Function) -> bool:
        """Otherwise adds its instructions to the graph."""
        blocks = in_order(function)
        instructions = [each for block in blocks for each in block.instructions]
        is_users = any(user_line(self._code, function, each) for each in instructions)
        variables = Variables(blocks)
        for each in instructions:
            is_variable = each.opcode == "alloca" and each.operand.value in variables.types
            self._connect(function, each, is_blank=is_users and not is_variable)
        if not is_users:
            return False
        if variables.maybe_unwritten or (self._has_holes and uses_a_hole(self._code, blocks)):
            return True
        hazards = Hazards(self._code, function, self._certain, _no_code)
        for parameter in function.parameters:
            if any(hazards.promised(parameter.operand, parameter.attributes)):
                self._suspect(function, parameter.operand)
                self._trusts_parameters = True
        dead_ends = any(each.opcode == "unreachable" for each in instructions)
        if dead_ends and not any(each.opcode == "ret" for each in instructions):
            return True
        branches_matter = dead_ends or has_loop(blocks)
        for each in instructions:
            self._forbid_data(function, _steering(each, branches_matter))
        masks = {each.operand.value: each for each in instructions if each.opcode == "and"}
        doubtful = (each for each in instructions if not _is_masked_shift(each, masks))
        return any(self._is_hazardous(function, hazards, each) for each in doubtful)

    def _is_hazardous(self, function: Function, hazards: Hazards, instruction: Instruction) -> bool:
        """Whatever its operands are. Otherwise notes what they must not be."""
        opcode, operands = instruction.opcode, instruction.operands
        if opcode == "unreachable" or routine(instruction) in TRAPS:
            return not self._certain
        if instruction.callee == "llvm.assume":
            self._forbid_data(function, operands)
            return operands[0].numbers == (0,)
        if any(hazards.before(instruction)):
            return True
        if opcode != "getelementptr" and any(hazards.after(instruction)):
            if opcode in SHIFTS and not constants(operands[1]):
                return True
            self._suspect(function, instruction.operand)
            self._suspects.append((function, instruction))
        for each in operands:
            promises = function.return_attributes if opcode == "ret" else each.attributes
            if promises and any(hazards.promised(each, promises)):
                self._forbid_data(function, [each])
        return False

    def _suspect(self, function: Function, made: Operand) -> None:
        """It may be poison, which is taken to be harmless in an index that no input decides."""
        self._doubted.append((self._node(function, made), _DATA))
        self._facts[self._node(function, made)].add(_SUSPECT)

    def _forbid_data(self, function: Function, operands: Sequence[Operand]) -> None:
        self._forbidden += [(self._node(function, each), _DATA) for each in operands]

    def _node(self, function: Function, operand: Operand) -> Hashable:
        if isinstance(operand.value, Local):
            return function.name, operand.value.name
        name = next((each.value for each in operand.walk() if isinstance(each.value, Global)), None)
        if name and name not in self._facts:
            self._facts[name].add(_Memory(name))
        return name

    def _connect(self, function: Function, instruction: Instruction, is_blank: bool) -> None:
        nodes = [self._node(function, each) for each in instruction.operands]
        opcode, name = instruction.opcode, routine(instruction)
        result = None if instruction.result is None else self._node(function, instruction.operand)
        callee = self._code.functions.get(instruction.callee)
        if opcode == "alloca" or name in ALLOCATORS:
            self._facts[result].add(_Memory(result, is_blank and name != "calloc"))
        elif opcode == "load" or instruction.callee.startswith(
            ("llvm.masked.load", "llvm.masked.gather")
        ):
            self._load(nodes[0], result)
        elif opcode == "store" or name == "masked":
            self._stores[nodes[1]].append(nodes[0])
        elif name in COPIES:
            self._load(nodes[1], copied := object())
            self._stores[nodes[0]].append(copied)
        elif name == "memset":
            self._stores[nodes[0]].append(nodes[1])
        elif opcode == "ret" and nodes:
            self._flows[nodes[0]].add(function.name)
        elif opcode == "call" and name != UNWRITTEN_ROUTINE:
            direct = [callee] if callee and callee.is_definition else []
            for target in direct if instruction.callee else self._functions:
                for node, parameter in zip(nodes, target.parameters, strict=False):
                    self._flows[node].add((target.name, parameter.name))
                if result:
                    self._flows[target.name].add(result)
            if direct:
                return
        if result and opcode not in ("load", "alloca"):
            for node in nodes[:1] if opcode == "getelementptr" else nodes:
                self._flows[node].add(result)

    def _load(self, pointer: Hashable, result: Hashable) -> None:
        self._loads[pointer].append(result)
        self._read.append(pointer)

    def _spread(self) -> None:
        pending = [*self._facts]
        while pending:
            node = pending.pop()
            edges = [*self._through(node), *((node, each) for each in self._flows[node])]
            for source, target in edges:
                self._flows[source].add(target)
                if not self._facts[source] <= self._facts[target]:
                    self._facts[target] |= self._facts[source]
                    pending.append(target)

    def _through(self, pointer: Hashable) -> Iterator[tuple[Hashable, Hashable]]:
        for memory in self._facts[pointer]:
            if isinstance(memory, _Memory):
                yield from ((memory, each) for each in self._loads.get(pointer, ()))
                yield from ((each, memory) for each in self._stores.get(pointer, ()))


def _is_masked_shift(shift: Instruction, masks: Mapping[Value, Instruction]) -> bool:
    """As ours are, whose amounts are taken modulo the width."""
    if shift.opcode not in SHIFTS or shift.flags:
        return False
    masking = masks.get(shift.operands[1].value)
    kept = constants(masking.operands[1]) if masking else ()
    return bool(kept) and all(0 <= each < shift.type.bits for each in kept)


def _no_code(type_: Type, _: str) -> Operand:
    return Operand(type_, POISON)


def _steering(instruction: Instruction, branches_matter: bool) -> Sequence[Operand]:
    """The operands that decide where it reads or writes, how much, or how often."""
    opcode, operands, name = instruction.opcode, instruction.operands, routine(instruction)
    if name == "memset":
        return operands[::2]
    if opcode in ("getelementptr", "alloca", "load") or name in (*ALLOCATORS, *COPIES, "free"):
        return operands
    if opcode in ("br", "switch") and branches_matter:
        return operands
    return operands[1:] if opcode == "store" else ()
