"""Values for the constants whose elements a dump leaves out, the same in every stage."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence

from kerneldbg import limits
from kerneldbg.formats.seeded import drawn
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Constant
from kerneldbg.mlir.constants import blobs
from kerneldbg.mlir.operation import Operation, walk
from kerneldbg.mlir.tokens import spell
from kerneldbg.mlir.types import parse_type

MARK = "dense_resource<"
FINDING = (
    "The log leaves out the elements of some constants. They were given seeded values, or the real "
    "ones where a dump or --source holds them. Seeded constants of one name and size are alike, so "
    "a mix-up between them is not seen."
)
# The type follows the resource, but for a `memref.global`, where it comes first.
_RESOURCE = re.compile(
    r"(?P<before>(?P<memref>memref<[^=\n]*>) = )?(?P<name>dense_resource<[^<>\n]*>)"
    r"(?= : (?P<type>(?:tensor|vector)<[\dx]*\w+)|)"
)

Shape = tuple[int, ...]


class ElidedConstants:
    """A constant keeps the values that it was first given, through any reshaping."""

    def __init__(self) -> None:
        self._blobs: dict[str, str] = {}
        self._of_source: dict[tuple[Format, Shape], set[bytes]] = {}
        self._given: dict[tuple[str, int], str] = {}
        # Whether any was made up, so that outputs from elsewhere say nothing of the log's.
        self.seeded = False

    def learn_blobs(self, text: str) -> None:
        """From the `{-# ... #-}` that ends a file or the dump of a whole module."""
        self._blobs |= blobs(text.partition("{-#")[2])

    def learn_constants(self, constants: Iterable[Constant]) -> None:
        """The source's. One stands in for a constant of the log if no other has its type."""
        for each in constants:
            self._of_source.setdefault((each.type, each.shape), set()).add(each.array.tobytes())

    def filled(self, text: str) -> str:
        """With the elements written out, wherever in an op or an attribute the resource stands."""
        return _RESOURCE.sub(self._written, text) if MARK in text else text

    def _written(self, found: re.Match[str]) -> str:
        declared = parse_type(found["memref"] or f"{found['type'] or 'tensor<?xi1'}>")
        if not (element := declared.format) or None in declared.shape:
            return found[0]
        shape = declared.static_shape
        if (size := math.prod(shape) * element.size) > limits.MEMORY_BYTES:
            return found[0]
        # Lowering turns a narrow float into the integer that holds its bits.
        key = f"{found['name']} {element.bits}", size
        key = (f"{key[0]} {element.is_float}", size) if element.bits > 16 else key
        if key not in self._given:
            self._given[key] = self._blobs.get(found["name"]) or self._chosen(key, element, shape)
        return f"{found['before'] or ''}dense<{self._given[key]}>"

    def _chosen(self, key: tuple[str, int], element: Format, shape: Shape) -> str:
        alike = [
            data
            for (other, sizes), known in self._of_source.items()
            if other == element and math.prod(sizes) == math.prod(shape)
            for data in known
        ]
        if len(alike) == 1 and (element, shape) in self._of_source:
            return f'"0x{alike[0].hex()}"'
        self.seeded = True
        return f'"0x{drawn(zlib.crc32(repr(key).encode()), element, shape).tobytes().hex()}"'


def footprint(text: str, definitions: Sequence[Operation]) -> Counter[object]:
    """The elided constants of unfilled text, what is computed of them alone, and what takes that.

    A pass that folds one changes this, and then the values that we gave it no longer hold.
    """
    found: Counter[object] = Counter({each.groups() for each in _RESOURCE.finditer(text)})
    held = {f"@{op.symbol}" for op in definitions if not op.body and MARK in spell(op.pieces)}
    for definition in definitions if found else ():
        elided: set[str] = set()
        plain: set[str] = set()
        for op in walk([definition]):
            takes = not elided.isdisjoint(op.operands)
            gives = MARK in spell(op.pieces) or any(str(each) in held for each in op.pieces)
            is_constant = all(each in elided or each in plain for each in op.operands)
            if takes or gives:
                types = [each.text for each in op.result_types] if is_constant else None
                found[op.name, str(types), str(op.attributes.get("indexing_maps"))] += 1
            elided.difference_update(op.results)
            plain.difference_update(op.results)
            if is_constant:
                (elided if takes or gives else plain).update(op.results)
    return found
