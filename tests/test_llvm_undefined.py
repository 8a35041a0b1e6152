"""A reference's poison and undefined behaviour raise no alarm, and hide no fault."""

import json

import numpy as np
import pytest


def function(signature, body):
    lines = [*body.split("; "), f"ret {signature.split(' @')[0]} %r"]
    return "\n  ".join([f"define {signature} {{", *lines]) + "\n}\n"


TABLE = "@table = internal constant [4 x i8] [i8 0, i8 2, i8 4, i8 6]\n"
REFINEMENTS = {
    "i32 @shift(i32 %x)": ("%r = mul i32 %x, 8", "%r = shl i32 %x, 3"),
    "i1 @successor(i32 %x)": (
        "%s = add nsw i32 %x, 1; %r = icmp sgt i32 %s, %x",
        "%r = or i1 true, true",
    ),
    "i1 @overflow(i8 %x, i8 %y)": (
        "%a = mul nsw i8 %x, 3; %b = mul nsw i8 %y, 3; %r = icmp slt i8 %a, %b",
        "%r = icmp slt i8 %x, %y",
    ),
    "i32 @cast(float %x)": (
        "%a = fptosi float %x to i8; %r = sext i8 %a to i32",
        "%r = fptosi float %x to i32",
    ),
    "i1 @zeros(i32 %x)": (
        "%a = call i32 @llvm.ctlz.i32(i32 %x, i1 true); %r = icmp ult i32 %a, 32",
        "%r = or i1 true, true",
    ),
    "<2 x i8> @lanes(<2 x i8> %x)": (
        "%r = shufflevector <2 x i8> %x, <2 x i8> poison, <2 x i32> <i32 0, i32 3>",
        "%r = freeze <2 x i8> %x",
    ),
    "i8 @unwritten(i1 %c, i8 %x)": (
        "%p = alloca i8; %old = load i8, ptr %p; %r = select i1 %c, i8 %x, i8 %old",
        "%r = freeze i8 %x",
    ),
    "i8 @past_the_stack(i1 %c, i8 %x)": (
        "%p = alloca i8; store i8 %x, ptr %p; %far = getelementptr i8, ptr %p, i64 4096; "
        "%q = select i1 %c, ptr %far, ptr %p; %r = load i8, ptr %q",
        "%r = freeze i8 %x",
    ),
    "i8 @lookup(i64 %i)": (
        "%p = getelementptr [4 x i8], ptr @table, i64 0, i64 %i; %r = load i8, ptr %p",
        "%a = trunc i64 %i to i8; %r = shl i8 %a, 1",
    ),
}
FAULTS = {
    "i32 @negative(i32 %x)": ("%r = sdiv i32 %x, 8", "%r = ashr i32 %x, 3"),
    "i32 @large(i32 %x)": (
        "%r = sdiv i32 %x, 1",
        "%a = shl i32 %x, 1; %r = ashr i32 %a, 1",
    ),
    "i8 @guarded(i8 %x)": (
        "%a = shl i8 1, %x; %c = icmp ult i8 %x, 8; %r = select i1 %c, i8 %a, i8 0",
        "%n = and i8 %x, 7; %r = shl i8 1, %n",
    ),
    "i1 @threshold(i32 %x)": ("%r = icmp ult i32 %x, 1000", "%r = icmp ule i32 %x, 1000"),
    "float @zero(float %x)": ("%r = fadd float %x, 0.0", "%r = freeze float %x"),
}
PRINTS = """@format = private constant [4 x i8] c"%ld\\00"
define i32 @main() {
  %call = call i32 (ptr, ...) @printf(ptr @format, i64 1152921504606846976)
  ret i32 0
}
"""
GLOBALS = """@a = global i32 0
@b = global i32 0
define void @f() {
  %x = load i32, ptr @a
  store i32 %x, ptr @b
  ret void
}
"""


@pytest.fixture
def check(cli, tmp_path):
    def run(before, after, *flags):
        paths = tmp_path / "before.ll", tmp_path / "after.ll"
        for path, text in zip(paths, (before, after), strict=True):
            path.write_text(text)
        return cli("check", paths[0], "--against", paths[1], *flags).stdout

    return run


def test_only_defined_results_are_compared(check):
    pairs = REFINEMENTS | FAULTS
    texts = (TABLE + "".join(function(s, each[n]) for s, each in pairs.items()) for n in (0, 1))
    verdicts = [each["verdict"] for each in json.loads(check(*texts, "--json"))["traces"]]
    assert verdicts == ["pass"] * len(REFINEMENTS) + ["fail"] * len(FAULTS)


def test_a_read_that_strays_into_another_buffer_is_undefined(check):
    signature = "i8 @f(ptr %p, ptr %q, i1 %c)"
    strays = (
        "%a = ptrtoint ptr %p to i64; %b = ptrtoint ptr %q to i64; %gap = sub i64 %b, %a; "
        "%i = select i1 %c, i64 %gap, i64 0; %at = getelementptr i8, ptr %p, i64 %i; "
        "%r = load i8, ptr %at"
    )
    texts = function(signature, strays), function(signature, "%r = load i8, ptr %p")
    report = json.loads(check(*texts, "--arg=p=i8[4]", "--arg=q=i8[4]", "--json"))
    assert report["traces"][0]["verdict"] == "pass"


def test_a_reference_that_is_always_poison_verifies_nothing(check):
    text = function("i8 @f(i8 %x)", "%r = shl i8 %x, 9")
    (trace,) = json.loads(check(text, text, "--json"))["traces"]
    assert trace["verdict"] == "unknown"
    assert "(shl), at line 2" in trace["stages"][0]["reason"]


def test_the_low_bits_of_a_printed_number_count(check):
    assert "printed[1]: expected 0, got 1" in check(PRINTS, PRINTS.replace("976", "977"))


def test_a_store_to_a_global_may_not_be_dropped(check):
    report = check(GLOBALS, GLOBALS.replace("store i32 %x, ptr @b", ""))
    assert "global_b_out[]: expected" in report
    assert "Each value for global_a = " in report


def test_an_llvm_function_judges_an_array(cli, tmp_path):
    kernel, given, result = (tmp_path / name for name in ("f.ll", "p.npy", "result.npy"))
    kernel.write_text(function("i32 @f(ptr %p)", "%r = load i32, ptr %p"))
    np.save(given, np.array([5, 6], np.int32))
    np.save(result, np.int32(6))
    flags = "--against", result, "--input", f"p={given}", "--arg", "p=i32[2]"
    assert "expected 5, got 6" in cli("check", kernel, *flags).stdout


def test_printf_is_recorded_alike_in_mlir(check):
    lowered = """llvm.func @main() -> i32 {
      %format = llvm.mlir.zero : !llvm.ptr
      %n = llvm.mlir.constant(1152921504606846976 : i64) : i64
      %r = llvm.call @printf(%format, %n) : (!llvm.ptr, i64) -> i32
      llvm.return %r : i32
    }"""
    assert json.loads(check(lowered, PRINTS, "--json"))["traces"][0]["verdict"] == "pass"
    assert "printed[1]: expected 0, got 1" in check(lowered, PRINTS.replace("976", "977"))
