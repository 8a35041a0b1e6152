import os
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from kerneldbg import limits

sys.setrecursionlimit(limits.RECURSION)


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="Rewrite tests/golden.")


@pytest.fixture(scope="session")
def corpus():
    """A folder of real compilers' files, which are not ours to bundle."""
    if not (folder := os.environ.get("KERNELDBG_CORPUS")):
        pytest.skip("KERNELDBG_CORPUS is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def cli():
    """`cli("check", path)` gives click's result: `exit_code`, `stdout` and `stderr`."""
    from kerneldbg.cli.main import commands

    def invoke(*args, input=None):
        return CliRunner().invoke(
            commands, list(map(str, args)), input, catch_exceptions=False, prog_name="kerneldbg"
        )

    return invoke


@pytest.fixture
def stage_of(tmp_path):
    """`stage_of(text)` gives the first stage of the last function in that MLIR."""
    from kerneldbg.formats import mlir as reader
    from kerneldbg.formats.source import ReadOptions, Source

    def read(text):
        (path := tmp_path / "kernel.mlir").write_text(text)
        return reader.read(Source.at(path), ReadOptions())[-1].stages[0]

    return read
