"""MLIR functions, translated and run."""

import numpy as np
import pytest

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.mlir.parser import parse
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray
from kerneldbg.translate.running.function import interface_of, module_for
from kerneldbg.translate.running.scope import Scope


@pytest.fixture(scope="module")
def run():
    runner = Runner()

    def run(text, like=None, workgroups=None, **inputs):
        symbols = parse(text)
        scope = Scope(symbols, workgroups)
        module = module_for(symbols[-1], scope, interface(like or text))
        arrays = {b.name: SharedArray(b.type, b.shape) for b in module.inputs + module.outputs}
        for name, values in inputs.items():
            arrays[name].array[0] = values
        runner.run(module, arrays)
        return {b.name: arrays[b.name].array[0].tolist() for b in module.outputs}

    yield run
    runner.close()


def interface(text):
    symbols = parse(text)
    return interface_of(symbols[-1], Scope(symbols))


def printed(outputs, name="printed"):
    return outputs[name][: outputs["printed_count"]]


def test_a_loop_swaps_the_vectors_that_it_carries(run):
    text = """func.func @f(%a: vector<2xi32>, %b: vector<2xi32>, %n: index) -> vector<2xi32> {
      %c0 = arith.constant 0 : index
      %c1 = index.constant 1
      %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a, %y = %b) ->
          (vector<2xi32>, vector<2xi32>) {
        %s = arith.addi %x, %y : vector<2xi32>
        scf.yield %s, %x : vector<2xi32>, vector<2xi32>
      }
      return %r#1 : vector<2xi32>
    }"""
    assert run(text, a=[1, 2], b=[1, 2], n=5) == {"result": [8, 16]}
    assert run(text, a=[1, 2], b=[3, 4], n=0) == {"result": [3, 4]}


def test_while_if_switch_and_calls(run):
    text = """func.func @step(%n: index) -> index {
      %c1 = index.constant 1
      %c2 = index.constant 2
      %odd = index.remu %n, %c2
      %r = scf.index_switch %odd -> index
      case 0 {
        %half = index.divs %n, %c2
        scf.yield %half : index
      }
      default {
        %up = affine.apply affine_map<(d0) -> (d0 * 3 + 1)>(%n)
        scf.yield %up : index
      }
      return %r : index
    }
    func.func @main() {
      %c1 = index.constant 1
      %c6 = index.constant 6
      %r = scf.while (%n = %c6) : (index) -> index {
        %more = index.cmp ne(%n, %c1)
        scf.condition(%more) %n : index
      } do {
      ^bb0(%m: index):
        %next = func.call @step(%m) : (index) -> index
        %big = arith.cmpi sgt, %next, %c6 : index
        scf.if %big {
          vector.print %next : index
        }
        scf.yield %next : index
      }
      vector.print %r : index
      return
    }"""
    assert printed(run(text), "printed_integers") == [10, 16, 8, 1]


def test_blocks_and_branches(run):
    text = """func.func @gcd(%a: i32, %b: i32) -> i32 {
      cf.br ^test(%a, %b : i32, i32)
    ^done:
      return %x : i32
    ^test(%x: i32, %y: i32):
      cf.switch %y : i32, [
        default: ^step,
        0: ^done
      ]
    ^step:
      %r = arith.remsi %x, %y : i32
      cf.br ^test(%y, %r : i32, i32)
    }"""
    assert run(text, a=84, b=36) == {"result": 12}


def test_affine_loops_over_views_and_a_global(run):
    text = """#from = affine_map<(d0) -> (d0)>
    memref.global "private" constant @g : memref<3xf32> = dense<[1.0, 2.0, 3.0]>
    func.func @f(%m: memref<6xf32>) {
      %g = memref.get_global @g : memref<3xf32>
      %e = memref.expand_shape %m [[0, 1]] output_shape [2, 3] : memref<6xf32> into memref<2x3xf32>
      %t = memref.transpose %e (i, j) -> (j, i) : memref<2x3xf32> to
        memref<3x2xf32, strided<[1, 3]>>
      affine.for %i = 0 to 2 {
        affine.for %j = #from(%i) to 3 {
          affine.if affine_set<(d0, d1) : (d0 + d1 - 1 >= 0)>(%i, %j) {
            %v = affine.load %g[-%j + 2] : memref<3xf32>
            affine.store %v, %t[%j, %i] : memref<3x2xf32, strided<[1, 3]>>
          }
        }
      }
      return
    }"""
    assert run(text, m=[9] * 6) == {"m_out": [9, 2, 1, 9, 2, 1]}


def test_a_parallel_loop_reduces(run):
    text = """func.func @f(%m: memref<4xi32>, %init: i32) -> i32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %r = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init (%init) -> i32 {
        %v = memref.load %m[%i] : memref<4xi32>
        %n = math.ctlz %v : i32
        scf.reduce(%n : i32) {
        ^bb0(%x: i32, %y: i32):
          %s = llvm.add %x, %y : i32
          scf.reduce.return %s : i32
        }
      }
      return %r : i32
    }"""
    assert run(text, m=[0, 1, -1, 256], init=100)["result"] == 100 + 32 + 31 + 0 + 23


PRINTS = """func.func @main() {
  %c = arith.constant dense<[1.5, 2.5]> : vector<2xf32>
  vector.print %c : vector<2xf32>
  return
}"""


