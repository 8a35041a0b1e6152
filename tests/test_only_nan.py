"""Agreeing with a reference that gives only NaN is no match, whatever the stage is."""

import json

import numpy as np
import pytest

GRAPH = """func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c = arith.constant dense<NUMBER> : tensor<4xf32>
  %y = arith.OP %x, %c : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""
BUFFERS = """func.func @f(%x: f32, %out: memref<f32>) {
  %c = arith.constant NUMBER : f32
  %y = arith.OP %x, %c : f32
  memref.store %y, %out[] : memref<f32>
  return
}
"""
LLVM = """define float @f(float %x) {
  %y = OP float %x, NUMBER
  ret float %y
}
"""


def second_stage(cli, *args):
    result = cli("check", *args, "--json")
    return result.exit_code, json.loads(result.stdout)["traces"][0]["stages"][1]


@pytest.mark.parametrize(
    ("text", "suffix", "nan", "ops"),
    [
        (GRAPH, "mlir", "0x7FC00000", ("addf", "mulf")),
        (BUFFERS, "mlir", "0x7FC00000", ("addf", "mulf")),
        (LLVM, "ll", "0x7FF8000000000000", ("fadd", "fmul")),
    ],
    ids=["graph", "buffers", "llvm"],
)
def test_code_is_not_run_unless_it_gives_a_number(cli, tmp_path, text, suffix, nan, ops):
    first, second = (tmp_path / f"{op}.{suffix}" for op in ops)
    first.write_text(text.replace("NUMBER", nan).replace("OP", ops[0]))
    second.write_text(text.replace("NUMBER", nan).replace("OP", ops[1]))
    code, stage = second_stage(cli, first, "--against", second)
    assert (code, stage["status"]) == (3, "not_run")
    assert "only NaN" in stage["reason"]
    second.write_text(text.replace("NUMBER", "2.0").replace("OP", ops[1]))
    assert second_stage(cli, first, "--against", second)[1]["status"] == "differs"


@pytest.mark.parametrize(("last", "status"), [(np.nan, "not_run"), (1, "match")])
def test_recorded_outputs_need_one_number(cli, tmp_path, last, status):
    (path := tmp_path / "f.mlir").write_text(GRAPH.replace("NUMBER", "1.0").replace("OP", "mulf"))
    np.savez(arrays := tmp_path / "x.npz", np.float32([np.nan, np.nan, np.nan, last]))
    for flag in ("--against", "--source"):
        assert second_stage(cli, path, "--input", arrays, flag, arrays)[1]["status"] == status
