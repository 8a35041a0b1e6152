"""A small clean file for each reader, and what a reader makes of a file."""

import json
import lzma
from pathlib import Path

from kerneldbg import samples
from kerneldbg.formats.load import load
from kerneldbg.formats.source import ReadOptions

MLIR = """#map = affine_map<(d0, d1) -> (d0, d1)>
func.func @f(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<2x4xf32>
  %z = linalg.fill ins(%zero : f32) outs(%e : tensor<2x4xf32>) -> tensor<2x4xf32>
  %m = linalg.matmul ins(%a, %b : tensor<2x3xf32>, tensor<3x4xf32>)
      outs(%z : tensor<2x4xf32>) -> tensor<2x4xf32>
  %r = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]}
      ins(%m : tensor<2x4xf32>) outs(%e : tensor<2x4xf32>) {
  ^bb0(%x: f32, %o: f32):
    %c = arith.cmpf ogt, %x, %zero : f32
    %y = arith.select %c, %x, %zero : f32
    linalg.yield %y : f32
  } -> tensor<2x4xf32>
  return %r : tensor<2x4xf32>
}
"""
LOOPS = """func.func @f(%a: memref<8xf32>, %b: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c4 {
    %j = affine.apply affine_map<(d0) -> (4 - d0)>(%i)
    %v = vector.load %a[%j] : memref<8xf32>, vector<4xf32>
    %w = arith.addf %v, %v : vector<4xf32>
    vector.store %w, %b[%i] : memref<8xf32>, vector<4xf32>
  }
  return
}
"""
LLVM = """define float @f(float %a, i32 %n) {
entry:
  %c = icmp slt i32 %n, 0
  br i1 %c, label %negative, label %done
negative:
  %b = call float @llvm.fabs.f32(float %a)
  br label %done
done:
  %r = phi float [ %a, %entry ], [ %b, %negative ]
  ret float %r
}
"""


def _sample(name):
    return samples.locate(name).read_text()


HLO = """HloModule scan, entry_computation_layout={(f32[2,3]{0,1})->(f32[3]{0}, s32[])}

FileNames
1 "/home/ada/model.py"

FileLocations
1 {file_name_id=1 function_name_id=1 line=12 end_line=12 column=4 end_column=9}

StackFrames
1 {file_location_id=1 parent_frame_id=1}

%sum (a: f32[], b: f32[]) -> f32[] {
  %a = f32[] parameter(0)
  %b = f32[] parameter(1)
  ROOT %add.1 = f32[] add(%a, %b)
}

%more (state: (s32[], f32[6])) -> pred[] {
  %state = (s32[], f32[6]{0}) parameter(0)
  %i = s32[] get-tuple-element(%state), index=0
  %two = s32[] constant(2)
  ROOT %lt = pred[] compare(%i, %two), direction=LT
}

%step (state.1: (s32[], f32[6])) -> (s32[], f32[6]) {
  %state.1 = (s32[], /*index=1*/f32[6]{0}) parameter(0)
  %i.1 = s32[] get-tuple-element(%state.1), index=0
  %one = s32[] constant(1)
  %next = s32[] add(%i.1, %one)
  %v = f32[6]{0} get-tuple-element(%state.1), index=1
  %w = f32[6]{0} constant({1, -2, 0.5, 4e-1, 5, 6})
  %scaled = f32[6]{0} multiply(%v, %w)
  ROOT %tuple = (s32[], f32[6]{0}) tuple(%next, %scaled)
}

%fused (p: f32[6]) -> f32[3] {
  %p = f32[6]{0} parameter(0)
  %zero = f32[] constant(0)
  %pad = f32[8]{0} pad(%p, %zero), padding=1_1
  %part = f32[7]{0} slice(%pad), slice={[1:8]}
  ROOT %pooled = f32[3]{0} reduce-window(%part, %zero), window={size=3 stride=2}, to_apply=%sum
}

ENTRY %main (x: f32[2,3]) -> (f32[3], s32[]) {
  %x = f32[2,3]{0,1} parameter(0)
  %flat = f32[6]{0} bitcast(%x), metadata={op_name="jit(f)/ravel" stack_frame_id=1}
  %start = s32[] constant(0)
  %first = (s32[], f32[6]{0}) tuple(%start, %flat)
  %while = (s32[], f32[6]{0}) while(%first), condition=%more, body=%step
  %count = s32[] get-tuple-element(%while), index=0
  %last = f32[6]{0} get-tuple-element(%while), index=1
  %fusion = f32[3]{0} fusion(%last), kind=kLoop, calls=%fused
  ROOT %result = (f32[3]{0}, s32[]) tuple(%fusion, %count)
}
"""
SPECIMENS = {
    "module.hlo": HLO,
    "kernel.kd": _sample("quantise"),
    "step.expr": (samples.locate("banded-matmul-expr") / "banded_matmul_4.expr").read_text(),
    "cases.jsonl": "".join(_sample("sort-manifest").splitlines(keepends=True)[:3]),
    "tensors.mlir": MLIR,
    "loops.mlir": LOOPS,
    "function.ll": LLVM,
    "failure.log": lzma.decompress(
        (Path(__file__).parent / "failures/one_row.log.xz").read_bytes()
    ).decode(),
    "mlir.log": "".join(
        f"// -----// IR Dump After {name} (pass) //----- //\n{LOOPS.replace('addf', op)}\n"
        for name, op in (("CSE", "addf"), ("Fold", "mulf"))
    ),
    "llvm.log": "".join(
        f"; *** IR Dump After {name} on f ***\n{LLVM.replace('slt', op)}"
        for name, op in (("SROAPass", "slt"), ("GVNPass", "sle"))
    ),
}


def doubling_expr(levels, name="A"):
    """Each node adds the next to itself, and the last reads a tensor."""
    nodes = [
        {"type": 2, "loopVarRanges": {name: [0, 4]}, "summand": "1"},
        *({"type": 1, "opType": 1, "lhs": str(n + 2), "rhs": str(n + 2)} for n in range(levels)),
        {"type": 3, "object": str(levels + 2), "indexes": [str(levels + 3)]},
        {"type": 4, "name": name, "shape": [4], "source": "-1"},
        {"type": 5, "name": name},
    ]
    return json.dumps(dict(enumerate(nodes)))


def read(path):
    return load(str(path), ReadOptions())
