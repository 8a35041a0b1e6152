"""The layouts that data tiling announces in the types of a dispatch's bindings."""

import re

from kerneldbg.compilers.iree.dialects import held
from kerneldbg.ir.signature import Storage
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.parser import parse

_KEYS = ("innerDimsPos", "innerTileSizes", "outerDimsPerm")
# Opaque attributes, one for each target, enclose the dictionary.
_INFO = re.compile(r"encoding_info = (\{[^{}]*\})")


def announced(subspan: Operation, shape: tuple[int, ...]) -> Storage | None:
    """None unless its encoding has been resolved, and to nothing but tiles and a permutation."""
    encoding = "".join(held(subspan.result_types[0]).parameters)
    found = {*_INFO.findall(str(subspan.attributes.get("aliases", {}).get(encoding, encoding)))}
    info = parse(f"encoding.info {found.pop()}")[0].attributes if len(found) == 1 else {}
    if not info or info.keys() - _KEYS:
        return None
    axes, tiles, order = (info.get(key, []) for key in _KEYS)
    every = list(range(len(shape)))
    if sorted(order or every) != every or not {*axes} <= {*every} or min(tiles, default=0) < 1:
        return None
    return Storage.of(shape, order or every, dict(zip(axes, tiles, strict=True)))
