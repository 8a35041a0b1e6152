"""How ONNX Runtime is asked to open a model, and the names of the optimisers that it then runs."""

import importlib.util
import json
import re
from dataclasses import dataclass

from kerneldbg.errors import InputError

WORKER = "kerneldbg.compilers.onnxruntime.worker"
LEVELS = {
    "exported": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
# The log names the transformers, but not the rewrite rules inside those that are made of rules.
# A rule that is not listed is blamed under its transformer's name.
RULES = (
    "EliminateIdentity", "EliminateSlice", "UnsqueezeElimination", "EliminateDropout",
    "ExpandElimination", "CastElimination", "CastChainElimination", "PreShapeNodeElimination",
    "NoopElimination", "DivMulFusion", "FuseReluClip", "GemmSumFusion", "GemmTransposeFusion",
    "NotWhereFusion", "ConvAddFusion", "ConvMulFusion", "ConvBNFusion", "Pad_Fusion",
    "MatMul_BatchNormalization_Fusion", "LabelEncoderFusion", "ClipQuantRewrite",
    "ReluQuantRewrite",
)  # fmt: skip
_LOGGED = re.compile(r"(?:Applying graph transformer|GraphTransformer) (\S+) (?:on step|modified:)")
_MODIFIED = re.compile(r"GraphTransformer (\S+) modified: 1")
_TIDIES = re.compile("Elimin|Constant|RuleBased")


@dataclass(frozen=True)
class Setting:
    path: str
    level: str
    disabled: tuple[str, ...] = ()
    threads: int = 0
    # When the model was written. A newer one is not the model that we read.
    written: int = 0

    @property
    def argument(self) -> str:
        return f"disabled_optimizers={json.dumps(self.disabled)}"

    @property
    def script(self) -> str:
        """The Python that opens the model in this way."""
        return (
            "import onnxruntime\n\n"
            "options = onnxruntime.SessionOptions()\n"
            f"level = onnxruntime.GraphOptimizationLevel.{LEVELS[self.level]}\n"
            "options.graph_optimization_level = level\n"
            "session = onnxruntime.InferenceSession(\n"
            f'    {self.path!r}, options, ["CPUExecutionProvider"]\n'
            ")\n"
        )


@dataclass(frozen=True)
class Save:
    """Asks for the optimised graph. Its weights go in a file beside it."""

    setting: Setting
    path: str


def require_installed() -> None:
    if not importlib.util.find_spec("onnxruntime"):
        raise InputError(
            "ONNX Runtime is not installed; `pip install onnxruntime`, an extra of ours, adds it"
        )


def optimisers(log: str) -> list[str]:
    """All that could have run, with the likeliest to be at fault after those that they build on.

    Those that only tidy come first, since a fusion often needs their work. The idle come last.
    """
    names, busy = [], set(_MODIFIED.findall(log))
    for name in _LOGGED.findall(log):
        names += [name, *RULES] if name.endswith("RuleBasedTransformer") else [name]
    busy.update(RULES)
    return sorted(dict.fromkeys(names), key=lambda n: (not _TIDIES.search(n), n not in busy))
