"""`reduce --output FOLDER` on HLO, MLIR and LLVM IR, whose own tools must load the files."""

import shutil
import subprocess

import numpy as np
import pytest

import peers
from hlo_peers import as_xla_prints, run_by_xla
from hlo_peers import stage_of as hlo_stage
from kerneldbg import samples
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.formats.cutting.cut import Cut, Port
from kerneldbg.formats.cutting.hlo import HloWriter
from kerneldbg.formats.cutting.mlir import MlirWriter
from kerneldbg.ir.graph import TensorType
from kerneldbg.ir.numbers import F32
from stablehlo_peers import interpreted, reprinted, stage_of

X = np.arange(48, dtype=np.float32).reshape(6, 8)
WEIGHTS = [1.25, -7.75, 3.5, 0.375, 9.125, -2.5, 6.75, 4.625]


@pytest.fixture
def reduced(cli, tmp_path):
    """Writes the files that it is given as a folder, or as one file, and reduces that."""

    def run(files, *flags):
        source, folder = tmp_path / "source", tmp_path / "small"
        source.mkdir(exist_ok=True)
        for name, text in files.items():
            (source / name).write_text(text)
        path = source / next(iter(files)) if len(files) == 1 else source
        result = cli("reduce", path, "--output", folder, *flags)
        assert result.exit_code == 0, result.stderr
        assert cli("check", folder).exit_code == 1
        return {e.name: e.read_text() for e in sorted(folder.iterdir()) if e.suffix != ".npz"}

    return run


def cut(inputs, output, sizes):
    def port(name, value):
        return Port(name, TensorType(F32, X.shape), (value,))

    return Cut(tuple(port(f"x{n}", e) for n, e in enumerate(inputs)), (port("y", output),), sizes)


def log(*dumps, header="// -----// IR Dump After Pass{} //----- //"):
    return "".join(f"{header.format(n)}\n{each.strip()}\n\n" for n, each in enumerate(dumps))


FUSED = """HloModule m

add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT sum = f32[] add(a, b)
}

fused {
  p = f32[6,8]{0,1} parameter(0)
  turned = f32[8,6]{1,0} bitcast(p), metadata={op_name="secret/name"}
  zero = f32[] constant(0)
  rows = f32[8]{0} reduce(turned, zero), dimensions={1}, to_apply=add
  w = f32[8]{0} constant({1.25, -7.75, 3.5, 0.375, 9.125, -2.5, 6.75, 4.625})
  scaled = f32[8]{0} multiply(rows, w)
  ROOT both = (f32[8]{0}, f32[8,6]{1,0}) tuple(scaled, turned)
}

ENTRY main {
  x = f32[6,8]{1,0} parameter(0)
  e = f32[6,8]{1,0} negate(x)
  c = f32[6,8]{0,1} copy(e)
  f = (f32[8]{0}, f32[8,6]{1,0}) fusion(c), kind=kLoop, calls=fused
  g = f32[8]{0} get-tuple-element(f), index=0
  ROOT y = f32[7]{0} slice(g), slice={[1:8]}
}
"""


def test_a_cut_through_a_fusion_keeps_the_layout_that_a_bitcast_needs():
    text = HloWriter(hlo_stage(FUSED)).write(cut(["e"], "y", {8: 4, 7: 3, 6: 2})).decode()
    assert "fusion" not in text
    assert "negate" not in text
    assert "secret" not in text
    program = hlo_stage(text).build()
    [result] = Evaluator(program, {"x0": X[np.newaxis, :2, :4]}).whole(program.outputs[0])
    np.testing.assert_array_equal(result, (X[:2, :4].sum(0) * WEIGHTS[:4])[1:])
    pytest.importorskip("jaxlib.xla_client").hlo.hlo_module_from_text(text)


