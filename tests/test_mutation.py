"""A seeded slice of the mutation score, and the score's own bookkeeping."""

import pytest
from click.testing import CliRunner

import peers
from benchmarks.mutation import kernel_cases, scoring
from benchmarks.mutation.cases import Case, Files
from benchmarks.mutation.command import mutation

KINDS = {"op", "constant", "predicate", "bound", "index", "start value", "type"}


@pytest.fixture(scope="module")
def cases():
    for name in kernel_cases.TOOLS:
        peers.tool(name)
    return scoring.all_cases()


def surprises(made, seed):
    outcomes = list(scoring.judge(made, seed))
    assert outcomes
    return [f"{each.surprise}: {each.case.name}" for each in outcomes if each.surprise]


@pytest.mark.parametrize(("is_fault", "count"), [(True, 24), (False, 12)])
def test_a_slice_gets_the_right_verdicts(cases, is_fault, count):
    chosen = (e for e in cases if e.is_fault == is_fault and not e.kernel.endswith(".hlo"))
    assert surprises(scoring.sample(chosen, 0, count), 0) == []


@pytest.mark.parametrize(("is_fault", "count"), [(True, 5), (False, 2)])
def test_a_slice_of_hlo_does_too(is_fault, count):
    pytest.importorskip("jax")
    chosen = (each for each in scoring.all_cases(["*.hlo"]) if each.is_fault == is_fault)
    assert surprises(scoring.sample(chosen, 0, count), 0) == []


def test_every_kind_of_fault_is_planted_in_each_language(cases):
    for suffix in kernel_cases.LANGUAGES:
        faults = (each for each in cases if ":" in each.change and each.kernel.endswith(suffix))
        assert {each.change.split(" ", 1)[1].partition(":")[0] for each in faults} == KINDS


def test_each_label_names_one_mutant(cases):
    names = [each.name for each in cases if each.is_fault]
    assert len(names) == len(set(names))
    labelled = {f"{kernel} {c}" for kernel, changes in scoring.EQUIVALENT.items() for c in changes}
    assert labelled <= set(names)


@pytest.mark.slow
def test_every_pipeline_applies_to_some_kernel(cases):
    for change in {each.change for each in cases if not each.is_fault}:
        assert any(each.make() for each in cases if each.change == change), change


def test_wrong_verdicts_are_counted_and_kept(cases, monkeypatch, tmp_path):
    def planted(change, is_fault, name):
        texts = (f"X: i32[4]\nY[i:4] = X[i] {each} 1\n" for each in ("+", name))
        files = Files(".kd", tuple(texts))
        return Case("k", change, is_fault, lambda: files)

    source = [
        planted("found", True, "-"),
        planted("missed", True, "+"),
        planted("labelled", True, "+"),
        planted("sound", False, "+"),
        planted("blamed", False, "-"),
    ]
    monkeypatch.setattr(scoring, "SOURCES", [lambda _: source])
    monkeypatch.setattr(scoring, "EQUIVALENT", {"k": {"labelled": "It is the same text."}})
    result = CliRunner().invoke(mutation, ["--output", str(tmp_path)])
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "survivor (pass): k missed",
        "false alarm (fail): k blamed",
        "faults found  1 of 2 (50.0%); 1 equivalent mutants left out",
        "false alarms  1 of 2 (50.0%); 0 correct transformations undecided",
    ]
    kept = sorted(each.name for each in tmp_path.glob("*.b.kd"))
    assert kept == ["false_alarm_k_blamed.b.kd", "survivor_k_missed.b.kd"]
