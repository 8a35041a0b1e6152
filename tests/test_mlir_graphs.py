"""MLIR as a graph, and the same ops among other code, both compared with NumPy."""

import numpy as np
import pytest

from kerneldbg import ops
from kerneldbg.mlir.parser import parse
from kerneldbg.translate.mlir_function import to_graph
from kerneldbg.translate.running import machine
from kerneldbg.translate.running.function import module_for
from kerneldbg.translate.running.scope import Scope
from test_mlir import KERNELS, function, inputs_for, stage_of
from test_mlir_running import interface, run  # noqa: F401

WEIGHTS = np.arange(5000, dtype=np.float32)
NUMBERS = """%c0 = arith.constant 0 : index
%c2 = arith.constant 2 : index
%c5 = arith.constant 5 : index
%zero = arith.constant 0.0 : f32
"""


def doubled(a):
    while abs(a[0]) < 50:
        a = a + a
    return -a


# Arguments, result, body, the operator that it must become, and its value.
CASES = {
    "weights": (
        "<5000>", "<5000>",
        f"""%w = arith.constant dense<"0x{WEIGHTS.tobytes().hex()}"> : <5000>
        %r = arith.mulf %a, %w : <5000>""",
        ops.Constant, lambda a: a * WEIGHTS,
    ),
    "gather": (
        "<10> tensor<6xi32>", "<6>",
        """%e = tensor.empty() : <6>
        %r = linalg.map ins(%b : tensor<6xi32>) outs(%e : <6>) (%n: i32) {
          %m = math.absi %n : i32
          %i = arith.index_cast %m : i32 to index
          %x = tensor.extract %a[%i] : <10>
          linalg.yield %x : f32
        }""",
        ops.Structured, lambda a, b: a[abs(b)],
    ),
    "for": (
        "<5> <5>", "<5>",
        """%r = scf.for %i = %c0 to %c5 step %c2 iter_args(%x = %a) -> (<5>) {
          %e = tensor.extract %b[%i] : <5>
          %s = tensor.splat %e : <5>
          %y = arith.subf %s, %x : <5>
          scf.yield %y : <5>
        }""",
        ops.While, lambda a, b: b[4] - (b[2] - (b[0] - a)),
    ),
    "while": (
        "<3>", "<3>",
        """%r = scf.while (%x = %a) : (<3>) -> <3> {
          %e = tensor.extract %x[%c0] : <3>
          %m = math.absf %e : f32
          %most = arith.constant 50.0 : f32
          %go = arith.cmpf olt, %m, %most : f32
          %n = arith.negf %x : <3>
          scf.condition(%go) %n : <3>
        } do {
        ^bb0(%y: <3>):
          %t = arith.addf %y, %y : <3>
          %u = arith.negf %t : <3>
          scf.yield %u : <3>
        }""",
        ops.While, doubled,
    ),
    **{
        f"if {test}": (
            "<3> <3>", "<3>",
            f"""%e = tensor.extract %a[%c0] : <3>
            %p = arith.cmpf {test}, %e, %zero : f32
            %r = scf.if %p -> (<3>) {{
              %n = arith.negf %a : <3>
              scf.yield %n : <3>
            }} else {{
              scf.yield %b : <3>
            }}""",
            ops.Case, lambda a, b, sign=sign: -a if sign * a[0] > 0 else b,
        )
        for test, sign in (("ogt", 1), ("olt", -1))
    },
    "an unusual op": (
        "<3> f32", "<3>",
        """%n = arith.negf %a : <3>
        %i = tensor.insert %b into %n[%c2] : <3>
        %r = arith.addf %i, %i : <3>""",
        ops.Compiled, lambda a, b: 2 * np.array([-a[0], -a[1], b]),
    ),
}  # fmt: skip


@pytest.fixture
def op_by_op(run, monkeypatch):  # noqa: F811
    def compare(text, expected, is_expressed):
        program = stage_of(text).program
        values, bits = inputs_for(program)
        monkeypatch.setattr(machine, "is_expressed", is_expressed)
        (result,) = run(text, **{name: each[0] for name, each in bits.items()}).values()
        assert np.array_equal(result, expected(*values))

    return compare


@pytest.mark.parametrize("name", CASES)
def test_it_is_a_graph(name, cli, tmp_path):
    arguments, result, body, operator, expected = CASES[name]
    stage = stage_of(text := function(arguments, result, NUMBERS + body))
    assert operator in {type(node.operator) for node in stage.graph.nodes}
    assert stage.foreign == (operator is ops.Compiled)
    values, bits = inputs_for(stage.program)
    np.savez(tmp_path / "in.npz", **{name: each[0] for name, each in bits.items()})
    cli("run", "-", "--input", tmp_path / "in.npz", "--output", tmp_path / "r.npy", input=text)
    assert np.array_equal(np.load(tmp_path / "r.npy"), expected(*values))


@pytest.mark.parametrize("name", ["weights", "for", "while", "if ogt", "if olt"])
def test_control_flow_of_the_table_runs_op_by_op(name, op_by_op):
    arguments, result, body, _, expected = CASES[name]
    text = function(arguments, result, NUMBERS + body)
    op_by_op(text, expected, lambda op: op.startswith("scf."))


