"""The targets of `custom-call` that have a plain meaning."""

from kerneldbg.errors import NotRunnableError
from kerneldbg.hlo import attributes
from kerneldbg.translate.graph.reader import Results
from kerneldbg.translate.graph.stablehlo.control import unchanged
from kerneldbg.translate.graph.stablehlo.custom_calls import HINTS
from kerneldbg.translate.hlo.reader import HloOp, HloRule
from kerneldbg.translate.hlo.spellings import shared

TARGETS: dict[str, HloRule] = {
    **dict.fromkeys(HINTS, unchanged),
    "TopK": lambda own: shared("topk", own, k=own.shape[-1]),
}


def _custom_call(own: HloOp) -> Results:
    target = attributes.string(own.written("custom_call_target"))
    if target not in TARGETS:
        raise NotRunnableError(f"{target} is not a target that we can run")
    return TARGETS[target](own)


RULES: dict[str, HloRule] = {"custom-call": _custom_call}
