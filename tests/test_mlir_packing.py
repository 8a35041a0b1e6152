"""Values that share a byte, in MLIR's vectors and in IREE's bindings."""

import json

import ml_dtypes
import numpy as np
import pytest

import kerneldbg.compilers  # noqa: F401
from kerneldbg.check.interface import logical, stored
from kerneldbg.ir.numbers import I4
from kerneldbg.ir.program import axes_of
from kerneldbg.ir.signature import Packing, Port
from test_mlir_scalars import routes as routes


def test_a_row_of_odd_length_ends_inside_a_byte():
    port = Port("x", I4, axes_of((3, 3)), packing=Packing.of(I4))
    values = np.array([[[1, -2, 3], [-4, 5, -6], [7, -8, -1]]], np.int8)
    assert stored(port, values).tobytes()[:5] == bytes([0xE1, 0xC3, 0xA5, 0x87, 0x0F])
    assert (logical(port, stored(port, values)) == values).all()


BYTES = [0x21, 0xF7, 0x9C]


@pytest.mark.parametrize("op", ["vector.bitcast", "flow.tensor.bitcast"])
@pytest.mark.parametrize(
    ("element", "codes"),
    [
        ("i4", [1, 2, 7, 15, 12, 9]),
        ("f4E2M1FN", [1, 2, 7, 15, 12, 9]),
        ("f6E2M3FN", [0x21, 0x1C, 0x0F, 0x27]),
        ("i2", [1, 0, 2, 0, 3, 1, 3, 3, 0, 3, 1, 2]),
    ],
)
def test_a_bitcast_puts_the_first_value_in_the_lowest_bits(routes, op, element, codes):
    kind, arrow = ("vector", "to") if op.startswith("vector") else ("tensor", "->")
    whole, parts = f"{kind}<3xi8>", f"{kind}<{len(codes)}x{element}>"
    text = f"""func.func @f(%a: {whole}) -> ({parts}, {whole}) {{
      %b = {op} %a : {whole} {arrow} {parts}
      %c = {op} %b : {parts} {arrow} {whole}
      return %b, %c : {parts}, {whole}
    }}"""
    wanted = ("evaluated", "lowered") if kind == "tensor" else ()
    for route, results in routes(text, BYTES, wanted=wanted).items():
        assert results == [codes, BYTES], route


@pytest.mark.parametrize("literal", ["[1, -2, 7, -8]", '"0x010E0708"', '"0xE187"'])
def test_a_constant_of_nibbles_keeps_its_signs(routes, literal):
    text = f"""func.func @f() -> tensor<4xi8> {{
      %k = arith.constant dense<{literal}> : tensor<4xi4>
      %r = arith.extsi %k : tensor<4xi4> to tensor<4xi8>
      return %r : tensor<4xi8>
    }}"""
    assert [*routes(text).values()] == [[[1, 0xFE, 7, 0xF8]]] * 2


@pytest.mark.parametrize("name", ["f6E2M3FN", "f6E3M2FN"])
def test_every_fp6_code_extends_as_in_ml_dtypes(routes, name):
    text = f"""func.func @f(%a: tensor<64xi8>) -> tensor<64xf32> {{
      %n = arith.trunci %a : tensor<64xi8> to tensor<64xi6>
      %b = arith.bitcast %n : tensor<64xi6> to tensor<64x{name}>
      %r = arith.extf %b : tensor<64x{name}> to tensor<64xf32>
      return %r : tensor<64xf32>
    }}"""
    values = np.arange(64, dtype=np.uint8).view(getattr(ml_dtypes, f"float6_{name[2:].lower()}"))
    expected = [values.astype(np.float32).view(np.uint32).tolist()]
    assert [*routes(text, range(64)).values()] == [expected] * 2


def dispatch(type_, body):
    subspan = "hal.interface.binding.subspan layout(#layout)"
    return f"""// -----// IR Dump After Pass (pass) //----- //
func.func @f_dispatch_0() {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c7 = arith.constant 7 : index
  %a = {subspan} binding(0) offset(%c0) flags(ReadOnly) : {type_}
  %b = {subspan} binding(1) offset(%c0) : {type_}
  scf.for %i = %c0 to %c7 step %c1 {{
{body}
  }}
  return
}}
"""


NIBBLES = """%x = memref.load %a[%i] : memref<7xi4>
    %y = arith.muli %x, %x : i4
    memref.store %y, %b[%i] : memref<7xi4>"""
