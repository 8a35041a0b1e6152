"""LLVM IR as one model: what it holds, that LLVM takes it back, and what it ignores."""

import math
import random
import re
from dataclasses import replace
from pathlib import Path

import llvmlite.binding as llvm
import pytest

import peers
from kerneldbg import limits
from kerneldbg.errors import InvalidError, KerneldbgError, NotRunnableError
from kerneldbg.formats.source import ReadOptions
from kerneldbg.llvm.parser import parse, parse_instructions
from kerneldbg.llvm.writer import write
from kerneldbg.translate.arguments import Argument
from kerneldbg.translate.llvm.dumps import whole
from kerneldbg.translate.llvm.wrapper import module_for

EVERYTHING = r"""source_filename = "a;b.c"
%pair = type { i32, <{ i8, [2 x half] }> }
$shared = comdat any
@text = private unnamed_addr constant [4 x i8] c"a\22;\00", align 1
@place = global ptr getelementptr inbounds (i8, ptr @text, i64 2), section "s"
@other = alias i8, ptr @text
@wide = global { x86_fp80, fp128 } { x86_fp80 0xK3FFFC000000000000000,
                                     fp128 0xL00000000000000004000400000000000 }
declare i32 @printf(ptr, ...)
declare i32 @personality(...)
declare void @llvm.assume(i1)
define fastcc noundef i32 @f(ptr align 4 %vp, <4 x float> nofpclass(nan inf) %vx, i32) #0
    comdat($shared) personality ptr @personality {
  %va = alloca %pair, i32 2, align 8
  %vb = load volatile %pair, ptr %va, align 8
  %vc = extractvalue %pair %vb, 1, 1
  %vd = insertvalue [2 x half] %vc, half 0xH3C00, 1
  %ve = fmul nnan ninf <4 x float> %vx, splat (float 2.5)
  %vf = fcmp fast olt <4 x float> %ve, <float 1.0, float poison, float -0.0, float 3.0>
  %vg = select <4 x i1> %vf, <4 x float> %vx, <4 x float> zeroinitializer
  %vh = shufflevector <4 x float> %vg, <4 x float> undef, <2 x i32> <i32 0, i32 5>
  %vi = extractelement <2 x float> %vh, i64 1
  %vj = getelementptr inbounds nuw i32, ptr %vp, <2 x i64> <i64 0, i64 1>
  %vk = cmpxchg weak volatile ptr %vp, i32 1, i32 2 syncscope("one") acq_rel monotonic, align 4
  %vl = atomicrmw umax ptr %vp, i32 7 seq_cst
  fence acquire
  %vm = load atomic i32, ptr %vp unordered, align 4, !range !0
  add nuw nsw i32 %0, -1
  call void @llvm.assume(i1 true) [ "align"(ptr %vp, i64 4) ]
  %vn = fpext float %vi to double
  %vo = tail call i32 (ptr, ...) @printf(ptr nonnull @text, double %vn) #0
  switch i32 %vm, label %vend [ i32 1, label %vcall
                                i32 2, label %vend ]
vcall:
  %vq = invoke i32 (ptr, ...) @printf(ptr @text) to label %vend unwind label %vpad
vpad:
  %vr = landingpad { ptr, i32 } cleanup catch ptr null
  resume { ptr, i32 } %vr
vend:
  %vs = phi i32 [ %2, %1 ], [ %2, %1 ], [ %vq, %vcall ]
  ret i32 %vs
}
attributes #0 = { nounwind "denormal-fp-math"="preserve-sign,preserve-sign" }
!0 = !{i32 0, i32 9}
"""
SAXPY = """
static float scaled(float x, int k) { return k & 1 ? x * 0.1f : __builtin_sqrtf(x); }
struct span { float *at; int size; };
void f(float *restrict y, const float *x, int n) {
  struct span all = {y, n};
  for (int i = 0; i < all.size; i++) all.at[i] += scaled(x[i], i);
}
"""
KEYWORDS = ["fast", "nsw", "define", "label", "to", "align", "c", "float", "call", "undef"]


