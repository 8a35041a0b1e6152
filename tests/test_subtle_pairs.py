"""Pairs of functions whose difference few inputs show, or which only seem to differ."""

import subprocess

import pytest

import peers

FP8 = "f8E4M3FNUZ"


def folded(start, step, element="f32", carry="f32", last="%y = arith.bitcast %r : f32 to f32", n=9):
    """Each row of `%in` is folded into `%r`, which `last` turns into a row of the output."""
    matrix = f"memref<2x{n}x{element}>"
    return f"""func.func @f(%in: {matrix}, %out: {matrix}) {{
  %start = arith.constant {start} : {carry}
  affine.for %i = 0 to 2 {{
    %r = affine.for %j = 0 to {n} iter_args(%a = %start) -> {carry} {{
      %x = affine.load %in[%i, %j] : {matrix}
      {step}
      affine.yield %b : {carry}
    }}
    {last}
    affine.for %j = 0 to {n} {{
      affine.store %y, %out[%i, %j] : {matrix}
    }}
  }}
  return
}}"""


def scalar(element, body, result=None):
    return f"func.func @f(%x: {element}) -> {result or element} {{\n{body}\n" + (
        f"return %y : {result or element}\n}}"
    )


def minimum(start):
    return folded(start, "%b = arith.minimumf %a, %x : f32")


def copy(first):
    return f"""func.func @f(%in: memref<8xf32>, %out: memref<8xf32>) {{
  affine.for %i = {first} to 8 {{
    %x = affine.load %in[%i] : memref<8xf32>
    affine.store %x, %out[%i] : memref<8xf32>
  }}
  return
}}"""


def maximum(count):
    step = "%b = arith.maximumf %a, %x : f32"
    return folded("0xFF800000", step).replace("to 9 iter", f"to {count} iter")


def requantised(limit):
    body = f"""%scale = arith.constant 1187 : i64
    %shift = arith.constant 16 : i64
    %limit = arith.constant {limit} : i64
    %top = arith.constant 127 : i64
    %wide = arith.extsi %x : i32 to i64
    %product = arith.muli %wide, %scale : i64
    %scaled = arith.shrsi %product, %shift : i64
    %over = arith.cmpi sgt, %scaled, %limit : i64
    %y = arith.select %over, %top, %scaled : i64"""
    return scalar("i32", body, "i64")


def is_above(code):
    body = f"""%code = arith.constant {code} : i32
    %bits = arith.bitcast %x : f32 to i32
    %y = arith.cmpi sgt, %bits, %code : i32"""
    return scalar("f32", body, "i1")


def fp8_matmul(last):
    """`%lost` is true in [15/2048, 16/2048), where a faulty truncation loses its carry."""
    given, sums, bits = (f"tensor<4x4x{each}>" for each in (FP8, "f32", "i32"))
    return f"""func.func @f(%a: {given}, %b: {given}) -> {given} {{
  %zeros = arith.constant dense<0.0> : {sums}
  %m = linalg.matmul ins(%a, %b : {given}, {given}) outs(%zeros : {sums}) -> {sums}
  %rounded = arith.truncf %m : {sums} to {given}
  %shift = arith.constant dense<19> : {bits}
  %window = arith.constant dense<1919> : {bits}
  %bits = arith.bitcast %m : {sums} to {bits}
  %leading = arith.shrui %bits, %shift : {bits}
  %lost = arith.cmpi eq, %leading, %window : {bits}
  %zero = arith.constant dense<0.0> : {given}
  %faulty = arith.select %lost, %zero, %rounded : tensor<4x4xi1>, {given}
  return {last} : {given}
}}"""


NARROW_SUM = "%b = arith.addf %a, %x : bf16", "bf16", "bf16", "%y = arith.bitcast %r : bf16 to bf16"
WIDE_SUM = (
    "%w = arith.extf %x : bf16 to f32\n%b = arith.addf %a, %w : f32",
    "bf16",
    "f32",
    "%y = arith.truncf %r : f32 to bf16",
)


def saturating(predicate):
    return scalar(
        "i32",
        f"""%ten = arith.constant 10 : i32
        %zero = arith.constant 0 : i32
        %sum = arith.addi %x, %ten : i32
        %least = arith.constant -2147483648 : i32
        %wraps = arith.cmpi {predicate}, %sum, %least : i32
        %y = arith.select %wraps, %zero, %sum : i32""",
    )


WRONG = {
    "the sum that just overflows": (saturating("eq"), saturating("slt")),
    "a minimum that starts at 1e4": (minimum("0x7F800000"), minimum("1.0e4")),
    "a minimum that starts at 1e30": (minimum("0x7F800000"), minimum("1.0e30")),
    "a copy that starts before its buffers": (copy(0), copy(-1)),
    "a maximum that reads past its buffer": tuple(
        maximum(n).replace("2x9", "1x9").replace("to 2", "to 1") for n in (9, 10)
    ),
    "a limit after fixed-point scaling": (requantised(127), requantised(128)),
    "the least NaN": (is_above(0x7F800000), is_above(0x7F800001)),
    "a truncation after a sum": (fp8_matmul("%rounded"), fp8_matmul("%faulty")),
}
RIGHT = {
    "a wider accumulator for a sum that stalls": tuple(
        folded("0.0", *each, n=1024) for each in (NARROW_SUM, WIDE_SUM)
    ),
}


@pytest.fixture
def status(cli, tmp_path):
    def of(*texts):
        first, second = paths = tmp_path / "a.mlir", tmp_path / "b.mlir"
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        result = cli("check", first, "--against", second)
        assert "invalid" not in result.output
        return result.exit_code

    return of


@pytest.mark.parametrize("name", WRONG)
def test_a_subtle_fault_fails(status, name):
    assert status(*WRONG[name]) == 1


@pytest.mark.parametrize("name", RIGHT)
def test_a_sound_change_passes(status, name):
    assert status(*RIGHT[name]) == 0


@pytest.mark.parametrize(
    ("name", "element"), [("exp", "f32"), ("sin", "f32"), ("cbrt", "f32"), ("acos", "f16")]
)
def test_an_approximation_passes(status, name, element):
    vector = f"vector<64x{element}>"
    text = scalar(vector, f"%y = math.{name} %x : {vector}")
    command = [peers.tool("mlir-opt"), "--test-math-polynomial-approximation"]
    approximated = subprocess.check_output(command, input=text, text=True)
    assert f"math.{name}" not in approximated
    assert status(text, approximated) == 0
