"""IREE gives a dispatch's buffers their offsets midway, and its last forms have only pointers."""

import json
import os
import subprocess

import pytest

from benchmarks import kernels
from benchmarks.mutation import models
from benchmarks.mutation.logs import dumps_of, planted

pytestmark = pytest.mark.skipif(not models.can_compile(), reason="it needs iree-compile")
OUTLINED, LOWERED = "OutlineDispatchRegionsPass", "ConvertToLLVMPass"


def compiled(source):
    command = [models.COMPILER, "-", "-o", os.devnull, *models.FLAGS]
    return dumps_of(subprocess.run(command, input=source, capture_output=True, text=True).stderr)


@pytest.fixture(scope="module")
def dumps():
    """Of three layers. The second writes beside what it reads, so it has an offset."""
    return compiled(kernels.chain(3))


def numbers(dumps, name):
    return [n for n, each in enumerate(dumps) if f"After {name}" in each.partition("\n")[0]]


def checked(cli, path, text):
    path.write_text(text)
    return json.loads(cli("check", path, "--json").stdout)["traces"][0]


def test_a_log_that_leaves_out_the_offsets_raises_no_false_alarm(cli, tmp_path, dumps):
    kept = [dumps[n] for name in (OUTLINED, LOWERED) for n in numbers(dumps, name)]
    trace = checked(cli, tmp_path / "few.log", "".join(kept))
    assert trace["verdict"] == "unknown"
    assert [each["status"] for each in trace["stages"][:3]] == ["reference", "match", "not_run"]
    assert "the passes that place its buffers" in trace["stages"][2]["reason"]


def test_a_match_bears_out_the_places_for_the_forms_after_it(cli, tmp_path, dumps):
    outlined, first = (dumps[numbers(dumps, each)[0]] for each in (OUTLINED, LOWERED))
    trace = checked(cli, tmp_path / "few.log", planted([outlined, first, first], "op", 2))
    assert [each["status"] for each in trace["stages"]] == ["reference", "match", "differs"]


def test_a_reduced_case_may_go_straight_to_pointers(cli, tmp_path, dumps):
    outlined, first = (dumps[numbers(dumps, each)[0]] for each in (OUTLINED, LOWERED))
    before = "// -----// IR Dump Before the step //----- //\n" + outlined.partition("\n")[2]
    assert (
        checked(cli, tmp_path / "case.log", planted([before, first], "op", 1))["verdict"] == "fail"
    )


@pytest.mark.parametrize("later", [0, 1])
def test_a_late_form_with_an_offset_is_reduced_against_the_one_before(cli, tmp_path, dumps, later):
    start = numbers(dumps, LOWERED)[1] + later
    (log := tmp_path / "model.log").write_text(planted(dumps, "op", start))
    result = cli("reduce", log, "--stage", str(start), "--output", small := tmp_path / "small")
    assert result.exit_code == 0, result.stderr
    assert OUTLINED not in (small / "report.md").read_text()
    (trace,) = json.loads(cli("check", small, "--json").stdout)["traces"]
    *right, wrong = (each["status"] for each in trace["stages"])
    assert (right, wrong) == (["reference", *["match"] * later], "differs")


def test_a_large_dispatch_is_reduced_with_a_form_that_is_quick_to_judge(cli, tmp_path):
    dumps = compiled(kernels.chain(1).replace("4x4", "160x160"))
    start = numbers(dumps, LOWERED)[0]
    (log := tmp_path / "model.log").write_text(planted(dumps, "op", start))
    assert cli("reduce", log, "--stage", str(start), "--output", tmp_path / "small").exit_code == 0
    assert "linalg.matmul" in (tmp_path / "small" / "0-reference.mlir").read_text()


def test_a_form_that_a_whole_module_showed_is_named_by_that_dump(cli, tmp_path, dumps):
    placed = numbers(dumps, "MaterializeInterfacesPass")[0]
    start = next(n for n in range(placed + 1, len(dumps)) if "dispatch_1_" in dumps[n])
    (log := tmp_path / "model.log").write_text(planted(dumps, "op", start))
    assert cli("reduce", log, "--stage", str(start), "--output", tmp_path / "small").exit_code == 0
    report = (tmp_path / "small" / "report.md").read_text()
    assert report.count(f"stage {start} ") == 1
