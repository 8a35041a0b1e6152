"""HLO and StableHLO on fp4, E8M0 and 4-bit integers, and XLA's kernels on packed buffers."""

import json
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import kerneldbg

PROGRAM = """
import jax, jax.numpy as jnp, numpy as np
F4, I4, E8 = jnp.float4_e2m1fn, jnp.int4, jnp.float8_e8m0fnu
def f(x, n, s):
    return (x.astype("f4") * s.astype("f4")).astype(F4), (n * np.array([[1, -8, 7]], I4)).T
jax.jit(f).lower(np.ones((3, 3), F4), np.ones((3, 3), I4), np.ones((3, 1), E8)).compile()
"""
BITS = """HloModule m
ENTRY main {
  n = s4[2,3]{0,1%s} constant({{1, -8, 7}, {-1, 2, 0}})
  ROOT bytes = u8[3] bitcast(n)
}"""
SCALES = """HloModule m
above {
  a = f8e8m0fnu[] parameter(0)
  b = f8e8m0fnu[] parameter(1)
  ROOT is_above = pred[] compare(a, b), direction=GT, type=TOTALORDER
}
ENTRY main {
  x = f8e8m0fnu[5] parameter(0)
  ordered = f8e8m0fnu[5] sort(x), dimensions={0}, to_apply=above
  signs = f8e8m0fnu[5] sign(x)
  ROOT both = (f8e8m0fnu[5], f8e8m0fnu[5]) tuple(ordered, signs)
}"""
SUM = """func.func @main(%x: tensor<3x2xi4>) -> tensor<3xui8> {{
  %c = stablehlo.constant dense<[[1, -8], [7, -1], [2, 3]]> : tensor<3x2xi4>
  %a = stablehlo.{} %x, %c : tensor<3x2xi4>
  %p = stablehlo.bitcast_convert %a : (tensor<3x2xi4>) -> tensor<3xui8>
  return %p : tensor<3xui8>
}}"""


def test_a_bitcast_follows_the_packed_layout(cli, tmp_path):
    (path := tmp_path / "m.hlo").write_text(BITS % ":E(4)")
    assert kerneldbg.load(path).run()["bytes"].tolist() == [0xF1, 0x28, 0x07]
    path.write_text(BITS % "")
    assert "part of their byte unused" in cli("run", path).output


def test_a_sum_of_nibbles_is_reduced(cli, tmp_path):
    (steps := tmp_path / "steps").mkdir()
    for number, name in enumerate(("add", "subtract")):
        (steps / f"{number}-step.mlir").write_text(SUM.format(name))
    result = cli("reduce", steps, "--output", tmp_path / "small")
    assert cli("check", tmp_path / "small").exit_code == 1, result.output


def test_scales_have_an_order_and_a_sign_without_a_sign_bit(tmp_path):
    (path := tmp_path / "m.hlo").write_text(SCALES)
    x = np.array([4, np.nan, 0.25, 2, 1]).astype(ml_dtypes.float8_e8m0fnu)
    ordered, signs = (e.astype(float) for e in kerneldbg.load(path, inputs=[x]).run().values())
    np.testing.assert_array_equal(ordered, [np.nan, 4, 2, 1, 0.25])
    np.testing.assert_array_equal(signs, [1, np.nan, 1, 1, 1])


@pytest.mark.slow
def test_kernels_take_packed_buffers_and_a_wrong_nibble_is_found(cli, tmp_path):
    pytest.importorskip("jax")
    flags = {"XLA_FLAGS": f"--xla_dump_to={tmp_path}"}
    subprocess.run([sys.executable, "-c", PROGRAM], env=os.environ | flags, check=True)

    def kernels():
        result = cli("check", tmp_path, "--json", "--trace", "jit_f")
        stages = json.loads(result.stdout)["traces"][0]["stages"]
        return {each["file"]: each["status"] for each in stages if each["level"] == "llvm"}

    assert kernels() == {each.name: "match" for each in tmp_path.glob("*.jit_f.*.ll")}
    [path] = tmp_path.glob("*.jit_f.*transpose*no-opt.ll")
    path.write_text(path.read_text().replace("lshr i8", "shl i8", 1))
    assert kernels()[path.name] == "differs"
