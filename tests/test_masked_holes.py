"""The poison in the lanes that a masked load leaves out needs no watch while it stays there."""

import pytest

from kerneldbg.instrument.flow import in_order
from kerneldbg.instrument.undefined.holes import uses_a_hole
from kerneldbg.llvm import parser as llvm
from kerneldbg.mlir.parser import parse
from kerneldbg.translate.running.risks import risky_lines
from kerneldbg.translate.running.scope import Scope

MLIR = """func.func @f(%p: memref<4xf32>, %m: vector<4xi1>, %n: vector<4xi1>) {
  %c0 = arith.constant 0 : index
  %u = ub.poison : vector<4xf32>
  %x = vector.maskedload %p[%c0], %m, %u : memref<4xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %e:4 = vector.to_elements %x : vector<4xf32>
  %y = vector.from_elements %e#0, %e#1, %e#2, %e#3 : vector<1x4xf32>
  %z = arith.maximumf %y, %y : vector<1x4xf32>
  %w = vector.extract %z[0] : vector<4xf32> from vector<1x4xf32>
  vector.maskedstore %p[%c0], %m, %w : memref<4xf32>, vector<4xi1>, vector<4xf32>
  return
}"""  # noqa: E501
LLVM = """define void @f(ptr %p, <2 x i1> %m, <2 x i1> %n) {
  %x = call <2 x float> @llvm.masked.load.v2f32.p0(ptr %p, <2 x i1> %m, <2 x float> poison)
  %y = fadd <2 x float> %x, %x
  %z = call <2 x float> @llvm.maximum.v2f32(<2 x float> %y, <2 x float> zeroinitializer)
  call void @llvm.masked.store.v2f32.p0(<2 x float> %z, ptr %p, <2 x i1> %m)
  ret void
}"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("%m, %w", "%n, %w"),
        ("%e#0, %e#1", "%e#1, %e#0"),
        ("  return", "  memref.store %e#3, %p[%c0] : memref<4xf32>\n  return"),
    ],
)
def test_in_mlir(old, new):
    (function,) = parse(MLIR.replace(old, new))
    assert bool(risky_lines(function, Scope([function]), certain=True)) == bool(old)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("%m)", "%n)"),
        (
            "fadd <2 x float> %x, %x",
            "shufflevector <2 x float> %x, <2 x float> %x, <2 x i32> <i32 1, i32 0>",
        ),
        ("llvm.maximum.v2f32", "other"),
        ("  ret", "  store <2 x float> %z, ptr %p\n  ret"),
    ],
)
def test_in_llvm_ir(old, new):
    code = llvm.parse(LLVM.replace(old, new))
    assert uses_a_hole(code, in_order(code.functions["f"])) == bool(old)
