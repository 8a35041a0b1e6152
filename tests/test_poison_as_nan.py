"""A float that is poison runs as a NaN, and is watched only where an op could lose the NaN."""

import json

import numpy as np
import pytest

from kerneldbg.mlir.parser import parse
from kerneldbg.translate import scalars
from kerneldbg.translate.running import nans
from kerneldbg.translate.running.risks import risky_lines
from kerneldbg.translate.running.scope import Scope

# The last lane is not loaded. A sum of the lanes is right only if that one is zero.
SUM = """func.func @f(%x: memref<3xf32>, %y: memref<1xf32>) {
  %c0 = arith.constant 0 : index
  %u = LEFT : vector<4xf32>
  %m = vector.constant_mask [3] : vector<4xi1>
  %v = vector.maskedload %x[%c0], %m, %u
    : memref<3xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  BODY
  memref.store %s, %y[%c0] : memref<1xf32>
  return
}"""
ZERO, POISON = "arith.constant dense<0.0>", "ub.poison"
ADD = "%s = vector.reduction <add>, %w : vector<4xf32> into f32"
KEEPING = {
    "sum": ADD.replace("%w", "%v"),
    "maximum": "%s = vector.reduction <maximumf>, %v : vector<4xf32> into f32",
    "memory": f"""%t = memref.alloca() : memref<4xf32>
    vector.store %v, %t[%c0] : memref<4xf32>, vector<4xf32>
    %w = vector.load %t[%c0] : memref<4xf32>, vector<4xf32>
    {ADD}""",
    "fp8": f"""%n = arith.truncf %v : vector<4xf32> to vector<4xf8E4M3FNUZ>
    %w = arith.extf %n : vector<4xf8E4M3FNUZ> to vector<4xf32>
    {ADD}""",
}
LOSING = {
    "maxnumf": "%s = vector.reduction <maxnumf>, %v : vector<4xf32> into f32",
    "comparison": f"""%z = arith.constant dense<0.0> : vector<4xf32>
    %c = arith.cmpf ogt, %v, %z : vector<4xf32>
    %w = arith.select %c, %v, %z : vector<4xi1>, vector<4xf32>
    {ADD}""",
    "memory": """%t = memref.alloca() : memref<4xf32>
    vector.store %v, %t[%c0] : memref<4xf32>, vector<4xf32>
    %w = vector.load %t[%c0] : memref<4xf32>, vector<4xf32>
    %z = arith.constant dense<0.0> : vector<4xf32>
    %p = arith.maxnumf %w, %z : vector<4xf32>
    %s = vector.reduction <add>, %p : vector<4xf32> into f32""",
    "fp4": f"""%n = arith.truncf %v : vector<4xf32> to vector<4xf4E2M1FN>
    %w = arith.extf %n : vector<4xf4E2M1FN> to vector<4xf32>
    {ADD}""",
}


def kernel(left, body):
    return SUM.replace("LEFT", left).replace("BODY", body)


def is_watched(text):
    (function,) = parse(text)
    return bool(risky_lines(function, Scope([function]), certain=True))


@pytest.fixture
def checked(cli, tmp_path):
    def check(*texts):
        header = "// -----// IR Dump After P (p) //----- //\n"
        (log := tmp_path / "passes.log").write_text("".join(f"{header}{e}\n" for e in texts))
        [trace] = json.loads(cli("check", "--json", str(log)).stdout)["traces"]
        return trace["stages"][-1], trace["culprit"]

    return check


@pytest.mark.parametrize("body", KEEPING.values(), ids=KEEPING)
def test_poison_that_reaches_a_result_shows_without_a_watch(checked, body):
    stage, culprit = checked(kernel(ZERO, body), kernel(POISON, body))
    assert not is_watched(kernel(POISON, body))
    assert (stage["status"], culprit["op"]) == ("differs", "ub.poison")
    assert "got nan" in stage["reason"]


@pytest.mark.parametrize("body", LOSING.values(), ids=LOSING)
def test_poison_that_would_not_show_is_still_found(checked, body):
    stage, _ = checked(kernel(ZERO, body), kernel(POISON, body))
    assert is_watched(kernel(POISON, body))
    assert stage["status"] == "differs"


def test_poison_that_is_dropped_changes_nothing(checked):
    body = f"""%z = arith.constant dense<0.0> : vector<4xf32>
    %p = arith.mulf %v, %v : vector<4xf32>
    %w = arith.select %m, %p, %z : vector<4xi1>, vector<4xf32>
    {ADD}"""
    assert not is_watched(kernel(POISON, body))
    assert checked(kernel(ZERO, body), kernel(POISON, body))[0]["status"] == "match"


CONVERSIONS = ("arith.extf", "arith.truncf", "arith.select")
ARITY = {"arith.negf": 1, "math.fma": 3}


@pytest.mark.parametrize("op", sorted(nans.KEEPING & scalars.OPS.keys() - {*CONVERSIONS}))
def test_each_op_that_is_trusted_gives_a_nan_for_a_nan_in_any_operand(cli, tmp_path, op):
    arity = ARITY.get(op, 1 if op.startswith("math.") else 2)
    lines = ["%nan = ub.poison : f32"]
    for number, other in enumerate(["0.0", "1.0", "0x7F800000"]):
        lines.append(f"%c{number} = arith.constant {other} : f32")
        for at in range(arity):
            operands = ", ".join("%nan" if n == at else f"%c{number}" for n in range(arity))
            lines.append(f"%r{number}_{at} = {op} {operands} : f32")
    results = [line.split()[0] for line in lines if line.startswith("%r")]
    shaped = f"tensor<{len(results)}xf32>"
    lines += [f"%all = tensor.from_elements {', '.join(results)} : {shaped}"]
    text = "\n".join([f"func.func @f() -> {shaped} {{", *lines, f"return %all : {shaped}", "}"])
    (path := tmp_path / "kernel.mlir").write_text(text)
    done = cli("run", str(path), "--output", str(saved := tmp_path / "result.npy"))
    assert done.exit_code == 0, done.output
    assert np.isnan(np.load(saved)).tolist() == [True] * len(results)
