"""LLVM's types. `str` gives the spelling."""

from dataclasses import dataclass, field

from kerneldbg.llvm.tokens import quoted

FLOAT_BITS = {
    "half": 16,
    "bfloat": 16,
    "float": 32,
    "double": 64,
    "x86_fp80": 80,
    "fp128": 128,
    "ppc_fp128": 128,
}


@dataclass(frozen=True)
class Type:
    @property
    def lanes(self) -> int:
        """0 unless it is a vector."""
        return self.count if isinstance(self, VectorType) else 0

    @property
    def element(self) -> "Type":
        """What each lane of a vector holds. Any other type is its own element."""
        return self.item if isinstance(self, VectorType) else self

    @property
    def is_integer(self) -> bool:
        """Or a vector of them, as for `is_float` and `is_pointer`."""
        return isinstance(self.element, IntegerType)

    @property
    def is_float(self) -> bool:
        return isinstance(self.element, FloatType)

    @property
    def is_pointer(self) -> bool:
        return isinstance(self.element, PointerType)

    @property
    def bits(self) -> int:
        """Of an element that is a number, or else 0."""
        if isinstance(element := self.element, FloatType):
            return FLOAT_BITS[element.name]
        return element.width if isinstance(element, IntegerType) else 0

    @property
    def parts(self) -> tuple["Type", ...]:
        """The types that it is made of."""
        if isinstance(self, VectorType | ArrayType):
            return (self.item,)
        return self.fields if isinstance(self, StructType) else ()

    def of(self, element: "Type") -> "Type":
        """The type with as many lanes of `element`."""
        if isinstance(self, VectorType):
            return VectorType(self.count, element, self.scalable)
        return element


@dataclass(frozen=True)
class OpaqueType(Type):
    """`void`, `label`, `metadata`, `token`, `opaque`, or a target's own type."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


@dataclass(frozen=True)
class IntegerType(Type):
    width: int

    def __str__(self) -> str:
        return f"i{self.width}"


@dataclass(frozen=True)
class FloatType(Type):
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class PointerType(Type):
    """Old IR says what it points to. That is a hint, and is not written again."""

    space: int = 0
    pointee: Type | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"ptr addrspace({self.space})" if self.space else "ptr"


@dataclass(frozen=True)
class VectorType(Type):
    count: int
    item: Type
    scalable: bool = False

    def __str__(self) -> str:
        return f"<{'vscale x ' * self.scalable}{self.count} x {self.item}>"


@dataclass(frozen=True)
class ArrayType(Type):
    count: int
    item: Type

    def __str__(self) -> str:
        return f"[{self.count} x {self.item}]"


@dataclass(frozen=True)
class StructType(Type):
    fields: tuple[Type, ...]
    packed: bool = False

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.fields))
        return f"<{{ {listed} }}>" if self.packed else f"{{ {listed} }}"


@dataclass(frozen=True)
class NamedType(Type):
    """`Module.types` has its definition."""

    name: str

    def __str__(self) -> str:
        return f"%{quoted(self.name)}"


@dataclass(frozen=True)
class FunctionType(Type):
    result: Type
    parameters: tuple[Type, ...]
    variadic: bool = False

    def __str__(self) -> str:
        listed = [*map(str, self.parameters), *["..."] * self.variadic]
        return f"{self.result} ({', '.join(listed)})"


VOID, METADATA = OpaqueType("void"), OpaqueType("metadata")
I1, I8, I16, I32, I64 = map(IntegerType, (1, 8, 16, 32, 64))
PTR = PointerType()
