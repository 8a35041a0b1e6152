"""Tiny JAX models, and the logs that IREE's compiler makes of them."""

import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

COMPILER = "iree-compile"
FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
    "--mlir-disable-threading",
    # Otherwise a helper may be inlined before any dump has shown it.
    "--mlir-print-ir-before=iree-auto-input-conversion",
    "--mlir-print-ir-after-all",
    "--mlir-print-ir-after-change",
)
# Easy to find in a dump.
SCALE = 0.375


def dense(x: Any, w: Any, bias: Any, v: Any) -> Any:
    """Two layers, on all rows but the first."""
    import jax.numpy as jnp

    return jnp.maximum(x[1:] @ w - bias, 0) @ v * SCALE


def pooled(x: Any, level: Any) -> Any:
    """Padding, which IREE fills on the host, and then sums over windows."""
    import jax.numpy as jnp
    from jax import lax

    y = jnp.pad(jnp.maximum(x[1:] - level, 0), ((1, 1), (1, 1)))
    return lax.reduce_window(y, 0.0, lax.add, (2, 2), (2, 2), "VALID") * SCALE


@dataclass(frozen=True)
class Model:
    name: str
    function: Callable[..., Any]
    shapes: tuple[tuple[int, ...], ...]
    flags: tuple[str, ...] = ()

    def log(self) -> str:
        import jax

        arguments = (jax.ShapeDtypeStruct(shape, "float32") for shape in self.shapes)
        source = jax.jit(self.function).lower(*arguments).as_text()
        command = [COMPILER, "-", "-o", os.devnull, *FLAGS, *self.flags]
        return subprocess.run(
            command, input=source, capture_output=True, text=True, check=True
        ).stderr


_DENSE = (5, 8), (8, 4), (4,), (4, 4)
MODELS = (
    Model("dense", dense, _DENSE),
    Model("dense.data-tiling", dense, _DENSE, ("--iree-opt-data-tiling",)),
    Model("pooled", pooled, ((5, 4), (4,))),
)


def can_compile() -> bool:
    return shutil.which(COMPILER) is not None
