"""Whether a function reads or writes through each of its pointers, and each global."""

import re
from collections import defaultdict
from collections.abc import Iterable

from kerneldbg.llvm.model import Instruction, Module
from kerneldbg.llvm.values import Global, Local, Operand, Value

READ, WRITE = "read", "write"
# The routines that write, and which argument they write through.
_WRITERS = (
    (re.compile(r"(llvm\.)?mem(cpy|move|set)|bzero"), (0,)),
    (re.compile(r"llvm\..*(store|scatter)|sincos|frexp|modf|remquo|posix_memalign"), range(9)),
)
_COPY = re.compile(r"(llvm\.)?mem(cpy|move)")
_INERT = re.compile(r"llvm\.(assume|prefetch|objectsize|invariant|ptrmask)|free")


class Analysis:
    """Follows each pointer through arithmetic, stack slots and calls, ignoring control flow."""

    def __init__(self, module: Module) -> None:
        self._functions = module.definitions
        self._known: dict[str, list[set[str]]] = {}
        self._globals: defaultdict[Value, set[str]] = defaultdict(set)

    def on_global(self, name: str) -> set[str]:
        """What any of the functions does to it."""
        for function in self._functions:
            self.effects(function)
        return self._globals[Global(name)]

    def effects(self, name: str) -> list[set[str]]:
        """For each parameter, READ and WRITE as they apply."""
        if name not in self._known:
            function = self._functions[name]
            # A recursive call sees these, which grow until nothing changes.
            self._known[name] = [set() for _ in function.parameters]
            parameters = [each.operand for each in function.parameters]
            flow = _Flow(self, [each.value for each in parameters if each.type.is_pointer])
            size = -1
            while size != flow.size:
                size = flow.size
                for instruction in function.instructions:
                    flow.step(instruction)
                self._known[name] = [flow.effects[each.value] for each in parameters]
            for target, effects in flow.effects.items():
                self._globals[target] |= effects
        return self._known[name]

    def of_call(self, callee: str, position: int) -> set[str]:
        if callee in self._functions:
            return set().union(*self.effects(callee)[position : position + 1])
        if _INERT.match(callee):
            return set()
        if not callee:
            return {READ, WRITE}
        writes = any(pattern.match(callee) and position in at for pattern, at in _WRITERS)
        return {WRITE if writes else READ}


class _Flow:
    """`targets` is what each value may point into, and `contents` what each of those may hold."""

    def __init__(self, analysis: Analysis, pointers: list[Value]) -> None:
        self._analysis = analysis
        self.targets = defaultdict[Value, set[Value]](set, {each: {each} for each in pointers})
        self.contents = defaultdict[Value, set[Value]](set)
        self.effects = defaultdict[Value, set[str]](set)

    @property
    def size(self) -> int:
        tables = self.targets, self.contents, self.effects
        return sum(len(each) for table in tables for each in table.values())

    def step(self, instruction: Instruction) -> None:
        targets = self._result(instruction)
        # A float or a truth value cannot carry an address.
        type_ = instruction.type
        if targets and instruction.result is not None and not (type_.is_float or type_.bits == 1):
            self.targets[Local(instruction.result)] |= targets

    def _result(self, instruction: Instruction) -> set[Value]:
        """Notes its effects, and returns what its result may point into."""
        operands = instruction.operands
        match instruction.opcode:
            case "alloca":
                return {instruction.operand.value}
            case "load":
                return self._held(self._touch(operands[0], {READ}))
            case "store":
                for target in self._touch(operands[1], {WRITE}):
                    self.contents[target] |= self._of(operands[:1])
                return set()
            case "atomicrmw" | "cmpxchg":
                return self._held(self._touch(operands[0], {READ, WRITE}))
            case "call" | "invoke":
                return self._call(instruction)
            case "getelementptr" | "sub":
                return self._of(operands[:1])
        return self._of(operands)

    def _call(self, call: Instruction) -> set[Value]:
        touched = [
            self._touch(argument, self._analysis.of_call(call.callee, position))
            for position, argument in enumerate(call.operands)
        ]
        if _COPY.match(call.callee) and touched[1:]:
            for target in touched[0]:
                self.contents[target] |= self._held(touched[1])
        return set[Value]().union(*touched) if call.type.is_pointer else set()

    def _held(self, targets: set[Value]) -> set[Value]:
        return set[Value]().union(*(self.contents[each] for each in targets))

    def _of(self, operands: Iterable[Operand]) -> set[Value]:
        targets: set[Value] = set()
        for value in (part.value for each in operands for part in each.walk()):
            targets.update([value] if isinstance(value, Global) else self.targets.get(value, ()))
        return targets

    def _touch(self, address: Operand, effects: set[str]) -> set[Value]:
        for target in (targets := self._of([address])):
            self.effects[target] |= effects
        return targets
