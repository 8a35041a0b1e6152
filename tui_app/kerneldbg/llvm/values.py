"""What an instruction works on. `str` gives the spelling, and names are held without sigils."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from kerneldbg.llvm.tokens import escaped, quoted
from kerneldbg.llvm.types import Type

# Attributes whose argument follows without parentheses.
UNBRACKETED = frozenset({"align", "cc", "section", "partition", "gc", "code_model"})


@dataclass(frozen=True)
class Attribute:
    """`arguments` are tokens: `range(i8 0, 2)` has `i8`, `0`, `,` and `2`.

    One that `is_string`, as `"key"="value"` is, has its value for an argument, without quotes.
    """

    name: str
    arguments: tuple[str, ...] = ()
    is_string: bool = False

    def __str__(self) -> str:
        if self.is_string:
            return "=".join(map(escaped, (self.name, *self.arguments)))
        if not self.arguments:
            return self.name
        listed = " ".join(self.arguments).replace(" ,", ",").replace(" :", ":")
        return f"{self.name} {listed}" if self.name in UNBRACKETED else f"{self.name}({listed})"


class Attributes(tuple[Attribute, ...]):
    def get(self, name: str) -> Attribute | None:
        return next((each for each in self if each.name == name), None)

    def has(self, *names: str) -> bool:
        """Whether it has any of them."""
        return any(each.name in names for each in self)

    def only(self, names: frozenset[str]) -> "Attributes":
        return Attributes(each for each in self if each.name in names)

    def __str__(self) -> str:
        return " ".join(map(str, self))


NO_ATTRIBUTES = Attributes()


@dataclass(frozen=True)
class Value:
    @property
    def parts(self) -> tuple["Operand", ...]:
        """The operands that it is made of."""
        if isinstance(self, Aggregate | Expression):
            return self.operands
        return (self.operand,) if isinstance(self, Splat | Wrapped) else ()


@dataclass(frozen=True)
class Operand:
    """`str` leaves out the attributes, which only a call's arguments have."""

    type: Type
    value: Value
    attributes: Attributes = NO_ATTRIBUTES

    def __str__(self) -> str:
        return f"{self.type} {self.value}"

    def walk(self) -> Iterator["Operand"]:
        """Itself, and every operand within it."""
        yield self
        for part in self.value.parts:
            yield from part.walk()

    @property
    def numbers(self) -> tuple[int | float, ...]:
        """Those that a constant spells, in order. A splat or `zeroinitializer` spells one."""
        if isinstance(self.value, Number):
            return (self.value.number,)
        if isinstance(self.value, Aggregate | Splat):
            return tuple(number for part in self.value.parts for number in part.numbers)
        return (0.0 if self.type.is_float else 0,) if self.value == ZERO else ()


@dataclass(frozen=True)
class Local(Value):
    name: str

    def __str__(self) -> str:
        return f"%{quoted(self.name)}"


@dataclass(frozen=True)
class Global(Value):
    name: str

    def __str__(self) -> str:
        return f"@{quoted(self.name)}"


@dataclass(frozen=True)
class Number(Value):
    """An integer is signed, but `true` is 1. `spelling` is exact, even of a NaN's payload."""

    number: int | float = field(compare=False)
    spelling: str

    def __str__(self) -> str:
        return self.spelling


@dataclass(frozen=True)
class Word(Value):
    """One that has no structure to us: `undef`, `null`, a block's address, a metadata string."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


UNDEF, POISON, ZERO = map(Word, ("undef", "poison", "zeroinitializer"))


@dataclass(frozen=True)
class Characters(Value):
    text: str

    def __str__(self) -> str:
        return f"c{escaped(self.text)}"


@dataclass(frozen=True)
class Assembly(Word):
    """The callee of inline assembly."""


@dataclass(frozen=True)
class Splat(Value):
    operand: Operand

    def __str__(self) -> str:
        return f"splat ({self.operand})"


@dataclass(frozen=True)
class Aggregate(Value):
    """A vector, an array or a struct. `brackets` are `<>`, `[]`, `{}` or `<{}>`."""

    brackets: str
    operands: tuple[Operand, ...]

    def __str__(self) -> str:
        half = len(self.brackets) // 2
        return self.brackets[:half] + ", ".join(map(str, self.operands)) + self.brackets[half:]


@dataclass(frozen=True)
class Expression(Value):
    """A constant one. `type` is what a cast gives, or what a `getelementptr` indexes."""

    opcode: str
    operands: tuple[Operand, ...]
    # Its flags, and a comparison's predicate.
    words: tuple[str, ...] = ()
    type: Type | None = None

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.operands))
        if self.type:
            indexes = self.opcode == "getelementptr"
            listed = f"{self.type}, {listed}" if indexes else f"{listed} to {self.type}"
        return " ".join((self.opcode, *self.words, f"({listed})"))


@dataclass(frozen=True)
class Reference(Value):
    """To an entry of `Module.metadata`."""

    name: str

    def __str__(self) -> str:
        return f"!{self.name}"


@dataclass(frozen=True)
class Wrapped(Value):
    """An operand as metadata."""

    operand: Operand

    def __str__(self) -> str:
        return str(self.operand)


@dataclass(frozen=True)
class Node(Value):
    """Metadata: `!kind(key: value, ...)`, or with no kind and no keys, `!{value, ...}`."""

    kind: str = ""
    items: tuple[tuple[str, Value], ...] = ()
    distinct: bool = False

    def get(self, key: str) -> Value | None:
        return dict(self.items).get(key)

    @property
    def numbers(self) -> tuple[int | float, ...]:
        """Such as the bounds of a `!range`."""
        operands = (part for _, value in self.items for part in value.parts)
        return tuple(number for each in operands for number in each.numbers)

    def __str__(self) -> str:
        listed = ", ".join(f"{key}: {value}" if key else str(value) for key, value in self.items)
        spelled = f"!{self.kind}({listed})" if self.kind else f"!{{{listed}}}"
        return "distinct " * self.distinct + spelled
