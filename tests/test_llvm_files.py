"""LLVM IR from files: wrappers, `--arg`, old and new syntax, refusals and dumps."""

import json
import re

import numpy as np
import pytest

from kerneldbg.errors import InputError, NotRunnableError
from kerneldbg.formats.source import ReadOptions
from kerneldbg.llvm.parser import parse
from kerneldbg.native.runner import Resources, Runner
from kerneldbg.native.shared import SharedArray
from kerneldbg.translate.arguments import Argument
from kerneldbg.translate.llvm.dumps import whole
from kerneldbg.translate.llvm.wrapper import module_for

DOUBLE = """define void @twice(float* noalias nocapture %x, float* %y, i64 %n) #0 {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %j, %loop ]
  %p = getelementptr float, float* %x, i64 %i
  %v = load float, float* %p, !tbaa !7
  %w = fmul float %v, 2.0
  %q = getelementptr float, float* %y, i64 %i
  store float %w, float* %q
  %j = add i64 %i, 1
  %more = icmp slt i64 %j, %n
  br i1 %more, label %loop, label %done
done:
  ret void
}
"""
SIZES = ("x=f32[16]", "y=f32[16]", "n=16")
FLAGS = [word for each in SIZES for word in ("--arg", each)]


def described(*arguments):
    return ReadOptions(arguments=tuple(map(Argument.parse, arguments)))


@pytest.fixture(scope="module")
def call():
    runner = Runner(Resources(1, None, 1 << 30))

    def run(text, *inputs, function="f", arguments=()):
        module = module_for(text, function, described(*arguments).arguments)
        arrays = {b.name: SharedArray(b.type, b.shape) for b in module.buffers}
        for buffer, value in zip(module.inputs, inputs, strict=True):
            arrays[buffer.name].array[0] = value
        runner.start()
        runner.run(module, arrays, optimised=False)
        return [arrays[each.name].array[0].tolist() for each in module.outputs]

    yield run
    runner.close()


@pytest.mark.parametrize(
    ("head", "body", "inputs", "expected"),
    [
        ("zeroext i1 @f(i8 signext %a)", "%r = icmp slt i8 %a, 0 ret i1 %r", [-3], [True]),
        ("fastcc half @f(half %a)", "%r = fadd half %a, 1.0 ret half %r", [0x3C00], [0x4000]),
        ("bfloat @f(float %0)", "%2 = fptrunc float %0 to bfloat ret bfloat %2", [1.01], [0x3F81]),
        (
            "<2 x i4> @f(<2 x i1> %c)",
            "%r = sext <2 x i1> %c to <2 x i4> ret <2 x i4> %r",
            [[True, False]],
            [[15, 0]],
        ),
        (
            "range(i8 0, 9) i8 @f(i128)",
            "%r = trunc i128 %0 to i8 ret i8 %r",
            [[7, 1]],
            [7],
        ),
        (
            "{ i8, i1 } @f(i8 %a)",
            "%r = call { i8, i1 } @llvm.sadd.with.overflow.i8(i8 %a, i8 1) ret { i8, i1 } %r",
            [127],
            [-128, True],
        ),
        ("float @f(float %a)", "%r = call float @sqrtf(float %a) #4 ret float %r", [9], [3]),
    ],
)
def test_scalars_and_vectors_need_no_help(call, head, body, inputs, expected):
    assert call(f"define {head} {{\n  {body}\n}}", *inputs) == expected


@pytest.mark.parametrize(
    ("type_", "literal", "bits"),
    [
        ("float", "f0x3B000000", 0x3B000000),
        ("float", "f0x00000001", 1),
        ("float", "-inf", 0xFF800000),
        ("float", "+qnan", 0x7FC00000),
        ("float", "+nan(0x5)", 0x7FC00005),
        ("float", "1.000000e-01", 0x3DCCCCCD),
        ("float", "0x3FF0000000000000", 0x3F800000),
        ("half", "f0x3C01", 0x3C01),
        ("half", "+inf", 0x7C00),
        ("bfloat", "f0x3F81", 0x3F81),
        ("double", "f0x0000000000000003", 3),
    ],
)
def test_newer_literals_keep_their_bits(call, type_, literal, bits):
    width = {"float": 32, "double": 64}.get(type_, 16)
    text = (
        f"define i{width} @f() {{\n%r = bitcast {type_} {literal} to i{width}\nret i{width} %r }}"
    )
    assert call(text)[0] % (1 << width) == bits


def test_pointers_are_described_by_name_or_position(call):
    x = np.arange(16)
    for arguments in (SIZES, ("twice.0=16xf32", "%1=out:float[16]", "2=0x10", "other.n=3")):
        assert call(DOUBLE, x, function="twice", arguments=arguments) == [list(2 * x)]


