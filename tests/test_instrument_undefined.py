"""A Watch finds exactly the results that the LangRef leaves undefined, and says why."""

# ruff: noqa: E501
import math

import numpy as np
import pytest

import peers
from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.load import load
from kerneldbg.formats.source import ReadOptions
from kerneldbg.instrument.coverage import counted
from kerneldbg.instrument.undefined.alarm import Alarm
from kerneldbg.instrument.undefined.risks import may_be_undefined
from kerneldbg.instrument.undefined.watch import Watch
from kerneldbg.llvm.skim import skim
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray
from kerneldbg.translate.arguments import Argument
from kerneldbg.translate.llvm.wrapper import module_for

LEAST = -(2**31)
TABLE = "@table = internal constant [4 x i8] [i8 0, i8 2, i8 4, i8 6]"


@pytest.fixture(scope="module")
def runner():
    runner = Runner()
    yield runner
    runner.close()


def module(signature, body, *arguments, rest=TABLE):
    """The body's first instruction is on line 2."""
    result = signature.split(" @")[0].split(") ")[-1].removeprefix("noundef ")
    lines = [
        f"define {signature} {{",
        *body.split("; "),
        f"ret {result} {'%r' * (result != 'void')}",
    ]
    return from_text("\n".join([*lines, "}", rest]), *arguments)


def from_text(text, *arguments, name="f"):
    return module_for(text, name, tuple(map(Argument.parse, arguments)))


def shared(module, *columns):
    """Each input's value in each call."""
    arrays = {}
    for buffer, column in zip(module.inputs, columns, strict=True):
        arrays[buffer.name] = SharedArray(buffer.type, buffer.shape, len(column))
        arrays[buffer.name].array[...] = column
    return arrays


def observe(runner, module, *columns, certain=False):
    return Watch(module, runner, certain).observe(shared(module, *columns), len(columns[0]))


def summary(seen):
    """For each call: . is defined, p has an undefined result, U is abandoned, and ? unfinished."""
    undefined = np.hstack([*seen.undefined.values()]).any(axis=1)
    return "".join(np.select([seen.unfinished, seen.abandoned, undefined], [*"?Up"], "."))


