"""IREE's microkernel, and the passes that change how a dispatch gets its tensors."""

import json

import pytest

from kerneldbg.compilers.iree.compiler import Iree
from kerneldbg.compilers.iree.running.bindings import dispatch_interface
from kerneldbg.mlir.parser import parse


@pytest.fixture
def check(cli, tmp_path):
    def check(**dumps):
        text = (
            f"// -----// IR Dump After {name} (p) //----- //\n{ir}\n" for name, ir in dumps.items()
        )
        (path := tmp_path / "passes.log").write_text("".join(text))
        (trace,) = json.loads(cli("check", str(path), "--json").stdout)["traces"]
        return [each["status"] for each in trace["stages"]], trace

    return check


TYPES = "memref<2x3x4x2xf32>", "memref<2x3x4x2xf32>", "memref<2x2x4x4xf32>"
HEAD = f"func.func @f(%a: {TYPES[0]}, %b: {TYPES[1]}, %c: {TYPES[2]}) {{\n"
PRODUCT = f"""{HEAD}  linalg.mmt4d ins(%a, %b : {TYPES[0]}, {TYPES[1]}) outs(%c : {TYPES[2]})
  return
}}"""
NUMBERS = "%a, %n0, %n24, %b, %n0, %n24, %c, %n0, %n32, %n2, %n2, %n3, %tile, %tile, %deep, %flags"


def called(flags):
    lines = [f"%n{n} = arith.constant {n} : index" for n in (0, 2, 3, 24, 32)]
    words = {"tile": 4, "deep": 2, "flags": flags}
    lines += [f"%{name} = arith.constant {n} : i32" for name, n in words.items()]
    types = [f"{each}, index, index" for each in TYPES] + ["index"] * 3 + ["i32"] * 4
    lines += [f"%r = call @iree_uk_mmt4d({NUMBERS}) : ({', '.join(types)}) -> i32", "return"]
    return HEAD + "".join(f"  {line}\n" for line in lines) + "}"


def lowered(flags):
    lines = [f"%n{n} = llvm.mlir.constant({n} : i64) : i64" for n in (0, 2, 3, 24, 32)]
    words = {"tile": 4, "deep": 2, "flags": flags}
    lines += [f"%{name} = llvm.mlir.constant({n} : i32) : i32" for name, n in words.items()]
    types = ", ".join(["!llvm.ptr, i64, i64"] * 3 + ["i64"] * 3 + ["i32"] * 4 + ["!llvm.ptr"])
    lines += [f"%r = llvm.call @iree_uk_mmt4d({NUMBERS}, %a) : ({types}) -> i32", "llvm.return"]
    head = "llvm.func @f(%a: !llvm.ptr, %b: !llvm.ptr, %c: !llvm.ptr) {\n"
    return head + "".join(f"  {line}\n" for line in lines) + "}"


def test_the_microkernel_follows_its_flags(check):
    expected = {0x701: "match", 0x601: "differs", 0x901: "not_run", 0x108: "not_run"}
    dumps = {f"{form.__name__}{n}": form(n) for form in (called, lowered) for n in expected}
    statuses, trace = check(Source=PRODUCT, **dumps)
    assert statuses == ["reference", *expected.values(), *expected.values()]
    assert any("a model of it runs" in each for each in trace["findings"])


def dispatch(arguments, places, op="arith.subf %x, %y", before=""):
    kinds = [f"!flow.dispatch.tensor<{e}only:tensor<4xf32>>" for e in ("read", "read", "write")]
    window = "offsets = [0], sizes = [4], strides = [1]"
    lines = ["%c0 = arith.constant 0 : index", *before.splitlines()]
    for n, (place, kind) in enumerate(zip(places, kinds, strict=True)):
        lines.append(f"%s{n} = stream.binding.subspan {place} : !stream.binding -> {kind}")
    for n, name in enumerate("xy"):
        lines.append(
            f"%{name} = flow.dispatch.tensor.load %s{n}, {window} : {kinds[n]} -> tensor<4xf32>"
        )
    lines += [
        f"%z = {op} : tensor<4xf32>",
        f"flow.dispatch.tensor.store %z, %s2, {window} : tensor<4xf32> -> {kinds[2]}",
        "return",
    ]
    return f"func.func @d({arguments}) {{\n" + "".join(f"  {line}\n" for line in lines) + "}"


BINDINGS = "%a: !stream.binding, %b: !stream.binding"
PACKED = """%i = arith.index_castui %p : i32 to index
%j = arith.index_castui %q : i32 to index
%k:2 = util.assume.int %i<umin = 64, umax = 64>, %j<umin = 0, umax = 0> : index, index"""


