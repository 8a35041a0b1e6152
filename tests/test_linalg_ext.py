"""IREE's sort, scan, scatter and gather, against NumPy."""

import numpy as np
import pytest

import kerneldbg

X = np.array([[3, 1, 3, 0], [2, 2, -1, 5], [7, 6, 5, 4]], np.int32)
ROWS = np.array([2, 0, 2], np.int32)
T, V = "tensor<3x4xi32>", "tensor<3xi32>"
SUM = "^bb0(%a: i32, %b: i32):\n %s = arith.addi %a, %b : i32\n iree_linalg_ext.yield %s : i32"


def sort(predicate):
    return f"""%keys, %y = iree_linalg_ext.sort dimension(1) is_stable(true) ins(%x, %places : {T}, {T}) outs(%zero, %zero : {T}, {T}) {{
    ^bb0(%a: i32, %b: i32, %i: i32, %j: i32):
      %less = arith.cmpi {predicate}, %a, %b : i32
      iree_linalg_ext.yield %less : i1
    }} -> {T}, {T}"""  # noqa: E501


def scan(inclusive):
    operands = f"ins(%x : {T}) outs(%zero, %rows : {T}, {V})"
    head = f"%y, %total = iree_linalg_ext.scan dimension(1) inclusive({inclusive}) {operands}"
    return f"{head} {{\n{SUM}\n}} -> {T}, {V}"


INDEXED = f"ins(%x, %rows : {T}, {V}) outs(%zero : {T})"
SCATTER = f"%y = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) {INDEXED}"
CASES = {
    "sort": (sort("slt"), np.argsort(X, kind="stable")),
    "sort_or_equal": (sort("sle"), np.argsort(X, kind="stable")),
    "scan": (scan("true"), X.cumsum(1)),
    "exclusive_scan": (scan("false"), X.cumsum(1) - X + ROWS[:, None]),
    "scatter": (f"{SCATTER} {{\n{SUM}\n}} -> {T}", [X[1], 0 * X[0], X[0] + X[2]]),
    "index_select": (
        f'%y = "stablehlo.torch_index_select"(%x, %rows) <{{batch_dims = 0, dim = 0}}>'
        f" : ({T}, {V}) -> {T}",
        X[ROWS],
    ),
    "batched_index_select": (
        f'%y = "stablehlo.torch_index_select"(%x, %zero) <{{batch_dims = 1, dim = 1}}>'
        f" : ({T}, {T}) -> {T}",
        X[:, [0] * 4],
    ),
    "gather": (f"%y = iree_linalg_ext.gather dimension_map = [0] {INDEXED} -> {T}", X[ROWS]),
}


@pytest.mark.parametrize("name", CASES)
def test_it_computes_what_numpy_does(name, tmp_path):
    text, expected = CASES[name]
    (path := tmp_path / "f.mlir").write_text(f"""func.func @f() -> {T} {{
  %x = arith.constant dense<{X.tolist()}> : {T}
  %places = arith.constant dense<{[[0, 1, 2, 3]] * 3}> : {T}
  %zero = arith.constant dense<0> : {T}
  %rows = arith.constant dense<{ROWS.tolist()}> : {V}
  {text}
  return %y : {T}
}}""")
    (found,) = kerneldbg.load(path).run().values()
    np.testing.assert_array_equal(found, expected)
