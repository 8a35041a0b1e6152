"""Which tensors `fuse-elementwise` takes into their readers, and what whole networks compile to."""

import json
from contextlib import closing

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from kerneldbg.ir.numbers import F32
from kerneldbg.llvm.origins import without_origins
from kerneldbg.lower.fuse_elementwise import MOST_NODES, FuseElementwise
from kerneldbg.lower.pipeline import Pipeline, legalise
from kerneldbg.native import jit
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray
from kerneldbg.native.target import host
from random_kernels import program_of

HEAD = "A: f32[4, 6]\nT[i:4, j:6] = A[i, j] * 3 + f32(j)\n"


@pytest.mark.parametrize(
    ("rest", "left"),
    [
        ("U[j:4, i:6] = T[j, i] * T[j, i]\nC[a:6, b:4] = max(U[b, a], 0)", "C"),
        ("C[i:3] = T[i, 2] + 1", "C"),
        ("C[i:4, j:6, k:2] = T[i, j] + 1", "TC"),
        ("C[i:4, j:7] = T.pad(0, 1)[i, j] + 1", "TC"),
        ("C[i:4] = T[i, 0] + T[i, 1]", "TC"),
        ("C[i:4] = sum(T[i, j] for j in range(6))", "TC"),
        ("U[i:4, j:6] = T[i, j] + 1\nC[i:4, j:6] = U[i, j] * T[i, j]", "TC"),
        ("C[i:4, j:6] = T[i, j] + 1\nreturn C, T", "TC"),
    ],
)
def test_a_tensor_is_fused_only_where_no_work_is_repeated(rest, left):
    fused = FuseElementwise().apply(program_of(HEAD + rest))
    assert "".join(each.name for each in fused.definitions) == left


def test_repeated_squaring_does_not_double_for_ever():
    steps = "".join(f"T{n + 1}[i:4] = T{n}[i] * T{n}[i]\n" for n in range(40))
    fused = FuseElementwise().apply(program_of("T0: f32[4]\n" + steps))
    assert 1 < len(fused.definitions) < 20
    assert len(list(fused.nodes())) <= MOST_NODES * len(fused.definitions)


BLOCK = """
X: f32[6, 6, 8]
W: f32[3, 3, 8, 32]
B: f32[32, 6, 6]
C[h:6, w:6, f:32] = sum(
    X.pad(1, 1, 0)[h + r - 1, w + s - 1, c] * W[r, s, c, f]
    for r in range(3) for s in range(3) for c in range(8)
)
S[f:32, h:6, w:6] = C[h, w, f] + B[f, h, w]
Y[h:6, w:6, f:32] = max(S[f, h, w], 0)
"""


def test_a_padded_convolution_is_packed_and_its_tail_is_its_epilogue():
    module = Pipeline().compile(program_of(BLOCK))
    assert [each.tensor for each in module.launches] == ["Y"]
    assert "X_packed" in module.launches[0].buffers
    draw = np.random.default_rng(0)
    x, w, b = given = [draw.integers(-4, 5, each.shape) for each in module.inputs]
    arrays = {n: SharedArray.holding(F32, a[None]) for n, a in zip("XWB", given, strict=True)}
    arrays["Y"] = SharedArray(F32, (6, 6, 32))
    with closing(Runner()) as runner:
        runner.run(module, arrays, optimised=True)
    windows = sliding_window_view(np.pad(x, ((1, 1), (1, 1), (0, 0))), (3, 3), (0, 1))
    expected = np.einsum("hwcrs,rscf->hwf", windows, w) + b.transpose(1, 2, 0)
    assert (arrays["Y"].array == expected.clip(0)).all()


def test_a_fused_lowering_passes(tmp_path, cli):
    (path := tmp_path / "fused.kd").write_text(HEAD + "C[i:3] = max(T[2, i], 0)")
    result = cli("check", str(path), "--json")
    report = json.loads(result.stdout)
    statuses = {each["name"]: each["status"] for each in report["traces"][0]["stages"]}
    assert (result.exit_code, statuses["fuse-elementwise"]) == (0, "match")


def test_layers_that_differ_only_in_names_compile_once():
    layers = "".join(
        f"T{n + 1}[i:64] = sum(T{n}[k] * {scale} for k in range(64))\n"
        for n, scale in enumerate((2, 2, 2, 2, 3))
    )
    compiled = legalise(program_of("T0: f32[64]\n" + layers))
    module = jit.parse(without_origins(compiled.text), host())
    serving = jit.merge_functions(module, [each.name for each in module.functions])
    assert (len(serving), len(set(serving.values()))) == (5, 2)
    jit.optimise(module, host())
    assert {each.name for each in module.functions if not each.is_declaration} == {
        *serving.values()
    }
    with closing(Runner()) as runner:
        arrays = {"T0": SharedArray.holding(F32, np.ones((1, 64))), "T5": SharedArray(F32, (64,))}
        runner.run(compiled, arrays, optimised=True)
    assert (arrays["T5"].array == 48 * 64**5).all()
