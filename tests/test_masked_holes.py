"""The poison in the lanes that a masked load leaves out needs no watch while it stays there."""

import pytest

from kerneldbg.instrument.flow import in_order
from kerneldbg.instrument.undefined.holes import uses_a_hole
from kerneldbg.llvm import parser as llvm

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
