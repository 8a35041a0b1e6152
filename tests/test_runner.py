"""Whatever native code does is that stage's status, and the next stage runs."""

import threading
from dataclasses import replace

import pytest

from kerneldbg.check.settings import Settings
from kerneldbg.errors import CancelledError
from kerneldbg.formats.kd.reader import parse
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.runner import Resources
from kerneldbg.session.checker import Checker
from kerneldbg.trace.stage import Stage

ENTER = "br label %entry\nentry:"
HANG = "br label %spin\nspin:\nstore volatile float 0.0, ptr %C\nbr label %spin\nnever:"


def poke(buffer, offset):
    return f"%p = getelementptr float, ptr %{buffer}, i64 {offset}\nstore float 1.0, ptr %p"


@pytest.fixture(scope="module")
def checker():
    checker = Checker(Settings())
    yield checker
    checker.runner.close()


def check(checker, prologue=""):
    """Checks a copy kernel whose LLVM function starts with `prologue`."""
    trace = parse("A: f32[301]\nC[i:301] = A[i]")
    kernel = trace.stages[0]
    module = legalise(kernel.program)
    module = replace(module, text=module.text.replace("entry:", f"start:\n{prologue}\n{ENTER}"))
    return checker.check(trace, trace.add(Stage.of("edited", module, source=kernel), kernel))


@pytest.mark.parametrize(
    ("prologue", "status", "reason"),
    [
        (poke("C", 5000), "crashed", "SIGSEGV"),
        (poke("A", 0), "crashed", "SIGSEGV"),
        (poke("C", 301), "crashed", "past the end of C"),
        (poke("C", -1), "crashed", "before the start of C"),
        ("call void @llvm.trap()", "crashed", "trap"),
        ("%x = fadd i32 1, 1", "invalid", "LLVM rejects line 3"),
        ("%x = add i32 %y, 1\n%y = add i32 1, 1", "invalid", "does not dominate"),
    ],
)
def test_a_fault_is_a_status(checker, prologue, status, reason):
    result = check(checker, prologue)
    assert result.status == status
    assert reason in result.reason
    assert check(checker).status == "match"


def test_a_hang_times_out(checker, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checker.runner, "resources", Resources(timeout=0.5))
        result = check(checker, HANG)
    assert result.status == "crashed"
    assert "timed out" in result.reason
    assert check(checker).status == "match"


def test_a_cancel_stops_the_worker(checker):
    worker = checker.runner.start()
    threading.Timer(0.3, checker.runner.cancel.set).start()
    with pytest.raises(CancelledError):
        check(checker, HANG)
    checker.runner.cancel.clear()
    assert not worker.alive
    assert check(checker).status == "match"


def test_tensors_over_the_memory_limit_are_not_run(checker, monkeypatch):
    monkeypatch.setattr(checker.runner, "resources", Resources(memory=1000))
    result = check(checker)
    assert result.status == "not_run"
    assert "--max-memory" in result.reason
