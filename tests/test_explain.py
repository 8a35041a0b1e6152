"""Explanations, failure reports and JUnit."""

import json
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from kerneldbg.errors import InputError
from kerneldbg.session import Session
from kerneldbg.session.explaining import explain

MATMUL = "sum(A[i, k] * B[k, j] for k in range(8))"


def pair(folder, after, before=MATMUL, name="pair.kd"):
    blocks = (
        f'with stage("s{n}"):\n C[i:8, j:8] = {each}\n' for n, each in enumerate((before, after))
    )
    (path := folder / name).write_text("A: f32[8, 8]\nB: f32[8, 8]\n" + "".join(blocks))
    return path


@pytest.fixture(scope="module")
def session():
    with Session() as opened:
        yield opened


def explained(cli, *args):
    return json.loads(cli("explain", *args, "--json").stdout)


@pytest.mark.parametrize(
    ("after", "pattern", "words"),
    [
        (MATMUL.replace("B[k, j]", "B[j, k]"), "swapped axes", "axes 0 and 1 of B"),
        (MATMUL.replace("B[k,", "B.pad(1, 0)[k + 1,"), "constant shift", "B move by +1 on axis 0"),
        (MATMUL.replace("(8)", "(7)"), "one dropped term", "A[2, 7] × B[7, 3]"),
        (f"{MATMUL} + A[j, i]", "one extra term", "A[3, 2]"),
        (f"{MATMUL} * 2", "constant factor", "8 terms by 2"),
        (f"tanh({MATMUL})", "different function", "applies tanh"),
        (f"{MATMUL} if i > 0 else 0", "borders only", "within 1 of an end of i:8"),
    ],
)
def test_patterns_are_named(session, tmp_path, after, pattern, words):
    (trace,) = session.open([str(pair(tmp_path, after))])
    assert words in dict(explain(session, trace, at=(2, 3)).patterns)[pattern]


def test_a_right_stage_has_the_same_terms_through_layouts(cli):
    found = explained(cli, "sample:banded-matmul", "--stage=2", "--against=0", "--at=1,301,5")
    assert found["equal"]
    assert found["terms"] == {"same": 64, "changed": [], "missing": [], "extra": []}


def test_a_lowered_stage_is_run_beside_the_reference(cli, tmp_path):
    path = pair(tmp_path, "A[j, i]", "A[j, i]")
    found = explained(cli, path, "--lower=1", "--stage=llvm", "--at=2,3")
    assert found["equal"]
    assert found["against"]["tree"]
    assert "A[3, 2]" in [row["text"] for row in found["stage"]["tree"]]
    assert not found["patterns"]


@pytest.mark.parametrize("choice", [{"at": (8, 0)}, {"at": (1,)}, {"output": "Z"}])
def test_an_element_that_does_not_exist_is_refused(session, tmp_path, choice):
    (trace,) = session.open([str(pair(tmp_path, "A[i, j]"))])
    with pytest.raises(InputError, match=r"no (element|output)"):
        explain(session, trace, **choice)


def test_an_element_is_given_in_numbers(cli, tmp_path):
    assert cli("explain", pair(tmp_path, "A[i, j]"), "--at=x").exit_code == 2


def test_the_walk_through_in_the_manual(cli):
    page = (Path(__file__).parents[1] / "docs/derivations.md").read_text()
    steps = re.findall(r"^\d\. `(\w)` .*`(.+)`", page, re.M)
    keys = ",".join(key for key, _ in steps)
    screen = cli("sample:banded-matmul", "--headless", "--keys", keys).stdout
    assert [promise in screen for _, promise in steps] == [True, True]


def test_enter_explains_the_chosen_cell(cli, tmp_path):
    keys = "b,tab,tab,down,right,enter"
    screen = cli(pair(tmp_path, "A[j, i]", "A[i, j]"), "--headless", "--keys", keys).stdout
    assert "Why C[" in screen
    assert "Why C[0, 1]" not in screen


def test_a_failure_stands_alone_and_its_command_repeats_it(cli, tmp_path):
    path = pair(tmp_path, MATMUL.replace("(8)", "(7)"), name="it's <a> $b.kd")
    text = cli("check", path, "--seed=5", "--full", "--junit", tmp_path / "out.xml").stdout
    for part in ("0 s0 → 1 s1", "+ C[i:8", "Witness:", "One dropped term"):
        assert part in text
    assert cli(*shlex.split(text.splitlines()[-1])[1:]).stdout.endswith(
        text[text.index("Diff:") :].split("Explanation:")[1]
    )
    root = ElementTree.parse(tmp_path / "out.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == ("2", "1")
    assert root.find(".//failure").text in text


def test_g2bmm_reads_data_in_place_of_padding(cli, corpus):
    text = cli("explain", corpus / "einnet/g2bmm", "--stage=3", "--at=0,0,0").stdout
    assert "stage 2 reads B's padding at [0, -128, 0..511] where stage 3 reads B[0, 0," in text


GRAPH = """func.func @main(%x: tensor<2xi32>, %y: tensor<2xi32>) -> tensor<2xi32> {{
  %c = stablehlo.constant dense<[3, 5]> : tensor<2xi32>
  %0 = stablehlo.{} %x, %y : tensor<2xi32>
  %1 = stablehlo.multiply %0, %c : tensor<2xi32>
  return %1 : tensor<2xi32>
}}
"""


def graphs(folder, *ops):
    for name, op in zip("ab", ops, strict=True):
        (folder / f"{name}.mlir").write_text(GRAPH.format(op))
    return folder / "b.mlir", "--source", folder / "a.mlir"


def test_json_stays_at_the_witness_and_gives_the_culprit_apart(cli, tmp_path):
    paths = graphs(tmp_path, "add", "subtract")
    (trace,) = json.loads(cli("check", *paths, "--json").stdout)["traces"]
    witness, found = trace["stages"][1]["witness"], explained(cli, *paths)
    assert (found["output"], found["index"]) == (witness["output"], witness["index"])
    assert found["stage"]["value"] == witness["actual"]
    (changed,) = found["terms"]["changed"]
    assert "y" in [each["tensor"] for each in changed["stage"]["reads"]]
    assert found["culprit"]["output"] == "%0"


def test_a_graph_is_not_suspected_of_leaving_an_element_unwritten(cli, tmp_path):
    """Its -1 has the bits of the poison."""
    right, wrong = tmp_path / "a.mlir", tmp_path / "b.mlir"
    right.write_text(GRAPH.format("divide"))
    wrong.write_text(
        GRAPH.format("divide").replace("[3, 5]", "-1").replace("stablehlo.multiply", "stablehlo.or")
    )
    text = cli("check", wrong, "--source", right).stdout
    assert "got -1," in text
    assert "undecided" not in text
