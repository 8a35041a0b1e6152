"""Faults planted in IREE's log of a whole model."""

import lzma

import pytest

from benchmarks.mutation import logs, models
from kerneldbg import samples
from kerneldbg.session.session import Session


def test_the_sample_blames_the_graph_pass_and_names_the_model():
    with Session() as session:
        (trace,) = session.open(["sample:model-log"])
        bad, report = session.first_bad(trace), session.report(trace)
    assert report[bad].status == "differs"
    assert report.headline.endswith(" FormDispatchRegionsPass in @main")
    # Our own pipeline fuses and reorders the early stages' sums, which is no pass's doing.
    assert not [each for each in report.findings if "changes values" in each]


def test_a_fault_is_planted_from_its_dump_onward():
    dumps = logs.dumps_of(lzma.decompress(samples.locate("model-log").read_bytes()).decode())
    phases = logs.phases_of(dumps)
    assert all(phases[each] for each in logs.PHASES if each != "lowering")
    start = phases["outlined"].start
    mutant = logs.dumps_of(logs.planted(dumps, "constant", start))
    changed = [n for n, each in enumerate(mutant) if each != dumps[n]]
    assert changed[0] == start
    assert changed[-1] in phases["stream.cmd"]


@pytest.mark.slow
@pytest.mark.skipif(not models.can_compile(), reason="it needs iree-compile")
def test_a_fresh_log_passes_and_its_faults_are_blamed_on_their_dumps():
    pytest.importorskip("jax")
    outcomes = list(logs.judge(models.MODELS[0], seed=0, count=3))
    assert [each.surprise for each in outcomes] == [""] * 4, [each.report for each in outcomes]
