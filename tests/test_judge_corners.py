"""The judge where code is undefined, foreign or out of time."""

import contextlib

import numpy as np
import pytest

from kerneldbg.analyse.diagnosis import fitting
from kerneldbg.check import definedness
from kerneldbg.check.request import Request
from kerneldbg.check.settings import Settings
from kerneldbg.errors import TooSlowError
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.native.runner import Resources
from kerneldbg.session.comparing import against
from kerneldbg.session.explaining import explain
from kerneldbg.session.reduction import reduce
from kerneldbg.session.session import Session

DOUBLE = "x: f32[2]\ny[i:2] = 2 * x[i]"
TRIPLE = """define void @f(ptr %in, ptr %out) {
  %x = load <2 x float>, ptr %in, align 4
  %y = fmul <2 x float> %x, <float 3.0, float 3.0>
  store <2 x float> %y, ptr %out, align 4
  ret void
}"""
WHOLE = """define float @f(float %x) {
  %integer = call i32 @llvm.fptosi.sat.i32.f32(float %x)
  %whole = sitofp i32 %integer to float
  %same = fcmp oeq float %whole, %x
  call void @llvm.assume(i1 %same)
  %y = fadd float RESULT, 1.0
  ret float %y
}"""


@pytest.fixture
def paired(tmp_path):
    with contextlib.ExitStack() as stack:

        def pair(before, after, **settings):
            session = stack.enter_context(contextlib.closing(Session(Settings(**settings))))
            (tmp_path / "before").write_text(before)
            with (tmp_path / "after").open("wb") as file:
                file.write(after.encode()) if isinstance(after, str) else np.save(file, after)
            befores = session.open([str(tmp_path / "before")])
            (trace,) = against(session, befores, str(tmp_path / "after"))
            return session, trace

        yield pair


@pytest.mark.parametrize("after", [TRIPLE, np.float32([3, 15])], ids=["llvm", "array"])
def test_any_element_of_a_foreign_stage_is_explained(paired, after):
    session, trace = paired(DOUBLE, after, inputs={"x": np.float32([1, 5])})
    found = [explain(session, trace, at=[i]) for i in range(2)]
    assert [(each.before.value, each.after.value) for each in found] == [(2, 3), (10, 15)]


def test_an_undefined_element_counts_as_wrong(paired):
    wraps = "define i32 @f(i32 %x) {\n  %r = add i32 %x, 1\n  ret i32 %r\n}"
    session, trace = paired(wraps, wraps.replace("add", "add nuw"))
    result = session.result(trace, trace.stages[1])
    assert "by chance" in result.reason
    assert result.mismatches == 1


def test_inputs_on_which_nothing_is_defined_are_no_match(paired, monkeypatch):
    monkeypatch.setattr(definedness, "WATCHED_SECONDS", -1)
    session, trace = paired(WHOLE.replace("RESULT", "%x"), WHOLE.replace("RESULT", "%whole"))
    before, after = trace.stages[:2]
    _, outcomes = session.checker.judge(trace, before).judge(after, after.build(), Request())
    assert all(each.result.checked for each in outcomes)


def test_your_inputs_are_not_passed_over_when_the_reference_is_long(paired, monkeypatch):
    monkeypatch.setattr(definedness, "WATCHED_SECONDS", -1)
    texts = WHOLE.replace("RESULT", "%x"), WHOLE.replace("RESULT", "%whole")
    session, trace = paired(*texts, inputs={"x": np.array(0.5, np.float32)})
    result = session.checker.check(trace, trace.stages[1])
    assert result.status == "not_run"
    assert "undefined on your inputs" in result.reason


def test_undefined_elements_hide_no_wrong_one_in_a_large_output(paired):
    size = 600_000
    x = np.ones(size, np.float32)
    y = 2 * x
    y[:1000], y[345_678] = 1e9, 3
    session, trace = paired(
        DOUBLE.replace("[2]", f"[{size}]").replace(":2", f":{size}"), y, inputs={"x": x}
    )
    inputs = next(session.checker.judge(trace, trace.stages[0]).inputs.sets())
    inputs.undefined = {"y": np.arange(size) < 1000}
    assert session.checker.check(trace, trace.stages[1]).witness.index == (345_678,)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y[i:8] = f8E5M2(x[i])", "y[i:8] = f8E5M2(f16(x[i]))"),
        ("y = sort(x)", "y[i:8] = x[i]"),
        ("y = partition(x, 3)", "y = sort(x)"),
    ],
)
def test_every_evaluator_of_a_check_has_its_time_limit(paired, monkeypatch, before, after):
    limits, at = set(), Evaluator.at
    monkeypatch.setattr(Evaluator, "at", lambda e, *args: limits.add(e._timeout) or at(e, *args))
    session, trace = paired(
        f"x: f32[8]\n{before}", f"x: f32[8]\n{after}", resources=Resources(timeout=77)
    )
    session.checker.check(trace, trace.stages[1])
    assert limits == {77}


def test_a_diagnosis_out_of_time_keeps_the_verdict(paired, monkeypatch):
    def too_slow(*_):
        raise TooSlowError("timed out")

    monkeypatch.setattr(fitting, "sort_findings", too_slow)
    session, trace = paired("x: f32[8]\ny = sort(x)", "x: f32[8]\ny[i:8] = x[i]")
    assert session.checker.check(trace, trace.stages[1]).status == "differs"


def test_reducing_keeps_to_the_time_limit(paired, monkeypatch):
    session, trace = paired(DOUBLE, DOUBLE.replace("2 *", "3 *"), resources=Resources(timeout=77))
    assert session.result(trace, trace.stages[1]).fails
    limits, at = set(), Evaluator.at
    monkeypatch.setattr(Evaluator, "at", lambda e, *args: limits.add(e._timeout) or at(e, *args))
    assert reduce(session, trace).outputs_after == 1
    assert limits == {77}
