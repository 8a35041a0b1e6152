"""Reads types, attributes, values and metadata."""

import functools
import re
from collections.abc import Mapping

from kerneldbg.llvm import vocabulary
from kerneldbg.llvm.literals import literal
from kerneldbg.llvm.tokens import END, Cursor, is_number
from kerneldbg.llvm.types import (
    FLOAT_BITS,
    METADATA,
    PTR,
    ArrayType,
    FloatType,
    FunctionType,
    IntegerType,
    NamedType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
    VectorType,
)
from kerneldbg.llvm.values import (
    NO_ATTRIBUTES,
    UNBRACKETED,
    Aggregate,
    Assembly,
    Attribute,
    Attributes,
    Characters,
    Expression,
    Global,
    Local,
    Node,
    Operand,
    Reference,
    Splat,
    Value,
    Word,
    Wrapped,
)

_OPAQUE = ("void", "label", "metadata", "token", "opaque", "x86_mmx", "x86_amx")
_ELLIPSIS = OpaqueType("...")


@functools.lru_cache(maxsize=1024)
def _simple_type(token: str) -> Type | None:
    if re.fullmatch("i[1-9][0-9]{0,6}", token):
        return IntegerType(int(token[1:]))
    if token in FLOAT_BITS:
        return FloatType(token)
    return PTR if token == "ptr" else OpaqueType(token) if token in _OPAQUE else None


@functools.lru_cache(maxsize=1024)
def _names_attribute(token: str) -> bool:
    """Each version adds attributes, so they are the words that are nothing else."""
    is_word = token.isidentifier() and not token.startswith(("f0x", "u0x", "s0x", "target"))
    return is_word and token not in vocabulary.NO_ATTRIBUTE and not _simple_type(token)


