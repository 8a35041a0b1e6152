"""XLA's dump folders, whole and untidy, and other folders of numbered graphs."""

import gzip
import json
import os
import re
from pathlib import Path

import pytest

from kerneldbg.compilers.xla.names import dumped

ROOT = Path(__file__).parents[1]
EVERY_PASS = "--xla_dump_hlo_pass_re=.*"
FIRST, LAST = "before_optimizations", "cpu_after_optimizations"
START = "0000.simplify.after_pipeline-start.before_cse"
FOLD, DCE = "0001.simplify.after_fold.before_sink", "0002.cleanup.after_dce.before_pipeline-end"
RIGHT, ALSO_RIGHT, WRONG = "add(a, b)", "add(b, a)", "subtract(a, b)"
SOURCE = """func.func @main(%x: tensor<4xi32>, {}%y: tensor<4xi32>) -> tensor<4xi32> {{
  %0 = stablehlo.add %x, %y : tensor<4xi32>
  return %0 : tensor<4xi32>
}}
"""


def hlo(root, size=4, extra=""):
    return (
        f"HloModule m\n\nENTRY main {{\n  a = s32[{size}] parameter(0)\n"
        f"  b = s32[{size}] parameter(1)\n{extra}  ROOT c = s32[{size}] {root}\n}}\n"
    )


def write(folder, roots, prefix="module_0000.jit_f", passes=".*", age=0, **shape):
    """One run's files. `passes` is the pattern that it records, if it records its flags."""
    texts = {f"{name}.txt": hlo(root, **shape) for name, root in roots.items()}
    if passes is not None:
        texts["debug_options"] = 'xla_dump_to: "d"\n' + (
            f'xla_dump_hlo_pass_re: "{passes}"\n' * bool(passes)
        )
    for name, text in texts.items():
        (path := folder / f"{prefix}.{name}").write_text(text)
        os.utime(path, (1e9 - age, 1e9 - age))
    return folder


def whole(wrong_from=None):
    names = [FIRST, START, FOLD, DCE, LAST]
    first = names.index(wrong_from) if wrong_from else len(names)
    return {
        name: WRONG if n >= first else ALSO_RIGHT if n > 1 else RIGHT
        for n, name in enumerate(names)
    }


@pytest.fixture
def check(cli, tmp_path):
    def traces(*options):
        return json.loads(cli("check", tmp_path, "--json", *options).stdout)["traces"]

    return traces


def blamed(trace):
    return trace["stages"][trace["first_bad"]]["name"]


def says(trace, words):
    return any(words in each for each in trace["findings"])


@pytest.mark.parametrize(
    ("name", "prefix", "title"),
    [
        (f"module_0001.Graph.1234.{DCE}.txt.gz", "module_0001.Graph.1234", "dce"),
        (
            "module_0001.f.1234.0021.after_layout.after_cse.before_dce.txt",
            "module_0001.f.1234",
            "cse",
        ),
        ("module_0001.f.0024.copy-insertion.after_adding.txt", "module_0001.f", "copy-insertion"),
        (f"17985977.module_0001.{FIRST}.txt", "module_0001", FIRST),
        (
            "module_0001.f.sm_9.0a_gpu_after_optimizations.txt",
            "module_0001.f",
            "sm_9.0a_gpu_after_optimizations",
        ),
    ],
)
def test_names(name, prefix, title):
    found = dumped(Path(name))
    assert (found.prefix, found.title) == (prefix, title)
    assert not dumped(Path(f"{prefix}.{LAST}-buffer-assignment.txt"))


