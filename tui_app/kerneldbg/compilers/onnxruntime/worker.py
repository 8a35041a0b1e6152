"""The child process that runs ONNX Runtime. No other imports it."""

import contextlib
import ctypes
import functools
import re
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kerneldbg.compilers.onnxruntime.setting import LEVELS, Save, Setting
from kerneldbg.errors import InvalidError, KerneldbgError, NotRunnableError, RefusedError
from kerneldbg.ir.module import Calls
from kerneldbg.native.child import connect_to_parent

VERBOSE, FATAL = 0, 4
# The types of tensor that it neither takes nor gives as arrays.
_BEYOND_NUMPY = re.compile(r"bfloat16|float[468]e|int4")
# Its status codes, and places in its own source.
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : |Status Message: |\S+\.(?:cc|h):\d+ "
    r"|(?:virtual )?\S+ onnxruntime::[\w:]+\([^()]*\)(?: const)? "
)


def _open(setting: Setting, saved: str = "") -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    level = getattr(onnxruntime.GraphOptimizationLevel, LEVELS[setting.level])
    options.graph_optimization_level = level
    options.intra_op_num_threads = setting.threads
    options.log_severity_level = VERBOSE if saved else FATAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if saved:
        options.optimized_model_filepath = saved
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", f"{Path(saved).name}.data"
        )
    return onnxruntime.InferenceSession(
        setting.path,
        options,
        ["CPUExecutionProvider"],
        disabled_optimizers=setting.disabled,
        enable_fallback=False,
    )


_opened = functools.lru_cache(1)(_open)


def _run(calls: Calls, setting: Setting) -> tuple[list[Any], float]:
    session, seconds, results = _opened(setting), 0.0, []
    types = {each.name: each.type for each in (*session.get_inputs(), *session.get_outputs())}
    is_plain = not any(map(_BEYOND_NUMPY.search, types.values()))
    run = session.run if is_plain else session.run_with_ort_values
    for call in range(calls.count):
        feed = {name: array[call, ...] for name, array in calls.inputs.items()}
        feed = feed if is_plain else {n: _handed(e, types.get(n)) for n, e in feed.items()}
        times = []
        for _ in range(calls.repeat):
            started = time.perf_counter()
            outputs = run(calls.outputs, feed)
            times.append(time.perf_counter() - started)
        results.append(outputs if is_plain else [*map(_taken, outputs)])
        seconds += min(times)
    return [np.stack(each) for each in zip(*results, strict=True)], seconds


def _handed(array: Any, stated: str | None) -> Any:
    """As the bytes of an ONNX tensor, which ONNX Runtime lays out alike."""
    from onnx import TensorProto, helper, numpy_helper
    from onnxruntime import OrtValue

    if not (stated and _BEYOND_NUMPY.search(stated)):
        return OrtValue.ortvalue_from_numpy(array)
    code = TensorProto.DataType.Value(stated.removeprefix("tensor(")[:-1].upper())
    data = numpy_helper.from_array(array.astype(helper.tensor_dtype_to_np_dtype(code))).raw_data
    value = OrtValue.ortvalue_from_shape_and_type(array.shape, code)
    ctypes.memmove(value.data_ptr(), data, min(len(data), value.tensor_size_in_bytes()))
    return value


def _taken(value: Any) -> Any:
    from onnx import TensorProto

    from kerneldbg.translate.onnx.tensors import array_of

    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return array_of(TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=data))


def _save(path: str, setting: Setting) -> None:
    _open(setting, path)


def _or_refusal(work: Callable[[Setting], object], setting: Setting) -> object:
    """An optimiser is at fault if it refuses what it accepts without them."""
    if not (path := Path(setting.path)).exists() or path.stat().st_mtime_ns != setting.written:
        return NotRunnableError(f"{path} has changed since it was read")
    try:
        return work(setting)
    except Exception as error:
        cause = " ".join(_NOISE.sub("", str(error)).split())
    if setting.level != "exported":
        plain = _or_refusal(work, replace(setting, level="exported", disabled=()))
        if not isinstance(plain, KerneldbgError):
            return InvalidError(f"ONNX Runtime refuses it, but only when it optimises: {cause}")
    return RefusedError(f"ONNX Runtime refuses it: {cause}")


def main() -> None:
    connection = connect_to_parent()
    with contextlib.suppress(EOFError):
        while True:
            if isinstance(asked := connection.recv(), Save):
                connection.send(_or_refusal(functools.partial(_save, asked.path), asked.setting))
            else:
                connection.send(_or_refusal(functools.partial(_run, asked), asked.setting))


if __name__ == "__main__":
    main()
