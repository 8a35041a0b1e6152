"""The flags by which an op promises something of its operands, under LLVM's names."""

from collections.abc import Iterable
from itertools import pairwise

from kerneldbg.mlir.attributes import keyword
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.tokens import parameters

_FAST = frozenset({"reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn"})
# The word of the custom form -> the attribute of the generic one.
_WORDS = {"exact": "isExact", "nneg": "nonNeg", "disjoint": "isDisjoint"}
# The LLVM dialect's generic form has these as the bits of a number.
_OVERFLOWS = ("nsw", "nuw")


def fast_maths(operations: Iterable[Operation]) -> frozenset[str]:
    found = {
        case
        for op in {each.template or each for each in operations}
        for case in _cases(op, "fastmath", op.attributes.get("fastmathFlags"))
    }
    return _FAST if "fast" in found else _FAST & found


def promises(op: Operation) -> list[str]:
    """Where one is broken, the result is poison."""
    written = op.attributes.get("overflowFlags")
    if isinstance(written, int):
        written = ", ".join(name for bit, name in enumerate(_OVERFLOWS) if written >> bit & 1)
    cases = _cases(op, "overflow", written)
    words = [word for word, key in _WORDS.items() if word in op.pieces or key in op.attributes]
    return [*(name for name in _OVERFLOWS if name in cases), *words]


def _cases(op: Operation, word: str, attribute: object) -> list[str]:
    """Of a set that is written as `word<a, b>`, or as an attribute."""
    written = attribute or op.attributes.get(word, "")
    for piece, following in pairwise([*op.pieces, ""]):
        if isinstance(piece, str) and piece.partition("<")[0] == word and following != "=":
            written = following if piece == word else piece
    return parameters(keyword(written)) if written else []
