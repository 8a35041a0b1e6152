"""The source kernel of a failed dispatch, from the little of it that a log holds."""

import re

from kerneldbg.compilers.iree.failure import dispatch
from kerneldbg.compilers.iree.failure.dispatch import Tiling

_OP = re.compile(
    r"(?P<result>%[\w$.-]+) = linalg\.\w+ .*?ins\((?P<names>[^:]*):(?P<types>[^)]*)\)\s*"
    r"outs\((?P<initial>%[\w$.#-]+)\s*:\s*(?P<type>tensor<(?:\d+x)*(?P<element>\w+)>)\).*->.*>"
)


def around(excerpt: str) -> str | None:
    """A function round a named linalg op. Its operands are arguments, and it starts from zero."""
    if not (op := _OP.search(re.sub(r"(?<=\w)#(?=\d)", "_", excerpt))):
        return None
    names, types = re.findall(r"%[\w$.-]+", op["names"]), re.findall(r"tensor<.*?>", op["types"])
    if len(set(names)) != len(types):
        return None
    arguments = ", ".join(f"{name}: {type_}" for name, type_ in zip(names, types, strict=False))
    element, tensor = op["element"], op["type"]
    return (
        f"func.func @source({arguments}) -> {tensor} {{\n"
        f"  %.zero = arith.constant {'0' if element[0] == 'i' else '0.0'} : {element}\n"
        f"  %.empty = tensor.empty() : {tensor}\n"
        f"  {op['initial']} = linalg.fill ins(%.zero : {element}) outs(%.empty : {tensor})"
        f" -> {tensor}\n"
        f"  {op[0]}\n"
        f"  return {op['result']} : {tensor}\n"
        "}\n"
    )


def implied_by(name: str) -> str | None:
    """The matmul that fills the tiles in a dispatch's name, for a log that quotes no source."""
    tiling, formats = Tiling.named(name), dispatch.formats(name)
    if not tiling or len(formats) != 3:
        return None
    m, n, k = (count * size for count, size in zip(tiling.counts, tiling.tile, strict=True))
    left, right, result = (
        f"tensor<{'x'.join(map(str, (*tiling.batch, *sizes, element)))}>"
        for sizes, element in zip(((m, k), (n, k), (m, n)), formats, strict=True)
    )
    op = "batch_matmul_transpose_b" if tiling.batch else "matmul_transpose_b"
    return around(
        f"%result = linalg.{op} "
        f"ins(%left, %right : {left}, {right}) outs(%initial : {result}) -> {result}"
    )
