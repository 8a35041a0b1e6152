"""What a passing check still has to say: allowed changes, and code that it did not reach."""

import json

from kerneldbg.session import Session

SUM = """A: f32[64, 64]
with stage("sum"):
    C[i:64] = sum(A[i, k] for k in range(64))
with stage("renamed"):
    C[r:64] = sum(A[r, c] for c in range(64))
with stage("backwards"):
    C[i:64] = sum(A[i, 63 - k] for k in range(64))
with stage("still-backwards"):
    C[r:64] = sum(A[r, 63 - c] for c in range(64))
"""
DUMP = """; *** IR Dump After {name} on f ***
define void @f(ptr %out, i32 %n) {{
  %large = icmp ugt i32 %n, 1000
  br i1 %large, label %rare, label %usual
rare:
  store i32 {rare}, ptr %out
  ret void
usual:
  %twice = {usual}
  store i32 %twice, ptr %out
  ret void
}}
"""


def findings(cli, text, *flags):
    result = cli("check", "-", "--json", *flags, input=text)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["traces"][0]["findings"]


def test_a_change_of_rounding_names_the_stage_that_made_it_and_no_other(cli):
    (found,) = [each for each in findings(cli, SUM) if "changes values" in each]
    assert found.startswith("Stage 2 backwards changes values")
    assert "So do" not in found


def test_a_change_of_rounding_is_not_pinned_on_a_stage_while_those_before_it_wait(tmp_path):
    (path := tmp_path / "sum.kd").write_text(SUM)
    with Session() as session:
        (trace,) = session.open([str(path)])
        for stage in (trace.stages[0], trace.stages[3]):
            session.check(trace, stage)
        (found,) = [each for each in session.report(trace).findings if "changes values" in each]
    assert found.startswith("Stage 3 still-backwards, or one before it that has not run,")


def test_no_tolerance_at_all_finds_the_first_stage_that_changes_a_value(cli):
    result = cli("check", "-", "--json", "--ulp", "0", input=SUM)
    assert json.loads(result.stdout)["traces"][0]["first_bad"] == 2


def test_changed_code_that_no_input_reached_is_named_with_its_line(cli):
    steps = [
        ("First", 1, "add i32 %n, %n"),
        ("Second", 1, "shl i32 %n, 1"),
        ("Third", 1, "mul i32 %n, 2"),
        ("Fourth", 7, "mul i32 %n, 2"),
    ]
    log = "".join(DUMP.format(name=name, rare=rare, usual=usual) for name, rare, usual in steps)
    flags = "--arg", "out=out:i32[1]", "--arg", "n=5"
    (found,) = [each for each in findings(cli, log, *flags) if "no input reached" in each]
    assert found.startswith("Stage 1 Second")
    assert "Such code changes in 3 Fourth." in found
    assert f"lines {log.splitlines().index('rare:', 12) + 2}," in found


def test_the_hosts_library_is_no_effect_of_a_stage(cli, tmp_path):
    (source := tmp_path / "f.kd").write_text("x: f32\ny = tanh(x)")
    (tmp_path / "f.ll").write_text(
        "declare float @tanhf(float)\n"
        "define float @f(float %x) {\n  %y = call float @tanhf(float %x)\n  ret float %y\n}\n"
    )
    result = cli("check", source, "--against", tmp_path / "f.ll")
    assert result.exit_code == 0, result.output
    assert "changes values" not in result.stdout
