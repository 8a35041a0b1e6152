"""Gives each value of a function a shadow, which has a bit set for each lane that is poison.

`undef`, frozen poison and memory that was never written count as poison too, since no one result
is right for them. A call with undefined behaviour is marked, is kept from trapping, and returns at
its next branch.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.llvm.instructions import Instruction, Operand, statements
from kerneldbg.formats.llvm.syntax import NAME, Entity, signature, split
from kerneldbg.formats.llvm.undefined import promises
from kerneldbg.formats.llvm.undefined.memory import MemoryShadower
from kerneldbg.formats.memory import size_of

_UNFOLLOWED = ("invoke", "callbr", "indirectbr", "atomicrmw", "cmpxchg", "va_arg", "")
_READERS = re.compile(r"free|strlen|memcmp|bcmp|printf|puts|llvm\.(prefetch|stackrestore).*")
_ACROSS_LANES = re.compile(r"llvm\.(vector|matrix|x86|aarch64|experimental)\.")
# These write one number through each pointer: an exponent, or one of their first operand's type.
_WRITERS = re.compile(r"(frexp|remquo|modf|sincos)f?")
# C sets a bit field by updating a word, whose other bits may not have been written yet.
_BIT_FIELD = re.compile(
    rf"(%{NAME}) = load \w+, ptr (%{NAME}).*\n(?=(?:.*\n){{0,3}}.* = and \w+ \1, -?\d+\s*\n"
    rf"\s*(%{NAME}) = or .*\n\s*store \w+ \3, ptr \2,)"
)


class Shadower(MemoryShadower):
    """A handler writes an instruction out, and returns the shadow of its result."""

    def __init__(self, mask: str, sizes: Mapping[str, str], defined: Iterable[str]) -> None:
        super().__init__(mask, sizes)
        self._defined = set(defined)
        # That of the function in hand, which has the attributes of its result.
        self._head = ""
        self._handlers: dict[str, Callable[[Instruction], str | None]] = {
            **dict.fromkeys(("udiv", "sdiv", "urem", "srem"), self._divide),
            "alloca": self._alloca,
            "getelementptr": self._getelementptr,
            "load": self._load,
            "store": self._store,
            "select": self._select,
            "phi": self._phi,
            "shufflevector": self._shufflevector,
            "extractelement": self._extractelement,
            "insertelement": self._insertelement,
            "extractvalue": self._extractvalue,
            "insertvalue": self._insertvalue,
            "br": self._br,
            "switch": self._switch,
            "unreachable": self._unreachable,
            "ret": self._ret,
            "call": self._call,
        }

    def function(self, entity: Entity) -> str:
        """Raises NotRunnableError for what it cannot follow."""
        function = signature(entity)
        body = list(statements(function.body[1:].removesuffix("}")))
        self._head = function.head
        bit_fields = {found[1] for found in _BIT_FIELD.finditer(function.body)}
        self._lines = [entity.text.removesuffix(function.body) + "{"]
        if isinstance(body[0], str):
            self._lines.append(str(body.pop(0)))
        for parameter in function.parameters:
            name = f"%{parameter.name}" if parameter.name.isdigit() else f'%"{parameter.name}"'
            passed = self._emit(f"load {self._mask}, ptr {self._argument(parameter.position)}")
            own = Operand(parameter.type, name, parameter.spelled)
            self._define(name, self._ranged(own, passed))
        for each in body:
            if isinstance(each, str):
                self._lines.append(each)
            elif each.opcode in _UNFOLLOWED:
                raise NotRunnableError(f"poison cannot be followed through {each.text}")
            elif shadow := self._handlers.get(each.opcode, self._elementwise)(each):
                self._define(each.result, "0" if each.result in bit_fields else shadow)
        nothing = "" if function.result == "void" else "zeroinitializer"
        self._lines += ["shadow.leave:", f"ret {function.result} {nothing}", "}"]
        # With a promise left in, the code that tests it could be folded away.
        return re.sub(r"(?<![\w.@])range\([^)]*\)", "", "\n".join(self._lines))

    def _elementwise(self, instruction: Instruction, rest: str = "") -> str:
        self._keep(instruction, rest)
        lanes = Operand(instruction.type, "").lanes if instruction.operands else 0
        across = _ACROSS_LANES.match(instruction.callee)
        shadows = [
            self._spread(each) if across or each.lanes not in (0, lanes) else self._of(each.value)
            for each in instruction.operands
        ]
        return self._either(
            [*shadows, *map(self._packed, promises.broken(instruction, self._emit))]
        )

    def _divide(self, instruction: Instruction) -> str:
        a, b = instruction.operands
        flags = b.of("i1")
        bad = self._emit(f"icmp eq {b}, zeroinitializer")
        if instruction.opcode[0] == "s":
            lowest = self._emit(f"icmp eq {a}, {a.splat(promises.lowest(a))}")
            negates = self._emit(f"icmp eq {b}, {b.splat(-1)}")
            overflows = self._emit(f"and {flags} {lowest}, {negates}")
            bad = self._emit(f"or {flags} {bad}, {overflows}")
        lanes = self._either([self._packed(Operand(flags, bad)), self._of(b.value)])
        failed = self._fail(self._any(b, lanes))
        divisor = self._emit(f"select i1 {failed}, {b.type} {b.splat(1)}, {b}")
        return self._elementwise(instruction, f"{a}, {divisor}")

    def _select(self, instruction: Instruction) -> str:
        self._keep(instruction)
        own, yes, no = (self._of(each.value) for each in instruction.operands)
        chosen = self._packed(instruction.operands[0])
        other = self._emit(f"xor {self._mask} {chosen}, -1")
        pairs = (chosen, yes), (other, no)
        return self._either([own, *(self._emit(f"and {self._mask} {a}, {b}") for a, b in pairs)])

    def _phi(self, instruction: Instruction) -> None:
        self._keep(instruction)
        edges = split(instruction.rest[len(instruction.operands[0].type) :])
        pairs = (split(each[1:-1]) for each in edges)
        shadows = ", ".join(f"[ {self._of(value)}, {block} ]" for value, block in pairs)
        self._lines.append(f"{self._of(instruction.result)} = phi {self._mask} {shadows}")

    def _shufflevector(self, instruction: Instruction) -> str:
        self._keep(instruction)
        a, b, order = instruction.operands
        known = re.sub(r"\b(undef|poison)\b", "0", str(order)) if "<" in order.value else order
        lanes = self._emit(f"shufflevector {self._unpacked(a)}, {self._unpacked(b)}, {known}")
        return self._either([self._packed(Operand(order.of("i1"), lanes)), self._of(order.value)])

    def _extractelement(self, instruction: Instruction) -> str:
        self._keep(instruction)
        vector, index = instruction.operands
        lane = self._emit(f"extractelement {self._unpacked(vector)}, {index}")
        return self._indexed(Operand("i1", lane), vector, index)

    def _insertelement(self, instruction: Instruction) -> str:
        self._keep(instruction)
        vector, element, index = instruction.operands
        old = self._unpacked(vector)
        new = self._emit(f"insertelement {old}, i1 {self._any(element)}, {index}")
        return self._indexed(Operand(old.type, new), vector, index)

    def _indexed(self, lanes: Operand, vector: Operand, index: Operand) -> str:
        outside = Operand("i1", self._emit(f"icmp ugt {index}, {vector.lanes - 1}"))
        return self._either([self._packed(lanes), self._packed(outside), self._of(index.value)])

    def _extractvalue(self, instruction: Instruction) -> str:
        self._keep(instruction)
        return self._spread(instruction.operands[0])

    def _insertvalue(self, instruction: Instruction) -> str:
        """An aggregate has one shadow, and is taken to be filled in before it is used."""
        self._keep(instruction)
        parts = instruction.operands[:2]
        return self._either([self._spread(each) for each in parts if each.value.startswith("%")])

    def _br(self, instruction: Instruction) -> None:
        if instruction.rest.startswith("label"):
            return self._keep(instruction)
        condition = instruction.operands[0]
        _, yes, no = split(instruction.rest)
        over = self._emit(f"call i1 @shadow.step(i1 {self._any(condition)})")
        taken = self._emit(f"zext {condition} to i8")
        way = self._emit(f"select i1 {over}, i8 2, i8 {taken}")
        self._lines.append(f"switch i8 {way}, label %shadow.leave [ i8 1, {yes} i8 0, {no} ]")

    def _switch(self, instruction: Instruction) -> None:
        self._fail(self._any(instruction.operands[0]))
        self._keep(instruction)

    def _unreachable(self, instruction: Instruction) -> None:
        self._fail("true")
        self._lines.append("br label %shadow.leave")

    def _ret(self, instruction: Instruction) -> None:
        value = replace(instruction.operands[0], attributes=self._head)
        shadow = self._ranged(value, self._of(value.value))
        self._lines.append(f"store {self._mask} {shadow}, ptr @shadow.result")
        self._keep(instruction)

    def _call(self, instruction: Instruction) -> str | None:
        callee, operands = instruction.callee, instruction.operands
        if callee == "llvm.assume":
            self._fail(self._any(operands[0]))
            self._fail(self._emit(f"xor {operands[0]}, true"))
            return None
        if callee in self._defined or not callee:
            shadow = self._call_shadowed(instruction)
        else:
            shadow = self._call_routine(instruction)
        attributes = instruction.rest.partition("@")[0]
        return self._ranged(Operand(instruction.type, instruction.result, attributes), shadow)

    def _call_shadowed(self, instruction: Instruction) -> str:
        """Shadows travel in globals, so that no signature changes."""
        for position, each in enumerate(instruction.operands):
            shadow = f"{self._mask} {self._of(each.value)}"
            self._lines.append(f"store {shadow}, ptr {self._argument(position)}")
        self._keep(instruction)
        return self._emit(f"load {self._mask}, ptr @shadow.result")

    def _call_routine(self, instruction: Instruction) -> str:
        """An intrinsic or a routine of C's, whose effect on memory we must know."""
        callee, operands = instruction.callee, instruction.operands
        if routine := re.match(r"(?:llvm\.)?mem(cpy|move|set)", callee):
            target, source, size = operands[:3]
            count = size.value if size.type == "i64" else self._emit(f"zext {size} to i64")
            if routine[1] == "set":
                self._mark(target.value, count, count, self._of(source.value))
            else:
                self._lines.append(f"call void @shadow.copy({target}, {source}, i64 {count})")
            self._keep(instruction)
            return "0"
        shadow = self._elementwise(instruction)
        takes_pointer = any(re.search(r"ptr|\*", each.type) for each in operands)
        if callee == "malloc":
            self._mark(instruction.result, operands[0].value, operands[0].value, "-1")
        elif writer := _WRITERS.fullmatch(callee):
            count = "4" if writer[1] in ("frexp", "remquo") else size_of(operands[0].type)
            for pointer in (each for each in operands if each.type != operands[0].type):
                self._mark(pointer.value, count, count, shadow)
        elif takes_pointer and not _READERS.fullmatch(callee):
            raise NotRunnableError(f"poison cannot be followed through @{callee}")
        return shadow
