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


def status(cli, result, before, after):
    log = "".join(
        f"// -----// IR Dump After Pass (pass) //----- //\n"
        f"func.func @f(%a: {V}, %b: {V}) -> {result} {{\n  %r = {op}\n  return %r : {result}\n}}\n"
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
