"""A pass means that a comparison spans every step."""

import json
import re

import pytest

from test_app import opened
from test_pass_logs import column, dump, function, module

SUM, COMMUTED = (function(op=f"arith.addi %arg{n}, %arg{1 - n}") for n in (0, 1))
OPAQUE, OTHER = function(op="my.op %arg0"), function(op="my.other %arg0")
WIDE, WIDE_COMMUTED = (each.replace("i32", "i64") for each in (SUM, COMMUTED))
CALLER = function(op="func.call @g(%arg0, %arg1)").replace(
    "@g(%arg0, %arg1) : i32", "@g(%arg0, %arg1) : (i32, i32) -> i32"
)
LLVM = "define i32 @f(i32 %a, i32 %b) {{\n  %c = add i32 {}\n  ret i32 %c\n}}\n"


def callee(text, visibility="private "):
    return text.replace("@f", f"{visibility}@g")


@pytest.fixture
def log(tmp_path):
    def log(*texts):
        path = tmp_path / "passes.log"
        path.write_text("".join(dump(f"P{n}", text) for n, text in enumerate(texts)))
        return path

    return log


def checked(cli, *args):
    (trace,) = json.loads(cli("check", *args, "--json").stdout)["traces"]
    return trace


CASES = {
    "a stage between two that ran": ([SUM, OPAQUE, COMMUTED], []),
    "the last stages do not run": ([SUM, COMMUTED, OPAQUE, OTHER], [2, 3]),
    "the first stages do not run": ([OPAQUE, OTHER, SUM, COMMUTED], [1, 2]),
    "a new interface": ([SUM, COMMUTED, OPAQUE, WIDE, WIDE_COMMUTED], [2, 3]),
    "a function from nowhere": ([module(SUM), module(COMMUTED, callee(SUM, ""))], [1]),
    "a function that is dead": ([module(SUM), module(COMMUTED, callee(OPAQUE))], []),
    "an outlined function": ([module(SUM), module(CALLER, callee(SUM))], []),
    "a callee that is shown late": ([CALLER, module(CALLER, callee(SUM)), module(SUM)], []),
    "a caller that changed meanwhile": (
        [CALLER, module(CALLER.replace("%arg0, %arg1", "%arg1, %arg0"), callee(SUM)), module(SUM)],
        [],
    ),
    "a callee that is inlined": (
        [module(CALLER, callee(SUM)), callee(OPAQUE), module(COMMUTED)],
        [],
    ),
    "a callee that changes after its caller ran": (
        [module(SUM), module(CALLER, callee(SUM)), callee(OPAQUE)],
        [2],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_steps_that_no_comparison_spans(cli, log, case):
    texts, unchecked = CASES[case]
    trace = checked(cli, log(*texts))
    assert (trace["unchecked"], trace["verdict"]) == (unchecked, "unknown" if unchecked else "pass")


def test_the_report_marks_a_gap_and_the_source_closes_it(cli, log, tmp_path):
    path = log(OPAQUE, SUM, COMMUTED)
    result = cli("check", path)
    assert result.exit_code == 3
    assert "○   1 P1" in result.stdout
    (finding,) = (line for line in result.stdout.splitlines() if "Unchecked: 1 step" in line)
    assert "--source" in finding
    (source := tmp_path / "f.mlir").write_text(SUM)
    result = cli("check", path, "--source", source)
    assert result.exit_code == 0
    assert result.stdout.splitlines()[-1].startswith("  Covered: 2 steps, up to stage 3 P2.")


async def test_the_app_marks_an_unchecked_step(tmp_path, log):
    text = log(SUM, WIDE, WIDE_COMMUTED).read_text()
    async with opened(tmp_path, text) as (_, press, _):
        assert "Unchecked" not in await press("p")
        screen = await press("r")
    assert re.search(r"● *0 P0.*○ *1 P1.*✓ *2 P2", screen, re.S), screen
    assert "Unchecked: 1 step of @f" in screen


def test_machine_code_is_assembly_and_never_a_match(cli, tmp_path):
    (path := tmp_path / "clang.log").write_text(
        f"*** IR Dump After A on f ***\n{LLVM.format('%a, %b')}"
        f"*** IR Dump After B on f ***\n{LLVM.format('%b, %a')}"
        "*** IR Dump After Selection (isel) on f ***\n# Machine code for function f: IsSSA\n"
        "*** IR Dump After Sinking (sink) on f omitted because no change ***\n"
    )
    trace = checked(cli, path)
    assert column(trace, "level") == ["llvm", "llvm", "asm", "asm"]
    assert column(trace, "status") == ["reference", "match", "not_run", "not_run"]
    assert trace["verdict"] == "pass"
    assert "assembly" in trace["findings"][-1]


def test_a_fault_that_hides_behind_a_new_shape_does_not_pass(cli, corpus):
    trace = checked(cli, corpus / "mlir" / "shape_change.log")
    assert (trace["verdict"], trace["unchecked"]) == ("unknown", [1])
