"""The IR that each lowering pass writes, held against the files in `golden/`.

Each file shows a small kernel before and after the pass. `pytest --update-golden` rewrites them.
"""

from pathlib import Path

import pytest

from kerneldbg.formats.kd.reader import parse
from kerneldbg.lower.driver import run_passes
from kerneldbg.lower.pipeline import DEFAULT, Pipeline
from kerneldbg.native.target import Target
from kerneldbg.trace.stage import Stage
from random_kernels import with_constants

GOLDEN = Path(__file__).parent / "golden"
TARGET = Target("x86_64-unknown-linux-gnu", "x86-64", vector_bytes=16, has_fma=True)
PIPELINE = Pipeline.parse(
    ",".join(
        {
            "tile-registers": "tile-registers{rows=2 columns=1}",
            "tile-cache": "tile-cache{rows=16 columns=32 depth=32}",
        }.get(each.name, each.name)
        for each in DEFAULT
    )
)

MATMUL = "A: f32[64, 64]\nB: f32[64, 64]\nC[i:64, j:64] = sum(A[i, k] * B[k, j] for k in range(64))"
BLUR = "A: f32[64]\nC[i:64] = sum(A.pad(1)[i + k - 1] for k in range(3))"
DOT = "A: f32[3]\nB: f32[3]\nC[i:1] = sum(A[k] * B[k] for k in range(3))"
SCALE = "A: f32[10]\nC[i:10] = A[i] * 2"
KERNELS = {
    "spell-layouts": "A: f32[12]\nT = layout(A, axis=0, factor=4)",
    "resolve-views": "A: f32[20]\nX = view(A, shape=(5, 3), strides=(1, 5), offset=2)",
    "order-keys": "X: f32[8]\nV = sort(X)",
    "merge-reindexing": "A: f32[8, 4]\nT[i:4, j:8] = A[j, i]\nC[i:4] = T[i, 2*i] + 1",
    "fuse-elementwise": "A: f32[8]\nB: f32[8]\nT[i:8] = A[i] + B[i]\nC[j:8] = max(T[j], 0)",
    "split-reductions": "A: f32[4, 8]\nC[i:4, j:8] = A[i, j] / sum(A[i, k] for k in range(8))",
    "fuse-epilogues": MATMUL + "\nD[i:64, j:64] = max(C[i, j], 0)",
    "materialise": "A: f32[8]\nT[i:2:6] = A[i] * A[i]\nC[j:4] = T[j + 2] + 1",
    "generate-loops": MATMUL,
    "expand-sorts": "X: u8[40]\nV = sort(X)",
    "guard-padding": BLUR,
    "simplify-indexes": "A: f32[3, 4]\nC[j:3, i:4] = A[(4*j + i)//4, (4*j + i)%4]",
    "reorder-loops": MATMUL.replace("C[i:64, j:64]", "C[j:64, i:64]"),
    "tile-registers": MATMUL,
    "pack-constants": MATMUL,
    "tile-cache": MATMUL,
    "pack-operands": MATMUL,
    "vectorise": SCALE,
    "split-borders": BLUR,
    "unroll": MATMUL,
    "fuse-multiply-add": DOT,
    "parallelise": SCALE,
    "expand-conversions": "A: f8E4M3FN[2]\nC[i:2] = f32(A[i])",
    "expand-functions": "A: f32[4]\nC[i:4] = exp(A[i])",
    "emit-llvm": DOT,
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_pass_writes_its_golden_ir(name, request):
    source = parse(KERNELS[name]).stages[0]
    if name == "pack-constants":
        source = Stage.of(source.name, with_constants(source.program, "B"))
    stages = [source, *run_passes(source, PIPELINE, TARGET)]
    at = PIPELINE.names.index(name)
    before, after = (each.listing.text.strip() for each in stages[at : at + 2])
    assert before != after
    path, text = GOLDEN / f"{name}.txt", f"{before}\n\n-------- {name} --------\n\n{after}\n"
    if request.config.getoption("--update-golden"):
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")


def test_no_pass_lacks_a_golden_file():
    assert {each.name for each in DEFAULT} == set(KERNELS) == {p.stem for p in GOLDEN.iterdir()}