INT, FLOAT = "i32 @f(i32 %x)", "float @f(float %x)"
CHOICE = "%c = icmp ne i32 %x, 0; "
# Signature, body, the values of %x, what a reference gives, what is certain, a word of the cause.
CASES = [
    (INT, "%r = shl i32 1, %x", [0, 31, 32, -1], "..pp", "..pp", "shift by the width"),
    (INT, "%r = lshr i32 %x, 40", [1], "p", "p", "(lshr)"),
    (INT, "%r = udiv i32 7, %x", [1, 0, 2], ".U.", ".U.", "division by zero"),
    (INT, "%r = srem i32 %x, -1", [5, LEAST], ".U", ".U", "overflows"),
    (INT, "%r = add nsw i32 %x, 1", [-1, 2**31 - 1], ".p", ".p", "add nsw"),
    (INT, "%r = add nuw i32 %x, 1", [-1, 2**31 - 1], "p.", "p.", "add nuw"),
    (INT, "%r = sub nuw i32 3, %x", [3, 4], ".p", ".p", "sub nuw"),
    (INT, "%r = mul nsw i32 %x, %x", [46340, 46341], ".p", ".p", "mul nsw"),
    (INT, "%r = shl nsw i32 %x, 1", [-(2**30), 2**30], ".p", ".p", "shl nsw"),
    (INT, "%r = ashr exact i32 %x, 2", [-8, 6], ".p", ".p", "exact"),
    (INT, "%r = sdiv exact i32 %x, 3", [-9, 7], ".p", ".p", "exact"),
    (INT, "%r = or disjoint i32 %x, 4", [3, 5], ".p", ".p", "disjoint"),
    ("i64 @f(i32 %x)", "%r = zext nneg i32 %x to i64", [0, -1], ".p", ".p", "nneg"),
    ("i8 @f(i32 %x)", "%r = trunc nuw i32 %x to i8", [255, 256], ".p", ".p", "trunc nuw"),
    ("i1 @f(i32 %x)", "%r = icmp samesign ult i32 %x, 5", [9, -1], ".p", ".p", "samesign"),
    ("i8 @f(float %x)", "%r = fptosi float %x to i8", [127.9, -128.9, 128, -129, math.nan], "..ppp", "..ppp", "fptosi"),
    ("i64 @f(float %x)", "%r = fptosi float %x to i64", [-(2.0**63), 2.0**63], ".p", ".p", "fptosi"),
    ("i8 @f(float %x)", "%r = fptoui float %x to i8", [-0.9, 255.5, -1, 256], "..pp", "..pp", "fptoui"),
    (INT, "%r = call i32 @llvm.ctlz.i32(i32 %x, i1 true)", [1, 0], ".p", ".p", "ctlz"),
    (INT, "%r = call i32 @llvm.abs.i32(i32 %x, i1 true)", [-1, LEAST], ".p", ".p", "abs"),
    (INT, CHOICE + "%r = select i1 %c, i32 poison, i32 1", [0, 1], ".p", ".p", "poison"),
    (INT, CHOICE + "%r = select i1 %c, i32 undef, i32 1", [0, 1], ".p", ".p", "undef"),
    (INT, "%r = and i32 undef, %x", [0, 1], ".p", "..", "undef"),
    (INT, "%a = shl i32 1, %x; %r = and i32 %a, 0", [0, 32], ".p", ".p", "shift"),
    (INT, "%a = shl i32 1, %x; %r = freeze i32 %a", [0, 32], ".p", "..", "shift"),
    (INT, "%a = shl i32 1, %x; %c = icmp ult i32 %x, 32; %r = select i1 %c, i32 %a, i32 0", [1, 40], "..", "..", None),
    (INT, "%r = shl i32 1, %x; %c = icmp eq i32 %r, 0; br i1 %c, label %a, label %a; a:", [1, 40], ".U", ".U", "shift"),
    (INT, CHOICE + "call void @llvm.assume(i1 %c); %r = add i32 %x, 1", [1, 0], ".U", ".U", "assumption"),
    (INT, CHOICE + "br i1 %c, label %a, label %b; a:; unreachable; b:; %r = add i32 %x, 1", [0, 1], ".U", ".U", "unreachable"),
    (INT, "%r = extractelement <2 x i32> <i32 1, i32 poison>, i32 %x", [0, 1, 2], ".pp", ".pp", ""),
    (INT, "%v = insertelement <2 x i32> poison, i32 %x, i32 1; %b = bitcast <2 x i32> %v to <4 x i16>; %h = extractelement <4 x i16> %b, i32 %x; %r = sext i16 %h to i32", [0, 1, 2, 3], "pp..", "pp..", "poison"),
    (INT, "%a = shl i32 1, %x; %s = insertvalue {i32, i32} poison, i32 %a, 1; %r = extractvalue {i32, i32} %s, 1", [1, 32], ".p", ".p", "shift"),
    (INT, "%p = alloca i32; " + CHOICE + "%old = load i32, ptr %p; %r = select i1 %c, i32 %x, i32 %old", [1, 0], ".p", ".p", "never written"),
    (INT, "%p = alloca [2 x i32]; store i32 1, ptr %p; %q = getelementptr i32, ptr %p, i32 %x; %r = load i32, ptr %q", [0, 1, 2, -1], ".pUU", ".ppp", ""),
    (INT, "%p = call ptr @malloc(i64 8); store i32 1, ptr %p; %q = getelementptr i32, ptr %p, i32 %x; %r = load i32, ptr %q; call void @free(ptr %p)", [0, 1], ".p", ".p", "never written"),
    (INT, "%p = call ptr @calloc(i64 2, i64 4); " + CHOICE + "%q = select i1 %c, ptr %p, ptr null; call void @free(ptr %q); %r = load i32, ptr %p", [0, 1], ".U", ".p", "outside"),
    (INT, "%p = alloca [2 x i32]; %q = getelementptr i32, ptr %p, i32 %x; store i32 1, ptr %q; %r = load i32, ptr %q", [1, 2, 2**30], ".UU", ".UU", "outside"),
    (INT, "%p = alloca [8 x i8]; call void @llvm.memset.p0.i32(ptr %p, i8 0, i32 %x, i1 false); %r = load i32, ptr %p", [8, 0, 9, -1], ".pUU", ".pUU", "outside"),
    ("i8 @f(i64 %x)", "%p = getelementptr [4 x i8], ptr @table, i64 0, i64 %x; %r = load i8, ptr %p", [3, 4, -1, 2**62], ".UUU", ".ppp", "outside"),
    (INT, "%p = getelementptr i8, ptr @table, i32 %x; %unused = load i8, ptr %p; %r = add i32 %x, 1", [0, 9], ".U", "..", "outside"),
    (INT, "%p = alloca i8, i32 %x; store i8 1, ptr %p; %r = add i32 %x, 1", [1, 0, -1], ".U?", ".U?", "outside"),
    (INT, "%m = trunc i32 %x to i8; %k = bitcast i8 %m to <8 x i1>; %v = call <8 x i8> @llvm.masked.load.v8i8.p0(ptr @table, <8 x i1> %k, <8 x i8> poison); %b = extractelement <8 x i8> %v, i32 1; %r = zext i8 %b to i32", [15, 1, 31], ".pU", ".p.", ""),
    (FLOAT, "%r = fadd nnan float %x, 1.0", [math.inf, math.nan], ".p", "..", "nnan"),
    (FLOAT, "%r = fmul ninf float %x, %x", [math.nan, 1e30], ".p", "..", "ninf"),
    ("float @f(float nofpclass(nan ninf) %x)", "%r = fneg float %x", [math.inf, -math.inf, math.nan], ".pp", "...", "nofpclass"),
    ("i32 @f(i32 range(i32 -1, 4) %x)", "%r = add i32 %x, 1", [-1, 3, 4, -2], "..pp", "..pp", "range"),
    ("range(i32 0, 2) i32 @f(i32 %x)", "%r = add i32 %x, 1", [0, 1], ".p", ".p", "range"),
    ("noundef i32 @f(i32 %x)", "%r = shl i32 1, %x", [0, 32], ".U", ".U", "shift"),
    (INT, "%p = alloca i32; store i32 %x, ptr %p; %r = load i32, ptr %p, !range !{i32 0, i32 2, i32 5, i32 6}", [1, 2, 5], ".p.", ".p.", "!range"),
    (FLOAT + ' "denormal-fp-math"="preserve-sign,preserve-sign"', "%r = fmul float %x, 0.5", [1, 1e-40, 1.5e-38], ".pp", "...", "subnormal"),
]  # fmt: skip


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1][-40:])
def test_what_is_undefined(runner, case):
    signature, body, values, reference, certain, word = case
    code = module(signature, body)
    seen = observe(runner, code, values)
    assert summary(seen) == reference
    assert seen.cause is None if word is None else word in seen.cause.what
    assert summary(observe(runner, code, values, certain=True)) == certain
    assert may_be_undefined(code)


