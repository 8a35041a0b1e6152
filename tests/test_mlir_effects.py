"""What is read off an MLIR function: where it may be undefined, what it writes, and its flags."""

import re

import llvmlite.binding as llvm
import pytest

import peers
from kerneldbg.ir.program import Program
from kerneldbg.lower.pipeline import legalise
from kerneldbg.session.session import Session

ARGUMENTS = (
    "%x: i32, %y: i32, %f: f32, %h: f16, %n: index, %v: vector<4xi32>, %k: vector<4xi1>, "
    "%t: tensor<4xi32>, %m: memref<4xi32>, %o: memref<4xi32>"
)
CONSTANTS = """%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%three = arith.constant 3 : i32
%wide = arith.constant 32 : i32
%minus = arith.constant -1 : i32"""
BODY_LINE = 7
TENSORS = "ins(%t, %t : tensor<4xi32>, tensor<4xi32>) outs(%t : tensor<4xi32>) -> tensor<4xi32>"
EMPTY = "%e = tensor.empty() : tensor<4xi32>\n"
ALLOC = "%e = memref.alloc() : memref<4xi32>\n"


def function(body):
    return f"func.func @f({ARGUMENTS}) -> i32 {{\n{CONSTANTS}\n{body}\nreturn %x : i32\n}}\n"


def at_line(module, line):
    """The instructions that came from a line of the file."""
    places = re.findall(rf"^(!\d+) = !DILocation\(line: {line},", module.text, re.M)
    return "\n".join(each for each in module.text.split("\n") if each.endswith(tuple(places)))


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        ("%r = arith.shli %x, %y : i32", "= shl i32"),
        ("%r = arith.shrui %x, %wide : i32", r"lshr i32 %\S+, 32"),
        ("%r = arith.divsi %x, %minus : i32", r"sdiv i32 %\S+, -1"),
        ("%r = arith.divsi %x, %three exact : i32", "sdiv exact"),
        ("%r = arith.ceildivui %v, %v : vector<4xi32>", "udiv"),
        ("%r = index.floordivs %c1, %n", "sdiv i64 1, %"),
        ("%r = arith.addi %v, %v overflow<nsw, nuw> : vector<4xi32>", "add nsw nuw"),
        ("%r = arith.muli %t, %t overflow<nsw> : tensor<4xi32>", "mul nsw"),
        ("%r = arith.trunci %x overflow<nuw> : i32 to i8", "trunc nuw"),
        ("%r = llvm.add %x, %y overflow<nsw> : i32", "add nsw"),
        ("%r = llvm.zext nneg %x : i32 to i64", "zext nneg"),
        ("%r = arith.fptoui %h : f16 to i8", "fptoui float"),
        (f"%r = linalg.div {TENSORS}", "sdiv"),
        ("%r = ub.poison : vector<4xf32>\n%s = arith.negf %r : vector<4xf32>", "poison"),
        ("%r = memref.load %m[%n] : memref<4xi32>", "llvm.assume"),
        ("memref.store %x, %o[%n] : memref<4xi32>", "llvm.assume"),
        ("%r = tensor.extract %t[%n] : tensor<4xi32>", "llvm.assume"),
        ("%r = tensor.insert %x into %t[%n] : tensor<4xi32>", "llvm.assume"),
        ("%r = tensor.extract_slice %t[%n] [2] [1] : tensor<4xi32> to tensor<2xi32>", "assume"),
        (
            "%r = vector.gather %m[%c0] [%v], %k, %v : memref<4xi32>, vector<4xi32>, "
            "vector<4xi1>, vector<4xi32> into vector<4xi32>",
            "llvm.assume",
        ),
        (EMPTY + "%r = tensor.extract %e[%c0] : tensor<4xi32>", "kerneldbg.unwritten"),
        (ALLOC + "memref.copy %e, %o : memref<4xi32> to memref<4xi32>", r"unwritten\(.*i64 16"),
    ],
)
def test_what_may_be_undefined_is_kept_at_its_line(stage_of, body, kept):
    stage = stage_of(function(body))
    total, watched = stage.build(), stage.with_poison()
    llvm.parse_assembly(watched.text).verify()
    assert re.search(kept, at_line(watched, BODY_LINE))
    assert (watched.inputs, watched.outputs) == (total.inputs, total.outputs)
    assert not re.search(r"assume|unwritten|nsw|nuw|exact|nneg|poison|= fpto", total.text)


