"""What MLIR rejects is `invalid` at its line, on every route, and what it accepts is not."""

import json
import subprocess

import pytest

import peers
from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.mlir.parser import parse
from kerneldbg.mlir.verifier import first_fault
from specimens import LOOPS, MLIR, SPECIMENS, read

REDUCE = """func.func @f(%a: tensor<8x4xf32>, %i: tensor<8xf32>) -> tensor<8xf32> {
  %r = linalg.reduce { arith.addf } ins(%a : tensor<8x4xf32>) outs(%i : tensor<8xf32>) dimensions = [1]
  return %r : tensor<8xf32>
}
"""  # noqa: E501
LOWERED = """llvm.func @f(%a: i32, %c: i1) -> i32 {
  %one = llvm.mlir.constant(1 : i32) : i32
  llvm.cond_br %c, ^bb1, ^bb2(%a : i32)
^bb1:
  %b = llvm.add %a, %one : i32
  llvm.br ^bb2(%b : i32)
^bb2(%r: i32):
  llvm.return %r : i32
}
"""
AFFINE = """func.func @f(%a: memref<8xi8>) {
  %one = arith.constant 1 : i8
  affine.for %i = 0 to 8 step 2 {
    affine.store %one, %a[%i] : memref<8xi8>
  }
  return
}
"""
# A sound function, an edit, and the line and the words of the complaint.
FAULTS = [
    (MLIR, "%e = tensor", "%zero = tensor", 4, "%zero is defined twice, first at line"),
    (MLIR, "%o: f32", "%x: f32", 10, "%x is defined twice"),
    (MLIR, "%b: tensor<3x4", "%a: tensor<3x4", 2, "%a is defined twice"),
    (MLIR, "return %r", "return %y", 15, "%y is not defined"),
    (MLIR, "0.0 : f32", "0 : f32", 3, "0 is not a literal of f32"),
    (MLIR, "ins(%m : tensor<2x4", "ins(%m : tensor<4x2", 8, "%m is tensor<2x4xf32>, not"),
    (MLIR, "-> tensor<2x4xf32> {", "-> tensor<2x4xf64> {", 15, "must return tensor<2x4xf64>"),
    (REDUCE, "[1]", "[1.5]", 2, "`dimensions` must hold integers"),
    (REDUCE, "%r : tensor<8xf32>", "%r : f32<8xf32>", 3, "f32<8xf32> is not a type"),
    (REDUCE, "%i : tensor<8xf32>", "%i : tensor<8xf33>", 2, "tensor<8xf33> is not a type"),
    (LOOPS, "%w = ", "%c0 = ", 8, "%c0 is defined twice"),
    (LOOPS, "%v, %v", "%v, %w", 8, "%w is not defined"),
    (LOOPS, "addf", "addi", 8, "it does not work on vector<4xf32>"),
    (LOOPS, "%v, %v", "%v", 8, "it takes 2 operands, not 1"),
    (LOOPS, "step %c4", "step %c0", 5, "its step is 0"),
    (AFFINE, "step 2", "step 0", 3, "its step is 0"),
    (AFFINE, "step 2", "step -2", 3, "its step is -2"),
    (AFFINE, "to 8", "to 8.5", 3, "expected an integer, not 8.5"),
    (AFFINE, "1 : i8", "256 : i8", 2, "256 is not a literal of i8"),
    (AFFINE, "[%i]", "[%i, %i]", 4, "it has 2 indexes for memref<8xi8>"),
    (AFFINE, "  return\n", "  return\n  return\n", 6, "it is not the last op of its block"),
    (LOWERED, "%b = ", "%one = ", 5, "%one is defined twice"),
    (LOWERED, "%a, %one", "%a, %two", 5, "%two is not defined"),
    (LOWERED, "llvm.br ^bb2", "llvm.br ^bb3", 6, "there is no block ^bb3"),
]
SOUND = [
    LOOPS.replace("  return", "  %v = arith.constant 0x7fc00000 : f32\n  return"),
    LOWERED.replace("llvm.return %r", "llvm.return %one"),
    """func.func @f(%a: memref<2x3xf32>) {
  %t = memref.transpose %a (i, j) -> (j, i) : memref<2x3xf32> to memref<3x2xf32, strided<[1, 3]>>
  %p:2 = "odd.pair"() {factor = 1.5 : f32} : () -> (vector<[4]xi1>, tensor<*xcomplex<f32>>)
  "odd.graph"() ({
    %x = "odd.node"(%y, %p) : (f32, vector<[4]xi1>) -> f32
    %y = "odd.node"(%x) : (f32) -> f32
  }) : () -> ()
  return
}
""",
]


