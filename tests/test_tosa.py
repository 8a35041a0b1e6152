"""TOSA, against what mlir-opt lowers it to."""

import numpy as np
import pytest

import kerneldbg
import peers
import random_tosa
from kerneldbg.check.evaluator import Evaluator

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
