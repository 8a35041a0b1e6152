"""The kernels that are measured, and data on which any order of summation gives one answer."""

import ml_dtypes
import numpy as np

FP8 = ml_dtypes.float8_e4m3fnuz
# Batch, rows, columns and depth: at full size, and for a quick try.
MATMUL = (4, 2048, 4096, 4096), (2, 128, 256, 256)


def integers(*shape: int, seed: int = 0) -> np.ndarray:
    values = np.array([-4, -3, -2, -1, 1, 2, 3, 4], np.float32)
    return values[np.random.default_rng(seed).integers(0, len(values), shape, np.uint8)]


def fp8_matmul(b: int, m: int, n: int, k: int) -> str:
    left, right = (f"tensor<{b}x{rows}x{k}xf8E4M3FNUZ>" for rows in (m, n))
    result = f"tensor<{b}x{m}x{n}xf32>"
    maps = ", ".join(
        f"affine_map<(b, m, n, k) -> (b, {axes})>" for axes in ("m, k", "n, k", "m, n")
    )
    return f"""
func.func @main(%A: {left}, %B: {right}) -> {result} {{
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : {result}
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : {result}) -> {result}
  %C = linalg.batch_matmul indexing_maps = [{maps}]
      ins(%A, %B : {left}, {right}) outs(%zeros : {result}) -> {result}
  return %C : {result}
}}
"""


def fp8_operands(b: int, m: int, n: int, k: int) -> dict[str, np.ndarray]:
    """As bits."""
    shapes = {"A": (b, m, k), "B": (b, n, k)}
    return {
        name: integers(*shape, seed=seed).astype(FP8).view(np.uint8)
        for seed, (name, shape) in enumerate(shapes.items())
    }


def decoded(bits: np.ndarray) -> np.ndarray:
    return bits.view(FP8).astype(np.float32)


def banded(b: int, m: int, k: int, width: int, dilation: int) -> str:
    reach = width * dilation
    return f"""
A: f32[{b}, {m}, {k}]
B: f32[{b}, {m}, {k}]
C[b:{b}, m:{m}, w:{2 * width + 1}] = sum(
    A[b, m, k] * B.pad(0, {reach}, 0)[b, m + {dilation}*w - {reach}, k] for k in range({k})
)
"""


def convolution(n: int, c: int, f: int, side: int, window: int) -> str:
    half = window // 2
    return f"""
A: f32[{n}, {c}, {side}, {side}]
K: f32[{f}, {c}, {window}, {window}]
Y[n:{n}, f:{f}, h:{side}, w:{side}] = sum(
    A.pad(0, 0, {half}, {half})[n, c, h + r - {half}, w + s - {half}] * K[f, c, r, s]
    for c in range({c}) for r in range({window}) for s in range({window})
)
"""


def conversion(source: str, target: str, count: int) -> str:
    return f"X: {source}[{count}]\nY[i:{count}] = {target}(X[i])\n"


def ordering(function: str, element: str, shape: tuple[int, ...]) -> str:
    return f"X: {element}{list(shape)}\nY = {function}(X, axis=-1)\n"
