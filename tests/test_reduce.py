import random
import re
from dataclasses import dataclass

import pytest

from kerneldbg.analyse.reduce.search import shrink_difference
from kerneldbg.check.settings import Settings
from kerneldbg.formats.kd import reader, writer
from kerneldbg.lower.pipeline import PLAIN, Pipeline
from kerneldbg.lower.spell_layouts import SpellLayouts
from kerneldbg.session import Session, reduction
from kerneldbg.trace.stage import Stage
from random_kernels import program_of, random_kernel


def pair(before, after):
    return f'A: f32[90, 80]\nwith stage("a"):\n    {before}\nwith stage("b"):\n    {after}\n'


def reduced(cli, path, input=None):
    result = cli("reduce", path, input=input)
    assert result.exit_code == 0, result.stderr
    programs = [stage.program for stage in reader.parse(result.stdout).stages]
    assert len(result.stdout.splitlines()) < 25
    assert all(each.size <= 1000 for program in programs for each in program.tensors)
    return result.stdout


@pytest.mark.parametrize(("name", "kept"), [("banded-matmul", ".pad("), ("quantise", "0.0146")])
def test_samples(cli, name, kept):
    assert kept in reduced(cli, f"sample:{name}")


@pytest.mark.slow
def test_g2bmm(cli, corpus):
    assert "B.pad(" in reduced(cli, corpus / "einnet/g2bmm")


def test_a_dropped_term_is_the_one_that_stays(cli):
    text = pair(*(f"Y[i:90] = sum(A[i, k] for k in range({n}))" for n in (80, 79)))
    assert re.findall(r"range\(.*?\)", reduced(cli, "-", text)) == [
        "range(78, 80)",
        "range(78, 79)",
    ]


def test_invalid_stage(cli):
    text = pair("Y[i:90, j:80] = A[i, j]", "Y[i:90, j:80] = A[i, j + 1]")
    assert "out of bounds" in cli("check", "-", input=reduced(cli, "-", text)).stdout


def test_refusals(cli, tmp_path):
    path = tmp_path / "small.kd"
    text = pair("Y[i:90] = A[i, 0]", "Y[i:90] = A[i, 1]")
    result = cli("reduce", "-", "--stage", 0, "--output", path, input=text)
    assert (result.exit_code, path.exists()) == (2, False)
    assert "nothing to reduce" in result.stderr
    path.write_text("mine")
    assert cli("reduce", "-", "--output", path, input=text).exit_code == 2
    assert path.read_text() == "mine"


@dataclass(frozen=True)
class Fragile(SpellLayouts):
    def apply(self, program):
        if program.results[0].size > 4:
            raise ValueError("too wide")
        return program


def test_a_failing_pass_shrinks_but_is_not_written_unless_it_replays(monkeypatch):
    trace = reader.parse("A: f32[40]\nY[i:40] = A[i] + 1\n")
    with Session(Settings(pipeline=Pipeline((Fragile(), *PLAIN)))) as session:
        with monkeypatch.context() as patch:
            patch.setattr(reduction._Reducer, "replay", lambda *_: "seen")
            assert reduction.reduce(session, trace).outputs_after == 5
        trace = reader.parse("A: f32[5]\nY[i:5] = A[i]\n")
        with pytest.raises(reduction.KerneldbgError, match="fresh process"):
            reduction.reduce(session, trace)


def test_mutated_kernels_still_differ_at_one_element():
    shrunk = 0
    with Session() as session:
        for seed in range(40):
            text = random_kernel(seed, ("f32", "i32"))
            if not (sites := list(re.finditer(r"min\(|max\(|abs\(", text))):
                continue
            site = random.Random(seed).choice(sites)
            other = {"min(": "max(", "max(": "min(", "abs(": "relu("}[site[0]]
            step = (
                program_of(text),
                program_of(text[: site.start()] + other + text[site.end() :])
                if text.rfind("[", 0, site.start()) < text.rfind("]", 0, site.start())
                else None,
            )
            if not step[1]:
                continue
            trace = reader.parse(writer.write(list(map(Stage.of, "ab", step))))
            result = session.check(trace, trace.stages[1])
            if result.status != "differs":
                continue
            reducer = reduction._Reducer(session, trace, trace.stages[1], result, trace.stages, ())
            *_, small = shrink_difference(reducer._difference(step))
            assert small[0].results[0].size == 1
            trace = reader.parse(reducer.text(small))
            assert session.check(trace, trace.stages[1]).status == "differs", seed
            if (shrunk := shrunk + 1) == 3:
                break
    assert shrunk == 3
