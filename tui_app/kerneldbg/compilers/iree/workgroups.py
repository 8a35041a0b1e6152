"""How many workgroups run each dispatch. IREE prints that beside the function, in some dumps."""

import re
from collections.abc import Iterator

from kerneldbg.compilers.compiler import Counts

# Each pattern reads the custom form and the generic one.
_REGION = (
    r'(?:(?: public| private)? @|".*(?:sym_name = "|function_ref = @))([\w$.-]+).*\{\n'
    r"((?:[ \t]*[%^].*\n)*+)"
    r'[ \t]*"?(?:hal\.return|iree_codegen\.yield)(?: |"\()(%[^:)\n]*)'
)
# A search is far quicker for a pattern that starts with one word.
_REGIONS = {
    op: re.compile(re.escape(op) + _REGION)
    for op in ("hal.executable.export", "iree_codegen.dispatch_config")
}
_CONSTANT = re.compile(r'(%[\w$.-]+) = "?(?:arith|llvm\.mlir)\.constant[^\d\n-]+(\d{1,9}) :')


def constant_counts(text: str) -> Iterator[tuple[str, Counts]]:
    """Each function whose counts along x, y and z are constants."""
    regions = (each for op, found in _REGIONS.items() if op in text for each in found.findall(text))
    for name, body, results in regions:
        known = dict(_CONSTANT.findall(body))
        counts = tuple(int(known.get(each.strip(), 0)) for each in results.split(","))
        if len(counts) == 3 and all(counts):
            yield name, counts


def stating(function: str, counts: Counts) -> str:
    axes = zip("xyz", counts, strict=True)
    constants = "".join(f"  %{axis} = arith.constant {count} : index\n" for axis, count in axes)
    results = "  iree_codegen.yield %x, %y, %z : index, index, index\n"
    return f"iree_codegen.dispatch_config @{function} {{\n{constants}{results}}}"
