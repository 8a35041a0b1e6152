"""LLVM's types, from MLIR's spelling of them."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field, replace
from typing import Literal

from kerneldbg.errors import NotRunnableError
from kerneldbg.mlir.tokens import parameters

_FLOATS = {"f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double"}


@dataclass(frozen=True)
class Type:
    """A vector or an array has `count` of its one member. `mlir` is its name in messages."""

    kind: Literal["integer", "float", "pointer", "vector", "array", "struct", "void"]
    llvm: str
    mlir: str
    bits: int = 0
    members: tuple[Type, ...] = ()
    count: int = 1
    # What a pointer points to, which older releases state.
    target: Type | None = field(default=None, compare=False)

    @property
    def scalar(self) -> Type:
        return self.members[0] if self.kind == "vector" else self

    @property
    def lanes(self) -> int:
        return self.count if self.kind == "vector" else 1

    @property
    def mangled(self) -> str:
        """As in the name of an overloaded intrinsic."""
        scalar = "p0" if self.scalar.kind == "pointer" else self.scalar.mlir
        return f"v{self.count}{scalar}" if self.kind == "vector" else scalar

    @property
    def size(self) -> int:
        """Bytes, but for any padding."""
        return self.count * sum(each.size for each in self.members) or (self.bits + 7) // 8

    @property
    def padded_size(self) -> int:
        """Bytes that are enough for it and its padding."""
        if self.kind not in ("array", "struct"):
            return 1 << (self.size - 1).bit_length()
        sizes = [each.padded_size for each in self.members]
        return self.count * len(sizes) * max(sizes, default=0)

    def member(self, position: int) -> Type:
        return self.members[position if self.kind == "struct" else 0]

    def of(self, scalar: Type) -> Type:
        """The same shape, with another element."""
        return vector(self.count, scalar) if self.kind == "vector" else scalar


VOID = Type("void", "void", "()")
POINTER = Type("pointer", "ptr", "!llvm.ptr", 64)


def vector(lanes: int, scalar: Type) -> Type:
    llvm, mlir = f"<{lanes} x {scalar.llvm}>", f"vector<{lanes}x{scalar.mlir}>"
    return Type("vector", llvm, mlir, members=(scalar,), count=lanes)


@functools.lru_cache(maxsize=1024)
def parse_type(text: str) -> Type:
    text = text.strip()
    bare = text.removeprefix("!llvm.")
    if bare in _FLOATS:
        return Type("float", _FLOATS[bare], bare, int(bare[-2:]))
    if re.fullmatch(r"i\d{1,3}", bare):
        return Type("integer", bare, bare, int(bare[1:]))
    if bare == "ptr":
        return POINTER
    if found := re.fullmatch(r"ptr<([a-z].*)>", bare):
        return replace(POINTER, mlir=f"!llvm.{bare}", target=parse_type(found[1]))
    if bare in ("void", "()", ""):
        return VOID
    if found := re.fullmatch(r"(vector|vec|array)<(\d{1,9}) ?x ?(.*)>", bare):
        count, member = int(found[2]), parse_type(found[3])
        if found[1] != "array":
            return vector(count, member)
        mlir = f"!llvm.array<{count} x {member.mlir}>"
        return Type("array", f"[{count} x {member.llvm}]", mlir, members=(member,), count=count)
    if found := re.fullmatch(r'struct<(?:"[^"]*", )?(packed )?\((.*)\)>', bare):
        members = tuple(map(parse_type, parameters(found[2])))
        llvm = f"{{ {', '.join(each.llvm for each in members)} }}"
        mlir = f"!llvm.struct<({', '.join(each.mlir for each in members)})>"
        return Type("struct", f"<{llvm}>" if found[1] else llvm, mlir, members=members)
    raise NotRunnableError(f"kerneldbg has no LLVM type for {text}")
