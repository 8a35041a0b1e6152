"""LLVM's own programs: mlir-opt, mlir-runner, mlir-translate, opt, lli and clang.

A test that asks for one that is not installed is skipped.
"""

import subprocess
from pathlib import Path

import pytest

from benchmarks import toolchain


def tool(name):
    if not (path := toolchain.find(name)):
        pytest.skip(f"{name} of LLVM {toolchain.VERSION} is not installed")
    return path


def run(name, *arguments, input=None):
    """What the program prints, as in `run("mlir-opt", "--cse", input=text)`. It must succeed."""
    done = subprocess.run(
        [tool(name), *map(str, arguments)], input=input, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def runner_libraries():
    """The option that gives mlir-runner its printing routines."""
    folder = Path(tool("mlir-runner")).resolve().parent.parent / "lib"
    names = "mlir_runner_utils", "mlir_c_runner_utils"
    return "--shared-libs=" + ",".join(str(min(folder.glob(f"lib{name}.*"))) for name in names)