def canonical(text):
    """As LLVM prints it."""
    module = llvm.parse_assembly(text, llvm.create_context())
    module.verify()
    return str(module)


def described(*arguments):
    return ReadOptions(arguments=tuple(map(Argument.parse, arguments)))


def results(text, function="f"):
    return {each.result: each for each in parse(text).functions[function].instructions}


@pytest.mark.parametrize("keep_lines", [False, True])
def test_llvm_reads_the_same_module_from_what_we_write(keep_lines):
    assert canonical(write(parse(EVERYTHING), keep_lines)) == canonical(EVERYTHING)


@pytest.mark.parametrize("flags", ["-O0 -g", "-O3 -ffast-math -g"])
def test_clangs_output_survives(flags):
    text = peers.run("clang", *f"{flags} -S -emit-llvm -xc - -o -".split(), input=SAXPY)
    stripped = (
        peers.run("opt", "-S", "--strip-debug", input=each) for each in (text, write(parse(text)))
    )
    assert next(stripped) == next(stripped)
    sizes = described("0=f32[7]", "1=f32[7]", "2=7")
    assert [each.name for each in module_for(text, "f", sizes.arguments).outputs] == ["arg0_out"]


def test_irees_output_survives(corpus):
    module = parse((corpus / "iree/extend_e4m3fn.codegen.ll").read_text())
    assert parse(canonical(write(module))).functions.keys() == module.functions.keys()


def test_every_instruction_has_its_result_type():
    types = {name: str(each.type) for name, each in results(EVERYTHING).items()}
    assert {name: types[name] for name in ("vc", "vf", "vh", "vi", "vj", "vk", "vo", "2")} == {
        "vc": "[2 x half]",
        "vf": "<4 x i1>",
        "vh": "<2 x float>",
        "vi": "float",
        "vj": "<2 x ptr>",
        "vk": "{ i32, i1 }",
        "vo": "i32",
        "2": "i32",
    }


@pytest.mark.parametrize(
    ("constant", "numbers"),
    [
        ("i8 255", (-1,)),
        ("i16 u0x100", (256,)),
        ("i1 true", (1,)),
        ("half 0xHC000", (-2,)),
        ("bfloat f0x3FC0", (1.5,)),
        ("float -inf", (-math.inf,)),
        ("x86_fp80 0xK3FFFC000000000000000", (1.5,)),
        ("fp128 0xL00000000000000004000400000000000", (2.5,)),
        ("<8 x i32> splat (i32 7)", (7,)),
        ("[2 x <2 x i8>] [<2 x i8> <i8 1, i8 poison>, <2 x i8> zeroinitializer]", (1, 0)),
        ("i32 %x", ()),
    ],
)
def test_a_constant_gives_its_numbers(constant, numbers):
    (instruction,) = parse_instructions(f"%y = freeze {constant}")
    assert instruction.operands[0].numbers == numbers


def test_comments_and_white_space_change_nothing():
    rng = random.Random(0)
    gaps = [" ", "\n", "\t", ' ; "ret } define @g(\n', " /* fast { */ "]
    tokens = r'"[^"]*"|\s+|(?=[(),\]}])'
    spaced = re.sub(tokens, lambda m: m[0] if m[0].strip() else rng.choice(gaps), EVERYTHING)
    assert parse(spaced) == parse(" ".join(EVERYTHING.split())) == parse(EVERYTHING)


@pytest.mark.parametrize("name", [*KEYWORDS, '"a b"', '"; @f } \\22"', '"7"'])
@pytest.mark.parametrize("old", ["vg", "vx", "vend"])
def test_a_name_changes_nothing_else(name, old):
    def renamed(text):
        return text.replace(f"%{old}", f"%{name}").replace(f"{old}:", f"{name}:")

    assert write(parse(renamed(EVERYTHING))) == renamed(write(parse(EVERYTHING)))


