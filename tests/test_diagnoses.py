"""Each fault of a quantised kernel is named when it is planted, and not when it nearly is."""

import onnx
import pytest

from kerneldbg.check.settings import Settings
from kerneldbg.formats.kd.reader import parse
from kerneldbg.session.checker import Checker

MATMUL = """
A: f4E2M1FN[3, 128]
SA: f8E8M0FNU[3, 4]
B: f4E2M1FN[5, 128]
SB: f8E8M0FNU[5, 4]
C[m:3, n:5] = sum(
    (f32(A[m, k]) * f32(SA[m, k // 32])) * (f32(B[n, k]) * f32(SB[n, k // 32])) for k in range(128)
)"""
NVFP4 = """
X: f4E2M1FN[4, 4, 16]
S: f8E4M3FN[4, 4]
Y[i:4, b:4, k:16] = f32(X[i, b, k]) * f32(S[i, b])"""
PACKED = """
W: u8[4, 16]
x: f32[32]
y[n:4] = sum(f32(W[n, k // 2] >> u8(k % 2 * 4) & 15) * x[k] for k in range(32))"""
QUANTISE = """
X: f32[4, 32]
M[b:4] = max(abs(X[b, k]) for k in range(32))
S[b:4] = f8E8M0FNU(M[b] / 4)
Q[b:4, k:32] = f4E2M1FN(X[b, k] / f32(S[b]))
return S, Q"""
FP4 = "x: f32[64]\ny[i:64] = f4E2M1FN(x[i])"
SCALE = "x: f8E8M0FNU[64]\ny[i:64] = f32(x[i])"
TO_SCALE = "x: f32[64]\ny[i:64] = f8E8M0FNU(x[i])"
EXPONENT = "bitcast(f8E8M0FNU, u8(bitcast(u32, x[i]) >> 23))"
TO_I4 = "x: f32[64]\ny[i:64] = i4(roundeven(x[i]))"
FROM_I4 = "x: i4[64]\ny[i:64] = f32(x[i])"
LARGER = MATMUL, QUANTISE
NEXT, SHIFTED = "SB[n, k // 32]", "bitcast(f32, u32(bitcast(u8, x[i])) << 23)"


def nudged(test):
    return f"f4E2M1FN(x[i] * (1.01 if {test} else 1))"


def ties(*values):
    return nudged(" or ".join(f"abs(x[i]) == {each}" for each in values))


# A kernel, a part of it, the planted fault, a near miss, and what the diagnosis says.
CASES = [
    (MATMUL, "B[n, k]", "B[n, k + 1 - k % 2 * 2]", "B[n, k - k % 2]", "each byte of B is read"),
    (PACKED, "k % 2 * 4", "4 - k % 2 * 4", "k % 2 * 3", "each byte of W is read"),
    (FP4, "x[i]", "x[i + 1 - i % 2 * 2]", "x[63 - i]", "each byte of y is written"),
    (MATMUL, NEXT, "SB[n, (k // 32 + 1) % 4]", "SB[n, (k // 32 + 2) % 4]", "the next block's"),
    (MATMUL, NEXT, "SB[n, k // 64]", "SB[n, k // 48]", "a block twice as long"),
    (MATMUL, NEXT, "SB[n, k % 4]", "SB[n, k % 3]", "tiled, not repeated"),
    (NVFP4, "S[i, b]", "S[b, i]", "S[b, 3 - i]", "last two axes were swapped"),
    (NVFP4, "S[i, b])", "S[i, b]) * 2", "S[i, b]) * 2.05", "S is 2 times too large"),
    (MATMUL, f"{NEXT})", f"{NEXT}) / 4", f"{NEXT}) / 3.9", "SB is 4 times too small"),
    (QUANTISE, "M[b] / 4", "M[b]", "M[b] / 1.3", "S is 4 times too large where it is computed"),
    (FP4, "f4E2M1FN(x[i])", ties(0.25, 1.25, 2.5, 5), ties(0.25, 1.25, 5), "ties go away"),
    (FP4, "x[i]", "max(min(x[i], 4), -4)", "min(x[i], 4)", "saturates at 4, not 6"),
    (SCALE, "f32(x[i])", SHIFTED, f"-{SHIFTED}", "code 0 is decoded as zero, and NaN as infinity"),
    (TO_SCALE, "f8E8M0FNU(x[i])", EXPONENT, EXPONENT.replace("23", "22"), "exponent's bits alone"),
    (FROM_I4, "x[i]", "bitcast(u4, x[i])", "abs(f32(x[i]))", "i4 is not sign-extended"),
    (TO_I4, "roundeven(x[i])", "i32(roundeven(x[i]))", "i32(floor(x[i]))", "does not saturate"),
    (TO_I4, "roundeven(x[i])", "round(x[i])", "round(x[i] * 1.01)", "ties go away"),
]  # fmt: skip