def test_the_alarm_rings_wherever_the_watch_is_certain(runner):
    rung = silent = 0
    for signature, body, values, _, certain, _ in CASES:
        code = module(signature, body)
        if alarm := Alarm.of(code, may_be_undefined(code, certain=True)):
            for value, verdict in zip(values, certain, strict=True):
                rings = alarm.rings(runner, shared(code, [value]), 1)
                assert rings or verdict == ".", (body, value)
                rung, silent = rung + rings, silent + (not rings)
    assert min(rung, silent) > 10


@pytest.mark.parametrize(("mask", "is_risky"), [(31, False), (32, True), (-1, True)])
def test_a_shift_is_safe_if_its_amount_is_masked(mask, is_risky):
    code = module(INT, f"%n = and i32 %x, {mask}; %r = shl i32 1, %n")
    assert bool(may_be_undefined(code)) == is_risky


def test_the_cause_is_one_that_reached_the_result(runner):
    body = (
        "%dead = shl i32 %x, 50; %a = add nsw i32 %x, 1; %b = mul nsw i32 %a, 2; %r = xor i32 %b, 1"
    )
    cause = observe(runner, module(INT, body), [2**31 - 1]).cause
    assert (cause.what, cause.line) == ("signed overflow (add nsw)", 3)


def test_lanes_are_undefined_one_by_one(runner):
    body = "%r = shufflevector <3 x i8> %x, <3 x i8> poison, <3 x i32> <i32 0, i32 3, i32 poison>"
    (undefined,) = observe(
        runner, module("<3 x i8> @f(<3 x i8> %x)", body), [[1, 2, 3]]
    ).undefined.values()
    assert undefined.tolist() == [[False, True, True]]