@pytest.mark.parametrize("name", ["conv", "reduce", "generic", "pack", "pad with 0.0", "insert"])
def test_an_expression_runs_op_by_op(name, op_by_op):
    op_by_op(*KERNELS[name], lambda op: True)


def test_a_large_constant_is_a_buffer():
    text = function(*CASES["weights"][:3])
    module = module_for(parse(text)[0], Scope(), interface(text))
    (buffer,) = (each for each in module.buffers if each.constant)
    assert np.array_equal(buffer.constant.array, WEIGHTS)
    assert len(module.text) < WEIGHTS.nbytes


def test_values_keep_their_names_and_lines_across_calls():
    caller = '%0 = call @g(%a) : (<3>) -> <3> loc("m.py":7:1)\n%r = arith.mulf %0, %a : <3>'
    callee = "%0 = math.exp %a : <3>\n%r = arith.negf %0 : <3>"
    parsed = parse(
        function("<3>", "<3>", caller) + function("<3>", "<3>", callee).replace("@f", "@g")
    )
    nodes = to_graph(parsed[0], {}, parsed).nodes
    assert [(each.results[0].name, each.line, each.location) for each in nodes] == [
        ("g_0", 7, "m.py:7"),
        ("v0", 8, "m.py:7"),
        ("r", 3, ""),
    ]


def test_an_op_that_prints_is_not_hidden_in_a_node():
    body = """%n = arith.negf %a : <3>
    %r = scf.for %i = %c0 to %c5 step %c2 iter_args(%x = %n) -> (<3>) {
      vector.print %i : index
      scf.yield %x : <3>
    }"""
    stage = stage_of(function("<3>", "<3>", NUMBERS + body))
    assert not stage.graph
    assert len(stage.build().outputs) > 1


@pytest.mark.parametrize(
    "dead",
    [
        "%s = tensor.extract_slice %a[%c5] [3] [1] : <3> to <3>",
        "%e = tensor.extract %a[%c5] : <3>\n%s = tensor.splat %e : <3>",
    ],
)
def test_a_branch_that_is_never_taken_may_be_out_of_bounds(cli, dead):
    body = f"""%p = arith.cmpi ult, %c5, %c2 : index
    %t = scf.if %p -> (<3>) {{
      {dead}
      scf.yield %s : <3>
    }} else {{
      scf.yield %a : <3>
    }}
    %r = arith.negf %t : <3>"""
    result = cli("check", "-", input=function("<3>", "<3>", NUMBERS + body))
    assert result.exit_code == 0, result.output


def test_stablehlo_runs_beside_prints(cli, tmp_path):
    text = """func.func @main() {
      %a = stablehlo.constant dense<[3, -1, 7, -1]> : tensor<4xi32>
      %s = "stablehlo.sort"(%a) ({
      ^bb0(%x: tensor<i32>, %y: tensor<i32>):
        %p = stablehlo.compare GT, %x, %y : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %p : tensor<i1>
      }) {dimension = 0 : i64} : (tensor<4xi32>) -> tensor<4xi32>
      %u = tensor.cast %s : tensor<4xi32> to tensor<*xi32>
      call @printMemrefI32(%u) : (tensor<*xi32>) -> ()
      return
    }
    func.func private @printMemrefI32(tensor<*xi32>)"""
    result = cli("run", "-", "--output", tmp_path / "out.npz", input=text)
    assert result.exit_code == 0, result.output
    assert np.load(tmp_path / "out.npz")["printed_integers"][:4].tolist() == [7, 3, -1, -1]


def test_an_op_that_breaks_its_rule_in_a_log_is_invalid_at_its_line(cli):
    def dump(name, permutation):
        body = f"""%r = stablehlo.transpose %a, dims = {permutation} : (<2x3>) -> <3x2>
        %n = arith.constant 1 : i32
        vector.print %n : i32"""
        return f"// -----// IR Dump After {name} //----- //\n" + function("<2x3>", "<3x2>", body)

    result = cli("check", "-", input=dump("Good", [1, 0]) + "\n" + dump("Bad", [0, 1]))
    assert result.exit_code == 1
    assert "invalid" in result.stdout
    assert "line 11: stablehlo.transpose" in result.stdout


def test_a_gather_that_strays_on_its_other_axis_is_invalid(cli):
    text = """func.func @f(%table: tensor<30x4xf32>, %tokens: tensor<9xi32>) -> tensor<9xf32> {
  %out = tensor.generate {
  ^bb0(%i: index):
    %token = tensor.extract %tokens[%i] : tensor<9xi32>
    %row = arith.index_cast %token : i32 to index
    %v = tensor.extract %table[%row, %i] : tensor<30x4xf32>
    tensor.yield %v : f32
  } : tensor<9xf32>
  return %out : tensor<9xf32>
}"""
    result = cli("check", "-", input=text)
    assert result.exit_code == 1
    assert "table[?, " in result.stdout
