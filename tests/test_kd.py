"""The kernel text: what it means, what it refuses, and that it survives being written."""

import re
from pathlib import Path

import pytest

from kerneldbg.formats.kd import reader, writer

ROOT = Path(__file__).parents[1]
HEAD = "A: f32[4, 6]\nH: f8E4M3FN[4]\nN: i32[4]\nscale: f32\n"
KERNELS = [
    "C[i:4] = sum(A[i, k] * scale for k in range(1, 6))",
    "total = max(abs(A[i, j]) for i in range(4) for j in range(6))",
    "C[i:-1:5, j:6] = A.pad(1, 0)[i, 5 - j]",
    "C[i:24] = A[i // 6, i % 6] - (A[0, 0] - -1.5) / (2 * scale)",
    "C[i:4] = A[i, 0] if 0 < i <= 2 and not A[i, 1] > 0 else -inf",
    "C[i:4] = saturate(f8E5M2, f32(H[i]) * 0.1)",
    "C[i:4] = bitcast(f32, (N[i] << 3) | (N[i] & 7) ^ 1)",
    "C[i:4] = fma(A[i, 0], -A[i, 1], (-A[i, 2]) ** 2) + f32(i)",
    "C[i:4] = A[i, -(i - 4) - 1] * (A[i, 1] * A[i, 2]) + nan",
    "T = layout(A, axis=1, factor=3)\nC[i:4] = T[i, 2]",
    "C[i:4] = D[i] + 1\nD[i:4] = A[i, 0]\nreturn C, D",
    "i[i:4] = A[i, 0]\nexp[k:4] = exp(i[k])",
]


def rewritten(trace):
    return reader.parse(writer.write(trace.stages, trace.guesses))


@pytest.mark.parametrize("kernel", KERNELS)
def test_round_trip(kernel):
    trace = reader.parse(HEAD + kernel)
    # repr, because NaN is not equal to itself.
    assert repr(rewritten(trace).stages[0].program) == repr(trace.stages[0].program)
    assert reader.parse(trace.stages[0].listing.text).stages[0].listing == trace.stages[0].listing


def test_names_notes_and_assumptions_survive():
    text = 'assume("a \\"guess\\"")\nA: f32[2]\nwith stage("é: x", "1\\n2"):\n C[i:2] = A[i]\n'
    trace = rewritten(reader.parse(text))
    assert (trace.stages[0].name, trace.stages[0].note) == ("é: x", "1\n2")
    assert trace.guesses == ['a "guess"']


@pytest.mark.parametrize("name", ["banded_matmul", "conv_to_matmul"])
def test_the_expr_samples_are_the_kd_samples_converted(cli, tmp_path, name):
    def contents(folder):
        return {path.name: path.read_text() for path in folder.iterdir()}

    source = ROOT / "samples" / name
    cli("show", source.with_suffix(".kd"), "--format", "expr", "--output", tmp_path / "a")
    assert contents(tmp_path / "a") == contents(source)
    cli("show", source, "--output", tmp_path / f"{name}.kd")
    cli("show", tmp_path / f"{name}.kd", "--format", "expr", "--output", tmp_path / "b")
    assert contents(tmp_path / "b") == contents(source)


def test_expr_keeps_an_input_that_nothing_reads(cli):
    text = cli("show", "-", "--format", "expr", input="A: f32[2]\nB: f32[3]\nC[i:2] = A[i]").stdout
    assert "B: f32[3]" in cli("show", "-", input=text).stdout


@pytest.mark.parametrize("formula", ["A[i] * 0.5", "exp(A[i])", "f32(i) / 2", "f16(A[i])"])
def test_expr_refuses_what_it_would_change(cli, formula):
    result = cli("show", "-", "--format", "expr", input=f"A: f32[2]\nC[i:2] = {formula}")
    assert result.exit_code == 2
    assert ".expr cannot hold" in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("C[i:4] = sum(A[i, k] for k in", "never closed"),
        ("C[i:4] = C[i]", "the cycle C -> C"),
        ("C[i:4] = D[i]; D[i:4] = C[i]", "the cycle C -> D -> C"),
        ("C[i:4] = A[i, 0] * H[i]", "mixes f32 and f8E4M3FN"),
        ("C[i:4] = A[i]", "A has 2 axes, but gets 1"),
        ("C[i:4] = B[i]", "no tensor B"),
        ("C[i:4] = A[i, j]", "j is neither a tensor nor one of the axes"),
        ("C[i:4] = A[N[i], 0]", "must be integer arithmetic on axes"),
        ("C[i:4] = A[i / 2, 0]", "// divides"),
        ("C[i:4] = A[i // 0, 0]", "divides by zero"),
        ("C[i:4] = N[i] + 0.5", "0.5 is not a value of i32"),
        ("C[i:4, i:4] = 1", "two axes of C have one name"),
        ("C[i] = 1", "an axis is NAME:STOP"),
        ("B: f33[4]", "unknown type"),
        ("A: f32[4]", "A is defined twice"),
        ("T = layout(A, 1, 4)", "the factor must divide"),
        ("C[i:4] = 1\0", "it holds a NUL"),
        ("import os", "is not an input, a definition or a stage"),
        ("C[i:4] = print(1)", "print is not a type"),
    ],
)
def test_a_mistake_gets_one_message_with_its_line(cli, tmp_path, line, message):
    (path := tmp_path / "broken.kd").write_text(f"{HEAD}{line}\n")
    result = cli("check", path)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert f"{path}: line 5: " in result.stderr
    assert message in result.stderr


def test_the_examples_in_the_docs_are_read():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/kd.md").read_text(), re.S)
    assert examples
    for example in examples:
        assert reader.parse(example).stages
