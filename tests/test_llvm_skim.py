"""Skimming must find what parsing does, or decline."""

import numpy as np
import pytest

from kerneldbg.check.aims import Aims
from kerneldbg.formats import mlir as reader
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.instrument.coverage import counted
from kerneldbg.llvm.skim import skim
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray

PLAIN = """@table = constant [2 x float] [float 2.5, float 4.0]
define float @f(float %x, ptr %p) {
entry:
  %a = fadd float %x, 3.0, !dbg !1
  %q = getelementptr i8, ptr %p, i64 -16
  %r = getelementptr i8, ptr %p, i64 32
  br label %next
next:
  %b = fadd float %a, 3.0, !dbg !2
  ret float %b
}
"""
BRANCHING = """func.func @f(%m: memref<4xT>) {
  %c0 = arith.constant 0 : index
  %x = memref.load %m[%c0] : memref<4xT>
  %limit = arith.constant 96.0 : T
  %over = arith.cmpf ogt, %x, %limit : T
  scf.if %over {
    %y = math.exp %x : T
    memref.store %y, %m[%c0] : memref<4xT>
  }
  return
}"""


@pytest.fixture(scope="module")
def runner():
    yield (shared := Runner())
    shared.close()


def test_lines_that_differ_only_in_names_are_read_once():
    forms = [(each.opcode, places) for each, places in skim(PLAIN).forms]
    assert forms == [("fadd", ["1", "2"]), ("getelementptr", ["", ""]), ("br", [""]), ("ret", [""])]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("%p) {", "%p) memory(none) {"),
        ("%p) {", "%p) #0 {"),
        ("@table", "%pair = type { i8, i8 }\n@table"),
        ("[float 2.5,", "[\n  float 2.5,"),
        ("%x, 3.0", "%x,\n  3.0"),
        ("\n  ret", " ret"),
        ("next:\n", "next: "),
        ("next:\n", ""),
        ("next:", "next: ; preds = %entry"),
        ("%q =", '%"q r" ='),
        ("fadd float %a, 3.0", "call float @g(float %a) readnone"),
        ("fadd float %a, 3.0", "frob float %a"),
        ("\n}", ""),
    ],
)
def test_any_other_layout_is_left_to_the_parser(old, new):
    assert skim(PLAIN.replace(old, new)) is None


@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_our_own_text_gives_the_same_either_way(tmp_path, monkeypatch, runner, element):
    (path := tmp_path / "kernel.mlir").write_text(BRANCHING.replace("T", element))
    module = reader.read(Source.at(path), ReadOptions())[-1].stages[0].build()

    def unreached(value):
        counting = counted(module)
        ports = (*counting.module.inputs, *counting.module.outputs)
        arrays = {each.name: SharedArray(each.type, each.shape) for each in ports}
        given = arrays[module.inputs[0].name]
        given.array[...] = given.type.encode(value) if given.type.is_narrow else value
        runner.run(counting.module, arrays)
        return counting.unreached(np.ravel(arrays[counting.buffer.name].array == 1))

    # The second run is of the same compiled code, and must not inherit the marks of the first.
    skimmed = Aims.of(module), unreached(128)[0], unreached(1)
    assert skim(module.text)
    assert (skimmed[0].narrowest.name, skimmed[1], skimmed[2][0]) == (element, [], [7, 8])
    for user in ("check.aims", "instrument.coverage"):
        monkeypatch.setattr(f"kerneldbg.{user}.skim", lambda _: None)
    assert (Aims.of(module), unreached(128)[0], unreached(1)) == skimmed