EMULATED = """%at = arith.divui %i, %c2 : index
    %shift = affine.apply affine_map<(i) -> ((i mod 2) * 4)>(%i)
    %s = arith.index_cast %shift : index to i8
    %byte = memref.load %a[%at] : memref<4xi8>
    %low = arith.shrsi %byte, %s : i8
    %x = arith.trunci %low : i8 to i4
    %y = arith.muli %x, %x : i4
    %wide = arith.extui %y : i4 to i8
    %new = arith.shli %wide, %s : i8
    %nibble = arith.constant 15 : i8
    %ones = arith.constant -1 : i8
    %own = arith.shli %nibble, %s : i8
    %others = arith.xori %own, %ones : i8
    %0 = memref.generic_atomic_rmw %b[%at] : memref<4xi8> {
    ^bb0(%old: i8):
      %kept = arith.andi %old, %others : i8
      memref.atomic_yield %kept : i8
    }
    %1 = memref.atomic_rmw ori %new, %b[%at] : (i8, memref<4xi8>) -> i8"""


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (("", ""), "match"),
        (("(i mod 2) * 4", "4 - (i mod 2) * 4"), "differs"),
        (("arith.constant 15", "arith.constant 7"), "differs"),
        (("%old, %others", "%old, %old"), "differs"),
    ],
)
def test_a_dispatch_keeps_its_reference_when_nibbles_become_bytes(cli, fault, expected):
    log = dispatch("memref<7xi4>", NIBBLES) + dispatch("memref<4xi8>", EMULATED.replace(*fault))
    (trace,) = json.loads(cli("check", "-", "--json", input=log).stdout)["traces"]
    assert trace["stages"][1]["status"] == expected


@pytest.mark.parametrize(("limit", "expected"), [("6.0", "match"), ("4.0", "differs")])
def test_a_nan_may_become_any_fp4(cli, limit, expected):
    clamp = f"%k = arith.constant {limit} : f32\n  %x = arith.minnumf %a, %k : f32"
    log = "".join(
        f"""// -----// IR Dump After Pass (pass) //----- //
func.func @f(%a: f32) -> f4E2M1FN {{
  {before}
  %r = arith.truncf {value} : f32 to f4E2M1FN
  return %r : f4E2M1FN
}}
"""
        for before, value in (("", "%a"), (clamp, "%x"))
    )
    (trace,) = json.loads(cli("check", "-", "--json", input=log).stdout)["traces"]
    assert trace["stages"][1]["status"] == expected


@pytest.mark.parametrize(("first", "expected"), [(0, "pass"), (1, "fail")])
def test_llvm_ir_of_a_dispatch_gets_its_bindings_packed(cli, tmp_path, first, expected):
    (source := tmp_path / "f.mlir").write_text("""func.func @f(%a: tensor<3xi4>) -> tensor<3xi8> {
      %r = arith.extsi %a : tensor<3xi4> to tensor<3xi8>
      return %r : tensor<3xi8>
    }""")
    order = f"<i32 {first}, i32 {1 - first}, i32 2>"
    (code := tmp_path / "f.ll").write_text(f"""define i32 @f_dispatch_0(ptr %e, ptr %s, ptr %w) {{
      %field = getelementptr i8, ptr %s, i64 32
      %bindings = load ptr, ptr %field
      %a = load ptr, ptr %bindings
      %second = getelementptr ptr, ptr %bindings, i64 1
      %b = load ptr, ptr %second
      %all = load <4 x i4>, ptr %a, align 1
      %used = shufflevector <4 x i4> %all, <4 x i4> poison, <3 x i32> {order}
      %wide = sext <3 x i4> %used to <3 x i8>
      store <3 x i8> %wide, ptr %b, align 1
      ret i32 0
    }}""")
    (trace,) = json.loads(cli("check", source, "--against", code, "--json").stdout)["traces"]
    assert trace["verdict"] == expected


def test_nibbles_are_the_same_in_the_llvm_dialect(cli):
    lanes = "vector<4xi4>"
    log = "".join(
        f"""// -----// IR Dump After Pass (pass) //----- //
{function}.func @f(%a: {lanes}) -> {lanes} {{
  %r = {op} %a, %a : {lanes}
  {function}.return %r : {lanes}
}}
"""
        for function, op in (("func", "arith.addi"), ("llvm", "llvm.add"))
    )
    (trace,) = json.loads(cli("check", "-", "--json", input=log).stdout)["traces"]
    assert trace["stages"][1]["status"] == "match", trace["stages"][1]["reason"]
