"""A float that is poison runs as a NaN. This finds whether a NaN is sure to reach the results."""

from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.types import Type
from kerneldbg.translate.running.flow import Flow

# Each either moves a number or gives a NaN for a NaN, wherever it would give poison for poison.
_BY_DIALECT = {
    "arith": "addf subf mulf divf remf negf maximumf minimumf extf truncf select",
    "math": "fma absf sqrt rsqrt exp log tanh erf",
    "vector": "broadcast splat extract insert extract_strided_slice insert_strided_slice shuffle "
    "shape_cast transpose interleave deinterleave to_elements from_elements fma contract "
    "outerproduct reduction multi_reduction load store maskedload maskedstore gather scatter "
    "transfer_read transfer_write mask yield",
    "memref": "load store copy dim subview cast reinterpret_cast collapse_shape expand_shape "
    "assume_alignment extract_strided_metadata dealloc",
    "linalg": "generic yield",
    "scf": "for if yield",
    "cf": "br cond_br",
    "func": "return",
}
KEEPING = {f"{dialect}.{op}" for dialect, ops in _BY_DIALECT.items() for op in ops.split()}


def has_nan(type_: Type) -> bool:
    return bool(type_.format and type_.format.has_nan)


def keeps_nans(flow: Flow) -> bool:
    """Memory may carry a NaN to any op, so each that takes more than integers must keep it."""
    return all(
        _keeps(op)
        for op, operands in flow.operands.items()
        if not all(_is_integer(each.type) for each in operands)
    )


def _is_integer(type_: Type) -> bool:
    """A memref of integers may have a view as floats."""
    return bool(type_.format and not type_.format.is_float) and type_.kind != "memref"


def _keeps(op: Operation) -> bool:
    if op.name == "arith.truncf":
        return all(map(has_nan, op.result_types))
    kind = op.attributes.get("kind", op.pieces[:1] if "reduction" in op.name else "")
    return op.name in KEEPING and "numf" not in str(kind)
