"""ONNX's own node tests: each gives the expected values, or is refused by name."""

import random
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from kerneldbg.native.runner import Runner
from onnx_nodes import cases, refusal

PAGE = Path(__file__).parents[1] / "docs/ops.md"
_REASONS = "number format that we know|we take only tensors"


@pytest.fixture(scope="module")
def runner():
    yield (shared := Runner())
    shared.close()


def test_none_is_wrong_and_the_manual_has_the_count():
    wrong, right = {}, 0
    for case in cases():
        try:
            error = refusal(case)
            assert not error or case.op in str(error) or re.search(_REASONS, str(error)), error
            assert "not as we expect" not in str(error), error
            right += not error
        except Exception as fault:
            wrong[case.name] = fault
    assert not wrong
    assert right >= 0.75 * len(cases())
    manual = " ".join(PAGE.read_text(encoding="utf-8").split())
    version, *counts = re.search(
        r"ONNX (\S+) has (\S+) tests.*? these, (\S+) give", manual
    ).groups()
    if onnx.__version__.startswith(f"{version}."):
        assert counts == [f"{len(cases()):,}", f"{right:,}"]


def test_a_sample_is_right_when_compiled(runner):
    sample = random.Random(0).sample(cases(), 16)
    assert sum(not refusal(case, runner) for case in sample) >= 12


def test_a_wrong_value_would_be_noticed():
    [case] = (each for each in cases() if each.name == "test_add")
    [expected] = np.copy(case.outputs)
    expected[1, 2, 3] *= 1.01
    with pytest.raises(AssertionError, match="Mismatched elements: 1 "):
        refusal(case._replace(outputs=[expected]))
