"""The faults that show in one op's own text: in its types, its integers and its literals."""

import functools
import re
from collections.abc import Iterator, Sequence

from kerneldbg.mlir.attributes import Attribute, Dense, Opaque
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.tokens import Group, Piece, parameters
from kerneldbg.phrases import shortened

_SCALAR = re.compile(r"[su]?i\d+|index|none|bf16|tf32|f(?:16|32|64|80|128)|f[468]E\dM\d\w*")
# The sizes in front of the element type of each container.
_SIZES = {
    "tensor": re.compile(r"\*\s*x|(?:(?:\d+|\?)\s*x\s*)*"),
    "memref": re.compile(r"\*\s*x|(?:(?:\d+|\?)\s*x\s*)*"),
    "vector": re.compile(r"(?:(?:0*[1-9]\d*|\[\s*\d+\s*\])\s*x\s*)*"),
    "complex": re.compile(""),
}
_FLOAT = re.compile(r"-?\d+\.\d*(?:[eE][-+]?\d+)?")
_DECIMAL = re.compile(r"-?\d{1,400}")
_INTEGER_TYPE = re.compile(r"[su]?i(\d{1,3})|index")
_INTEGER_ATTRIBUTES = re.compile(
    r"dimensions?|permutation|strides|dilations|offsets|sizes|reassociation|reduction_dims"
    r"|inner_dims_pos|inner_tiles|outer_dims_perm|step|static_\w+"
)
WIDEST = 80


def faults(op: Operation) -> Iterator[str]:
    # Its arrow is that of a permutation.
    if op.name != "memref.transpose":
        yield from malformed_types(op.pieces)
    for name, value in op.attributes.items():
        if _INTEGER_ATTRIBUTES.fullmatch(name) and not _is_integral(value):
            yield f"`{name}` must hold integers"
    if op.name == "arith.constant":
        yield from _literal(op)
    elif not op.name.endswith(("constant", "global")):
        yield from (f"expected an integer, not {each}" for each in _floats(op.pieces))


def malformed_types(pieces: Sequence[Piece], expected: bool = False) -> Iterator[str]:
    """A type follows a colon or an arrow, and a comma, `to` or `into` goes on to another."""
    listing = False
    for piece in pieces:
        if isinstance(piece, Group):
            if piece.bracket == "(":
                yield from malformed_types(piece.pieces, expected)
            expected = listing = False
        elif expected and (piece[0].isalnum() or piece[0] == "!"):
            if not _is_type(piece):
                yield f"{shortened(piece, WIDEST)} is not a type"
            expected, listing = False, True
        else:
            expected = piece in (":", "->") or (listing and piece in (",", "to", "into"))
            listing = False


@functools.lru_cache(maxsize=4096)
def _is_type(text: str) -> bool:
    kind, angle, rest = text.partition("<")
    if text.startswith("!") or kind == "tuple":
        return True
    if not angle:
        # After a space, the brackets of a container are a token of their own.
        return kind in _SIZES or bool(_SCALAR.fullmatch(text))
    if not (kind in _SIZES and (sizes := _SIZES[kind].match(rest := rest.lstrip()))):
        return False
    element, *_ = parameters(rest[sizes.end() : -1]) or [""]
    return _is_type(element) and not element.startswith("tensor")


def _is_integral(value: Attribute) -> bool:
    if isinstance(value, list):
        return all(map(_is_integral, value))
    if isinstance(value, Dense):
        return not _FLOAT.search(value.text)
    # A size may be a value, and a permutation a map.
    if isinstance(value, Opaque):
        return value.text.startswith(("%", "#", "affine_map<"))
    return not isinstance(value, float | bool | str)


def _floats(pieces: Sequence[Piece]) -> Iterator[str]:
    """Outside a dictionary of attributes, only a constant has any."""
    for piece in pieces:
        if isinstance(piece, Group):
            yield from _floats(piece.pieces) if piece.bracket in "([" else ()
        elif _FLOAT.fullmatch(piece):
            yield piece


def _literal(op: Operation) -> Iterator[str]:
    value = op.attributes.get("value")
    if not op.result_types or (op.generic and not isinstance(value, Dense)):
        return
    element = (op.result_types[0].element or op.result_types[0]).text
    text = value.text if isinstance(value, Dense) else str(next(iter(op.pieces), ""))
    if not _SCALAR.fullmatch(element) or text.startswith(('"', "{")):
        return
    integer = _INTEGER_TYPE.fullmatch(element)
    bits = int(integer[1] or 64) if integer else 0
    for word in dict.fromkeys(re.findall(r"[^\s,\[\]]+", text)):
        if _DECIMAL.fullmatch(word):
            fits = bits and -(1 << bits - 1) <= int(word) < 1 << bits
        else:
            fits = not (integer and _FLOAT.fullmatch(word))
        if not fits:
            yield f"{shortened(word, WIDEST)} is not a literal of {element}"
