import json
from dataclasses import replace

import pytest

from kerneldbg.check.settings import Settings
from kerneldbg.errors import InvalidError
from kerneldbg.lower.pipeline import Pipeline
from kerneldbg.native.cpus import target_named
from kerneldbg.session import HELD, Session
from kerneldbg.trace.stage import Stage, failing
from test_app import opened

EXTEND = "A: f8E4M3FN[8]\nY[i:8] = f32(A[i])\n"
MATMUL = """
A: f8E4M3FN[2, 5]
B: f8E4M3FN[5, 4]
C[i:2, j:4] = sum(f32(A[i, k]) * f32(B[k, j]) for k in range(5))"""


@pytest.fixture
def kernel(tmp_path):
    (path := tmp_path / "extend.kd").write_text(EXTEND)
    return path


async def test_turning_the_expansion_off_and_on(tmp_path):
    async with opened(tmp_path, EXTEND) as (bench, press, pilot):

        async def toggle():
            await press("L")
            names = [each.name for each in bench.session.passes]
            pilot.app.screen.query_one("OptionList").highlighted = names.index("expand-conversions")
            return await press("enter")

        before = [stage.name for stage in bench.trace.stages]
        bench.select(bench.trace.stages[-1])
        await toggle()
        assert bench.stage is bench.report.first_bad is bench.trace.stages[-1]
        assert (bench.stage.name, bench.report[bench.stage].status) == ("emit-llvm", "invalid")
        pane = bench.panes.right
        assert pane.current.right in pane.faulty
        assert "fpext" in pane.listing.lines[pane.current.right].text

        await toggle()
        assert [stage.name for stage in bench.trace.stages] == before
        assert bench.report.verdict == "pass"
        assert set(bench.session.results) == set(bench.trace.stages)


def test_a_skipped_pass_comes_back_in_its_place():
    with Session(Settings(pipeline=Pipeline().without(["expand-conversions"]))) as session:
        (number,) = session.skipped
        session.toggle_pass(number, [])
        assert session.settings.pipeline == Pipeline()


@pytest.mark.parametrize(
    ("name", "abilities"),
    [
        ("znver4", (64, 32, True)),
        ("x86_64-linux-gnu:sandybridge", (32, 16, False)),
        ("neoverse-v2", (16, 32, True)),
        ("sifive-x280", (64, 32, True)),
    ],
)
def test_what_a_cpu_can_do(name, abilities):
    target = target_named(name)
    assert (target.vector_bytes, target.vector_registers, target.has_fma) == abilities


@pytest.mark.parametrize(("cpu", "sign"), [("sm_90", ".target sm_90"), ("gfx942", "v_")])
def test_assembly_for_another_cpu(cli, cpu, sign):
    assert sign in cli("show", "-", "--cpu", cpu, "--stage", "asm", input=MATMUL).stdout


def test_another_cpu_is_view_only(cli, kernel):
    result = cli("check", kernel, "--cpu", "neoverse-v2", "--json")
    stages = json.loads(result.stdout)["traces"][0]["stages"]
    emitted = [stage["name"] for stage in stages].index("emit-llvm")
    assert (result.exit_code, stages[emitted]["status"]) == (3, "match")
    assert {(s["status"], "view only" in s["reason"]) for s in stages[emitted + 1 :]} == {
        ("not_run", True)
    }
    assert cli("run", kernel, "--cpu", "neoverse-v2").exit_code == 2


@pytest.mark.parametrize("name", ["znver99", "help", "", "vax:generic", "riscv64:znver4"])
def test_an_unknown_cpu_is_an_error(cli, kernel, name):
    result = cli("show", kernel, "--cpu", name)
    assert result.exit_code == 2
    assert "LLVM knows no" in result.stderr


async def test_foreign_code_waits_for_the_run_key(tmp_path):
    async with opened(tmp_path, EXTEND) as (bench, press, _):
        (trace,) = bench.session.open([str(tmp_path / "kernel.kd")])
        module = Pipeline().compile(trace.stages[0].program)
        first, second, broken = (
            replace(Stage.of(name, module), foreign=True) for name in ("first", "second", "broken")
        )
        broken = replace(broken, build=failing(InvalidError("it is ill-typed", (5,))))
        trace.extend([first, second, broken], trace.stages[0])
        trace.selected = broken
        bench.open([trace])
        assert "has not been run" in await press("escape")
        assert (bench.stage, bench.panes.right.current.right) == (broken, 5)
        assert bench.report[broken].status == "invalid"
        assert bench.report[first] is bench.report[second] is HELD

        assert "has not been run" not in await press("p", "r")
        assert bench.report[first].status == bench.report[second].status == "match"