def test_instructions_keep_their_lines_in_the_module_that_runs():
    text = "; one\n\ndefine i8 @f(i8 %x) {\n\n  %y = mul i8 %x,\n 3 %z = add i8 %y, 1\n ret i8 %z }"
    found = results(module_for(text, "f", described().arguments).text, "file.f")
    assert [each.line for each in found.values()] == [5, 6, 7]


def test_an_instruction_can_become_several():
    module = parse("define i8 @f(i8 %x) { %y = mul i8 %x, 3 ret i8 %y }")
    added = parse_instructions("%d = add i8 %x, %x %y = add i8 %d, %x")
    function = module.functions["f"].rewritten(lambda i: added if i.opcode == "mul" else [i])
    text = canonical(write(module.adding(replace(function, name="g"))))
    assert [each.opcode for each in results(text, "g").values()] == ["add", "add", "ret"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("fpext float", "fpext flat", "line 30: expected a type, found `flat`"),
        ("i32 %0, -1", "i32 %0, 1.5", "line 28: expected a value of type i32"),
        ("%vb, 1, 1", "%vb, 2", "line 16: .* has no member 2"),
        ("  ret i32 %vs\n", "", "line 41: expected an instruction that ends the block"),
        ("@other", "@text", "line 6: @text is defined twice"),
    ],
)
def test_malformed_text_is_refused_with_its_line(old, new, message):
    with pytest.raises(InvalidError, match=message):
        write(parse(EVERYTHING.replace(old, new)))


def test_damaged_text_is_never_a_fault_of_ours():
    rng = random.Random(1)
    text = EVERYTHING.replace("@personality", "@abs").replace("<4 x float> nofp", "float nofp")
    tokens, refused = re.findall(r"\s*(?:[%@!#]?[\w.]+|\S)", text), 0
    for _ in range(300):
        damaged = [*tokens]
        damaged[rng.randrange(len(tokens))] = rng.choice(["", rng.choice(tokens)])
        try:
            write(parse("".join(damaged)))
            module_for("".join(damaged), "f", described("vp=i32[2]", "2=3").arguments)
        except KerneldbgError:
            refused += 1
    assert 100 < refused < 300


def test_deep_types_are_run_or_refused():
    def nested(depth):
        type_ = "[1 x " * depth + "i8" + "]" * depth
        body = "%x = load i8, ptr @g ret i8 %x"
        return f"\n@g = global {type_} zeroinitializer define i8 @f() {{ {body} }}"

    assert [each.shape for each in module_for(nested(64), "f", described().arguments).inputs] == [
        (1,)
    ]
    with pytest.raises(NotRunnableError, match=f"line 2: it nests more than {limits.NESTING}"):
        module_for(nested(limits.NESTING + 1), "f", described().arguments)


PROMISING = """@g = internal global i8 0
define range(i8 0, 9) i8 @f(float noundef nofpclass(nan) %x) #0 {
  %y = load i8, ptr @g, !tbaa !1, !range !0, !noundef !1
  ret i8 %y
}
attributes #0 = { "target-cpu"="future" denormal_fpenv(preservesign, float: ieee|dynamic) }
!0 = !{i8 2, i8 5}
!1 = !{}
"""


def test_promises_are_kept_and_the_wrapper_makes_none():
    text = module_for(PROMISING, "f", described().arguments).text
    canonical(text)
    module = parse(text)
    function = module.functions["file.f"]
    assert str(function.return_attributes) == "range(i8 0, 9)"
    assert str(function.parameters[0].attributes) == "noundef nofpclass(nan)"
    assert str(function.attributes) == (
        '"denormal-fp-math"="preserve-sign" "denormal-fp-math-f32"="ieee,dynamic"'
    )
    load = results(text, "file.f")["y"]
    assert [kind for kind, _ in load.metadata] == ["noundef", "range"]
    assert module.node(load.attached("range")).numbers == (2, 5)
    (call,) = (i for i in module.functions["launch"].instructions if i.callee == "file.f")
    assert not call.return_attributes
    assert not call.operands[0].attributes


