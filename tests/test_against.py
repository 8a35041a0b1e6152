"""`check BEFORE --against AFTER`, across formats and for outputs made elsewhere."""

import json

import numpy as np
import pytest

from kerneldbg.evaluate.arrays import encode
from kerneldbg.ir.numbers import FORMATS

SPECIFICATION = "A: f32[6, 5]\nC[i:5, j:6] = 2 * A[j, i]"
MLIR = """
func.func @f(%x: tensor<6x5xf32>) -> tensor<5x6xf32> {
  %e = tensor.empty() : tensor<5x6xf32>
  %t = linalg.transpose ins(%x : tensor<6x5xf32>) outs(%e : tensor<5x6xf32>) permutation = [1, 0]
  %y = arith.OPERATION %t, %t : tensor<5x6xf32>
  return %y : tensor<5x6xf32>
}"""
LOOP = """
define void @decode(ptr %in, ptr %out) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %p = getelementptr i8, ptr %in, i64 %i
  %code = load i8, ptr %p
  %wide = zext i8 %code to i16
  %bits = shl i16 %wide, SHIFT
  %half = bitcast i16 %bits to half
  %value = fpext half %half to float
  %q = getelementptr float, ptr %out, i64 %i
  store float %value, ptr %q
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, 16
  br i1 %more, label %loop, label %done
done:
  ret void
}"""


@pytest.fixture
def compare(cli, tmp_path):
    def written(name, content):
        if isinstance(content, str):
            (tmp_path / name).write_text(content)
            return tmp_path / name
        np.save(tmp_path / name, content)
        return tmp_path / f"{name}.npy"

    def check(before, after, **inputs):
        given = [f"--input={name}={written(name, each)}" for name, each in inputs.items()]
        paths = written("before", before), written("after", after)
        result = cli("check", paths[0], "--against", paths[1], *given, "--json")
        if not result.stdout:
            return result.exit_code, result.stderr
        return result.exit_code, json.loads(result.stdout)["traces"][0]

    return check


def test_a_specification_against_mlir(compare):
    status, trace = compare(SPECIFICATION, MLIR.replace("OPERATION", "addf"))
    assert (status, trace["stages"][1]["status"]) == (0, "match")
    status, trace = compare(SPECIFICATION, MLIR.replace("OPERATION", "mulf"))
    assert (status, trace["first_bad"]) == (1, 1)


def test_signatures_that_do_not_fit_are_unusable(compare):
    status, message = compare(SPECIFICATION, "A: f32[6, 5]\nC[i:6, j:5] = A[i, j]")
    assert status == 2
    assert "C is f32[6, 5], but the reference's C is f32[5, 6]" in message


def test_a_specification_against_plain_pointers(compare):
    specification = "x: f8E5M2[16]\ny[i:16] = f32(x[i])"
    assert compare(specification, LOOP.replace("SHIFT", "8"))[0] == 0
    assert compare(specification, LOOP.replace("SHIFT", "7"))[0] == 1


def test_an_output_made_elsewhere_is_judged_and_diagnosed(compare):
    element, x = FORMATS["f8E4M3FN"], np.linspace(-600, 600, 1000, dtype=np.float32)
    kernel = "x: f32[1000]\ny[i:1000] = f8E4M3FN(x[i])"
    assert compare(kernel, encode(x, element), x=x)[0] == 0
    status, trace = compare(kernel, encode(x, element, saturate=True), x=x)
    assert status == 1
    assert "saturates on overflow" in " ".join(trace["findings"])
    assert "--input x=FILE.npy" in compare(kernel, encode(x, element))[1]


def test_a_large_output_is_judged_in_full_and_allowed_its_rounding(compare):
    a = np.random.default_rng(0).standard_normal((700, 300), np.float32)
    kernel = "A: f32[700, 300]\nC[i:700, j:700] = sum(A[i, k] * A[j, k] for k in range(300))"
    product = a @ a.T
    assert compare(kernel, product, A=a)[0] == 0
    product[333, 444] += 0.1
    assert compare(kernel, product, A=a)[1]["stages"][1]["witness"]["index"] == [333, 444]


def test_a_sort_made_elsewhere_is_diagnosed(compare):
    x = np.random.default_rng(0).integers(0, 4, (3, 40)).astype(np.float32)
    kernel = "X: f32[3, 40]\nI = argsort(X)"
    assert compare(kernel, x.argsort(kind="stable"), X=x)[0] == 0
    _, trace = compare(kernel, 39 - x[:, ::-1].argsort(kind="stable"), X=x)
    assert "unstable ties" in " ".join(trace["findings"])
