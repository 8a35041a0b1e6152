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