@pytest.mark.parametrize(
    "body",
    [
        "%r = arith.shli %x, %three : i32\n%s = arith.remsi %x, %three : i32",
        "%d = arith.constant dense<[1, 2, 3, 4]> : vector<4xi32>\n"
        "%r = arith.divui %v, %d : vector<4xi32>",
        EMPTY + "%r = linalg.fill ins(%x : i32) outs(%e : tensor<4xi32>) -> tensor<4xi32>",
        ALLOC + "linalg.fill ins(%x : i32) outs(%e : memref<4xi32>)\n"
        "memref.copy %e, %o : memref<4xi32> to memref<4xi32>",
        """%c4 = memref.dim %m, %c0 : memref<4xi32>
        %r = scf.for %i = %c1 to %c4 step %c1 iter_args(%sum = %x) -> i32 {
          %j = arith.subi %i, %c1 overflow<nsw> : index
          %q = arith.divui %j, %i : index
          %e = memref.load %m[%q] : memref<4xi32>
          %s = arith.addi %sum, %e : i32
          scf.yield %s : i32
        }""",
    ],
)
def test_what_is_always_defined_is_not_watched(stage_of, body):
    assert stage_of(function(body)).with_poison() is None


POISON = """%p = ub.poison : vector<2x4xi32>
%half = vector.insert %v, %p[0] : vector<4xi32> into vector<2x4xi32>
"""
INSERT = "%r = vector.insert %v, %half[{}] : vector<4xi32> into vector<2x4xi32>"
SLICE = """%r = vector.insert_strided_slice %v, %half {{offsets = [{}, 0], strides = [1]}}
  : vector<4xi32> into vector<2x4xi32>"""
SHUFFLE = "%r = vector.shuffle %half, %p [0, {}] : vector<2x4xi32>, vector<2x4xi32>"


@pytest.mark.parametrize(
    ("body", "covers", "misses"),
    [(INSERT, 1, [0, "%n"]), (SLICE, 1, [0]), (SHUFFLE, 0, [1, 2])],
    ids=["insert", "slice", "shuffle"],
)
def test_poison_is_watched_only_if_a_lane_of_it_is_left(stage_of, body, covers, misses):
    def watched(at):
        used = "\n%s = arith.addi %r, %r : vector<2x4xi32>"
        return stage_of(function(POISON + body.format(at) + used)).with_poison()

    assert watched(covers) is None
    assert all(watched(at) for at in misses)


def test_unwritten_memory_is_watched_in_a_stage_only_if_data_steers_it(stage_of):
    copy = "memref.copy %e, %o : memref<4xi32> to memref<4xi32>"
    steered = f"%c = arith.cmpi eq, %x, %y : i32\nscf.if %c {{\n{copy}\n}}"
    assert stage_of(function(ALLOC + copy)).with_poison(certain=True) is None
    assert stage_of(function(ALLOC + steered)).with_poison(certain=True)


SHIFT = """func.func private @g(%a: i32, %b: i32, %c: f32) -> i32 {
  %p = arith.mulf %c, %c fastmath<nnan,contract> : f32
  %r = arith.shli %a, %b overflow<nsw> : i32
  return %r : i32
}
func.func @f(%x: i32, %fast: f32) -> i32 {
  %q = arith.divf %fast, %fast fastmath<arcp> : f32
  %r = func.call @g(%x, %x, %q) : (i32, i32, f32) -> i32
  return %r : i32
}"""


@pytest.mark.parametrize("form", ["", "--mlir-print-op-generic"])
@pytest.mark.parametrize("passes", ["", "--convert-arith-to-llvm", "--convert-to-llvm"])
def test_flags_are_read_in_callees_on_every_route(stage_of, passes, form):
    stage = stage_of(peers.run("mlir-opt", *f"{passes} {form}".split(), input=SHIFT))
    assert isinstance(stage.build(), Program) == (not passes)
    assert stage.build().fast_maths == {"nnan", "contract", "arcp"}
    assert "shl nsw i32" in stage.with_poison().text
    assert "shl nsw" not in legalise(stage.build()).text


