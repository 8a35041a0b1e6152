"""Real EinNet derivations, whose verdicts are known."""

import json
from importlib.util import find_spec

import pytest

from kerneldbg.formats.kd import reader, writer
from kerneldbg.formats.load import load
from kerneldbg.formats.source import ReadOptions

# Folder -> the number of right stages, and of wrong ones after them.
DERIVATIONS = {
    "conv2gemm": (12, 0),
    "tconv": (19, 0),
    "conv5x5": (16, 0),
    "conv9x9": (15, 0),
    "g2bmm": (3, 7),
}


def checked(cli, *arguments):
    result = cli("check", *arguments, "--json")
    (trace,) = json.loads(result.stdout)["traces"]
    return result.exit_code, trace


@pytest.mark.parametrize("name", DERIVATIONS)
def test_every_stage_gets_its_verdict(cli, corpus, name):
    right, wrong = DERIVATIONS[name]
    status, trace = checked(cli, corpus / "einnet" / name)
    expected = ["reference"] + ["match"] * (right - 1) + ["differs"] * wrong
    assert [stage["status"] for stage in trace["stages"]] == expected
    assert all(stage["proved"] for stage in trace["stages"][1:]) or not find_spec("islpy")
    assert (status, trace["first_bad"]) == ((1, right) if wrong else (0, None))
    assert any("disagree" in finding for finding in trace["findings"]) == (name == "g2bmm")


@pytest.mark.parametrize("name", DERIVATIONS)
def test_every_stage_survives_being_written_as_kd(corpus, name):
    (trace,) = load(str(corpus / "einnet" / name), ReadOptions())
    again = reader.parse(writer.write(trace.stages))
    assert [each.program for each in again.stages] == [each.program for each in trace.stages]


def test_the_lone_file_is_unknown_and_says_why(cli, corpus):
    status, trace = checked(cli, corpus / "lone/banded_stage.txt")
    assert (status, trace["verdict"]) == (3, "unknown")
    assert {each["status"] for each in trace["stages"][1:] if each["level"] != "asm"} == {"match"}
    findings = "\n".join(trace["findings"])
    assert "step 7 of a derivation whose earlier steps are absent" in findings
    assert findings.count("axis 1, factor 4, guessed") == 2
    assert "crosses the seams between the 4 blocks of 2500 that T3 has" in findings


def test_the_lone_file_passes_once_its_layouts_are_stated(cli, corpus):
    layouts = ["--layout", "T1=1:4", "--layout", "T3=1:4"]
    assert checked(cli, corpus / "lone/banded_stage.txt", *layouts)[0] == 0
