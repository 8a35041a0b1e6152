"""The phase of a compile that a dump belongs to, which heads it in a long list of stages."""

import re
from collections.abc import Iterator

from kerneldbg.compilers import COMPILERS
from kerneldbg.trace.stage import Phase

# Where no compiler knows the pass, MLIR goes by the most abstract of these that it still holds.
DIALECTS = {
    "torch": ("torch.aten", "torch.operator"),
    "onnx": ("onnx.",),
    "stablehlo": ("stablehlo.", "mhlo."),
    "tosa": ("tosa.",),
    "linalg": ("linalg.",),
    "affine loops": ("affine.for", "affine.parallel"),
    "loops and vectors": ("scf.", "vector.transfer", "vector.contract"),
    "buffers and branches": ("memref.load", "memref.store", "cf.br", "cf.cond_br"),
    "llvm dialect": ("llvm.func",),
}
# The passes that begin the parts of LLVM's own pipelines.
LLVM_PHASES = {
    "simplification": re.compile(""),
    "optimisation": re.compile("Float2Int|LoopDistribute|InjectTLI|Vectorize|Vectorization"),
    "code generation": re.compile(r"Pre-ISel|CodeGen ?Prepare|Loop Strength|Instruction Selection"),
}


def phase_of(language: str, pass_name: str, text: str, before: Phase) -> Phase:
    """`before` is the phase in which its code was last shown. Code never goes back."""
    tables = [LLVM_PHASES] if language == "llvm" else [each.phases for each in COMPILERS]
    named = [name for table in tables for name, begin in table.items() if begin.search(pass_name)]
    phase = max([before, *map(_PHASES.__getitem__, named)])
    if language == "mlir" and phase.rank < len(DIALECTS):
        return max(phase, next(_dialects(text), phase))
    return phase


def _dialects(text: str) -> Iterator[Phase]:
    return (_PHASES[name] for name, ops in DIALECTS.items() if any(op in text for op in ops))


_NAMES = [*DIALECTS, *(name for each in COMPILERS for name in each.phases), *LLVM_PHASES]
_PHASES = {name: Phase(rank, name) for rank, name in enumerate(_NAMES)}