CALLING = """#place = loc("secret.py":3:1)
func.func @main(%x0: tensor<6x8xf32> loc("x")) -> tensor<5x8xf32> {
  %0 = stablehlo.negate %x0 : tensor<6x8xf32> loc(#place)
  %1 = call @scale(%0) : (tensor<6x8xf32>) -> tensor<6x8xf32> loc(callsite("f" at #place))
  %2 = call @scale(%1) : (tensor<6x8xf32>) -> tensor<6x8xf32>
  %3 = stablehlo.slice %2 [1:6, 0:8] : (tensor<6x8xf32>) -> tensor<5x8xf32> loc(#place)
  return %3 : tensor<5x8xf32>
}
func.func private @scale(%arg0: tensor<6x8xf32>) -> tensor<6x8xf32> {
  %0 = stablehlo.constant dense<[1.25, -7.75, 3.5, 0.375, 9.125, -2.5, 6.75, 4.625]> : tensor<8xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [1] : (tensor<8xf32>) -> tensor<6x8xf32>
  %2 = stablehlo.multiply %arg0, %1 : tensor<6x8xf32>
  return %2 : tensor<6x8xf32>
}
"""


@pytest.mark.parametrize("generic", [False, True])
def test_a_cut_through_calls_computes_what_stablehlo_says(generic):
    pytest.importorskip("jax")
    stage = stage_of(reprinted(CALLING, generic=True) if generic else CALLING)
    start, end = stage.graph.nodes[0].results[0].name, stage.graph.outputs[0].name
    text = MlirWriter(stage).write(cut([start], end, {6: 3, 5: 2, 8: 4})).decode()
    assert "call" not in text
    assert "negate" not in text
    assert "secret" not in text
    [result] = interpreted(text, [X[:3, :4].copy()])
    np.testing.assert_array_equal(result, (X[:3, :4] * np.square(WEIGHTS[:4]))[1:])


@pytest.mark.slow
def test_a_step_from_stablehlo_to_hlo_gives_one_file_of_each_and_no_weight(reduced):
    pytest.importorskip("jax")
    wrong = as_xla_prints(CALLING).replace(" multiply(", " add(")
    files = reduced({"0.mlir": CALLING, "1.hlo": wrong})
    before, after = files["0-before.mlir"], files["1-after.hlo"]
    assert "7.75" not in before + after
    assert "negate" not in before + after
    inputs = [np.full(each.shape, 3, np.float32) for each in stage_of(before).graph.inputs]
    assert not np.allclose(interpreted(before, inputs)[0], run_by_xla(after, inputs)[0])


LINALG = """#map = affine_map<(d0, d1) -> (d0, d1)>
#unused = affine_map<(d0) -> (d0)>
func.func @f(%a: tensor<12x20xf32>, %b: tensor<12x20xf32>) -> tensor<12x20xf32> {
  %0 = tosa.abs %a : (tensor<12x20xf32>) -> tensor<12x20xf32>
  %half = arith.constant 0.5 : f32
  %1 = tensor.empty() : tensor<12x20xf32>
  %2 = linalg.generic {indexing_maps = [#map, #map, #map],
      iterator_types = ["parallel", "parallel"]}
      ins(%0, %b : tensor<12x20xf32>, tensor<12x20xf32>) outs(%1 : tensor<12x20xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %4 = arith.mulf %x0, %half : f32
    %5 = arith.addf %4, %x1 : f32
    linalg.yield %5 : f32
  } -> tensor<12x20xf32>
  %3 = tosa.tanh %2 : (tensor<12x20xf32>) -> tensor<12x20xf32>
  return %3 : tensor<12x20xf32>
}
"""


def test_linalg_in_a_log_is_cut_and_shrunk_with_what_its_body_captures(reduced):
    files = reduced({"passes.log": log(LINALG, LINALG.replace("addf", "subf"))})
    for name in ("0-before.mlir", "1-after.mlir"):
        assert not any(each in files[name] for each in ("tosa", "12x20", "#unused"))
        assert "linalg.generic" in peers.run("mlir-opt", input=files[name])


LOOPS = """#map = affine_map<(d0) -> (7 - d0)>
module {
  memref.global "private" constant @w : memref<8xf32> = dense<WEIGHTS>
  memref.global "private" constant @other : memref<2xf32> = dense<[1.0, 2.0]>
  func.func private @printF32(f32)
  func.func @bystander(%a: f32) -> f32 {
    return %a : f32
  }
  func.func @f(%a: memref<?xf32>) {
    %w = memref.get_global @w : memref<8xf32>
    affine.for %i = 0 to 8 {
      %j = affine.apply #map(%i)
      %0 = memref.load %w[%j] : memref<8xf32>
      %1 = affine.load %a[%i] : memref<?xf32>
      %2 = arith.mulf %0, %1 : f32
      affine.store %2, %a[%i] : memref<?xf32>
      func.call @printF32(%0) : (f32) -> ()
    }
    return
  }
}
""".replace("WEIGHTS", str(WEIGHTS))