def test_fast_stands_for_every_flag(stage_of):
    stage = stage_of(function("%r = arith.addf %f, %f fastmath<fast> : f32"))
    assert stage.build().fast_maths == {"reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn"}
    assert not stage_of(function("%fastmath = arith.addf %f, %f : f32")).build().fast_maths


COPY = "memref.copy %m, %o : memref<4xi32> to memref<4xi32>"
CLOBBER = COPY + "\nmemref.store %three, %m[%c1] : memref<4xi32>"
FILL = """func.func @fill(%a: memref<4xi32>, %b: memref<4xi32>) {
  linalg.copy ins(%a : memref<4xi32>) outs(%b : memref<4xi32>)
  return
}
"""


@pytest.mark.parametrize(
    ("body", "written"),
    [
        ("%r = memref.load %m[%c0] : memref<4xi32>", []),
        (COPY, ["o_out"]),
        ("func.call @fill(%o, %m) : (memref<4xi32>, memref<4xi32>) -> ()", ["m_out"]),
        (
            "%s = memref.cast %m : memref<4xi32> to memref<?xi32>\n"
            "scf.execute_region { memref.store %x, %s[%c0] : memref<?xi32>\nscf.yield }",
            ["m_out"],
        ),
        (
            "%b = arith.cmpi eq, %x, %y : i32\n%s = scf.if %b -> memref<4xi32> {\n"
            "scf.yield %m : memref<4xi32> } else { scf.yield %o : memref<4xi32> }\n"
            "cf.br ^next(%s : memref<4xi32>)\n^next(%a: memref<4xi32>):\n"
            "memref.store %x, %a[%c0] : memref<4xi32>",
            ["m_out", "o_out"],
        ),
    ],
)
def test_only_a_memref_that_is_written_is_an_output(stage_of, body, written):
    module = stage_of(FILL + function(body)).build()
    assert [each.name for each in module.outputs] == [*written, "result"]
    assert [each.name for each in module.inputs][-2:] == ["m", "o"]


@pytest.mark.parametrize("bodies", [(COPY, CLOBBER), (CLOBBER, COPY)], ids=["added", "dropped"])
def test_a_write_to_an_argument_that_comes_or_goes_is_blamed(cli, tmp_path, bodies):
    before, after, log = (tmp_path / name for name in ("a.mlir", "b.mlir", "passes.log"))
    before.write_text(function(bodies[0]))
    after.write_text(function(bodies[1]))
    header = "// -----// IR Dump After {0} ({0}) //----- //\n"
    log.write_text(
        header.format("Early") + before.read_text() + header.format("Late") + after.read_text()
    )
    compared = cli("check", before, "--against", after)
    assert (compared.exit_code, "m_out[1]" in compared.stdout) == (1, True)
    assert cli("check", before, "--against", log).exit_code == 1
    checked = cli("check", log)
    assert checked.exit_code == 1
    assert re.search("first wrong stage.*Late", checked.stdout)
    assert ("it changed %m" if bodies[1] is CLOBBER else "m_out[1]") in checked.stdout


def test_every_stage_of_a_log_keeps_its_poison(tmp_path):
    header = "// -----// IR Dump After Step (step) //----- //\n"
    bodies = ("%r = arith.shli %x, %three : i32", "%r = arith.shli %x, %y : i32")
    (path := tmp_path / "passes.log").write_text("".join(header + function(b) for b in bodies))
    with Session() as session:
        safe, risky = session.open([str(path)])[0].stages
        assert safe.with_poison() is None
        assert "shl i32" in at_line(
            risky.with_poison(), path.read_text().split("\n").index(bodies[1]) + 1
        )


def test_a_write_that_only_llvm_ir_makes_is_blamed(cli, tmp_path):
    (before := tmp_path / "a.mlir").write_text(FILL)
    (after := tmp_path / "b.ll").write_text("""define void @fill(ptr %a, ptr %b) {
      %v = load <4 x i32>, ptr %a, align 4
      store <4 x i32> %v, ptr %b, align 4
      store i32 0, ptr %a
      ret void
    }""")
    compared = cli("check", before, "--against", after)
    assert (compared.exit_code, "a_out[0]" in compared.stdout) == (1, True)
