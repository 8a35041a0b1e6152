"""Ops and spellings that the dispatches of whole models hold."""

import json

import pytest

from kerneldbg.compilers.iree.running.bindings import dispatch_interface
from kerneldbg.mlir.parser import parse

V = "vector<8xf32>"
BLEND = 'llvm.inline_asm asm_dialect = intel "vblendps $0, $1, $2, 0xcc", "=x,x,x" %a, %b'
GENERIC_BLEND = (
    '"llvm.inline_asm"(%a, %b) <{asm_dialect = 1 : i64, '
    'asm_string = "vblendps $0, $1, $2, 0xcc", constraints = "=x,x,x"}>'
)


def status(cli, result, before, after, last="%r"):
    log = "".join(
        f"// -----// IR Dump After Pass (pass) //----- //\n"
        f"func.func @f(%a: {V}, %b: {V}) -> {result} {{\n  %r = {op}\n"
        f"  return {last} : {result}\n}}\n"
        for op in (before, after)
    )
    (trace,) = json.loads(cli("check", "-", "--json", input=log).stdout)["traces"]
    return trace["stages"][1]["status"]


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (BLEND, "match"),
        (GENERIC_BLEND, "match"),
        (BLEND.replace("0xcc", "0x33"), "differs"),
        (BLEND.replace("asm_dialect = intel ", ""), "not_run"),
        (BLEND.replace("0xcc", "0xcc; nop"), "not_run"),
    ],
)
def test_a_blend_is_read_as_a_shuffle(cli, op, expected):
    shuffle = f"vector.shuffle %a, %b [0, 1, 10, 11, 4, 5, 14, 15] : {V}, {V}"
    assert status(cli, V, shuffle, f"{op} : ({V}, {V}) -> {V}") == expected


def test_a_step_vector_counts_its_lanes(cli):
    steps = "vector<4xi64>"
    written = f"arith.constant dense<[0, 1, 2, 3]> : {steps}"
    assert status(cli, steps, written, f"llvm.intr.stepvector : {steps}") == "match"


def test_a_binding_is_read_only_by_its_own_flags():
    layout = 'layout(<bindings = [#hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">]>)'
    (function,) = parse(f"""func.func @f() {{
      %0 = hal.interface.binding.subspan {layout} binding(0) flags(ReadOnly) : memref<4xf32>
      %1 = hal.interface.binding.subspan {layout} binding(1) flags(Indirect) : memref<4xf32>
      return
    }}""")
    assert [port.access for port in dispatch_interface(function).ports] == ["read", "both"]


def test_a_masked_reduction_ignores_poison_in_the_lanes_that_it_leaves_out(cli):
    mask = "vector<8xi1>"
    after = f"""llvm.mlir.poison : {V}
  %m = arith.constant dense<[true, false, false, false, false, false, false, false]> : {mask}
  %s = vector.extract %a[0] : f32 from {V}
  %i = arith.constant 0 : i32
  %n = arith.constant 8 : i32
  %v = llvm.insertelement %s, %r[%i : i32] : {V}
  %t = "llvm.intr.vp.reduce.fadd"(%s, %v, %m, %n) : (f32, {V}, {mask}, i32) -> f32"""
    before = f"vector.extract %a[0] : f32 from {V}\n  %t = arith.addf %r, %r : f32"
    assert status(cli, "f32", before, after, "%t") == "match"


def test_each_nested_module_has_its_own_global_of_a_name(cli):
    def nested(name, value):
        return f"""  module {{
    memref.global constant @c : memref<f32> = dense<{value}>
    func.func @{name}() -> f32 {{
      %0 = memref.get_global @c : memref<f32>
      %1 = memref.load %0[] : memref<f32>
      return %1 : f32
    }}
  }}
"""

    bodies = nested("f", 1.0), nested("f", 1.0) + nested("g", 2.0)
    header = "// -----// IR Dump After Pass (pass) //----- //\n"
    log = "".join(f"{header}module {{\n{each}}}\n" for each in bodies)
    (trace,) = json.loads(cli("check", "-", "--json", input=log).stdout)["traces"]
    assert [each["status"] for each in trace["stages"]] == ["reference", "reference"]
