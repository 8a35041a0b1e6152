"""Runs StableHLO four ways: our evaluator, our compiled code, JAX and the reference interpreter."""

import numpy as np

from kerneldbg.check.execute import execute
from kerneldbg.check.settings import Settings
from kerneldbg.evaluate.arrays import decode
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.formats import mlir
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.native.shared import storage_dtype


def traces_of(text):
    return mlir.read(Source("model.mlir", data=str(text).encode()), ReadOptions())


def stage_of(text):
    [trace] = traces_of(text)
    return trace.stages[0]


def our_results(text, arrays, runner):
    return stage_results(stage_of(text), arrays, runner)


def stage_results(stage, arrays, runner):
    """Those of the evaluator, and those of the compiled code."""
    program = stage.build()
    pairs = zip(program.inputs, map(np.asarray, arrays), strict=True)
    given = {tensor.name: array.view(storage_dtype(tensor.type)) for tensor, array in pairs}
    evaluator = Evaluator(program, {name: each[np.newaxis] for name, each in given.items()})
    compiled = execute(stage, Settings(inputs=given), runner).outputs
    return {
        "evaluated": [evaluator.whole(name)[0] for name in program.outputs],
        "compiled": [decode(compiled[n].array[0], program[n].type) for n in program.outputs],
    }


def assert_gives(text, arrays, expected, runner, tolerance=0.0):
    for route, results in our_results(text, arrays, runner).items():
        for number, (ours, theirs) in enumerate(zip(results, expected, strict=True)):
            where, theirs = f"result {number}, {route}", np.asarray(theirs)
            assert ours.shape == theirs.shape, where
            if ours.dtype.kind != "f":
                np.testing.assert_array_equal(ours, theirs, where, strict=True)
                continue
            theirs = theirs.astype(ours.dtype)
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=where)


def _module(text):
    from jax.interpreters.mlir import ir, make_ir_context

    return ir.Module.parse(str(text), make_ir_context())


def reprinted(text, generic=False):
    return _module(text).operation.get_asm(print_generic_op_form=generic, enable_debug_info=True)


def interpreted(text, arrays):
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import stablehlo

    from random_stablehlo import type_of

    def attribute(array):
        written = (
            str(array.tolist()).lower() if array.dtype == bool else f'"0x{array.tobytes().hex()}"'
        )
        return ir.Attribute.parse(f"dense<{written}> : {type_of(array)}")

    module = _module(text)
    with module.context:
        results = stablehlo.eval_module(module, list(map(attribute, arrays)))
        return [np.array(ir.DenseElementsAttr(each)) for each in results]


def compiled_by_xla(text, arrays):
    import jax
    from jax.extend.backend import get_backend

    backend = get_backend("cpu")
    executable = backend.compile_and_load(str(text), backend.devices()[:1])
    with jax.enable_x64():
        return list(map(np.asarray, executable.execute(list(map(jax.device_put, arrays)))))
