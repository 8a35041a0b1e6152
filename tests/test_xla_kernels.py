"""The kernels of an XLA dump, each against the HLO that it was made from."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kerneldbg.formats.source import ReadOptions
from kerneldbg.formats.xla.reader import read_dumps

SAMPLE = Path(__file__).parents[1] / "samples" / "xla_dump"
PROGRAM = """
import jax, jax.numpy as jnp
def f(x, i):
    loop = jax.lax.fori_loop(0, 5, lambda n, v: v * 2 + n, x[0])
    return loop, x.at[i].add(1.0), jnp.sort(x), jax.lax.rsqrt(x).T, x @ x[1]
jax.jit(f).lower(jnp.ones((8, 8)), jnp.zeros(3, int)).compile()
"""


@pytest.fixture
def dump(tmp_path):
    """The sample's optimised HLO, and its kernel."""
    for each in (*SAMPLE.glob("*.ll"), *SAMPLE.glob("*cpu_after_optimizations.txt")):
        shutil.copy(each, tmp_path)
    return tmp_path


def edited(dump, form, old, new):
    [path] = dump.glob(f"*.{form}.ll")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path


def checked(cli, *arguments):
    return json.loads(cli("check", *arguments, "--json").stdout)["traces"][0]


@pytest.mark.parametrize("form", ["ir-no-opt", "ir-with-opt"])
def test_a_fault_is_blamed_on_its_file(cli, dump, form):
    path = edited(dump, form, "fadd", "fsub")
    stages = checked(cli, dump)["stages"]
    assert [each["file"] for each in stages if each["status"] == "differs"] == [path.name]
    assert sum(each["status"] == "match" for each in stages) == 1


@pytest.mark.parametrize(
    ("old", "new"), [("ret ptr null", "ret ptr ("), ("llvm.maximum", "mystery")]
)
def test_a_kernel_that_cannot_run_prevents_a_pass(cli, dump, old, new):
    path = edited(dump, "ir-with-opt", old, new)
    edited(dump, "ir-no-opt", old, new)
    trace = checked(cli, dump)
    assert trace["verdict"] != "pass"
    assert [e["status"] for e in trace["stages"] if e["file"] == path.name] != ["match"]


def test_a_kernel_of_no_fusion_is_unchecked(cli, dump):
    edited(dump, "ir-with-opt", "@broadcast_maximum_fusion(", "@stranger(")
    trace = checked(cli, dump)
    assert trace["verdict"] == "unknown"
    assert trace["unchecked"]


def test_lines_of_a_kernel_are_linked_to_its_fusion(dump):
    [trace], _ = read_dumps(dump, [*dump.iterdir()], ReadOptions())
    trace.drain()
    kernel = trace.find("ir-no-opt")
    [made] = [each for each in kernel.listing.lines if "fmul" in each.text]
    [source] = [
        each for each in trace.reference(kernel).listing.lines if each.origins & made.origins
    ]
    assert "multiply(" in source.text


@pytest.mark.slow
def test_every_kind_of_kernel_matches(cli, tmp_path):
    pytest.importorskip("jax")
    flags = {"XLA_FLAGS": f"--xla_dump_to={tmp_path}", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", PROGRAM], env=os.environ | flags, check=True)
    stages = checked(cli, tmp_path, "--trace", "jit_f")["stages"]
    kernels = {each["file"]: each["status"] for each in stages if each["level"] == "llvm"}
    assert kernels == {each.name: "match" for each in tmp_path.glob("*.jit_f.*.ll")}
