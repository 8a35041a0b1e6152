"""ONNX's own node tests. `python tests/onnx_nodes.py [-c] [-v] [OP...]` runs those of some ops.

-c runs them compiled too, and -v shows tracebacks.
"""

import collections
import contextlib
import functools
import os
import pickle
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx

from kerneldbg.check.execute import execute
from kerneldbg.check.settings import Settings
from kerneldbg.errors import NotRunnableError
from kerneldbg.evaluate.arrays import decode
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import exact_dtype, storage_dtype
from kerneldbg.ops import expand
from kerneldbg.trace.stage import Stage
from kerneldbg.translate.onnx import graph_of

Case = collections.namedtuple("Case", "name op model inputs outputs rtol atol")


def _array(given):
    if isinstance(given, onnx.TensorProto):
        return onnx.numpy_helper.to_array(given)
    return np.asarray(given) if isinstance(given, np.ndarray | np.generic) else None


def _collected():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        tests = collect_testcases()
    for test in tests:
        if "_expanded" in test.name or len(test.model.graph.node) != 1:
            continue
        inputs, outputs = ([_array(each) for each in part] for part in test.data_sets[0])
        if all(e is not None and e.size and e.dtype.kind not in "OUS" for e in inputs + outputs):
            op, model = test.model.graph.node[0].op_type, test.model.SerializeToString()
            yield test.name, op, model, inputs, outputs, test.rtol, test.atol


@functools.cache
def cases():
    """Those of one op on numeric tensors that are not empty. Collecting them takes seconds."""
    folder = Path(tempfile.gettempdir(), f"kerneldbg-tests-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    assert folder.stat().st_uid == os.getuid()
    path = folder / f"onnx-{onnx.__version__}-numpy-{np.__version__}.pickle"
    if not path.exists():
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(list(_collected())))
        partial.replace(path)
    found = (_defined(Case(*each)) for each in pickle.loads(path.read_bytes()))
    return [e._replace(inputs=_in_bytes(e.inputs), outputs=_in_bytes(e.outputs)) for e in found]


def _defined(case):
    """Cast is undefined on a float out of an int4's range. The tests expect ml_dtypes' choice."""
    if not (case.op == "Cast" and "int4" in case.outputs[0].dtype.name):
        return case
    [source], [result] = case.inputs, case.outputs
    ends = ml_dtypes.iinfo(result.dtype)
    source, result = source.copy(), result.copy()
    outside = (source < ends.min) | (source > ends.max)
    source[outside], result[outside] = 0, 0
    return case._replace(inputs=[source], outputs=[result])


def _in_bytes(arrays):
    wider = {"int4": np.int8, "uint4": np.uint8}
    return [each.astype(wider.get(each.dtype.name, each.dtype), copy=False) for each in arrays]


def results(model, inputs, runner=None):
    """The outputs by the NumPy evaluator, or compiled if there is a runner."""
    given = {info.name: each for info, each in zip(model.graph.input, inputs, strict=False)}
    program = expand(graph := graph_of(model, given=given))
    pairs = zip(graph.inputs, inputs, strict=True)
    bits = {value.name: each.view(storage_dtype(value.type)) for value, each in pairs}
    if runner:
        made = execute(Stage.of("model", program), Settings(inputs=bits), runner).outputs
        arrays = [decode(made[name].array[0], program[name].type) for name in program.outputs]
    else:
        evaluator = Evaluator(program, {name: each[np.newaxis] for name, each in bits.items()})
        arrays = [evaluator.whole(name)[0] for name in program.outputs]
    pairs = zip(arrays, graph.outputs, strict=True)
    return [np.asarray(each).astype(exact_dtype(value.type)) for each, value in pairs]


def assert_same(ours, theirs, rtol=1e-5, atol=1e-6):
    for mine, wanted in zip(ours, theirs, strict=True):
        assert (mine.dtype, mine.shape) == (wanted.dtype, wanted.shape), (
            f"{mine.dtype}{mine.shape} is not {wanted.dtype}{wanted.shape}"
        )
        if wanted.dtype.kind in "iub":
            np.testing.assert_array_equal(mine, wanted)
        else:
            # As in ONNX's own runner, bfloat16 may be two units in the last place away.
            least = 2**-6 if wanted.dtype.name == "bfloat16" else 0
            np.testing.assert_allclose(
                mine.astype(float), wanted.astype(float), max(rtol, least), atol
            )


def refusal(case, runner=None):
    """Why we do not run it, or None if it gives the expected values. Raises if it gives others."""
    try:
        ours = results(onnx.load_from_string(case.model), case.inputs, runner)
    except NotRunnableError as error:
        return error
    assert_same(ours, case.outputs, case.rtol, case.atol)
    return None


def main(words):
    ops, counts = {each for each in words if each[0] != "-"}, collections.Counter()
    with contextlib.closing(Runner()) as runner:
        for case in (each for each in cases() if not ops or {each.op, each.name} & ops):
            try:
                error = refusal(case) or ("-c" in words and refusal(case, runner))
                verdict = "refused" if error else "right"
            except Exception as fault:
                verdict, error = "WRONG", fault
            counts[verdict] += 1
            if error:
                print(verdict, case.name, " ".join(str(error).split())[:260])
                if "-v" in words:
                    traceback.print_exception(error)
    print(dict(counts))


if __name__ == "__main__":
    main(sys.argv[1:])
