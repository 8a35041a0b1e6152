"""Plain functions on their way down to the LLVM dialect."""

import pytest

from kerneldbg.mlir.parser import parse
from kerneldbg.translate.running.function import interface_of
from kerneldbg.translate.running.scope import Scope
from test_mlir_running import interface, printed, run  # noqa: F401

# ruff: noqa: F811

ROW = "!llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>"
STEPPED = "memref<2xi32, strided<[2], offset: 1>>"
CAST = "builtin.unrealized_conversion_cast"


def test_a_descriptor_crosses_branches_and_is_copied(run):
    text = f"""func.func @f(%m: memref<4xi32>) -> memref<2xi32> {{
      %s = memref.subview %m[1][2][2] : memref<4xi32> to {STEPPED}
      %d = {CAST} %s : {STEPPED} to {ROW}
      cf.br ^next(%d : {ROW})
    ^next(%e: {ROW}):
      %p = llvm.extractvalue %e[1] : {ROW}
      %n = llvm.extractvalue %e[4, 0] : {ROW}
      %q = llvm.getelementptr %p[%n] : (!llvm.ptr, i64) -> !llvm.ptr, i32
      %seven = llvm.mlir.constant(7 : i32) : i32
      %old = llvm.atomicrmw add %q, %seven acq_rel : !llvm.ptr, i32
      %back = {CAST} %e : {ROW} to {STEPPED}
      %new = memref.alloc() : memref<2xi32>
      %from = {CAST} %back : {STEPPED} to !llvm.struct<(i64, ptr)>
      %to = {CAST} %new : memref<2xi32> to !llvm.struct<(i64, ptr)>
      %c4 = llvm.mlir.constant(4 : i64) : i64
      %a = llvm.alloca %c4 x i64 : (i64) -> !llvm.ptr
      %b = llvm.alloca %c4 x i64 : (i64) -> !llvm.ptr
      llvm.store %from, %a : !llvm.struct<(i64, ptr)>, !llvm.ptr
      llvm.store %to, %b : !llvm.struct<(i64, ptr)>, !llvm.ptr
      llvm.call @memrefCopy(%c4, %a, %b) : (i64, !llvm.ptr, !llvm.ptr) -> ()
      return %new : memref<2xi32>
    }}"""
    assert run(text, m=[1, 2, 3, 4]) == {"m_out": [1, 2, 10, 4], "result": [2, 4]}


def test_vectors_cross_as_arrays_and_lie_in_memrefs(run):
    like = "func.func @f(%a: vector<3xf16>) -> vector<2x3xf16> {\nreturn\n}"
    array = "!llvm.array<2 x vector<3xf16>>"
    text = f"""llvm.func @f(%a: vector<3xf16>) -> {array} {{
      %c1 = arith.constant 1 : index
      %n = llvm.fneg %a : vector<3xf16>
      %0 = llvm.mlir.poison : {array}
      %1 = llvm.insertvalue %n, %0[0] : {array}
      %v = {CAST} %1 : {array} to vector<2x3xf16>
      %m = memref.alloca() : memref<vector<2x3xf16>>
      memref.store %v, %m[] : memref<vector<2x3xf16>>
      %rows = vector.type_cast %m : memref<vector<2x3xf16>> to memref<2xvector<3xf16>>
      %d = {CAST} %rows : memref<2xvector<3xf16>> to {ROW}
      %p = llvm.extractvalue %d[1] : {ROW}
      %q = llvm.getelementptr %p[1] : (!llvm.ptr) -> !llvm.ptr, vector<3xf16>
      llvm.store %a, %q : vector<3xf16>, !llvm.ptr
      %w = memref.load %m[] : memref<vector<2x3xf16>>
      %r = {CAST} %w : vector<2x3xf16> to {array}
      llvm.return %r : {array}
    }}"""
    assert run(text, like, a=[1, 2, 3]) == {"result": [[0x8001, 0x8002, 0x8003], [1, 2, 3]]}


