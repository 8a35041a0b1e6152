"""The bundled samples. `sample:NAME` is a path."""

from pathlib import Path

from kerneldbg.errors import InputError

PREFIX = "sample:"
# Name -> file and description.
SAMPLES = {
    "conv-to-matmul": (
        "conv_to_matmul.kd",
        "A correct derivation, from a 3x3 convolution to a matmul",
    ),
    "conv-to-matmul-expr": ("conv_to_matmul", "The same, as EinNet .expr files"),
    "banded-matmul": ("banded_matmul.kd", "A dilated banded matmul, with a wrong layout step"),
    "banded-matmul-expr": ("banded_matmul", "The same, as EinNet .expr files"),
    "fp8-matmul": ("fp8_matmul.kd", "A batch matmul on fp8 operands, accumulated in f32"),
    "mxfp4-matmul": ("mxfp4_matmul.kd", "A matmul on fp4 operands, with a scale for each block"),
    "mxfp4-blocks": ("mxfp4_blocks.kd", "The same, with a step that takes the wrong block's scale"),
    "fp8-layer": ("fp8_layer.mlir", "A layer with an fp8 matmul, as JAX exports it in StableHLO"),
    "failed-compile": (
        "failed_compile.log",
        "IREE's failure on an fp8 matmul, explained and repaired",
    ),
    "pass-log": (
        "pass_log.log.xz",
        "IREE's passes on an fp8 decoder, one of which miscompiles it",
    ),
    "model-log": (
        "model_log.log.xz",
        "IREE's passes on a two-layer JAX model, with a planted fault in a graph pass",
    ),
    "xla-dump": ("xla_dump", "XLA's passes on a JAX layer, one of which removes a rounding"),
    "onnx-fusion": ("onnx_fusion", "An ONNX layer before and after two fusions, one of them wrong"),
    "tosa-log": ("tosa_log.log", "MLIR's passes on a quantised TOSA layer, with a planted fault"),
    "sort-manifest": (
        "sort_manifest.jsonl",
        "Digests of sorts on strided views, one of them wrong",
    ),
    "quantise": ("quantise.kd", "Scaled quantisation to fp8 and back, with a wrong encoder"),
}


def locate(path: str) -> Path:
    name = path.removeprefix(PREFIX)
    if name not in SAMPLES:
        raise InputError(f"{path}: no such sample; there are {', '.join(SAMPLES)}")
    # A wheel carries the folder inside the package. A checkout has it at the top.
    package = Path(__file__).parent
    bundled = package / "bundled"
    folder = bundled if bundled.is_dir() else package.parents[1] / "samples"
    return folder / SAMPLES[name][0]