def test_stages_are_named_and_grouped(cli, check, tmp_path):
    write(tmp_path, whole(DCE))
    (tmp_path / f"module_0000.jit_f.{LAST}-live-range.txt").write_text("HloLiveRange (max 3):")
    packed = tmp_path / f"module_0000.jit_f.{DCE}.txt"
    Path(f"{packed}.gz").write_bytes(gzip.compress(packed.read_bytes().replace(b"\n", b"\r\n")))
    packed.unlink()
    (trace,) = check()
    assert (trace["name"], blamed(trace), trace["suspects"]) == ("jit_f", "dce", [3])
    assert trace["stages"][3]["file"] == f"{packed.name}.gz"
    listed = [line.split()[:2] for line in cli("show", tmp_path, "--list").stdout.splitlines()]
    assert listed[1:6] == [
        ["simplify"],
        ["1", "pipeline"],
        ["2", "fold"],
        ["cleanup"],
        ["3", "dce"],
    ]


def write_modules(folder):
    write(folder, whole(), "module_0000.small")
    write(folder, whole(), "module_0001.large", extra="  unused = s32[4] negate(a)\n")
    write(folder, whole(DCE), "module_0002.wrong")


def test_failing_and_large_modules_come_first(cli, tmp_path):
    write_modules(tmp_path)
    report = cli("check", tmp_path).stdout
    assert re.findall(r"^[✓✗] (\w+):", report, re.M) == ["wrong", "large", "small"]
    assert report.endswith("3 modules: 2 pass, 1 fail\n")


def test_the_one_failing_module_needs_no_name(cli, tmp_path):
    (dump := tmp_path / "dump").mkdir()
    write_modules(dump)
    assert cli("explain", dump).stdout == cli("explain", dump, "--trace", "wrong").stdout != ""
    assert cli("reduce", dump, "--output", tmp_path / "case").exit_code == 0
    assert re.search(r"reduced from +wrong\n", (tmp_path / "case/report.md").read_text())
    write(dump, whole(DCE), "module_0003.worse")
    refusal = cli("reduce", dump, "--output", tmp_path / "other").stderr
    assert re.search("--trace picks one of wrong, worse, ", refusal)


def test_the_app_puts_the_failing_module_first_and_heads_each_pipeline(cli, tmp_path):
    write_modules(tmp_path)
    screen = cli(tmp_path, "--headless").stdout
    assert re.search(r"wrong .*first wrong stage: 3 dce", screen)
    assert re.search(r"▾✓ simplify .*\n.* 2 fold .*\n. ▾✗ cleanup .*\n.›  ✗ 3 dce", screen), screen
    assert re.search(
        r"›  ✓ 2 fold", cli(tmp_path, "--headless", "--keys", "shift+tab,shift+tab,up,up").stdout
    )
    listed = cli(tmp_path, "--headless", "--keys", "s").stdout
    assert re.findall(r"[✓✗] (wrong|large|small)  ", listed) == ["wrong", "large", "small"]


def test_with_two_ends_the_verdict_names_the_flag(cli, tmp_path):
    write(tmp_path, {FIRST: RIGHT, LAST: WRONG}, passes="")
    assert EVERY_PASS in cli("check", tmp_path).stdout.splitlines()[0]


@pytest.mark.parametrize("recorded", [True, False])
def test_a_pass_is_blamed_only_if_no_other_ran_unseen(check, tmp_path, recorded):
    before, after = "0000.p.after_fold.before_dce", "0001.p.after_dce.before_cse"
    passes = "dce" if recorded else None
    write(tmp_path, {FIRST: RIGHT, before: WRONG, after: WRONG, LAST: WRONG}, passes=passes)
    (trace,) = check()
    assert blamed(trace) == "passes up to fold"
    assert says(trace, "Suspects: any pass between")
    write(tmp_path, {before: ALSO_RIGHT}, passes=passes)
    assert blamed(*check()) == "dce"


def test_a_gap_in_the_numbering_spreads_the_blame(check, tmp_path):
    write(tmp_path, {name: root for name, root in whole(FOLD).items() if name != FOLD})
    (trace,) = check()
    assert blamed(trace) == "passes up to dce"
    assert says(trace, "lacks 1 file, from 0001")


