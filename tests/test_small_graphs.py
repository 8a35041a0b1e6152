"""Small graphs are evaluated, by content and on every core, and the verdict is none the worse."""

import json
import subprocess
import sys

import pytest

from kerneldbg.check.recalling import Recalling
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.native.protocol import without_lines
from kerneldbg.native.runner import Runner
from kerneldbg.session import Session

GRAPH = """HloModule m
ENTRY main {{
  a = s32[4] parameter(0)
  b = s32[4] parameter(1)
  table = s32[4] constant({{1, 2, 3, {last}}})
  zero = s32[4] constant({{0, 0, 0, 0}})
  {name} = s32[4] {first}
  scaled = s32[4] multiply({name}, table)
  ROOT result = s32[4] xor(scaled, a)
}}
"""
# The first stage of the parent's share waits, so that a fork takes all the rest.
SHARING = """
import multiprocessing, sys
from kerneldbg.check.settings import Settings
from kerneldbg.native.runner import Resources
from kerneldbg.session import Session
from kerneldbg.session.forks import check_together

[trace] = Session().open(sys.argv[1:])
wait = lambda *_: [each.join() for each in multiprocessing.active_children()]
results = check_together([trace], Settings(resources=Resources(2)), wait)
print(sorted(trace.position(each) for each in trace.stages[1:] if each not in results))
"""


def graph(first="subtract(a, b)", name="c", last=4):
    return GRAPH.format(first=first, name=name, last=last)


def statuses(folder, *texts):
    for number, text in enumerate(texts):
        (folder / f"{number}.hlo").write_text(text)
    with Session() as session:
        [trace] = session.open([str(folder)])
        report = session.check_all(trace)
        return [report[each].status for each in trace.stages]


def padded(count):
    """The same values by a longer way."""
    links = "".join(f"\n  c{n + 1} = s32[4] add(c{n}, zero)" for n in range(count))
    text = graph(f"subtract(a, b){links}", "c0")
    return text.replace("multiply(c0,", f"multiply(c{count},")


def test_a_step_evaluates_only_what_it_changed(tmp_path, monkeypatch):
    evaluated, whole = [], Evaluator._whole
    monkeypatch.setattr(Runner, "run", lambda *_, **__: pytest.fail("it was compiled"))

    def counted(evaluator, tensor):
        # The run in f64, which gives the error, has another arithmetic and shares nothing.
        if isinstance(evaluator, Recalling):
            evaluated.append(tensor.name)
        return whole(evaluator, tensor)

    monkeypatch.setattr(Evaluator, "_whole", counted)
    changed = padded(1).replace("scaled", "later")
    assert statuses(tmp_path, graph(), changed) == ["reference", "match"]
    assert "c1" in evaluated
    assert len({"scaled", "later"}.intersection(evaluated)) == 1


@pytest.mark.parametrize("wrong", [graph("subtract(b, a)"), graph(last=5)], ids=["order", "table"])
def test_a_tensor_is_not_recalled_for_other_operands(tmp_path, wrong):
    assert statuses(tmp_path, graph(), padded(1), wrong) == ["reference", "match", "differs"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_the_report_does_not_depend_on_the_number_of_processes(tmp_path):
    for number in range(14):
        (tmp_path / f"{number}.hlo").write_text(graph(last=5) if number == 11 else padded(number))

    def output(*words):
        return subprocess.run([sys.executable, *words, tmp_path], capture_output=True).stdout

    assert json.loads(output("-c", SHARING)) == [11]
    alone, shared = (output("-m", "kerneldbg", "check", "--json", f"--threads={n}") for n in (1, 2))
    assert json.loads(shared)["traces"][0]["first_bad"] == 11
    assert untimed(shared) == untimed(alone)


SHARING_A_LOG = """
import sys
from kerneldbg.cli.main import main
from kerneldbg.session import forks, session

def check_together(*arguments):
    results = forks.check_together(*arguments)
    print(len(results), file=sys.stderr)
    return results

forks.FORMS_A_STAGE, session.check_together = 1, check_together
main()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_the_report_on_a_log_does_not_depend_on_the_number_of_processes():
    command = [sys.executable, "-c", SHARING_A_LOG, "check", "sample:pass-log", "--json"]
    alone, shared = (
        subprocess.run([*command, f"--threads={n}"], capture_output=True) for n in (1, 2)
    )
    assert int(alone.stderr.split()[-1]) == 0 < int(shared.stderr.split()[-1])
    assert json.loads(shared.stdout)["traces"][0]["first_bad"] == 75
    assert untimed(shared.stdout) == untimed(alone.stdout)


def test_code_is_known_again_on_other_lines_unless_they_group_it_otherwise():
    def on(*lines):
        return without_lines("".join(f"!DILocation(line: {n}, column: 0)" for n in lines))

    assert on(7, 9, 7) == on(120, 125, 120)
    assert on(7, 9, 7) not in (on(7, 9, 9), on(7, 0, 7))


def untimed(report):
    return json.loads(report, object_hook=lambda each: each | {"seconds": 0, "gflops": 0})