def test_a_read_that_strays_into_another_buffer_is_undefined(runner):
    body = (
        "%a = ptrtoint ptr %p to i64; %b = ptrtoint ptr %q to i64; %gap = sub i64 %b, %a; "
        "%i = select i1 %c, i64 %gap, i64 0; %at = getelementptr i8, ptr %p, i64 %i; "
        "%r = load i8, ptr %at"
    )
    code = module("i8 @f(ptr %p, ptr %q, i1 %c)", body, "p=i8[4]", "q=i8[4]")
    assert summary(observe(runner, code, [[0]] * 2, [[0]] * 2, [0, 1])) == ".U"


def test_an_index_is_bounded_by_a_large_table(runner):
    body = "%i = load i64, ptr %q; %at = getelementptr inbounds float, ptr %p, i64 %i; %r = load float, ptr %at"
    code = module("float @f(ptr %p, ptr %q)", body, f"p=f32[{1 << 22}]", "q=i64[1]")
    indexes = [[(1 << 22) - 1], [1 << 22], [1 << 62]]
    assert summary(observe(runner, code, [[0]] * 3, indexes)) == ".UU"


COUNT = (
    "br label %a; a:; %i = phi i32 [0, %0], [%r, %a]; %r = add i32 %i, 1; "
    "%c = icmp ult i32 %r, %x; br i1 %c, label %a, label %b; b:"
)


def test_a_huge_trip_count_is_cut_off(runner):
    assert summary(observe(runner, module(INT, COUNT), [1000, -1, 5])) == ".?."


def test_a_loop_that_is_always_long_gets_more_steps(runner):
    assert summary(observe(runner, module(INT, COUNT), [20_000_000])) == "."


def test_endless_recursion_is_cut_off(runner):
    body = (
        CHOICE
        + "br i1 %c, label %a, label %b; a:; %n = call i32 @f(i32 %x); br label %b; b:; %r = add i32 %x, 1"
    )
    assert summary(observe(runner, module(INT, body), [0, 1])) == ".?"


def test_what_cannot_be_followed_is_refused(runner):
    code = module(INT, "%p = alloca i32; %r = atomicrmw add ptr %p, i32 %x monotonic")
    with pytest.raises(NotRunnableError, match="atomicrmw"):
        Watch(code, runner)


def test_harmless_code_is_not_worth_watching():
    body = (
        "br label %a; a:; %i = phi i64 [0, %0], [%n, %a]; %at = getelementptr inbounds i32, ptr %p, i64 %i; "
        "%x = load i32, ptr %at; %h = sdiv i32 %x, 3; %s = shl i32 %h, 2; "
        "%v = insertelement <2 x i32> poison, i32 %s, i32 0; "
        "%w = shufflevector <2 x i32> %v, <2 x i32> poison, <2 x i32> zeroinitializer; "
        "store <2 x i32> %w, ptr %at; %n = add nuw nsw i64 %i, 2; %c = icmp ult i64 %n, 8; "
        "br i1 %c, label %a, label %b; b:"
    )
    assert not may_be_undefined(module("void @f(ptr %p)", body, "p=inout:i32[8]"))
    assert may_be_undefined(
        module("void @f(ptr %p)", body.replace("shl", "shl nsw"), "p=inout:i32[8]")
    )