SWITCHES = [
    "llvm.switch %a : i32, ^end(%a : i32) [\n 1: ^end(%b : i32),\n -2: ^other\n]",
    """"llvm.switch"(%a, %a, %b)[^end, ^end, ^other] <{case_operand_segments = array<i32: 1, 0>,
      case_values = dense<[1, -2]> : vector<2xi32>, operandSegmentSizes = array<i32: 1, 1, 1>}>
      : (i32, i32, i32) -> ()""",
]


@pytest.mark.parametrize("switch", SWITCHES)
@pytest.mark.parametrize("add", ["llvm.add", "arith.addi"])
def test_a_switch(run, switch, add):
    text = f"""llvm.func @f(%a: i32, %b: i32) -> i32 {{
      {switch}
    ^other:
      %s = {add} %b, %b : i32
      llvm.br ^end(%s : i32)
    ^end(%r: i32):
      llvm.return %r : i32
    }}"""
    assert [run(text, a=a, b=9)["result"] for a in (1, -2, 5)] == [9, 18, 5]


@pytest.mark.parametrize(
    ("signature", "early", "late", "inputs", "result"),
    [
        ("%a: f32", "fptosi %a : f32 to i8", "fptosi %a : f32 to i8", {"a": 300}, 127),
        ("%a: i8, %b: i8", "divsi %a, %b : i8", "sdiv %a, %b : i8", {"a": 3, "b": 0}, 0),
        ("%a: i8, %b: i8", "shli %a, %b : i8", "shl %a, %b : i8", {"a": 3, "b": 9}, 6),
    ],
)
def test_stages_agree_where_any_result_is_right(run, signature, early, late, inputs, result):
    text = "{0}.func @f({1}) -> i8 {{\n%r = {2}\n{0}.return %r : i8\n}}"
    assert run(text.format("func", signature, f"arith.{early}"), **inputs) == {"result": result}
    assert run(text.format("llvm", signature, f"llvm.{late}"), **inputs) == {"result": result}


def test_typed_pointers_and_bf16(run):
    like = "func.func @f(%m: memref<2xbf16>) -> bf16 {\nreturn\n}"
    text = """llvm.func @f(%m: !llvm.ptr<bf16>) -> bf16 {
      %p = llvm.getelementptr %m[1] : (!llvm.ptr<bf16>) -> !llvm.ptr<bf16>
      %v = llvm.load %p : !llvm.ptr<bf16>
      %r = llvm.fadd %v, %v : bf16
      llvm.return %r : bf16
    }"""
    assert run(text, like, m=[0, 0x3F80])["result"] == 0x4000


