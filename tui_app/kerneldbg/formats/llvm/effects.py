"""Whether a function reads or writes through each of its pointers, and each global."""

import re
from collections import defaultdict
from collections.abc import Iterable

from kerneldbg.formats.llvm.syntax import (
    NAME,
    Entity,
    closing,
    first_type,
    names,
    signature,
    split,
    unquoted,
)

READ, WRITE = "read", "write"
Effects = defaultdict[str, set[str]]
_INSTRUCTION = re.compile(rf"^\s*(?:%({NAME})\s*=\s*)?(?:\w*tail )?([a-z]\w*)\s(.*)", re.M)
# The routines that write, and which argument they write through.
_WRITERS = (
    (re.compile(r"(llvm\.)?mem(cpy|move|set)|bzero"), (0,)),
    (re.compile(r"llvm\..*(store|scatter)|frexp|modf"), (1,)),
    (re.compile(r"sincos"), (1, 2)),
)
_INERT = re.compile(r"llvm\.(assume|prefetch|objectsize|invariant|ptrmask)|free")


class Analysis:
    """Follows each pointer through arithmetic, stack slots and calls, ignoring control flow."""

    def __init__(self, functions: Iterable[Entity]) -> None:
        self._functions = {each.name: each for each in functions if each.kind == "define"}
        self._known: dict[str, list[set[str]]] = {}
        self._globals: Effects = defaultdict(set)

    def on_global(self, name: str) -> set[str]:
        """What any of the functions does to it."""
        for function in self._functions:
            self.effects(function)
        return self._globals[f"@{name}"]

    def effects(self, name: str) -> list[set[str]]:
        """For each parameter, READ and WRITE as they apply."""
        if name not in self._known:
            function = signature(self._functions[name])
            # A recursive call sees these, which grow until nothing changes.
            self._known[name] = [set() for _ in function.parameters]
            flow = _Flow(self, [each.name for each in function.parameters if each.is_pointer])
            instructions = _INSTRUCTION.findall(function.body[1:])
            size = -1
            while size != flow.size:
                size = flow.size
                for result, opcode, operands in instructions:
                    flow.step(unquoted(result), opcode, operands)
                self._known[name] = [flow.effects[each.name] for each in function.parameters]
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

    def __init__(self, analysis: Analysis, pointers: list[str]) -> None:
        self._analysis = analysis
        self.targets: Effects = defaultdict(set, {name: {name} for name in pointers})
        self.contents: Effects = defaultdict(set)
        self.effects: Effects = defaultdict(set)

    @property
    def size(self) -> int:
        tables = self.targets, self.contents, self.effects
        return sum(len(each) for table in tables for each in table.values())

    def step(self, result: str, opcode: str, text: str) -> None:
        if opcode == "alloca":
            self.targets[result].add(result)
        elif opcode == "load":
            for target in self._touch(text, {READ}):
                self.targets[result] |= self.contents[target]
        elif opcode == "store":
            value, *address = split(text) or [""]
            for target in self._touch(", ".join(address), {WRITE}):
                self.contents[target] |= self._of(value)
        elif opcode in ("atomicrmw", "cmpxchg"):
            self._touch(text, {READ, WRITE})
        elif opcode in ("call", "invoke"):
            self._call(result, text)
        elif opcode == "getelementptr":
            self.targets[result] |= self._of("".join(split(text)[1:2]))
        elif result and opcode != "icmp":
            self.targets[result] |= self._of(text)

    def _call(self, result: str, text: str) -> None:
        if not (callee := re.search(rf"([@%])({NAME})(?=\()", text)):
            return
        name = unquoted(callee[2]) if callee[1] == "@" else ""
        arguments = split(text[callee.end() + 1 : closing(text, callee.end()) - 1])
        for position, argument in enumerate(arguments):
            targets = self._touch(argument, self._analysis.of_call(name, position))
            if re.search(r"ptr|\*", first_type(text[: callee.start()])):
                self.targets[result] |= targets

    def _of(self, operands: str) -> set[str]:
        symbols = {f"@{name}" for name in names(operands, "@")}
        return symbols.union(*(self.targets[name] for name in names(operands, "%")))

    def _touch(self, address: str, effects: set[str]) -> set[str]:
        for target in (targets := self._of(address)):
            self.effects[target] |= effects
        return targets
