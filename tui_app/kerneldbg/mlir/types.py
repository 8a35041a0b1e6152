"""MLIR types. One that we know nothing about is just its text."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kerneldbg.caches import cached_property
from kerneldbg.errors import Suggestion
from kerneldbg.ir.numbers import BOOL, FORMATS, Format, integer
from kerneldbg.mlir.tokens import parameters

# It fills a vector, and leaves a remainder.
SUGGESTED_SIZE = 19
_SHAPED = re.compile(r"(tensor|vector|memref)<\s*((?:(?:\d{1,30}|\?)\s*x\s*)*+)([^*\[].*)>", re.S)
_NUMBER = re.compile(r"[su]?i\d+|[bt]?f\d\w*|index|none")
_SUB_BYTE = re.compile(r"([su]?)i([2-7])")


@dataclass(frozen=True)
class Type:
    """`kind` is the text before any `<`. Tensors, vectors and memrefs have an `element`."""

    text: str
    kind: str
    # None stands for a dynamic size.
    shape: tuple[int | None, ...] = ()
    element: "Type | None" = None
    # The layout, memory space or encoding of a shaped type; for another, all between `<` and `>`.
    parameters: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.text

    @cached_property
    def static_shape(self) -> tuple[int, ...]:
        """With 0 for each dynamic size."""
        return tuple(size or 0 for size in self.shape)

    @property
    def is_quantised(self) -> bool:
        return (self.element or self).text.startswith("!quant.uniform<")

    @cached_property
    def format(self) -> Format | None:
        """That in which a scalar, or an element, is stored. A signless integer counts as signed."""
        name = (self.element or self).text
        if self.is_quantised:
            name = re.split("[<:]", name)[1].strip()
        if found := _SUB_BYTE.fullmatch(name):
            return integer(int(found[2]), signed=found[1] != "u")
        return FORMATS.get("bool" if name == "i1" else re.sub("^si", "i", re.sub("^ui", "u", name)))


UNKNOWN = Type("?", "?")


def is_type(token: str) -> bool:
    shaped = ("!", "tensor<", "vector<", "memref<", "complex<", "tuple<")
    return token.startswith(shaped) or bool(_NUMBER.fullmatch(token))


@functools.lru_cache(maxsize=4096)
def parse_type(text: str) -> Type:
    if found := _SHAPED.fullmatch(text):
        sizes = tuple(None if s == "?" else int(s) for s in re.findall(r"\d+|\?", found[2]))
        element, *rest = parameters(found[3]) or ["?"]
        return Type(text, found[1], sizes, parse_type(element), tuple(rest))
    kind, _, rest_text = text.partition("<")
    return Type(text, kind, parameters=tuple(parameters(rest_text[:-1])))


def fits(sizes: Sequence[int | None], shape: Sequence[int | None]) -> bool:
    """Whether they have one rank, and agree wherever `shape` is static."""
    pairs = zip(sizes, shape, strict=False)
    return len(sizes) == len(shape) and all(wanted in (None, size) for size, wanted in pairs)


def kept_axes(is_unit: Sequence[bool], shape: Sequence[int | None]) -> list[int]:
    """The axes of a slice that remain in `shape`, which may lack some of size 1."""
    kept: list[int] = []
    for axis, unit in enumerate(is_unit):
        wanted = shape[len(kept) :]
        has_spare = len(is_unit) - axis > len(wanted)
        if not (unit and has_spare) or (wanted and wanted[0] == 1):
            kept.append(axis)
    return kept


def how_to_size(name: str, shape: Sequence[int | None]) -> str:
    example = "x".join("N" if size is None else str(size) for size in shape)
    return f"give its sizes with --shape {name}={example}"


def suggested_sizes(shapes: Mapping[str, Sequence[int | None]]) -> Iterator[Suggestion]:
    """One size for every open axis, so that those which must be equal are."""
    for name, shape in shapes.items():
        if None in shape:
            sizes = (SUGGESTED_SIZE if size is None else size for size in shape)
            yield Suggestion("shape", f"{name.removeprefix('%')}={'x'.join(map(str, sizes))}")


def with_element(shaped: Type, element: str) -> Type:
    if not shaped.element:
        return parse_type(element)
    sizes = "".join(f"{'?' if size is None else size}x" for size in shaped.shape)
    return parse_type(f"{shaped.kind}<{sizes}{element}>")


def tensor_of(element: Format, shape: Sequence[int]) -> Type:
    name = f"ui{element.bits}" if element.kind == "unsigned" else element.name
    sizes = "".join(f"{size}x" for size in shape)
    return parse_type(f"tensor<{sizes}{'i1' if element == BOOL else name}>")
