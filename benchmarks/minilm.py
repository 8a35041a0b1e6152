"""A real sentence encoder: checked against its optimised forms, and run beside ONNX Runtime."""

import importlib.util
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, Ratio, SkippedError, kerneldbg, require_close

WORDS = 30_522
# The length of the sentence: at full size, and for a quick try.
TOKENS = 128, 8
CHECK_SECONDS = 60


def minilm(bench: Bench) -> Iterator[Ratio]:
    import onnxruntime

    model, tokens, folder = model_path(), bench.size(*TOKENS), bench.folder / "minilm"
    folder.mkdir()
    (folder / "0-exported.onnx").write_bytes(model.read_bytes())
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.intra_op_num_threads = bench.cores
    forms = {"1-basic": levels.ORT_ENABLE_BASIC, "2-extended": levels.ORT_ENABLE_EXTENDED}
    for name, level in forms.items():
        options.graph_optimization_level = level
        options.optimized_model_filepath = str(folder / f"{name}.onnx")
        session = onnxruntime.InferenceSession(model, options)

    ids = np.random.default_rng(0).integers(0, WORDS, (1, tokens))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids % 2}
    np.savez(given := bench.folder / "inputs.npz", **inputs)
    output = bench.folder / "output.npy"
    arguments = "--input", given, "--output", output, "--repeat", bench.repeat, "--json"
    ours = json.loads(kerneldbg("run", str(model), *map(str, arguments)))["kernel_seconds"]
    theirs, expected = bench.theirs(lambda: session.run(None, inputs)[0])
    require_close(np.load(output), expected)
    yield Ratio("MiniLM", ours, "ONNX Runtime", theirs, 1.5, cost=True)

    started = time.perf_counter()
    kerneldbg("check", str(folder), "--dim", "batch_size=1", "--dim", f"sequence_length={tokens}")
    seconds = time.perf_counter() - started
    yield Ratio("check, 3 forms", seconds, "a minute", CHECK_SECONDS, 1, cost=True)


def model_path() -> Path:
    if path := os.environ.get("KERNELDBG_MINILM"):
        return Path(path)
    if not importlib.util.find_spec("huggingface_hub"):
        raise SkippedError("huggingface_hub is not installed; the bench extra has it")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    except OSError as error:
        raise SkippedError(f"MiniLM could not be downloaded: {error}") from None
