"""Inline assembly that spells a plain instruction. It is read as that, and never run as text."""

import re

from kerneldbg.mlir.operation import Operation

# MLIR's lowering of an 8x8 transpose writes it out so that LLVM cannot choose another shuffle.
_BLEND = re.compile(r"vblendps\s+\$0,\s*\$1,\s*\$2,\s*(0x[0-9a-fA-F]{1,2}|0|[1-9][0-9]{0,2})")
_LANES = {"vector<4xf32>": 4, "vector<8xf32>": 8}


def shuffle_mask(op: Operation) -> tuple[int, ...] | None:
    """For an `llvm.inline_asm` that shuffles its two operands, the lane that each result takes."""
    if op.generic:
        strings = [op.attributes.get(key) for key in ("asm_string", "constraints")]
    else:
        strings = [each[1:-1] for each in op.pieces if isinstance(each, str) and each[0] == '"']
    types = [each.text for each in (*op.operand_types, *op.result_types)]
    # AT&T's syntax has its operands in the opposite order.
    is_intel = str(op.attributes.get("asm_dialect")) in ("intel", "1")
    if not is_intel or strings[1:] != ["=x,x,x"] or types != types[:1] * 3:
        return None
    blend, lanes = _BLEND.fullmatch(str(strings[0])), types and _LANES.get(types[0])
    if not (blend and lanes):
        return None
    return tuple(lane + lanes * (int(blend[1], 0) >> lane & 1) for lane in range(lanes))
