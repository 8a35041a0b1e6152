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


SPECIMENS = {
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
