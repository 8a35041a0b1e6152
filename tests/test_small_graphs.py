"""Small graphs are evaluated, by content, and the verdict is none the worse."""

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


def test_code_is_known_again_on_other_lines_unless_they_group_it_otherwise():
    def on(*lines):
        return without_lines("".join(f"!DILocation(line: {n}, column: 0)" for n in lines))

    assert on(7, 9, 7) == on(120, 125, 120)
    assert on(7, 9, 7) not in (on(7, 9, 9), on(7, 0, 7))
