"""TOSA, against what mlir-opt lowers it to."""

import re

import numpy as np
import pytest

import kerneldbg
import peers
import random_tosa
import tosa_models
from kerneldbg.evaluate.evaluator import Evaluator

TO_LINALG = (
    "func.func(tosa-optional-decompositions,tosa-to-scf,tosa-to-linalg-named,tosa-to-linalg,"
    "tosa-to-arith{include-apply-rescale},tosa-to-tensor)"
)
TO_LLVM = (
    "convert-elementwise-to-linalg,one-shot-bufferize{bufferize-function-boundaries "
    "allow-return-allocs-from-loops function-boundary-type-conversion=identity-layout-map},"
    "convert-linalg-to-loops,expand-strided-metadata,lower-affine,convert-scf-to-cf,arith-expand,"
    "convert-vector-to-llvm,convert-math-to-llvm,convert-math-to-libm,finalize-memref-to-llvm,"
    "convert-arith-to-llvm,convert-index-to-llvm,convert-func-to-llvm,convert-cf-to-llvm,"
    "reconcile-unrealized-casts"
)


def optimised(text, passes, *options):
    return peers.run("mlir-opt", f"--pass-pipeline=builtin.module({passes})", *options, input=text)


def lowered_outputs(model):
    text = optimised(model.function() + random_tosa.printing_main(model), f"{TO_LINALG},{TO_LLVM}")
    printed = peers.run(
        "mlir-runner", "-entry-point-result=void", peers.runner_libraries(), input=text
    )
    return list(random_tosa.printed_outputs(model, printed))


def loaded(model, text, folder):
    (folder / "model.mlir").write_text(text)
    return kerneldbg.load(folder / "model.mlir", inputs=list(model.inputs.values()))


def evaluated(model, program):
    arrays = (e.view(np.uint16) if e.dtype == np.float16 else e for e in model.inputs.values())
    inputs = {e.name: array[np.newaxis] for e, array in zip(program.inputs, arrays, strict=True)}
    evaluator = Evaluator(program, inputs)
    return [evaluator.at(each.name, np.arange(each.size)) for each in program.results]


def disagreements(model, actual, expected):
    for value, ours, theirs in zip(model.outputs, actual, expected, strict=True):
        is_float = value.element in random_tosa.FLOATS
        ours = np.ravel(ours)
        if not (
            np.allclose(ours, theirs, 2e-6, 2e-6, True) if is_float else (ours == theirs).all()
        ):
            line = model.lines[int(value.name[1:].partition("#")[0])]
            yield f"{line}\n{ours}\n{theirs}"


@pytest.mark.parametrize("family", random_tosa.FAMILIES)
def test_ops_agree_with_their_lowering(family, tmp_path):
    model = random_tosa.drawn([family], seed=0)
    expected = lowered_outputs(model)
    trace = loaded(model, optimised(model.function(), ""), tmp_path)
    for actual in evaluated(model, trace[0].program), trace.run().values():
        assert not list(disagreements(model, actual, expected))


@pytest.mark.parametrize("family", [random_tosa.matmuls, random_tosa.convolutions])
def test_the_named_linalg_ops_that_they_become_agree_too(family, tmp_path):
    model = random_tosa.drawn([family], seed=1)
    program = loaded(model, optimised(model.function(), TO_LINALG), tmp_path)[0].program
    assert not list(disagreements(model, evaluated(model, program), lowered_outputs(model)))


def function(arguments, result, *lines):
    body = "\n".join([*lines, f"return %r : {result}"])
    return f"func.func @f({arguments}) -> {result} {{\n{body}\n}}\n"


def constant(name, values, declared):
    return f'%{name} = "tosa.const"() {{values = dense<{values}> : {declared}}} : () -> {declared}'


def checked(folder, *stages):
    dumps = (
        f"// -----// IR Dump After P{n} (p{n}) //----- //\n{e}\n" for n, e in enumerate(stages)
    )
    (folder / "passes.log").write_text("".join(dumps))
    return kerneldbg.load(folder / "passes.log").check()


@pytest.mark.slow
def test_a_quantised_model_survives_its_lowering(tmp_path):
    text = random_tosa.drawn([tosa_models.quantised], seed=0).function()
    assert checked(tmp_path, optimised(text, ""), optimised(text, TO_LINALG)).verdict == "pass"


def test_the_sample_blames_its_planted_fault():
    assert kerneldbg.load("sample:tosa-log").check().first_bad.name == "TosaToLinalg"


@pytest.mark.parametrize(("largest", "verdict"), [(2**31 - 1, "pass"), (2**30, "fail")])
def test_a_sum_that_overflows_may_saturate(largest, verdict, tmp_path):
    t = "tensor<8xi32>"
    added = constant("k", 9, t), f"%r = tosa.add %x, %k : ({t}, {t}) -> {t}"
    saturated = (
        f"%k = arith.constant dense<9> : {t}",
        f"%most = arith.constant dense<{largest - 9}> : {t}",
        f"%low = arith.minsi %x, %most : {t}",
        f"%r = arith.addi %low, %k : {t}",
    )
    stages = (function(f"%x: {t}", t, *lines) for lines in (added, saturated))
    assert checked(tmp_path, *stages).verdict == verdict


def test_i48_sums_and_quantised_types(tmp_path):
    x, y = (
        "tensor<1x1x8x!quant.uniform<i16:f32, 0.5>>",
        "tensor<1x1x1x!quant.uniform<u8:f32, 0.5:3>>",
    )
    w, total = "tensor<1x8x1xi16>", "tensor<1x1x1xi48>"
    text = function(
        f"%x: {x}, %w: {w}",
        y,
        f"%s = tosa.matmul %x, %w : ({x}, {w}) -> {total}",
        "%r = tosa.rescale %s {input_zp = 0 : i32, output_zp = 3 : i32, "
        "multiplier = array<i32: 25>, "
        "shift = array<i8: 30>, scale32 = false, double_round = false, per_channel = false}"
        f" : ({total}) -> {y}",
    )
    (tmp_path / "f.mlir").write_text(text)
    inputs = [np.full(shape, -32768, np.int16) for shape in ((1, 1, 8), (1, 8, 1))]
    [result] = kerneldbg.load(tmp_path / "f.mlir", inputs=inputs).run().values()
    assert result.item() == 8 * 25 + 3


@pytest.mark.parametrize(
    ("line", "status", "reason"),
    [
        ("%r = tosa.reduce_sum %x {axis = 0 : i32} : (T) -> T", "invalid", "tosa.reduce_sum"),
        ("%r = tosa.reverse %x {axis = 2 : i32} : (T) -> T", "invalid", "tosa.reverse"),
        ("%r = tosa.reverse %x : (T) -> T", "invalid", "`axis`"),
        ("%r, %i = tosa.rfft2d %x : (T) -> (T, T)", "not_run", "tosa.rfft2d"),
        (
            "%r = tosa.cond_if %c -> (T) {\ntosa.yield %arg2 : T\n} else {\ntosa.yield %x : T\n}",
            "not_run",
            "%arg2|not printed",
        ),
    ],
)
def test_an_op_that_cannot_run_is_named_with_its_line(line, status, reason, tmp_path):
    text = function("%x: T, %c: tensor<i1>", "T", line).replace("T", "tensor<2x3xf32>")
    (tmp_path / "f.mlir").write_text(text)
    report = kerneldbg.load(tmp_path / "f.mlir").check()
    assert report.statuses == (status,)
    assert re.search(f"line 2: .*({reason})", str(report))
