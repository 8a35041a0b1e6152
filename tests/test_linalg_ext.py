"""IREE's own structured ops, against NumPy."""

import json

import numpy as np
import pytest

import kerneldbg
from test_pass_logs import dump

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
GREATER = """^bb0(%a: i32, %b: i32):
  %c = arith.cmpi sgt, %a, %b : i32
  iree_linalg_ext.yield %c : i1"""
TOP = f"""%least = arith.constant dense<-9> : {T}
  %best, %y = iree_linalg_ext.topk dimension(1) ins(%x : {T}) outs(%least, %zero : {T}, {T}) {{
  {GREATER}
  }} -> {T}, {T}"""
ARGMAX = f"""%none = arith.constant dense<-9> : {V}
  %m, %at = iree_linalg_ext.arg_compare dimension(1) ins(%x : {T}) outs(%none, %none : {V}, {V}) {{
  {GREATER}
  }} -> {V}, {V}
  %y = linalg.broadcast ins(%at : {V}) outs(%zero : {T}) dimensions = [1]"""
CASES = {
    "topk": (TOP, np.argsort(-X, kind="stable")),
    "arg_compare": (ARGMAX, np.repeat(X.argmax(1)[:, None], 4, 1)),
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


def test_attention_computes_what_numpy_does(tmp_path):
    q, k, v = np.random.default_rng(0).integers(-2, 3, (3, 4, 4)).astype(np.float32)
    mask, f = np.tri(4, dtype=int), "tensor<4x4xf32>"
    axes = ("m, d", "k, d", "k, n", "", "m, k", "m, n")
    maps = ", ".join(f"affine_map<(m, d, k, n) -> ({each})>" for each in axes)
    (path := tmp_path / "f.mlir").write_text(f"""func.func @f() -> {f} {{
  %q = arith.constant dense<{q.tolist()}> : {f}
  %k = arith.constant dense<{k.tolist()}> : {f}
  %v = arith.constant dense<{v.tolist()}> : {f}
  %mask = arith.constant dense<{mask.tolist()}> : tensor<4x4xi1>
  %scale = arith.constant 0.5 : f32
  %out = tensor.empty() : {f}
  %y = iree_linalg_ext.attention <indexing_maps = [{maps}]>
      ins(%q, %k, %v, %scale, %mask : {f}, {f}, {f}, f32, tensor<4x4xi1>) outs(%out : {f}) {{
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  }} -> {f}
  return %y : {f}
}}""")
    weights = np.exp(q @ k.T / 2) * mask
    (found,) = kerneldbg.load(path).run().values()
    np.testing.assert_allclose(found, weights @ v / weights.sum(1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize(("predicate", "verdict"), [("ult", "pass"), ("ogt", "fail")])
def test_a_sort_is_unspecified_only_where_its_comparison_is_no_order(
    cli, tmp_path, predicate, verdict
):
    f = "tensor<16xf32>"
    sorting = f"""func.func @f(%x: {f}) -> {f} {{{{
  %y = iree_linalg_ext.sort dimension(0) outs(%x : {f}) {{{{
  ^bb0(%a: f32, %b: f32):
    {{}}
    iree_linalg_ext.yield %less : i1
  }}}} -> {f}
  return %y : {f}
}}}}"""
    # The second agrees with the first on all but NaNs, which it puts last.
    nans_last = f"""%before = arith.cmpf {predicate}, %a, %b : f32
    %number = arith.cmpf ord, %a, %a : f32
    %less = arith.andi %before, %number : i1"""
    bodies = ("%less = arith.cmpf olt, %a, %b : f32", nans_last)
    (log := tmp_path / "sort.log").write_text("".join(dump("P", sorting.format(e)) for e in bodies))
    assert json.loads(cli("check", log, "--json").stdout)["traces"][0]["verdict"] == verdict
