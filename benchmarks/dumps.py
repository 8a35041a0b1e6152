"""A check of XLA's dump, beside the JAX process that wrote it. Both start cold."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, FailedError, Ratio, kerneldbg

BLOCK = """
import os
os.environ["XLA_FLAGS"] = "--xla_dump_to=block --xla_dump_hlo_pass_re=.*"
import jax, jax.numpy as jnp, numpy as np

def normalised(x):
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)

def block(x, qkv, out, up, down):
    q, k, v = jnp.einsum("td,pdhe->phte", normalised(x), qkv)
    seen = jnp.arange(16)[:, None] >= jnp.arange(16)
    weights = jax.nn.softmax(jnp.where(seen, jnp.einsum("hte,hse->hts", q, k) / 3, -1e9))
    x += jnp.einsum("hte,hed->td", weights @ v, out)
    return x + jax.nn.silu(normalised(x) @ up) @ down

shapes = (16, 32), (3, 32, 4, 8), (4, 8, 32), (32, 64), (64, 32)
jax.jit(block)(*(np.full(shape, 0.1, np.float32) for shape in shapes)).block_until_ready()
"""


def xla_dump(bench: Bench) -> Iterator[Ratio]:
    """Of the corpus's transformer block if there is one, and otherwise of our own."""
    corpus = Path(os.environ.get("KERNELDBG_CORPUS") or bench.folder).resolve()
    script = corpus / "models" / "models.py"
    program = [str(script), "block"] if script.exists() else ["-c", BLOCK]
    ours, theirs = [], []
    for _ in range(bench.repeat):
        folder = Path(tempfile.mkdtemp(dir=bench.folder))
        started = time.perf_counter()
        subprocess.run([sys.executable, *program], cwd=folder, check=True)
        theirs.append(time.perf_counter() - started)
        dump = corpus / "xla" / "block" if script.exists() else folder / "block"
        started = time.perf_counter()
        report = kerneldbg("check", "--json", str(dump))
        ours.append(time.perf_counter() - started)
    stages = [each for trace in json.loads(report)["traces"] for each in trace["stages"]]
    if not any(each["level"] == "llvm" and each["status"] == "match" for each in stages):
        raise FailedError("no kernel was checked")
    yield Ratio(f"check, {len(stages)} stages", min(ours), "the JAX process", min(theirs), 3, True)