def marked(case):
    """A near miss tries every fault, which takes a while on the larger kernels."""
    return pytest.param(*case, id=case[-1], marks=[pytest.mark.slow] * (case[0] in LARGER))


@pytest.fixture(scope="module")
def checker():
    checker = Checker(Settings())
    yield checker
    checker.runner.close()


def findings(checker, kernel, part, replacement):
    lines = kernel.strip().split("\n")
    count = sum("=" not in line and ": " in line for line in lines)
    body = "".join(f"    {line}\n" for line in lines[count:])
    stages = (f'with stage("s"):\n{each}' for each in (body, body.replace(part, replacement)))
    trace = parse("\n".join([*lines[:count], *stages]))
    result = checker.check(trace, trace.stages[1])
    assert result.status == "differs"
    return " ".join(result.findings)


@pytest.mark.parametrize(("kernel", "part", "fault", "miss", "says"), [*map(marked, CASES)])
def test_a_fault_is_named_and_its_near_miss_is_not(checker, kernel, part, fault, miss, says):
    assert says in findings(checker, kernel, part, fault)
    assert "reproduces" not in findings(checker, kernel, part, miss)


def test_the_wrong_twin_of_the_matmul(cli):
    said = cli("check", "sample:mxfp4-blocks").stdout
    said = " ".join(said.split())
    assert "from SB, along axis 1, each value takes that of the first block of its pair" in said


# Each spreads the scales over their blocks in its own way, and has a gap for a fault.
HLO = """HloModule m
ENTRY e {
  x = f4e2m1fn[2,64] parameter(0)
  s = f8e8m0fnu[2,2] parameter(1)
  w = f32[64,3] parameter(2)
  f = f32[2,2] convert(s)
  b = GAP
  r = f32[2,64] reshape(b)
  v = f32[2,64] convert(x)
  p = f32[2,64] multiply(v, r)
  ROOT y = f32[2,3] dot(p, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}"""
MLIR = """
func.func @f(%x: tensor<2x2x32xf4E2M1FN>, %s: tensor<2x2xf8E8M0FNU>) -> tensor<2x2x32xf32> {
  %e = tensor.empty() : tensor<2x2x32xf32>
  %y = linalg.generic {iterator_types = ["parallel", "parallel", "parallel"], indexing_maps = [
      affine_map<(i, b, k) -> (i, b, k)>, affine_map<(i, b, k) -> GAP>,
      affine_map<(i, b, k) -> (i, b, k)>]}
      ins(%x, %s : tensor<2x2x32xf4E2M1FN>, tensor<2x2xf8E8M0FNU>) outs(%e : tensor<2x2x32xf32>) {
  ^bb0(%value: f4E2M1FN, %scale: f8E8M0FNU, %unused: f32):
    %p = arith.scaling_extf %value, %scale : f4E2M1FN, f8E8M0FNU to f32
    linalg.yield %p : f32
  } -> tensor<2x2x32xf32>
  return %y : tensor<2x2x32xf32>
}"""
ONNX = """<ir_version: 11, opset_import: ["" : 23]>
g (float4e2m1[2,64] x, float[2,2] s, float[64,3] w) => (float[2,3] y) {
  t = GAP
  p = DequantizeLinear<axis=1, block_size=32>(x, t)
  y = MatMul(p, w)
}"""
SPREAD = "f32[2,2,32] broadcast(f), dimensions={0,1}"
LANGUAGES = [
    ("hlo", HLO, SPREAD, "f32[2,32,2] broadcast(f), dimensions={0,2}", "tiled, not repeated"),
    ("mlir", MLIR, "(i, b)", "(b, i)", "last two axes were swapped"),
    ("onnx", ONNX, "Identity(s)", "Add(s, s)", "s is 2 times too large"),
]


@pytest.mark.parametrize(
    ("suffix", "text", "right", "wrong", "says"), LANGUAGES, ids=lambda e: e[:4]
)
def test_a_scale_is_found_in_every_language(cli, tmp_path, suffix, text, right, wrong, says):
    paths = [tmp_path / f"{name}.{suffix}" for name in ("right", "wrong")]
    for path, gap in zip(paths, (right, wrong), strict=True):
        if suffix == "onnx":
            onnx.save(onnx.parser.parse_model(text.replace("GAP", gap)), path)
        else:
            path.write_text(text.replace("GAP", gap))
    assert says in " ".join(cli("check", paths[0], "--against", paths[1]).stdout.split())


@pytest.mark.slow
def test_the_range_of_a_real_truncation_fault(cli, corpus):
    said = " ".join(cli("check", corpus / "iree/truncate_e2m1.log.xz").stdout.split())
    assert "loses the carry from subnormal to normal" in said
    assert "magnitudes in [0.75, 1.0)" in said