class OperandParser(Cursor):
    def __init__(self, text: str, line: int, groups: Mapping[str, Attributes]) -> None:
        super().__init__(text, line)
        self._groups = groups

    def type(self) -> Type:
        if type_ := _simple_type(self.token):
            self.take()
        else:
            type_ = self.nested(self._compound_type)
        while self.token in ("*", "(", "addrspace"):
            if self.token == "(":
                listed = self.listed("(", lambda: _ELLIPSIS if self.accept("...") else self.type())
                fixed = tuple(each for each in listed if each is not _ELLIPSIS)
                if isinstance(type_, FunctionType):
                    self.fail("a function that returns a value")
                type_ = FunctionType(type_, fixed, fixed != listed)
            else:
                space = self._address_space()
                type_ = PointerType(space, type_ if self.accept("*") else None)
        return type_

    def _address_space(self) -> int:
        if not self.accept("addrspace"):
            return 0
        self.expect("(")
        space = self.count()
        self.expect(")")
        return space

    def _compound_type(self) -> Type:
        if self.token[0] == "%":
            return NamedType(self.name("%"))
        if self.token == "{":
            return StructType(self.listed("{", self.type))
        if self.accept("target"):
            return OpaqueType(f"target({' '.join(self.enclosed())})")
        if self.token not in ("<", "["):
            self.fail("a type")
        is_vector = self.take() == "<"
        type_: Type
        if is_vector and self.token == "{":
            type_ = StructType(self.listed("{", self.type), packed=True)
        else:
            scalable = self.accept("vscale") and self.accept("x")
            count = self.count()
            self.expect("x")
            item = self.type()
            type_ = VectorType(count, item, scalable) if is_vector else ArrayType(count, item)
        self.expect(">" if is_vector else "]")
        return type_

    def attributes(self) -> Attributes:
        """A group that is not defined, as in the dump of one function, has no members."""
        found: list[Attribute] = []
        while self.token is not END and self.following != ":":
            if self.token[0] == "#" and is_number(self.token[1:]):
                found += self._groups.get(self.take(), ())
            elif self.token[0] == '"':
                key = self.string()
                found.append(Attribute(key, (self.string(),) if self.accept("=") else (), True))
            elif _names_attribute(self.token):
                found.append(self.attribute())
            else:
                break
        return Attributes(found) if found else NO_ATTRIBUTES

    def attribute(self) -> Attribute:
        name = self.take()
        if self.token == "(":
            return Attribute(name, self.enclosed())
        return Attribute(name, (self.take(),) if self.accept("=") or name in UNBRACKETED else ())

    def operand(self) -> Operand:
        type_ = self.type()
        return Operand(type_, self.value(type_))

    def argument(self) -> Operand:
        type_ = self.type()
        attributes = NO_ATTRIBUTES if type_ == METADATA else self.attributes()
        return Operand(type_, self.value(type_), attributes)

    def value(self, type_: Type) -> Value:
        token = self.token
        if token[0] == "%" and type_ != METADATA:
            return Local(self.name("%"))
        if token[0] == "@":
            return Global(self.name("@"))
        if type_ == METADATA:
            return self.nested(self.metadata)
        if token in vocabulary.PLAIN_CONSTANTS:
            return Word(self.take())
        if token[1:] in ("nan", "snan") and self.following == "(":
            token = f"{self.take()}({''.join(self.enclosed())})"
            return literal(type_, token) or self.fail(f"a payload of a {type_}")
        if number := literal(type_, token):
            self.take()
            return number
        return self._compound_value(type_)

    def _compound_value(self, type_: Type) -> Value:
        if self.token == "<" and self.following == "{":
            self.take()
            operands = self.listed("{", self.operand)
            self.expect(">")
            return Aggregate("<{}>", operands)
        if brackets := {"<": "<>", "[": "[]", "{": "{}"}.get(self.token):
            return Aggregate(brackets, self.listed(self.token, self.operand))
        if self.accept("c"):
            return Characters(self.string())
        if self.accept("splat"):
            self.expect("(")
            operand = self.nested(self.operand)
            self.expect(")")
            return Splat(operand)
        if self.token == "asm":
            words = [self.take()]
            while words[-1] != ",":
                words.append(self.take())
            return Assembly(" ".join([*words, self.take()]))
        if self.accept("blockaddress"):
            return Word(f"blockaddress({' '.join(self.enclosed())})")
        if self.accept("dso_local_equivalent") or self.accept("no_cfi"):
            return Global(self.name("@"))
        if self.token not in vocabulary.OPCODES or self.following == ":":
            self.fail(f"a value of type {type_}")
        return self.nested(self._expression)

    def _expression(self) -> Expression:
        opcode, words, type_ = self.take(), [], None
        while self.token.isidentifier():
            if (word := self.take()) == "inrange":
                self.enclosed()
            else:
                words.append(word)
        self.expect("(")
        if opcode == "getelementptr":
            type_ = self.type()
            self.expect(",")
        operands = [self.operand()]
        while self.accept(","):
            self.accept("inrange")
            operands.append(self.operand())
        if self.accept("to"):
            type_ = self.type()
        self.expect(")")
        return Expression(opcode, tuple(operands), tuple(words), type_)

    def metadata(self) -> Value:
        distinct = self.accept("distinct")
        if self.accept("!"):
            if self.token == "{":
                return Node("", self.listed("{", lambda: ("", self.metadata())), distinct)
            return Word(f"!{self.take()}") if self.token[0] == '"' else Reference(str(self.count()))
        if self.token[0] == "!":
            return Node(self.take()[1:], self.listed("(", self._field), distinct)
        if _simple_type(self.token) or self.token[0] in "%<[{":
            return Wrapped(self.operand())
        words = [self.take()]
        while self.token == "|":
            words += [self.take(), self.take()]
        return Word(" ".join(words))

    def _field(self) -> tuple[str, Value]:
        key = ""
        if self.following == ":":
            key = self.take()
            self.take()
        if self.token == "{":
            return key, Word(f"{{{', '.join(map(str, self.listed('{', self.metadata)))}}}")
        return key, self.metadata()

    def attachment(self) -> tuple[str, Value]:
        return self.name("!"), self.metadata()