def test_the_reference_outlives_new_offsets(check):
    def packed(op):
        places = ["%a[%k#0]", "%a[%k#1]", "%b[%c0]"]
        return dispatch(f"{BINDINGS}, %q: i32, %p: i32", places, op, PACKED)

    fused = ["%a[%i]", "%a[%j]", "%b[%c0]"]
    hints = "%i: index {stream.values = [64 : index]}, %j: index {stream.values = [0 : index]}"
    statuses, _ = check(
        Source=dispatch(f"{BINDINGS}, %c: !stream.binding", ["%a[%c0]", "%b[%c0]", "%c[%c0]"]),
        FuseDispatchBindingsPass=dispatch(f"{BINDINGS}, %i: index, %j: index", fused),
        AnnotateDispatchArgumentsPass=dispatch(f"{BINDINGS}, {hints}", fused),
        PackDispatchOperandsPass=packed("arith.subf %x, %y"),
        Swap=packed("arith.subf %y, %x"),
    )
    assert statuses == ["reference", "not_run", "match", "match", "differs"]


def hinted(**values):
    listed = {name: ", ".join(f"{n} : index" for n in own) for name, own in values.items()}
    return BINDINGS + "".join(f", %{n}: index {{stream.values = [{e}]}}" for n, e in listed.items())


PLACES = ["%a[%i]", "%a[%j]", "%b[%c0]"]
TWO_CALLS = dispatch(hinted(i=[64], j=[128, 256]), PLACES)


@pytest.mark.parametrize(
    ("j", "places", "op", "status"),
    [
        ([256, 128], PLACES, "%x, %y", "match"),
        ([256, 128], PLACES, "%y, %x", "differs"),
        ([256, 128], ["%a[%j]", "%a[%i]", "%b[%c0]"], "%x, %y", "reference"),
        ([192, 128], PLACES, "%x, %y", "reference"),
    ],
)
def test_the_reference_outlives_another_of_its_calls(check, j, places, op, status):
    after = dispatch(hinted(i=[64], j=j), places, f"arith.subf {op}")
    assert check(Source=TWO_CALLS, AnnotateDispatchAssumptionsPass=after)[0][-1] == status


@pytest.mark.parametrize("offset", [64, 96, 128, 256])
def test_an_operand_is_folded_only_to_its_own_value(check, offset):
    constant = f"%i = arith.constant {offset} : index"
    after = dispatch(hinted(j=[128, 256]), PLACES, before=constant)
    verdict = check(Source=TWO_CALLS, FoldUniformOperandsPass=after)[1]["verdict"]
    assert (verdict == "pass") == (offset == 64)


def test_an_operand_that_varies_is_not_folded(check):
    after = dispatch(hinted(i=[64]), PLACES, before="%j = arith.constant 256 : index")
    assert check(Source=TWO_CALLS, FoldUniformOperandsPass=after)[1]["verdict"] != "pass"


def test_a_newly_known_operand_is_a_new_reference(check):
    def scaled(hint):
        arguments = f"{BINDINGS}, %c: !stream.binding, %n: i32{hint}"
        splat = "%f = arith.sitofp %n : i32 to f32\n%t = tensor.splat %f : tensor<4xf32>"
        return dispatch(arguments, ["%a[%c0]", "%b[%c0]", "%c[%c0]"], "arith.addf %x, %t", splat)

    known = scaled(" {stream.values = [5 : i32]}")
    assert check(Source=scaled(""), AnnotateDispatchArgumentsPass=known)[0] == ["reference"] * 2


def test_an_empty_dictionary_in_a_list_is_no_region():
    (function,) = parse(
        '"func.func"() <{arg_attrs = [{a = 1}, {}], function_type = (i32, i32) -> (), '
        'sym_name = "f"}> ({\n^bb0(%a: i32, %b: i32):\n  "func.return"() : () -> ()\n}) : () -> ()'
    )
    assert len(function.regions) == 1
    assert [*function.body.arguments] == ["%a", "%b"]


def test_hints_are_read_in_the_generic_form(check):
    hints = ", ".join(f"[#util.int.assumption<umin = {n}, umax = {n}>]" for n in (64, 0))
    assume = (
        f'%k:2 = "util.assume.int"(%i, %j) <{{assumptions = [{hints}]}}> '
        ": (index, index) -> (index, index)"
    )
    arguments, places = f"{BINDINGS}, %i: index, %j: index", ["%a[%k#0]", "%a[%k#1]", "%b[%c0]"]
    assert check(Source=dispatch(arguments, places, before=assume))[0] == ["reference"]


def test_a_global_that_is_stored_to_is_an_output(check):
    def module(op, extra=""):
        return f"""module {{
  memref.global @g : memref<i32> = dense<5>
  func.func @f(%x: i32) -> i32 {{
    %g = memref.get_global @g : memref<i32>
    %y = memref.load %g[] : memref<i32>
    %z = arith.{op} : i32{extra}
    memref.store %z, %g[] : memref<i32>
    return %x : i32
  }}
}}"""

    statuses, _ = check(
        Source=module("subi %x, %y"),
        Fold=module("subi %x, %y", "\n    %unused = arith.constant 0 : i32"),
        Swap=module("subi %y, %x"),
    )
    assert statuses == ["reference", "match", "differs"]


