"""StableHLO, its older spelling MHLO, and CHLO, as operators of the table."""

from functools import partial

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import Value
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.types import fits
from kerneldbg.ops.shape_rules import require
from kerneldbg.translate.graph.reader import Bundle, Reader, Results, reads
from kerneldbg.translate.graph.stablehlo import (
    control,
    custom_calls,
    elementwise,
    movements,
    reductions,
)
from kerneldbg.translate.graph.stablehlo.reading import MlirOp, MlirRule

_IN_MHLO_AND_CHLO = "acos acosh asin asinh atanh cosh sinh erf"
_IN_CHLO = "atan erfc erf_inv lgamma digamma next_after square is_inf is_pos_inf is_neg_inf top_k"
# For the ops that are not those of both StableHLO and MHLO.
_DIALECTS = {
    **dict.fromkeys(_IN_MHLO_AND_CHLO.split(), ("mhlo", "chlo")),
    **dict.fromkeys((*_IN_CHLO.split(), "constant_like", *elementwise.BROADCASTING), ("chlo",)),
    **dict.fromkeys(("copy", "topk"), ("mhlo",)),
    **dict.fromkeys(("constant", "tan"), ("stablehlo", "mhlo", "chlo")),
}


def _custom_call(own: MlirOp) -> Results:
    """An op that StableHLO lacks travels as a call of its name in another dialect."""
    target = str(own.attribute("call_target_name"))
    if not (rule := custom_calls.RULES.get(target) or _SPELLED.get(target)):
        raise NotRunnableError(f"@{target} is not a target that we can run")
    return rule(own)


def _read(rule: MlirRule, reader: Reader, operation: Operation, operands: list[Value]) -> Results:
    if rule not in control.ON_TUPLES.values() and any(isinstance(v, Bundle) for v in operands):
        raise NotRunnableError("it takes a tuple")
    for value, stated in zip(operands, operation.operand_types, strict=False):
        agrees = value.type == stated.format and fits(value.shape, stated.shape)
        require(agrees or not stated.format, f"it is given {value}, not {stated}")
    return rule(MlirOp(reader.builder, operation.attributes, operands, reader, operation))


# These need nothing of MLIR.
SHARED = elementwise.RULES | movements.RULES | reductions.RULES
_RULES = SHARED | control.RULES | control.ON_TUPLES
_SPELLED = {
    f"{dialect}.{name}": rule
    for name, rule in (_RULES | {"custom_call": _custom_call}).items()
    for dialect in _DIALECTS.get(name, ("stablehlo", "mhlo"))
} | dict.fromkeys(("sdy.sharding_constraint", "sdy.reshard"), control.unchanged)
for _name, _rule in _SPELLED.items():
    reads(_name)(partial(_read, _rule))