def test_a_function_of_a_log_comes_with_what_it_needs_but_not_its_weights(reduced):
    # The pass ran on the function alone, and its dump means something else by the alias.
    alone = "#map = affine_map<(d0) -> (d0)>\n" + "\n".join(
        line[2:] for line in LOOPS.split("\n")[8:-2]
    )
    files = reduced({"passes.log": log(LOOPS, alone)}, "--shape", "a=8")
    assert "no weight of the original" in files["report.md"]
    for name in ("0-before.mlir", "1-after.mlir"):
        assert not any(each in files[name] for each in ("7.75", "bystander", "@other"))
        assert "private @printF32" in peers.run("mlir-opt", input=files[name])


def test_weights_that_the_fault_needs_are_kept_and_owned_up_to(reduced):
    wrong = LOOPS.replace("-7.75", "7.75")
    files = reduced({"passes.log": log(LOOPS, wrong)}, "--shape", "a=8")
    assert "-7.75" in files["0-before.mlir"]
    assert "hold weights of the original" in files["report.md"]


LLVM = """; ModuleID = 'k.c'
source_filename = "k.c"

@table = private constant [2 x float] [float 1.5, float 2.5]
@other = global i32 0

define void @bystander() {
  store i32 1, ptr @other
  ret void
}

define void @f(ptr %p, i64 %i) #0 {
  %at = getelementptr float, ptr %p, i64 %i
  %x = load float, ptr %at, !tbaa !0
  %w = load float, ptr @table
  %a = call float @llvm.fabs.f32(float %x)
  %y = fmul float %a, %w
  store float %y, ptr %at
  ret void
}

declare float @llvm.fabs.f32(float)

attributes #0 = { nounwind }

!0 = !{!1, !1, i64 0}
!1 = !{!"float", !2, i64 0}
!2 = !{!"root"}
"""


def test_a_function_of_llvm_ir_comes_with_its_arguments(reduced):
    alone = LLVM[LLVM.index("define void @f") : LLVM.index("declare")].replace("fmul", "fadd")
    text = log(LLVM, alone, header="*** IR Dump After Pass{} on f ***")
    files = reduced({"passes.log": text}, "--arg", "p=f32[4]", "--arg", "i=3")
    assert "!tbaa" in files["0-before.ll"]
    assert "hold weights" in files["report.md"]
    for name in ("0-before.ll", "1-after.ll"):
        assert "other" not in files[name]
        assert "@table" in peers.run("opt", "-S", input=files[name])


def test_a_kernel_of_xla_comes_beside_the_hlo_of_its_fusion(reduced):
    dump = samples.locate("sample:xla-dump")
    paths = [*dump.glob("*.ll"), *dump.glob("*after_optimizations.txt")]
    files = {each.name: each.read_text() for each in paths}
    [optimised] = (name for name in files if "with-opt" in name)
    files = reduced(files | {optimised: files[optimised].replace("fadd ", "fsub ")})
    # The optimised form has attributes that only XLA's own LLVM knows.
    peers.run("opt", "-disable-output", input=files[optimised.replace("with-opt", "no-opt")])
    [hlo] = (text for name, text in files.items() if name.endswith(".txt"))
    assert "FileNames" not in hlo
    pytest.importorskip("jaxlib.xla_client").hlo.hlo_module_from_text(hlo)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "tool"),
    [("mlir/fusion_padding.log", "mlir-opt"), ("iree/extend_e4m3fn.log.xz", "iree-opt")],
)
def test_the_function_of_a_real_log_loads_in_its_compiler(cli, corpus, tmp_path, name, tool):
    assert cli("reduce", corpus / name, "--output", tmp_path).exit_code == 0
    assert cli("check", tmp_path).exit_code == 1
    program = shutil.which(tool) or peers.tool(tool)
    for each in ("0-before.mlir", "1-after.mlir"):
        subprocess.run([program, tmp_path / each], capture_output=True, check=True)
