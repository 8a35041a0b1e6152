"""Reads blocks and instructions. Debug records and `uselistorder` mean nothing, and are dropped."""

import functools
import sys
from collections.abc import Mapping
from typing import Any

from kerneldbg.errors import NotRunnableError
from kerneldbg.llvm import vocabulary
from kerneldbg.llvm.model import Block, Instruction
from kerneldbg.llvm.operand_parser import OperandParser
from kerneldbg.llvm.tokens import END, invalid, is_number, unquoted
from kerneldbg.llvm.types import I1, PTR, VOID, FunctionType, NamedType, StructType, Type
from kerneldbg.llvm.values import Attributes, Operand

# Those of an Instruction that its opcode decides.
Fields = dict[str, Any]
_FLAGS = frozenset(vocabulary.FLAGS)
# Even an empty set takes more room than the instruction that has it.
_shared = functools.lru_cache(maxsize=256)(frozenset[str])


class BodyParser(OperandParser):
    def __init__(
        self, text: str, line: int, groups: Mapping[str, Attributes], types: Mapping[str, Type]
    ) -> None:
        super().__init__(text, line, groups)
        self._types = types
        # What the next unnamed value is called. None leaves it unnamed.
        self.next_number: int | None = None

    def named(self, name: str | None) -> str | None:
        if self.next_number is None:
            return name
        name = str(self.next_number) if name is None else name
        if is_number(name):
            self.next_number = int(name) + 1
        return name

    def blocks(self) -> tuple[Block, ...]:
        """Up to a closing brace or the end."""
        blocks = []
        while self.token not in ("}", END):
            line, label = self.line, None
            if self.following == ":":
                label = unquoted(self.take())
                self.take()
            label = self.named(label)
            instructions = self.instructions()
            if not instructions or instructions[-1].opcode not in vocabulary.TERMINATORS:
                self.fail("an instruction that ends the block")
            blocks.append(Block(label or "", instructions, line))
            while self.accept("uselistorder"):
                self.operand()
                self.expect(",")
                self.listed("{", self.count)
        return tuple(blocks)

    def instructions(self) -> tuple[Instruction, ...]:
        """Up to the end of the block."""
        found = []
        while self.token not in ("}", END) and self.following != ":":
            if self.token.startswith("#dbg_"):
                self.take()
                self.enclosed()
                continue
            found.append(self._instruction())
            if found[-1].opcode in vocabulary.TERMINATORS:
                break
        return tuple(found)

    def _instruction(self) -> Instruction:
        line, result = self.line, None
        if self.token[0] == "%":
            result = self.name("%")
            self.expect("=")
        flags = [self.take()] if self.token in vocabulary.TAILS else []
        if self.token not in vocabulary.OPCODES:
            self.fail("an instruction")
        opcode = self.take()
        while self.token in _FLAGS:
            flags.append(self.take())
        fields = self._fields(opcode)
        metadata = []
        while self.accept(","):
            if self.token[0] == "!":
                metadata.append(self.attachment())
            elif self.token in ("align", "addrspace"):
                fields["attributes"] = Attributes((*fields.get("attributes", ()), self.attribute()))
            else:
                self.fail("`align` or metadata")
        if fields.get("type", VOID) != VOID:
            result = self.named(result)
        elif result is not None:
            raise invalid(line, f"this {opcode} has no result to name")
        fields.update(
            result=result, flags=_shared(tuple(flags)), metadata=tuple(metadata), line=line
        )
        return Instruction(sys.intern(opcode), **fields)

    def _fields(self, opcode: str) -> Fields:
        if opcode in vocabulary.BINARY or opcode in vocabulary.COMPARISONS:
            predicate = self.take() if opcode in vocabulary.COMPARISONS else ""
            left = self.operand()
            self.expect(",")
            operands = left, Operand(left.type, self.value(left.type))
            type_ = left.type.of(I1) if predicate else left.type
            return {"operands": operands, "type": type_, "predicate": predicate}
        if opcode in vocabulary.CASTS or opcode == "va_arg":
            operand = self.operand()
            self.expect("," if opcode == "va_arg" else "to")
            return {"operands": (operand,), "type": self.type()}
        if opcode in vocabulary.ARITIES:
            operands_ = self._operands(vocabulary.ARITIES[opcode])
            return {"operands": operands_, "type": _result(opcode, operands_)}
        if opcode in vocabulary.ACCESSES:
            return self._access(opcode)
        if opcode in vocabulary.CALLS:
            return self._call(opcode)
        if opcode in vocabulary.FUNCLETS:
            raise NotRunnableError(f"line {self.line}: kerneldbg does not read `{opcode}`")
        if opcode in vocabulary.TERMINATORS:
            return self._jump(opcode)
        if opcode in ("alloca", "getelementptr"):
            return self._address(opcode)
        if opcode in ("extractvalue", "insertvalue"):
            return self._member(opcode)
        return self._phi() if opcode == "phi" else self._landing_pad()

    def _operands(self, count: int) -> tuple[Operand, ...]:
        operands = []
        for position in range(count):
            if position:
                self.expect(",")
            operands.append(self.operand())
        return tuple(operands)

    def _continues(self) -> bool:
        """Takes a comma that leads to another operand."""
        ends = self.following[0] == "!" or self.following in ("align", "addrspace")
        return not ends and self.accept(",")

    def _label(self) -> str:
        self.expect("label")
        return self.name("%")

    def _access(self, opcode: str) -> Fields:
        predicate = self.take() if opcode == "atomicrmw" else ""
        type_: Type = VOID
        if opcode == "load":
            type_ = self.type()
            self.expect(",")
        operands = self._operands({"fence": 0, "load": 1, "cmpxchg": 3}.get(opcode, 2))
        if opcode in ("atomicrmw", "cmpxchg"):
            type_ = operands[1].type if predicate else StructType((operands[1].type, I1))
        orderings = []
        while self.token in vocabulary.ORDERINGS and self.following != ":":
            orderings.append(self.attribute())
        attributes = Attributes(orderings)
        return {
            "operands": operands,
            "type": type_,
            "predicate": predicate,
            "attributes": attributes,
        }

    def _address(self, opcode: str) -> Fields:
        source, operands = self.type(), []
        while self._continues():
            operands.append(self.operand())
        type_: Type = PTR
        if opcode == "getelementptr":
            if not operands:
                self.fail("a pointer")
            type_ = max((each.type for each in operands), key=lambda each: each.lanes)
            type_ = type_.of(operands[0].type.element)
        return {"operands": tuple(operands), "type": type_, "source_type": source}

    def _member(self, opcode: str) -> Fields:
        operands, indices = self._operands(1 if opcode == "extractvalue" else 2), []
        part = operands[0].type
        while self._continues():
            if isinstance(part, NamedType):
                if part.name not in self._types:
                    raise NotRunnableError(f"the type {part} is not defined here")
                part = self._types[part.name]
            line = self.line
            indices.append(self.count())
            position = indices[-1] if isinstance(part, StructType) else 0
            if position >= len(part.parts):
                raise invalid(line, f"{part} has no member {indices[-1]}")
            part = part.parts[position]
        type_ = part if opcode == "extractvalue" else operands[0].type
        return {"operands": operands, "type": type_, "indices": tuple(indices)}

    def _phi(self) -> Fields:
        type_ = self.type()
        operands: list[Operand] = []
        labels = []
        while self._continues() if operands else self.token == "[":
            self.expect("[")
            operands.append(Operand(type_, self.value(type_)))
            self.expect(",")
            labels.append(self.name("%"))
            self.expect("]")
        return {"operands": tuple(operands), "type": type_, "labels": tuple(labels)}

    def _jump(self, opcode: str) -> Fields:
        if opcode == "ret":
            type_ = self.type()
            return {} if type_ == VOID else {"operands": (Operand(type_, self.value(type_)),)}
        if opcode == "br" and self.token == "label":
            return {"labels": (self._label(),)}
        operands = [self.operand()]
        self.expect(",")
        if opcode == "indirectbr":
            return {"operands": tuple(operands), "labels": self.listed("[", self._label)}
        labels = [self._label()]
        if opcode == "br":
            self.expect(",")
            labels.append(self._label())
        else:
            self.expect("[")
            while not self.accept("]"):
                operands.append(self.operand())
                self.expect(",")
                labels.append(self._label())
        return {"operands": tuple(operands), "labels": tuple(labels)}

    def _call(self, opcode: str) -> Fields:
        fields: Fields = {"return_attributes": self.attributes()}
        type_ = self.type()
        callee = self.value(PTR)
        operands = self.listed("(", self.argument)
        if not isinstance(type_, FunctionType):
            type_ = FunctionType(type_, tuple(each.type for each in operands))
        fields.update(operands=operands, type=type_.result, target=Operand(type_, callee))
        fields["attributes"] = self.attributes()
        if self.token == "[":
            fields["bundles"] = self.listed(
                "[", lambda: (self.string(), self.listed("(", self.operand))
            )
        if opcode != "call":
            self.expect("to")
            normal = self._label()
            others = (self._label(),) if self.accept("unwind") else self.listed("[", self._label)
            fields["labels"] = normal, *others
        return fields

    def _landing_pad(self) -> Fields:
        type_ = self.type()
        clauses = []
        while self.token in ("cleanup", "catch", "filter") and self.following != ":":
            kind = self.take()
            clauses.append((kind, () if kind == "cleanup" else (self.operand(),)))
        return {"type": type_, "bundles": tuple(clauses)}


def _result(opcode: str, operands: tuple[Operand, ...]) -> Type:
    if opcode in vocabulary.TERMINATORS:
        return VOID
    if opcode == "extractelement":
        return operands[0].type.element
    if opcode == "shufflevector":
        return operands[2].type.of(operands[0].type.element)
    return operands[opcode == "select"].type
