"""The targets of `custom-call` that have a plain meaning."""

from dataclasses import replace

from kerneldbg import ops
from kerneldbg.errors import NotRunnableError
from kerneldbg.hlo import attributes
from kerneldbg.ir.numbers import I32
from kerneldbg.translate.graph.reader import Results
from kerneldbg.translate.graph.stablehlo.control import unchanged
from kerneldbg.translate.graph.stablehlo.custom_calls import HINTS, approximate_top_k
from kerneldbg.translate.hlo import libraries
from kerneldbg.translate.hlo.reader import HloOp, HloRule
from kerneldbg.translate.hlo.spellings import shared


def _top_k(own: HloOp) -> Results:
    """One that was a sort keeps its comparator, which may take the two zeros for equal."""
    if not own.instruction.callees or len(own.callee().parameters) != 4:
        return shared("topk", own, k=own.shape[-1])
    (operand,), axis = own.operands, len(own.shape) - 1
    places = own.builder.add(ops.Iota(I32, operand.shape, axis))
    return approximate_top_k(replace(own, operands=2 * [operand, places]), own.formula(0), axis)


TARGETS: dict[str, HloRule] = {
    **dict.fromkeys(HINTS, unchanged),
    "TopK": _top_k,
    "__gpu$TopK": _top_k,
    "AllocateBuffer": lambda own: own.add(ops.Empty(own.element, own.shape)),
    **libraries.TARGETS,
}


def _custom_call(own: HloOp) -> Results:
    target = attributes.string(own.written("custom_call_target"))
    if target not in TARGETS:
        raise NotRunnableError(f"{target} is not a target that we can run")
    return TARGETS[target](own)


RULES: dict[str, HloRule] = {"custom-call": _custom_call}
