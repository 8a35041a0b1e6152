"""The debug locations of LLVM IR, which say where an instruction came from."""

import re


def without_origins(text: str) -> str:
    """LLVM IR that computes the same, with no debug locations."""
    return re.sub(r", !dbg !\d+| !dbg !\d+", "", text)
