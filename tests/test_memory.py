"""What is kept while a long log or a large model is checked does not grow with it."""

import resource

import pytest

from kerneldbg.caches import remembering
from kerneldbg.check.inputs import edges
from kerneldbg.errors import InvalidError
from kerneldbg.ir.numbers import FORMATS
from kerneldbg.ir.program import Input, axes_of
from kerneldbg.native.runner import Runner
from kerneldbg.session import Session, evidence


@pytest.mark.parametrize(
    ("sizes", "computed"),
    [([3, 4, 3, 4], [3, 4]), ([4, 5, 3, 4], [4, 5, 3, 4]), ([99, 2, 99, 98, 99], [99, 2, 98, 99])],
)
def test_a_cache_keeps_what_fits_and_one_thing_of_any_size(sizes, computed):
    calls = []
    cached = remembering(lambda size: calls.append(size) or size, int, 10)
    assert [*map(cached, sizes)] == sizes
    assert calls == computed


def test_a_kept_error_holds_no_frames():
    try:
        raise InvalidError("wrong", (3,)) from ValueError()
    except InvalidError as error:
        kept = error.detached()
    assert (type(kept), str(kept), kept.lines) == (InvalidError, "wrong", (3,))
    assert kept.__traceback__ is kept.__cause__ is None


def test_the_edge_inputs_of_a_model_grow_with_its_inputs_and_not_their_square():
    tensors = [Input(f"w{n}", FORMATS["f8E5M2"], axes_of([16, 16])) for n in range(40)]
    probes = list(edges.edge_inputs(tensors, [], None, [], 0, {}))
    assert {each.probe.name for each in probes} == {each.name for each in tensors}
    assert len({array.key for each in probes for array in each.arrays.values()}) <= 3 * 40


def test_a_runner_lifts_a_low_limit_on_open_files():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
    try:
        Runner()
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 256
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_past_its_budget_a_log_keeps_the_outputs_of_new_faults_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "EVIDENCE_BYTES", 0)
    steps = ["addi %x, %y", "addi %y, %x", "xori %x, %y", "xori %y, %x", "andi %x, %y"]
    (path := tmp_path / "passes.log").write_text(
        "".join(
            f"// -----// IR Dump After P{number} (p) //----- //\n"
            "func.func @f(%x: i32, %y: i32) -> i32 {\n"
            f"  %z = arith.{step} : i32\n  return %z : i32\n}}\n"
            for number, step in enumerate(steps)
        )
    )
    with Session() as opened:
        (trace,) = opened.open([str(path)])
        results = [opened.check_all(trace)[stage] for stage in trace.stages[1:]]
        assert [each.status for each in results] == ["match", "differs", "differs", "differs"]
        assert [each.evidence is not None for each in results] == [False, True, False, True]
        assert results[2].witness is results[1].witness
        assert opened.check(trace, trace.stages[3], run=True).evidence
