import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import kerneldbg
from kerneldbg.formats.load import load
from kerneldbg.formats.source import ReadOptions
from kerneldbg.lower.pipeline import Pipeline
from kerneldbg.lower.user_passes import verified

MANUAL = (Path(__file__).parents[1] / "docs/python.md").read_text()
KERNEL = "A: f32[12, 8]\nB[i:12] = sum(A[i, k] for k in range(8))\n"
PASSES = """
from dataclasses import dataclass, replace
from kerneldbg import Op, Pass, Read, Var, transform

def scale(program, by=1):
    return program.transform(lambda n: n * by if isinstance(n, Read) else n)

@dataclass(frozen=True)
class Scale(Pass):
    by: int = 1
    def apply(self, kernel):
        rule = lambda n: n * self.by if isinstance(n, Read) else n
        return kernel.map_values(lambda value, _: transform(value, rule))

doubled = Scale(2)
def raises(code): raise SystemExit("no")
def nothing(code): pass
def unbound(program):
    return program.transform(lambda n: replace(n, name="z") if isinstance(n, Var) else n)
def unknown_op(program):
    return program.transform(lambda n: Op(n.type, "frob", (n, n)) if isinstance(n, Read) else n)
"""
PLAIN = (
    "{}materialise,generate-loops,expand-sorts,guard-padding,"
    "{}parallelise,expand-conversions,emit-llvm"
)
CONV = """X: f32[1, 4, 4, 3]
W: f32[3, 3, 2, 3]
Y[n:1, h:4, w:4, f:2] = sum(
    X.pad(0, 2, 2, 0)[n, h + r, w + s, c] * W[r + 1, s + 1, f, c]
    for c in range(3) for r in range(-1, 2) for s in range(-1, 2)
)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own_passes.py").write_text(PASSES)
    Path("k.kd").write_text(KERNEL)
    return tmp_path


def test_the_manuals_pass_is_caught_and_then_fixed(monkeypatch):
    buggy, test, fix = re.findall(r"```python\n(.*?)```", MANUAL, re.S)

    def run(source):
        monkeypatch.setitem(sys.modules, "mine", module := type(sys)("mine"))
        exec(source, vars(module))
        exec(test + "test_cancel()", {})

    with pytest.raises(AssertionError, match="Witness") as failure:
        run(buggy)
    assert re.search(r"```text\n(.*?)```", MANUAL, re.S)[1] in str(failure.value)
    run(buggy.replace("return x\n", fix))


def test_every_public_name_loads_lazily_and_is_documented():
    for name in kerneldbg.__all__:
        assert getattr(kerneldbg, name).__name__ == name
        assert f"`{name}" in MANUAL
    code = (
        "import sys, kerneldbg.cli.main; print({'numpy', 'llvmlite', 'textual'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_stages_are_added_and_checked_and_no_worker_stays():
    def children():
        files = Path("/proc/self/task").glob("*/children")
        return {pid for each in files for pid in each.read_text().split()}

    before, trace = children(), kerneldbg.parse(KERNEL)
    with pytest.raises(kerneldbg.InputError, match="rule 2"):
        trace.apply("split-variable{variable=i factor=4},merge-stage{tensor=B}")
    trace.apply("split-variable{variable=i factor=4}")
    wrong = trace.add(KERNEL.replace("range(8)", "range(7)"), "short")
    report = trace.check()
    assert (report.first_bad, report.statuses) == (wrong, ("reference", "match", "differs"))
    assert "range(7)" in wrong.text
    assert "2 short" in str(report)
    assert children() <= before


def test_a_check_leaves_no_lowering_on_the_trace():
    trace = kerneldbg.parse("A: f32[1]\nB[i:1] = A[i]")
    assert len(trace.check().stages) > len(trace.stages) == 1


def test_nothing_compared_is_a_failure(tmp_path):
    (path := tmp_path / "f.mlir").write_text(
        'func.func @f(%a: f32) -> f32 {\n  %b = "odd.op"(%a) : (f32) -> f32\n  return %b : f32\n}\n'
    )
    with pytest.raises(AssertionError, match="not shown to be right"):
        kerneldbg.assert_equivalent(kerneldbg.load(path))


@pytest.mark.parametrize(
    ("name", "on_loops", "status"),
    [
        ("scale", False, "match"),
        ("scale{by=2}", False, "differs"),
        ("Scale", True, "match"),
        ("doubled", True, "differs"),
        ("raises", True, "crashed"),
        ("nothing", False, "crashed"),
        ("unbound", False, "invalid"),
        ("unknown_op", False, "invalid"),
    ],
)
def test_a_users_pass_is_a_stage(cli, folder, name, on_loops, status):
    places = ("", f"own_passes:{name},")
    pipeline = PLAIN.format(*(places if on_loops else places[::-1]))
    result = cli("check", "-", "--json", "--pipeline", pipeline, input="A: i8[1]\nB[i:1] = A[i]")
    (trace,) = json.loads(result.stdout)["traces"]
    (own,) = (each for each in trace["stages"] if ":" in each["name"])
    assert own["status"] == status
    assert trace["first_bad"] == (None if status == "match" else own["index"])


@pytest.mark.parametrize(
    "name", ["absent:f", "own_passes:absent", "os:sep", "own_passes:scale{a=1}"]
)
def test_an_unusable_pass_is_refused(cli, folder, name):
    result = cli("check", "k.kd", "--pipeline", f"{name},default")
    assert result.exit_code == 2
    assert name.partition("{")[0] in result.stderr


def test_rewrite_takes_what_it_lists_and_overwrites_only_when_told(cli, folder):
    rule = cli("rewrite", "k.kd", "--list").stdout.split("  ")[0]
    command = ("rewrite", "k.kd", "--apply", rule, "--output", "new.kd")
    assert [cli(*command, *more).exit_code for more in ((), (), ("--force",))] == [0, 2, 0]
    assert kerneldbg.load("new.kd").check().statuses == ("reference", "match")


def test_derive_writes_a_derivation_that_passes(cli, folder):
    assert cli("derive", "-", "--to", "matmul", "--output", "d", input=CONV).exit_code == 0
    trace = kerneldbg.load("d")
    assert "Matmul" in trace[-1].text
    kerneldbg.assert_equivalent(trace)
    assert cli("derive", "k.kd", "--to", "conv").exit_code == 1


@pytest.mark.parametrize("sample", ["fp8-matmul", "quantise", "conv-to-matmul", "sort-manifest"])
def test_the_verifier_accepts_what_our_own_passes_make(sample):
    program = next(
        s.program for s in load(f"sample:{sample}", ReadOptions())[0].stages if s.program
    )
    for each in Pipeline().passes[:-1]:
        program = verified(each.apply(program), each.gives, each.name)


def test_the_sample_derivations_are_what_their_commands_make():
    make = runpy.run_path(str(Path(__file__).parents[1] / "samples/make.py"))
    paths = make["derivations"]()
    assert [path.stem for path in paths] == ["banded_matmul", "conv_to_matmul"]
    for path in paths:
        assert make["remade"](path) == path.read_text()
