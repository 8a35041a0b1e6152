"""The kernels of an XLA dump, each against the HLO that it was made from."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kerneldbg.compilers.xla.paths import has_one_path
from kerneldbg.formats.source import ReadOptions
from kerneldbg.formats.xla.reader import read_dumps
from kerneldbg.llvm.parser import parse
from kerneldbg.session.values import giving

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


def test_an_evaluated_stage_has_a_time(cli):
    stages = checked(cli, SAMPLE)["stages"]
    times = [e["seconds"] for e in stages if e["status"] == "match" and e["level"] == "hlo"]
    assert any(times)


def test_a_fusion_with_no_files_is_named_unless_it_shares_a_kernel(cli, dump):
    [path] = dump.glob("*.txt")
    call = "f32[4,8]{1,0} fusion(%bias.1, %x.1, %gain.1), kind=kLoop, calls=%fused_computation"
    lone = "f32[8]{0} fusion(%bias.1), kind=kLoop, calls=%negated"
    negated = "%negated {\n  %p = f32[8]{0} parameter(0)\n  ROOT %n = f32[8]{0} negate(%p)\n}\n\n"
    root = "  ROOT %broadcast_maximum_fusion ="
    text = path.read_text().replace(root, f"  %twin = {call}\n  %lone = {lone}\n{root}")
    path.write_text(text.replace("ENTRY", f"{negated}ENTRY"))
    assert "no .ll file for @lone, so" in cli("check", dump).stdout


def test_a_value_keeps_the_spelling_of_its_file(dump):
    [trace], _ = read_dumps(dump, [*dump.iterdir()], ReadOptions())
    trace.drain()
    stage = trace.stages[0]
    assert stage.outline().lines[0].text.startswith("%x.1 ")
    assert giving(stage, ["%gain.1"]).program.results[0].shape == (8,)


@pytest.mark.parametrize(("operand", "is_fixed"), [("%group", True), ("%data", False)])
def test_only_a_branch_on_data_gives_a_kernel_other_paths(operand, is_fixed):
    code = parse(f"""define ptr @kernel(ptr %frame) {{
  %group = load i64, ptr %frame
  call void @body(ptr %frame, i64 %group)
  ret ptr null
}}
define void @body(ptr %array, i64 %group) {{
  %data = load i64, ptr %array
  %small = icmp slt i64 {operand}, 4
  br i1 %small, label %yes, label %no
yes:
  ret void
no:
  ret void
}}
""")
    assert has_one_path(code, "kernel") == is_fixed


@pytest.mark.parametrize(("huge", "verdict"), [("%log", "pass"), ("%square", "fail")])
def test_flushing_does_not_excuse_an_overflow(cli, dump, huge, verdict):
    """The faulty kernel gives an infinity for the logarithm of a number whose square is one."""
    [path] = dump.glob("*.txt")
    root = re.search(r"ROOT (%\S+) = (\S+) maximum\((%[^,]+), [^)]+\)", path.read_text())
    path.write_text(path.read_text().replace(root[0], f"ROOT {root[1]} = {root[2]} log({root[3]})"))
    next(dump.glob("*ir-with-opt.ll")).unlink()
    edited(
        dump,
        "ir-no-opt",
        "%26 = call float @llvm.maximum.f32(float %25, float 0.000000e+00)",
        "%log = call float @llvm.log.f32(float %25)\n  %square = fmul float %25, %25\n"
        "  %over = fcmp oeq float %square, 0x7FF0000000000000\n"
        f"  %26 = select i1 %over, float {huge}, float %log",
    )
    edited(dump, "ir-no-opt", "@llvm.maximum.f32(float, float)", "@llvm.log.f32(float)")
    assert checked(cli, dump)["verdict"] == verdict