@pytest.mark.parametrize(("wrong_from", "verdict"), [(None, "unknown"), (DCE, "fail")])
def test_a_broken_file_is_its_stages_status(check, tmp_path, wrong_from, verdict):
    write(tmp_path, whole(wrong_from) | {FOLD: "add(a, b]"})
    (trace,) = check()
    broken = trace["stages"][2]
    assert (trace["verdict"], broken["status"], trace["unchecked"]) == (verdict, "not_run", [])
    assert "line 6" in broken["reason"]
    assert trace["suspects"] == ([2, 3] if wrong_from else [])


def test_a_dump_that_stops_early_does_not_pass(check, tmp_path):
    write(tmp_path, {FIRST: RIGHT, START: RIGHT})
    (trace,) = check()
    assert trace["verdict"] == "unknown"
    assert says(trace, "before the optimised HLO")


@pytest.mark.parametrize(
    ("age", "passes", "verdict"), [(5, ".*", "pass"), (0, ".*", "unknown"), (0, "", "pass")]
)
def test_an_earlier_runs_files_raise_no_alarm(check, tmp_path, age, passes, verdict):
    write(tmp_path, {"0001.simplify.after_cse.before_fold": WRONG}, age=age)
    write(tmp_path, whole() if passes else {FIRST: RIGHT, LAST: RIGHT}, passes=passes)
    (trace,) = check()
    assert trace["verdict"] == verdict
    assert says(trace, "two runs")


def test_a_lone_wrong_file_is_suspected_of_being_stale(check, tmp_path):
    write(tmp_path, whole() | {FOLD: WRONG})
    (trace,) = check()
    assert blamed(trace) == "fold"
    assert says(trace, "two runs")


def test_a_source_goes_before_a_dump(check, tmp_path, tmp_path_factory):
    write(tmp_path, whole(FIRST))
    (source := tmp_path_factory.mktemp("source") / "f.mlir").write_text(SOURCE.format(""))
    assert blamed(*check("--source", source)) == FIRST


def test_a_slow_copy_is_not_taken_for_two_runs(check, tmp_path):
    write(tmp_path, whole(DCE))
    for age, path in enumerate(sorted(tmp_path.iterdir(), reverse=True)):
        os.utime(path, (1e9 - age, 1e9 - age))
    (trace,) = check()
    assert blamed(trace) == "dce"


def test_a_file_of_another_shape_blames_no_pass(check, tmp_path):
    write(write(tmp_path, whole()), {FOLD: RIGHT}, size=5)
    (trace,) = check()
    assert (trace["verdict"], trace["stages"][-1]["status"]) == ("unknown", "match")
    assert says(trace, "two runs")


def test_runs_with_timestamps_are_traces_of_their_own(check, tmp_path):
    write(tmp_path, whole(DCE), "100.module_0000.jit_f", passes=None)
    write(tmp_path, whole(), "200.module_0000.jit_f", passes=None)
    verdicts = {each["name"]: each["verdict"] for each in check()}
    assert verdicts == {"100.module_0000.jit_f": "fail", "200.module_0000.jit_f": "pass"}


@pytest.mark.parametrize(("wrong_from", "verdict"), [(None, "pass"), (FIRST, "fail")])
def test_an_unused_parameter_may_be_dropped(check, tmp_path, wrong_from, verdict):
    (inner := tmp_path / "module_0000.jit_f").mkdir()
    (inner / "module.mlir").write_text(SOURCE.format("%unused: tensor<4xi32>, "))
    write(tmp_path, whole(wrong_from))
    (trace,) = check()
    assert (trace["verdict"], trace["stages"][0]["file"]) == (verdict, "module.mlir")


def test_parameters_pair_by_position(check, tmp_path):
    write(tmp_path, whole(FIRST))
    swapped = hlo(WRONG).replace("(0)", "(2)").replace("(1)", "(0)").replace("(2)", "(1)")
    (tmp_path / f"module_0000.jit_f.{DCE}.txt").write_text(swapped)
    assert blamed(*check()) == "dce"