@pytest.mark.parametrize(("text", "old", "new", "line", "words"), FAULTS, ids=lambda v: str(v)[:20])
def test_a_fault_is_invalid_at_its_line(tmp_path, text, old, new, line, words):
    header = "// -----// IR Dump After CSE (cse) //----- //\n"
    broken = text.replace(old, new, 1)
    for before in ("", f"{header}{text}{header}"):
        (path := tmp_path / "k.txt").write_text(before + broken)
        stage = read(path)[0].stages[-1]
        with pytest.raises(InvalidError) as raised:
            stage.build()
        assert str(raised.value).startswith(f"line {line + before.count(chr(10))}: ")
        assert words in str(raised.value)
        assert stage.listing.lines[raised.value.lines[0]].text == broken.split("\n")[line - 1]


def test_mlir_rejects_the_same_faults():
    # MLIR 22 requires a positive step, but does not verify that one is not 0.
    texts = [
        t.replace(old, new, 1) for t, old, new, *_ in FAULTS if new not in ("step %c0", "step 0")
    ]
    for text in texts:
        call = [peers.tool("mlir-opt")]
        done = subprocess.run(call, input=text, capture_output=True, text=True)
        # It crashes on a float among the dimensions.
        assert ": error: " in done.stderr or "[1.5]" in text, text
        assert done.returncode


@pytest.mark.parametrize("flags", [[], ["--mlir-print-op-generic"], ["--mlir-print-debuginfo"]])
def test_what_mlir_accepts_is_sound(flags):
    texts = [MLIR, LOOPS, REDUCE, LOWERED, AFFINE, *SOUND]
    flags = ["--split-input-file", "--allow-unregistered-dialect", *flags]
    printed = peers.run("mlir-opt", *flags, input="// -----\n".join(texts)).split("// -----")
    for text in (*texts, *printed):
        assert [first_fault(each, 1) for each in parse(text)] == [None], text


def test_a_fault_in_a_callee_is_its_callers_too(tmp_path):
    caller = "func.func @g(%a: memref<8xi8>) {\n call @f(%a) : (memref<8xi8>) -> ()\n return\n}\n"
    (path := tmp_path / "k.mlir").write_text(caller + AFFINE.replace("step 2", "step 0"))
    with pytest.raises(InvalidError, match=r"line 7: affine\.for: its step is 0"):
        read(path)[0].stages[0].build()


def test_what_is_malformed_is_not_proved_equal(cli, tmp_path):
    (good := tmp_path / "a.mlir").write_text(REDUCE)
    (bad := tmp_path / "b.mlir").write_text(REDUCE.replace("[1]", "[1.5]"))
    for pair, statuses in (((good, bad), ["reference", "invalid"]), ((bad, good), ["invalid"])):
        result = cli("check", pair[0], "--against", pair[1], "--json")
        stages = json.loads(result.stdout)["traces"][0]["stages"]
        assert result.exit_code == 1
        assert [each["status"] for each in stages][: len(statuses)] == statuses


def test_a_failed_function_that_is_malformed_is_not_repaired(tmp_path):
    text = SPECIMENS["failure.log"].replace('"llvm.mul"(%10, %6)', '"llvm.mul"(%6)', 1)
    (path := tmp_path / "k.log").write_text(text)
    with pytest.raises(NotRunnableError, match=r"line 58: llvm\.mul: it has 1 operand "):
        read(path)[0].stages[-1].build()