@pytest.mark.parametrize("way", [skim, lambda _: None], ids=["skimmed", "parsed"])
def test_blocks_are_counted(runner, monkeypatch, way):
    monkeypatch.setattr("kerneldbg.instrument.coverage.skim", way)
    body = (
        CHOICE
        + "br i1 %c, label %a, label %b; a:; %d = mul i32 %x, 2; br label %b; b:; %r = phi i32 [7, %0], [%d, %a]"
    )
    counting = counted(module(INT, body))
    arrays = shared(counting.module, [4, 0])
    for each in counting.module.outputs:
        arrays[each.name] = SharedArray.holding(each.type, np.full((2, *each.shape), 99))
    runner.run(counting.module, arrays)
    second, first = arrays[counting.buffer.name].array == 1
    assert counting.unreached(first)[0] == [5, 6]
    assert counting.unreached(second)[0] == []
    assert arrays[counting.module.outputs[0].name].array.tolist() == [8, 7]
    assert counted(module(INT, "%r = add i32 %x, 1")) is None


UNWRITTEN_HALF = """func.func @f(%x: tensor<2xf32>) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %r = tensor.insert_slice %x into %empty[0] [2] [1] : tensor<2xf32> into tensor<4xf32>
  %s = arith.addf %r, %r : tensor<4xf32>
  return %s : tensor<4xf32>
}"""


def test_an_empty_tensor_is_unwritten(runner, tmp_path):
    (path := tmp_path / "f.mlir").write_text(UNWRITTEN_HALF)
    code = load(str(path), ReadOptions())[0].stages[0].with_poison()
    seen = observe(runner, code, [[1, 2], [3, 4]])
    assert may_be_undefined(code)
    assert [each.tolist() for each in seen.undefined.values()] == [[[False, False, True, True]] * 2]
    assert "never written" in seen.cause.what
    assert seen.cause.line in (2, 3, 4)


KERNEL = """struct Fields { unsigned a : 3, b : 7; };
struct Padded { char c; int n; };
static struct Padded padded(int v) { struct Padded p; p.c = v; p.n = v ^ 5; return p; }
void f(int *restrict y, const int *x) {
  for (int i = 0; i < 19; i++) {
    struct Fields s; s.a = x[i]; s.b = i;
    struct Padded p = padded(x[i]);
    y[i] = s.a + s.b + p.c + (p.n & 255) + ((unsigned)x[i] < 19 ? x[x[i]] & 1 << x[i] : 0);
  }
}"""


def test_no_stage_of_clang_is_undefined(runner):
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.integers(-most, most, (8, 19)) for most in (30, 2**31)])
    for level in ("-O0", "-O1", "-O3"):
        text = peers.run("clang", level, "-xc", "-", "-S", "-emit-llvm", "-o", "-", input=KERNEL)
        code = from_text(text, "0=out:i32[19]", "1=i32[19]")
        for certain in (False, True):
            assert summary(observe(runner, code, rows, certain=certain)) == "." * 16


@pytest.mark.parametrize("planted", ["add nsw", "add nuw", "lshr exact", "or disjoint"])
def test_a_wrong_flag_in_a_vector_loop_is_certain(runner, planted):
    source = "void f(unsigned *restrict y, unsigned *x) { for (int i = 0; i < 99; i++) y[i] = (x[i] + 999999999 | x[i] >> 3); }"
    text = peers.run("clang", "-O2", "-xc", "-", "-S", "-emit-llvm", "-o", "-", input=source)
    rows = np.random.default_rng(0).integers(-(2**31), 2**31, (1, 99))
    wrong = text.replace(f"= {planted.split()[0]} <", f"= {planted} <")
    right, wrong = (from_text(each, "0=out:i32[99]", "1=i32[99]") for each in (text, wrong))
    assert not may_be_undefined(right, certain=True)
    assert may_be_undefined(wrong, certain=True)
    assert planted in observe(runner, wrong, rows, certain=True).cause.what


def test_compared_bytes_must_have_been_written(runner):
    body = "%p = alloca i64; store i32 0, ptr %p; %n = zext i32 %x to i64; %r = call i32 @memcmp(ptr %p, ptr %p, i64 %n)"
    assert summary(observe(runner, module(INT, body), [4, 5, 9])) == ".pU"
