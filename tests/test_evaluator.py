import numpy as np
import pytest

from kerneldbg.errors import NotRunnableError
from kerneldbg.evaluate import evaluator as module
from kerneldbg.evaluate.evaluator import Evaluator
from random_kernels import program_of

RANDOM = np.random.default_rng(0)
A, B = RANDOM.standard_normal((6, 5)), RANDOM.standard_normal((5, 7))
N = RANDOM.integers(-128, 128, 9).astype(np.int8)
INPUTS = {"A": A[np.newaxis], "B": B[np.newaxis], "N": N[np.newaxis]}
MATMUL = "C[i:6, j:7] = sum(A[i, k] * B[k, j] for k in range(5))"
CASES = {
    MATMUL: A @ B,
    "C[j:5, i:6] = A[i, j]": A.T,
    "C[i:-1:7, j:-2:7] = A.pad(1, 2)[i, j]": np.pad(A, [(1, 1), (2, 2)]),
    "C[i:30] = A[i//5, i%5]": A.ravel(),
    "C[i:6] = A[(i - 2)%6, 0]": np.roll(A[:, 0], 2),
    "C = sum(A[i, j] for i in range(6) for j in range(1, 4))": A[:, 1:4].sum(),
    "C[i:6] = max(A[i, k] for k in range(5))": A.max(1),
    "C[j:5] = min(A[k, j] for k in range(6))": A.min(0),
    "C[i:6] = prod(A[i, k] for k in range(5))": A.prod(1),
    "C[i:6] = sum(A[i, k] for k in range(0))": np.zeros(6),
    "C[i:6, j:5] = A[i, j] if j <= i else 0": np.tril(A),
    "C[i:6, j:5] = tanh(A[i, j]) + sqrt(abs(A[i, j]))": np.tanh(A) + np.sqrt(abs(A)),
    "T[i:3:9] = 2 * A[i - 3, 1]\nC[i:5] = T[i + 4] - T[i + 3]": np.diff(2 * A[:, 1]),
    "C = layout(A, axis=0, factor=2)": np.concatenate([A[::2], A[1::2]]),
    "C[i:9] = N[i] * N[i] + N[i]//7 + N[i]%5": N * N + N // 7 + N % 5,
    "C[i:6] = i8(A[i, 0] * 200)": (A[:, 0] * 200).clip(-128, 127).astype(np.int8),
}


def evaluator(formula, **options):
    program = program_of(f"A: f64[6, 5]\nB: f64[5, 7]\nN: i8[9]\n{formula}")
    return Evaluator(program, INPUTS, **options)


@pytest.mark.parametrize("formula", CASES)
@pytest.mark.parametrize("chunk", [3, module.CHUNK])
def test_it_agrees_with_numpy(formula, chunk, monkeypatch):
    monkeypatch.setattr(module, "CHUNK", chunk)
    actual = evaluator(formula).whole("C")[0]
    np.testing.assert_allclose(actual, CASES[formula], rtol=1e-12, strict=True)


def test_chosen_positions_cost_nothing_in_a_vast_tensor():
    vast = evaluator("C[i:100000, j:100000] = A[i%6, j%5]")
    assert vast.at("C", np.array([10**10 - 1]))[0] == A[99999 % 6, 99999 % 5]


def test_it_stops_at_its_time_limit():
    endless = evaluator("C[i:2] = sum(A[i, 0] for k in range(20000000000))", timeout=0.05)
    with pytest.raises(NotRunnableError, match="--timeout"):
        endless.whole("C")
