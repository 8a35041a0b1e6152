"""The kernels that are measured, and data on which any order of summation gives one answer."""

import itertools

import ml_dtypes
import numpy as np

FP8, FP4, E8M0 = ml_dtypes.float8_e4m3fnuz, ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu
# The elements that share a scale, in the MX formats.
BLOCK = 32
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


def mxfp4_matmul(side: int) -> str:
    return f"""
A: f4E2M1FN[{side}, {side}]
SA: f8E8M0FNU[{side}, {side // BLOCK}]
B: f4E2M1FN[{side}, {side}]
SB: f8E8M0FNU[{side}, {side // BLOCK}]
C[m:{side}, n:{side}] = sum(
    (f32(A[m, k]) * f32(SA[m, k // {BLOCK}])) * (f32(B[n, k]) * f32(SB[n, k // {BLOCK}]))
    for k in range({side})
)
"""


def mxfp4_operands(side: int) -> dict[str, np.ndarray]:
    """As bits: every code of fp4, and scales of 1/2, 1 and 2, which keep 4096 terms exact."""
    random, operands = np.random.default_rng(0), {}
    for name in "AB":
        operands[name] = random.integers(0, 16, (side, side), np.uint8)
        operands[f"S{name}"] = random.integers(126, 129, (side, side // BLOCK), np.uint8)
    return operands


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


def chain(layers: int) -> str:
    """Small layers of one cost. Each has a floor of its own, so IREE merges none of them."""
    t = "tensor<4x4xf32>"
    weights = "".join(f", %w{n}: {t}" for n in range(layers))
    body = "".join(
        f"""
  %sum{n} = stablehlo.dot %x{n}, %w{n} : ({t}, {t}) -> {t}
  %floor{n} = stablehlo.constant dense<{-1 - n / 32}> : {t}
  %x{n + 1} = stablehlo.maximum %sum{n}, %floor{n} : {t}"""
        for n in range(layers)
    )
    return f"func.func @main(%x0: {t}{weights}) -> {t} {{{body}\n  return %x{layers} : {t}\n}}\n"


def model(layers: int, rows: int = 100) -> str:
    """A perceptron with fp8 biases. Its layers differ in shape, so each is a dispatch apart."""
    widths = [24 + 8 * (7 * n % 11) + n for n in range(layers + 1)]
    maps = ", ".join(f"affine_map<(i, j) -> ({axes})>" for axes in ("i, j", "j", "i, j"))
    parameters, body = [f"%x0: tensor<{rows}x{widths[0]}xf32>"], ""
    for n, (depth, width) in enumerate(itertools.pairwise(widths)):
        narrow = "f8E4M3FN" if n % 2 else "f8E5M2"
        x, y = (f"tensor<{rows}x{columns}xf32>" for columns in (depth, width))
        weights, bias = f"tensor<{depth}x{width}xf32>", f"tensor<{width}x{narrow}>"
        parameters += [f"%w{n}: {weights}", f"%b{n}: {bias}"]
        body += f"""
  %empty{n} = tensor.empty() : {y}
  %zeros{n} = linalg.fill ins(%zero : f32) outs(%empty{n} : {y}) -> {y}
  %sum{n} = linalg.matmul ins(%x{n}, %w{n} : {x}, {weights}) outs(%zeros{n} : {y}) -> {y}
  %x{n + 1} = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel"]}}
      ins(%sum{n}, %b{n} : {y}, {bias}) outs(%empty{n} : {y}) {{
  ^bb0(%product: f32, %code: {narrow}, %unused: f32):
    %bias = arith.extf %code : {narrow} to f32
    %biased = arith.addf %product, %bias : f32
    %rectified = arith.maximumf %biased, %zero : f32
    linalg.yield %rectified : f32
  }} -> {y}"""
    return f"""
func.func @main({", ".join(parameters)}) -> {y} {{
  %zero = arith.constant 0.0 : f32{body}
  return %x{layers} : {y}
}}
"""
