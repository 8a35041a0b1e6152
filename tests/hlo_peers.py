"""Runs HLO text our way, and through XLA's own parser and compiler."""

import numpy as np

from kerneldbg.formats import hlo
from kerneldbg.formats.source import ReadOptions, Source
from stablehlo_peers import compiled_by_xla, stage_results


def stage_of(text):
    [trace] = hlo.read(Source("model.hlo", data=text.encode()), ReadOptions())
    return trace.stages[0]


def as_xla_prints(stablehlo):
    from jaxlib import _jax

    return _jax.mlir.mlir_module_to_xla_computation(str(stablehlo)).as_hlo_module().to_string()


def optimised(stablehlo):
    from jax.extend.backend import get_backend

    backend = get_backend("cpu")
    executable = backend.compile_and_load(str(stablehlo), backend.devices()[:1])
    return executable.hlo_modules()[0].to_string()


def run_by_xla(text, arrays):
    from jaxlib import _jax, xla_client

    proto = xla_client.hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    stablehlo = _jax.mlir.xla_computation_to_mlir_module(xla_client.XlaComputation(proto))
    return compiled_by_xla(stablehlo, arrays)


def assert_gives(text, arrays, expected, runner, tolerance=0.0):
    for route, results in stage_results(stage_of(text), arrays, runner).items():
        for ours, theirs in zip(results, map(np.asarray, expected), strict=True):
            assert ours.shape == theirs.shape, route
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=route)