def test_the_reason_gives_flags_to_edit():
    with pytest.raises(NotRunnableError, match=r"'x=f32\[511\]' --arg 'y=out:f32.* --arg n=511"):
        module_for(DOUBLE, "twice", described().arguments)


def test_roles_are_followed_through_stack_slots_and_calls(call):
    text = """define internal void @add(ptr %to, ptr %from) {
      %a = load i32, ptr %to
      %b = load i32, ptr %from
      %c = add i32 %a, %b
      store i32 %c, ptr %to
      ret void
    }
    define void @f(ptr %sum, ptr %term, ptr %unused) {
      %slot = alloca ptr
      store ptr %sum, ptr %slot
      %p = load ptr, ptr %slot
      call void @add(ptr %p, ptr %term)
      ret void
    }"""
    assert call(text, 3, 4, arguments=("sum=i32", "term=i32")) == [7]


def test_globals_start_afresh_on_every_call(call):
    text = """@count = internal global i32 5
    define i32 @f() {
      %old = atomicrmw add ptr @count, i32 1 monotonic
      ret i32 %old
    }"""
    assert call(text) == call(text) == [5]


@pytest.mark.parametrize(
    "text", ["f8E5M2[4,8]", "4x8xf8E5M2", "tensor<4x8xf8e5m2>", "in:e5m2[4][8]", "float8_e5m2:4x8"]
)
def test_spellings_of_a_buffer(text):
    argument = Argument.parse(f"a={text}")
    assert (argument.type.name, argument.shape) == ("f8E5M2", (4, 8))


@pytest.mark.parametrize("text", ["a", "=3", "a=f33[4]", "a=f32[0]", "a=f32[-1]", "a=out:"])
def test_a_bad_argument_is_named(text):
    with pytest.raises(InputError, match="--arg"):
        Argument.parse(text)


@pytest.mark.parametrize(
    ("top", "body", "named"),
    [
        ("declare i32 @system(ptr)", "call i32 @system(ptr null)", "@system"),
        ('declare i32 @"\\73ystem"(ptr)', 'call i32 @"s\\79stem"(ptr null)', "@system"),
        ('declare i32 @"\\01puts"(ptr)', 'call i32 @"\\01puts"(ptr null)', "puts"),
        ("@t = constant ptr @system declare i32 @system(ptr)", "load ptr, ptr @t", "@system"),
        ("@a = alias i32 (ptr), ptr @system", "call i32 @a(ptr null)", "@system"),
        ("@environ = external global ptr", "load ptr, ptr @environ", "@environ"),
        ("@i = ifunc void (), ptr @f", "call void @i()", "ifunc @i"),
        ('module asm "nop"', "", "module asm"),
        ("", 'call void asm sideeffect "nop", ""()', "line 3: inline assembly"),
        (
            "@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] "
            "[{ i32, ptr, ptr } { i32 1, ptr @f, ptr null }]",
            "",
            "global_ctors",
        ),
        ('target triple = "nvptx64-nvidia-cuda"', "", "nvptx64"),
    ],
)
def test_refusals_name_the_cause(top, body, named):
    with pytest.raises(NotRunnableError, match=named):
        module_for(f"{top}\ndefine i32 @f() {{\n{body}\nret i32 0\n}}", "f", described().arguments)


def test_a_function_named_like_a_library_routine_is_the_files_own(call):
    text = """define available_externally i32 @getpid() { ret i32 -7 }
    define i32 @f() "target-cpu"="future" { %r = call i32 @getpid() ret i32 %r }"""
    assert call(text) == [-7]


EDITS = [
    ("fmul float %v", "fmul float %missing", "invalid", "line 8"),
    ("ret void", "store volatile i8 0, ptr null\nret void", "crashed", "SIGSEGV"),
    ("ret void", "br label %done", "crashed", "timed out"),
    ("icmp slt", "icmp sle", "crashed", "wrote|SIGSEGV"),
    ("ret void", "call i32 @system(ptr null)\nret void", "not_run", "@system"),
    ("2.0", "3.0", "differs", "expected"),
    ("fmul float %v, 2.0", "fadd float %v, %v", "match", "agree"),
]


def test_a_faulty_function_gets_a_status_and_the_next_still_runs(cli, tmp_path):
    copies = [DOUBLE.replace("@twice", f"@twice{n}") for n in range(len(EDITS))]
    edited = (text.replace(*edit[:2]) for text, edit in zip(copies, EDITS, strict=True))
    (before := tmp_path / "before.ll").write_text("".join(copies))
    (after := tmp_path / "after.ll").write_text("".join(edited))
    report = cli("check", before, "--against", after, "--json", *FLAGS, "--timeout", "1").stdout
    for trace, (*_, status, reason) in zip(json.loads(report)["traces"], EDITS, strict=True):
        stage = trace["stages"][-1]
        assert stage["status"] == status
        assert re.search(reason, stage["reason"])