def test_integers_are_printed_exactly(run):
    like = """func.func @main() {
      %n = index.constant -1
      %c3 = index.constant 3
      %r = index.divu %n, %c3
      vector.print %r : index
      return
    }"""
    text = """llvm.func @main() {
      %n = llvm.mlir.constant(6148914691236517205 : i64) : i64
      llvm.call @printU64(%n) : (i64) -> ()
      llvm.return
    }"""
    assert run(text, like) == run(like)
    assert printed(run(like), "printed_integers") == [(1 << 64) // 3]


def test_a_global_that_is_written_through_a_view_is_an_output(run):
    text = f"""memref.global @g : memref<4xi32> = dense<3>
    memref.global @unwritten : memref<2xi32> = dense<[5, 6]>
    func.func @put(%from: memref<2xi32>, %to: {STEPPED}) {{
      linalg.copy ins(%from : memref<2xi32>) outs(%to : {STEPPED})
      return
    }}
    func.func @f() {{
      %g = memref.get_global @g : memref<4xi32>
      %u = memref.get_global @unwritten : memref<2xi32>
      %s = memref.subview %g[1][2][2] : memref<4xi32> to {STEPPED}
      call @put(%u, %s) : (memref<2xi32>, {STEPPED}) -> ()
      return
    }}"""
    assert run(text) == {"g": [3, 5, 3, 6]}


def test_bufferization(run):
    text = """func.func @f(%m: memref<2xi32>, %t: tensor<1xi32>) -> (tensor<3xi32>, i1, i1) {
      %old = bufferization.to_tensor %m restrict : memref<2xi32> to tensor<2xi32>
      %c = bufferization.alloc_tensor() copy(%old) : tensor<2xi32>
      %x = arith.addi %c, %old : tensor<2xi32>
      bufferization.materialize_in_destination %x in writable %m
        : (tensor<2xi32>, memref<2xi32>) -> ()
      %b = bufferization.to_buffer %x : tensor<2xi32> to memref<2xi32>
      %k = bufferization.clone %b : memref<2xi32> to memref<2xi32>
      %yes = arith.constant true
      %o:2 = bufferization.dealloc (%k : memref<2xi32>) if (%yes)
        retain (%b, %k : memref<2xi32>, memref<2xi32>)
      %r = tensor.concat dim(0) %t, %old : (tensor<1xi32>, tensor<2xi32>) -> tensor<3xi32>
      return %r, %o#0, %o#1 : tensor<3xi32>, i1, i1
    }"""
    assert [*run(text, m=[1, 2], t=[9]).values()] == [[2, 4], [9, 1, 2], False, True]


def test_lanes_are_scattered_compressed_split_and_cast(run):
    text = """func.func @f(%m: memref<6xi16>, %v: vector<4xi16>)
        -> (vector<2xi16>, vector<2xi32>, vector<4xi16>) {
      %c1 = arith.constant 1 : index
      %on = arith.constant dense<[true, false, true, false]> : vector<4xi1>
      %at = arith.constant dense<[4, 0, 3, 0]> : vector<4xi32>
      %e = vector.expandload %m[%c1], %on, %v
        : memref<6xi16>, vector<4xi1>, vector<4xi16> into vector<4xi16>
      vector.scatter %m[%c1][%at], %on, %v
        : memref<6xi16>, vector<4xi32>, vector<4xi1>, vector<4xi16>
      vector.compressstore %m[%c1], %on, %v : memref<6xi16>, vector<4xi1>, vector<4xi16>
      %even, %odd = vector.deinterleave %v : vector<4xi16> -> vector<2xi16>
      %wide = vector.bitcast %v : vector<4xi16> to vector<2xi32>
      return %odd, %wide, %e : vector<2xi16>, vector<2xi32>, vector<4xi16>
    }"""
    assert [*run(text, m=[9, 8, 7, 6, 5, 4], v=[1, 2, 3, 4]).values()] == [
        [9, 1, 3, 6, 3, 1],
        [2, 4],
        [0x20001, 0x40003],
        [8, 2, 7, 4],
    ]


def test_an_affine_parallel_loop_reduces(run):
    text = """func.func @f(%m: memref<6xi32>, %n: index) -> (i32, i32) {
      %r:2 = affine.parallel (%i) = (1) to (min(symbol(%n) + 1, 6)) step (2)
          reduce ("addi", "muli") -> (i32, i32) {
        %v = affine.load %m[%i] : memref<6xi32>
        affine.yield %v, %v : i32, i32
      }
      return %r#0, %r#1 : i32, i32
    }"""
    assert [*run(text, m=[1, 2, 3, 4, 5, 6], n=4).values()] == [6, 8]


def test_the_sizes_of_results_follow_from_those_given():
    text = """func.func @f(%a: tensor<?xf32>) -> tensor<?xf32> {
      %r = tensor.concat dim(0) %a, %a : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
      return %r : tensor<?xf32>
    }"""
    sized = interface_of(parse(text)[0], Scope(shapes={"a": (3,)}))
    assert [port.sizes for port in sized.ports] == [(3,), (6,)]
    assert interface(text).continues(sized)