def with_callee(step):
    """The callee has a dynamic size, so it runs only when it is called."""
    return f"""module {{
  func.func @first(%m: memref<?xi32>) -> i32 {{
    %zero = arith.constant 0 : index
    %x = memref.load %m[%zero] : memref<?xi32>
    %y = {step} : i32
    return %y : i32
  }}
  func.func @main(%m: memref<4xi32>) -> i32 {{
    %any = memref.cast %m : memref<4xi32> to memref<?xi32>
    %y = call @first(%any) : (memref<?xi32>) -> i32
    return %y : i32
  }}
  "func.func"() <{{function_type = () -> (), sym_name = "declared"}}> ({{
  }}) : () -> ()
}}"""


@pytest.mark.parametrize(
    ("step", "status", "verdict"),
    [("arith.ori %x, %x", "match", "pass"), ("arith.xori %x, %x", "differs", "fail")],
)
def test_a_function_that_cannot_run_alone_is_judged_by_its_caller(check, step, status, verdict):
    statuses, trace = check(Source=with_callee("arith.andi %x, %x"), Fold=with_callee(step))
    assert (statuses[1], trace["verdict"]) == (status, verdict)


def scalar(name, body):
    return f"func.func @{name}(%x: i8, %y: i8) -> i8 {{\n  {body} : i8\n  return %r : i8\n}}\n"


SHIFTED = "%a = arith.shli %x, %y {} : i8\n  %r = arith.shrui %a, %y"
FOLDS = {
    "promised": (SHIFTED.format("overflow<nuw>"), "%r = arith.ori %x, %x", "match"),
    "wrapping": (SHIFTED.format(""), "%r = arith.ori %x, %x", "differs"),
    "by_itself": ("%r = arith.divsi %x, %x", "%r = arith.constant 1", "match"),
    "floored": ("%r = arith.divsi %x, %y", "%r = arith.floordivsi %x, %y", "differs"),
}


def test_a_fold_may_rely_on_poison(check, cli, tmp_path):
    before, after = ([scalar(name, each[n]) for name, each in FOLDS.items()] for n in (0, 1))
    expected = [status for _, _, status in FOLDS.values()]
    dumps = {f"Pass{n}": text for n, text in enumerate(before + after)}
    assert check(**dumps)[0] == ["reference"] * len(FOLDS) + expected
    (first := tmp_path / "a.mlir").write_text("".join(before))
    (second := tmp_path / "b.mlir").write_text("".join(after))
    report = json.loads(cli("check", first, "--against", second, "--atol", "0", "--json").stdout)
    assert [each["stages"][1]["status"] for each in report["traces"]] == expected


def test_the_nan_of_an_fp8_operand_is_tried_beside_wider_operands(check):
    def biased(*lines):
        head = "func.func @f(%x: tensor<8xf32>, %code: tensor<8xf8E4M3FN>) -> tensor<8xf32> {"
        widen = "%b = arith.extf %code : tensor<8xf8E4M3FN> to tensor<8xf32>"
        return "\n  ".join([head, widen, *lines, "return %y : tensor<8xf32>"]) + "\n}"

    add = "%y = arith.addf %x, {} : tensor<8xf32>"
    lowest = "%low = arith.constant dense<-480.0> : tensor<8xf32>"
    loses_nan = "%c = arith.maxnumf %b, %low : tensor<8xf32>"
    statuses, trace = check(
        Source=biased(add.format("%b")), Expand=biased(lowest, loses_nan, add.format("%c"))
    )
    assert statuses == ["reference", "differs"]
    assert trace["stages"][1]["witness"]["expected"] == "nan"


@pytest.mark.parametrize(
    ("arguments", "declared", "is_final"),
    [
        ("", "memref<4x2xf32>", True),
        ("", "memref<4xi8, strided<[1], offset: ?>>", True),
        ("", "!flow.dispatch.tensor<readonly:tensor<4xbf16>>", True),
        ("", "!flow.dispatch.tensor<readonly:tensor<4xf32, #encoding>>", False),
        ("", "!flow.dispatch.tensor<readonly:tensor<4xi4>>", False),
        ("", "memref<4xi1>", False),
        ("%n: index", "memref<4xf32>", False),
    ],
)
def test_the_text_of_a_dispatch_tells_whether_its_buffers_are_final(arguments, declared, is_final):
    subspan = f"%s = hal.interface.binding.subspan binding(0) : {declared}"
    text = f"func.func @d({arguments}) {{\n  {subspan}\n  return\n}}"
    assert Iree().has_final_buffers(text) == is_final
    assert dispatch_interface(parse(text)[0]).is_final == is_final