def test_plain_pointers_take_their_buffers_from_the_other_file(cli, tmp_path):
    (source := tmp_path / "twice.mlir").write_text(
        """func.func @twice(%a: tensor<16xf32>) -> tensor<16xf32> {
          %b = arith.addf %a, %a : tensor<16xf32>
          return %b : tensor<16xf32>
        }"""
    )
    for factor, code in (("2.0", 0), ("2.5", 1)):
        (path := tmp_path / "twice.ll").write_text(DOUBLE.replace("2.0", factor))
        assert cli("check", source, "--against", path).exit_code == code
    assert cli("check", path, *FLAGS).exit_code == 3


def test_workgroups_run_until_the_last_element_is_written(call):
    text = """define i32 @copy_dispatch_0(ptr %environment, ptr %state, ptr %workgroup) {
      %field = getelementptr i8, ptr %state, i64 32
      %table = load ptr, ptr %field
      %bindings = load [2 x ptr], ptr %table
      %in = extractvalue [2 x ptr] %bindings, 0
      %out = extractvalue [2 x ptr] %bindings, 1
      %x = load i32, ptr %workgroup
      %p = getelementptr i8, ptr %in, i32 %x
      %q = getelementptr i8, ptr %out, i32 %x
      %v = load i8, ptr %p
      store i8 %v, ptr %q
      ret i32 0
    }"""
    options = {"function": "copy_dispatch_0", "arguments": ("0=u8[3]", "1=u8[3]")}
    for last in (0, 3, 255):
        assert call(text, [1, 2, last], **options) == [[1, 2, last]]
    with pytest.raises(NotRunnableError, match="--arg workgroups="):
        call(text.replace("i64 32", "i64 12"), 0, **options)


def test_a_truncated_file_is_an_input_error(cli, tmp_path):
    (path := tmp_path / "cut.ll").write_text(DOUBLE[:200])
    result = cli("check", path)
    assert result.exit_code == 2
    assert "cut.ll: line 1" in result.stderr


def test_a_function_dump_takes_the_rest_from_the_earlier_module(call):
    earlier = """%pair = type { i32, i32 }
    @table = constant %pair { i32 3, i32 4 }
    define i32 @f() { ret i32 0 }"""
    dump = """define i32 @f() #9 {
      %p = getelementptr %pair, ptr @table, i32 0, i32 1
      %r = load i32, ptr %p, !range !5
      ret i32 %r
    }"""
    assert call(whole(dump, parse(earlier))) == [4]
    with pytest.raises(NotRunnableError, match="%pair is not defined here"):
        call(whole(dump, None))


def test_a_loop_dump_is_spliced_only_where_nothing_else_can_have_changed(call):
    blocks = DOUBLE.partition("{\n")[2].removesuffix("}\n").replace("2.0", "4.0")
    dump = "; Preheader:\n" + blocks.replace("loop:", "; Loop:\nloop:")
    text = whole(dump, parse(DOUBLE))
    assert call(text, 1, function="twice", arguments=SIZES) == [[4] * 16]
    assert whole(dump, None) is None
    assert whole(dump.replace("done", "new_exit"), parse(DOUBLE)) is None
    assert whole(dump.replace("%n", "%hoisted"), parse(DOUBLE)) is None


def test_iree_misses_the_negative_nan(cli, corpus):
    source, code = (corpus / f"iree/extend_e4m3fn.{end}" for end in ("mlir", "codegen.ll"))
    assert cli("check", code).exit_code == 3
    result = cli("check", source, "--against", code)
    assert result.exit_code == 1
    assert "0xFF" in result.stdout


@pytest.mark.parametrize("style", ["changed", "changed_quiet", "after_all", "legacy_after_all"])
def test_logs_pass_once_their_pointers_are_described(cli, corpus, style):
    path = corpus / f"llvm/opt14_{style}.log"
    assert cli("check", path).exit_code == 3
    flags = "--arg", "in=f8E5M2[256]", "--arg", "out=f32[256]", "--arg", "n=256"
    assert cli("check", path, *flags).exit_code == 0


def test_a_binding_may_hold_its_buffer_at_an_offset(call):
    text = """define i32 @k_dispatch_0(ptr %environment, ptr %state, ptr %workgroup) {
      %field = getelementptr i8, ptr %state, i64 32
      %bindings = load ptr, ptr %field
      %binding = load ptr, ptr %bindings
      %out = getelementptr i8, ptr %binding, i64 64
      store i32 7, ptr %out
      ret i32 0
    }"""
    assert call(text, function="k_dispatch_0", arguments=("0=i32[1]", "offsets=64")) == [[7]]
