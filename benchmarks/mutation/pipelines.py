"""Correct transformations, as the options of `mlir-opt` and `opt`."""

from pathlib import Path


def _schedule(name: str) -> list[str]:
    path = Path(__file__).parent / "schedules" / f"{name}.mlir"
    return [
        f"--transform-preload-library=transform-library-paths={path}",
        "--transform-interpreter",
    ]


_GENERIC = ["--inline", "--convert-elementwise-to-linalg", "--linalg-generalize-named-ops"]
# A function keeps its signature throughout, since `--against` pairs two by their signatures.
_BUFFERS = [*_GENERIC, "--one-shot-bufferize"]
_AFFINE = [*_BUFFERS, "--convert-linalg-to-affine-loops"]
_LOOPS = [*_BUFFERS, "--convert-linalg-to-loops", "--lower-affine"]
_BRANCHES = [*_LOOPS, "--convert-scf-to-cf"]

MLIR = {
    "canonicalize": ["--canonicalize", "--cse"],
    "generalize": _GENERIC,
    "fuse": [*_GENERIC, "--linalg-fuse-elementwise-ops", "--canonicalize"],
    "drop unit axes": [*_GENERIC, "--linalg-fold-unit-extent-dims"],
    "pack": ["--linalg-block-pack-matmul=block-factors=4,4,4"],
    "tile": [*_GENERIC, *_schedule("tile"), "--canonicalize"],
    "split sums": _schedule("split_sum"),
    "vectorise": [*_GENERIC, *_schedule("vectorise"), "--canonicalize"],
    "bufferize": _BUFFERS,
    "affine loops": [*_AFFINE, "--affine-scalrep", "--affine-loop-invariant-code-motion"],
    "affine tiles": [*_AFFINE, "--affine-loop-tile=tile-size=4"],
    "affine unroll": [
        "--pass-pipeline=builtin.module(inline,convert-elementwise-to-linalg,one-shot-bufferize,"
        "func.func(convert-linalg-to-affine-loops,affine-loop-unroll{unroll-factor=4}))"
    ],
    "affine vectors": ["--affine-super-vectorize=virtual-vector-size=4"],
    "parallel loops": [*_BUFFERS, "--convert-linalg-to-parallel-loops"],
    "loops": _LOOPS,
    "while loops": [*_LOOPS, "--scf-for-to-while"],
    "branches": [*_BRANCHES, "--canonicalize"],
    "polynomials": ["--test-math-polynomial-approximation"],
    "expand math": ["--math-expand-ops"],
    "expand arith": ["--arith-expand=include-bf16"],
    "LLVM dialect": [
        *_BUFFERS,
        "--convert-linalg-to-loops",
        "--convert-vector-to-scf",
        "--expand-strided-metadata",
        "--lower-affine",
        "--arith-expand",
        "--convert-scf-to-cf",
        "--convert-math-to-llvm",
        "--convert-math-to-libm",
        "--convert-vector-to-llvm",
        "--finalize-memref-to-llvm",
        "--convert-arith-to-llvm",
        "--convert-cf-to-llvm",
        "--reconcile-unrealized-casts",
    ],
}
# MLIR 22 gets these wrong, so they count as faults. The reasons are model-labelled.
MISCOMPILED = {
    # It reads a stride of 2 as a stride of 1.
    ("average_pool.mlir", "affine vectors"),
    # Its tanh cancels near zero, and is 2% off at 7e-7.
    ("deep_network.mlir", "expand math"),
    # It writes log1p(x) as log(1 + x), which is 2,000 ulp off at 1e-4.
    ("softplus.mlir", "LLVM dialect"),
}
# These start from the kernel with fast-maths flags.
MLIR_FAST = {"fma": ["--math-uplift-to-fma"]}

_ROTATED = "instcombine<no-verify-fixpoint>,simplifycfg,loop(loop-rotate)"

LLVM = {
    "O1": ["-O1"],
    "O2": ["-O2"],
    "O3": ["-O3"],
    "instcombine": ["-passes=instcombine<no-verify-fixpoint>"],
    "reassociate": ["-passes=reassociate,gvn"],
    "unroll": [f"-passes={_ROTATED},loop-unroll", "-unroll-runtime", "-unroll-count=4"],
    "vectorise loops": [f"-passes={_ROTATED},loop-vectorize", "-force-vector-width=8"],
    "vectorise lines": [f"-passes={_ROTATED},loop-unroll,simplifycfg,slp-vectorizer"],
}
LLVM_FAST = LLVM