def test_a_gpus_dump_is_checked_as_far_as_its_hlo(check, tmp_path):
    write(tmp_path, {FIRST: RIGHT, "sm_8.0_gpu_after_optimizations": ALSO_RIGHT}, passes="")
    (tmp_path / "module_0000.jit_f.ir-no-opt.ll").write_text('target triple = "nvptx64"\n')
    (trace,) = check()
    assert (trace["verdict"], len(trace["stages"])) == ("pass", 2)
    assert says(trace, "kernels of a GPU")


def test_protobufs_are_refused_with_the_flag(cli, tmp_path):
    (path := tmp_path / f"module_0000.jit_f.{FIRST}.hlo.pb").write_bytes(b"\n\x05jit_f\x12")
    for result in (cli("check", tmp_path), cli("check", path)):
        assert result.exit_code == 2
        assert "--xla_dump_hlo_as_text" in result.stderr


def test_one_file_opens_alone_and_points_to_its_folder(cli, tmp_path):
    result = cli("check", write(tmp_path, whole(DCE)) / f"module_0000.jit_f.{FIRST}.txt")
    assert result.exit_code == 0
    assert "Name its folder" in result.stdout


def test_numbered_graphs_are_one_trace_in_natural_order(check, tmp_path):
    (tmp_path / "r18_step1.mlir").write_text(SOURCE.format(""))
    for number, root in ((2, "add(a, b]"), (9, ALSO_RIGHT), (10, WRONG)):
        (tmp_path / f"r18_step{number}.hlo").write_text(hlo(root))
    (trace,) = check()
    assert [each["status"] for each in trace["stages"]] == [
        "reference",
        "not_run",
        "match",
        "differs",
    ]
    assert (trace["name"], trace["stages"][3]["file"]) == ("r18_step", "r18_step10.hlo")


def test_other_graphs_stay_apart(cli, tmp_path):
    sizes = {"add_4": 4, "add_8": 8, "conv1d": 4, "conv2d": 4, "s32_add": 4, "s32_sub": 4}
    for name, size in sizes.items():
        (tmp_path / f"{name}.hlo").write_text(hlo(RIGHT, size))
    assert f"picks one of {', '.join(sizes)}\n" in cli("show", tmp_path).stderr


def test_the_sample_names_no_folder():
    for path in (ROOT / "samples/xla_dump").rglob("*.*"):
        assert path.is_dir() or not re.search(r'"/\w', path.read_text()), path


SCATTER_SOURCE = """func.func @main(%x: tensor<4xi32>, %u: tensor<2xi32>) -> tensor<4xi32> {
  %at = stablehlo.constant dense<START> : tensor<1xi32>
  %0 = "stablehlo.scatter"(%x, %at, %u) <{scatter_dimension_numbers = #stablehlo.scatter<
      update_window_dims = [0], scatter_dims_to_operand_dims = [0]>}> ({
  ^bb0(%old: tensor<i32>, %new: tensor<i32>):
    stablehlo.return %new : tensor<i32>
  }) : (tensor<4xi32>, tensor<1xi32>, tensor<2xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}
"""
SCATTER_HLO = """HloModule m

overwrite {
  old = s32[] parameter(0)
  ROOT new = s32[] parameter(1)
}

ENTRY main {
  x = s32[4] parameter(0)
  u = s32[2] parameter(1)
  at = s32[1] constant({3})
  ROOT s = s32[4] scatter(x, at, u), update_window_dims={0}, inserted_window_dims={},
    scatter_dims_to_operand_dims={0}, index_vector_dim=0, to_apply=overwrite
}
"""


@pytest.mark.parametrize(("start", "verdict"), [(3, "pass"), (2, "fail")])
def test_the_source_drops_a_slice_that_is_partly_outside_as_xla_does(cli, tmp_path, start, verdict):
    (source := tmp_path / "module_0000.jit_f").mkdir()
    (source / "module.mlir").write_text(SCATTER_SOURCE.replace("START", str(start)))
    for name in (FIRST, LAST):
        (tmp_path / f"module_0000.jit_f.{name}.txt").write_text(SCATTER_HLO)
    (trace,) = json.loads(cli("check", tmp_path, "--json").stdout)["traces"]
    assert trace["verdict"] == verdict