def test_the_llvm_dialect_prints_calls_and_has_globals(run):
    text = """llvm.mlir.global private @g(dense<[1.5, 2.5]> : tensor<2xf32>) : !llvm.array<2 x f32>
    llvm.func @show(%p: !llvm.ptr) {
      %v = llvm.load %p : !llvm.ptr -> f32
      llvm.call @printF32(%v) : (f32) -> ()
      llvm.call @printNewline() : () -> ()
      llvm.return
    }
    llvm.func @main() {
      %g = llvm.mlir.addressof @g : !llvm.ptr
      %c1 = llvm.mlir.constant(1 : i64) : i64
      %c5 = llvm.mlir.constant(5 : i64) : i64
      %0 = llvm.mlir.zero : !llvm.struct<(ptr, ptr, i64, i64, i64)>
      %1 = llvm.insertvalue %g, %0[1] : !llvm.struct<(ptr, ptr, i64, i64, i64)>
      %2 = llvm.insertvalue %c1, %1[2] : !llvm.struct<(ptr, ptr, i64, i64, i64)>
      %3 = llvm.insertvalue %c1, %2[3] : !llvm.struct<(ptr, ptr, i64, i64, i64)>
      %d = llvm.alloca %c5 x i64 : (i64) -> !llvm.ptr
      llvm.store %3, %d : !llvm.struct<(ptr, ptr, i64, i64, i64)>, !llvm.ptr
      llvm.call @show(%g) : (!llvm.ptr) -> ()
      llvm.call @printMemrefF32(%c1, %d) : (i64, !llvm.ptr) -> ()
      llvm.return
    }"""
    assert printed(run(text, like=PRINTS)) == printed(run(PRINTS)) == [1.5, 2.5]


@pytest.mark.parametrize(
    ("line", "error", "words"),
    [
        ("llvm.call @system() : () -> ()", NotRunnableError, "line 3: it calls system"),
        ("%1 = llvm.fpext %0 : i8 to f32", InvalidError, "needs a float operand"),
        ("gpu.barrier", NotRunnableError, "line 3: gpu.barrier"),
    ],
)
def test_what_cannot_run_is_named(run, line, error, words):
    text = f"llvm.func @main() {{\n%0 = llvm.mlir.constant(1 : i8) : i8\n{line}\nllvm.return\n}}"
    with pytest.raises(error, match=words):
        run(text, like=PRINTS)


DISPATCH = """func.func @d() {
  %c0 = arith.constant 0 : index
  %0 = hal.interface.constant.load layout(#l) ordinal(0) : i32
  %1 = arith.index_castui %0 : i32 to index
  %2 = util.assume.int %1<umin = 64, umax = 64> : index
  %a = hal.interface.binding.subspan binding(0) offset(%c0) flags(ReadOnly) : memref<4xi32>
  %b = hal.interface.binding.subspan binding(0) offset(%2) flags(ReadOnly) : memref<4xi32>
  %c = hal.interface.binding.subspan binding(1) offset(%2) : memref<4xi32, strided<[1], offset: ?>>
  %i = hal.interface.workgroup.id[0] : index
  %x = memref.load %a[%i] : memref<4xi32>
  %y = memref.load %b[%i] : memref<4xi32>
  %z = arith.subi %x, %y : i32
  memref.store %z, %c[%i] : memref<4xi32, strided<[1], offset: ?>>
  return
}"""


def test_a_dispatch_keeps_its_constants_once_the_hints_are_gone(run):
    lines = [line for line in DISPATCH.split("\n") if "assume" not in line]
    later = "\n".join(lines).replace("%2", "%1")
    assert interface(later).continues(interface(DISPATCH))
    inputs = {"binding0_at_0": np.arange(4) * 10, "binding0_at_64": np.arange(4)}
    assert run(later, DISPATCH, (4, 1, 1), **inputs) == {"binding1_out": [0, 9, 18, 27]}
    with pytest.raises(NotRunnableError, match="number of workgroups"):
        run(DISPATCH)


@pytest.mark.parametrize(
    ("earlier", "later", "continues"),
    [
        ("8x16xf8E5M2", "128xi8", True),
        ("8x16xf8E5M2", "8x16xf8E4M3FN", False),
        ("8x16xf32, #encoding", "2x4x4x4xf32", False),
        ("8x16xf32", "16x8xf32", False),
    ],
)
def test_an_interface_continues_while_its_layout_does(earlier, later, continues):
    text = "func.func @d(%a: !flow.dispatch.tensor<readonly:tensor<{}>>) {{\nreturn\n}}"
    assert interface(text.format(later)).continues(interface(text.format(earlier))) == continues


def test_softmax_along_the_first_axis(run):
    text = """func.func @f(%a: tensor<3x2xf32>) -> tensor<3x2xf32> {
      %r = linalg.softmax dimension(0) ins(%a : tensor<3x2xf32>) outs(%a : tensor<3x2xf32>) ->
        tensor<3x2xf32>
      return %r : tensor<3x2xf32>
    }"""
    values = np.array([[1, 200], [2, 201], [-1, 199]], float)
    expected = np.exp(values) / np.exp(values).sum(0)
    np.testing.assert_allclose(run(text, a=values)["result"], expected, rtol=1e-6)