def test_a_dump_does_not_take_another_dumps_metadata_for_its_own():
    earlier = parse(PROMISING + "define i8 @h() #0 { ret i8 0 }")
    dump = """define i8 @h() #7 {
      %y = call i8 @f(float 0.0)
      %z = load i8, ptr @g, !range !0
      ret i8 %z
    }"""
    text = module_for(whole(dump, earlier), "h", described().arguments).text
    assert parse(text).functions["file.h"].attributes.has("denormal-fp-math")
    assert not results(text, "file.h")["z"].metadata
    assert results(text, "file.f")["y"].attached("range").numbers == (2, 5)


def test_a_pointer_that_only_gives_a_distance_is_no_output():
    text = """define void @f(ptr %x, ptr %y) {
      %next = getelementptr i8, ptr %x, i64 1
      %v = load i8, ptr %next
      %a = ptrtoint ptr %next to i64
      %b = ptrtoint ptr %x to i64
      %distance = sub i64 %a, %b
      %to = getelementptr i8, ptr %y, i64 %distance
      store i8 %v, ptr %to
      ret void
    }"""
    module = module_for(text, "f", described("x=i8[2]", "y=i8[2]").arguments)
    assert [each.name for each in module.outputs] == ["y"]


def test_the_suggested_sizes_reach_the_remainder_loop(cli, corpus):
    path = corpus / "llvm/saxpy_tail.log.xz"
    suggestion = cli("check", path).stdout.splitlines()[0]
    flags = [f"--arg={each}" for each in re.findall(r"--arg '?([^' ]+)", suggestion)]
    result = cli("check", path, *flags)
    assert result.exit_code == 1
    assert "LoopUnrollPass" in result.stdout.splitlines()[0]


def test_a_log_sees_a_change_of_a_named_type_and_not_one_of_a_name(cli, tmp_path):
    function = """define i8 @f(i8 %x) {
  %p = getelementptr %one, ptr @table, i32 1
  %v = load i8, ptr %p
  ret i8 %v
}
"""
    head = """; ModuleID = 'm'
%one = type { i8 }
%two = type { i8, i8 }
@table = constant [3 x i8] [i8 1, i8 2, i8 3]
"""
    dumps = {
        "At Start": head + function,
        "After Rename on f": function.replace("%x", "%fast").replace("%p", "%struct.p"),
        "After Widen on f": function.replace("%one", "%two"),
    }
    path = tmp_path / "types.log"
    path.write_text("".join(f"*** IR Dump {name} ***\n{text}" for name, text in dumps.items()))
    result = cli("check", path)
    assert result.exit_code == 1
    assert "Widen" in result.stdout.splitlines()[0]


def test_our_own_modules_survive(cli):
    for stage in ("llvm", "llvm-opt"):
        text = cli(
            "show", Path(__file__).parent.parent / "samples/quantise.kd", "--stage", stage
        ).stdout
        module = parse(text)
        assert parse(write(module)) == module
        canonical(write(module))


def test_typed_pointers_survive(corpus):
    dump = (corpus / "llvm/opt14_changed.log").read_text().split("***")[2]
    assert "float*" in dump
    assert canonical(write(parse(dump))) == canonical(dump)


@pytest.mark.parametrize(("operands", "code"), [("%b, %a", 0), ("%a, %b", 1)])
def test_parameters_are_paired_by_position_and_not_by_name(cli, tmp_path, operands, code):
    text = "define i8 @f({}) {{ %r = sub i8 {} ret i8 %r }}"
    (before := tmp_path / "before.ll").write_text(text.format("i8 %a, i8 %b", "%a, %b"))
    (after := tmp_path / "after.ll").write_text(text.format("i8 %b, i8 %a", operands))
    assert cli("check", before, "--against", after).exit_code == code
