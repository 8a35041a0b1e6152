"""The contract that scripts depend on: commands, exit statuses and JSON."""

import gzip
import io
import json
import lzma

import numpy as np
import pytest
from click.shell_completion import get_completion_class

from kerneldbg.cli.main import commands
from kerneldbg.cli.terminal import say
from kerneldbg.formats.load import load
from kerneldbg.formats.source import ReadOptions
from kerneldbg.report.text import MARKS
from kerneldbg.samples import SAMPLES

DOUBLE = "A: f32[3]\nC[i:3] = A[i] * 2\n"


def stages(*formulas):
    blocks = (f'with stage("s{n}"):\n C[i:3] = {each}\n' for n, each in enumerate(formulas))
    return "A: f32[3]\n" + "".join(blocks)


RIGHT, WRONG = stages("A[i] * 2", "A[i] + A[i]"), stages("A[i]", "A[2 - i]")
GUESSED = 'assume("A is as we think")\n' + RIGHT


def traces(result):
    document = json.loads(result.stdout, parse_constant=pytest.fail)
    assert document["schema"] == 1
    return document["traces"]


@pytest.mark.parametrize("name", SAMPLES)
def test_every_sample_is_listed_and_opens(cli, name):
    assert f"sample:{name} " in cli("samples").stdout
    assert all(trace.stages[0].listing.lines for trace in load(f"sample:{name}", ReadOptions()))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("banded-matmul", (1, "fail", 3)),
        ("mxfp4-blocks", (1, "fail", 2)),
        ("conv-to-matmul-expr", (0, "pass", None)),
    ],
)
def test_the_verdicts_on_the_samples(cli, name, expected):
    result = cli("check", f"sample:{name}", "--json")
    (trace,) = traces(result)
    assert (result.exit_code, trace["verdict"], trace["first_bad"]) == expected


def test_the_json_of_a_wrong_stage(cli, tmp_path):
    np.save(tmp_path / "a.npy", np.float32([1, 2, np.inf]))
    result = cli("check", "-", "--json", "--input", f"A={tmp_path}/a.npy", input=WRONG)
    (trace,) = traces(result)
    assert (result.exit_code, trace["name"], trace["first_bad"]) == (1, "stdin", 1)
    reference, wrong = trace["stages"]
    assert (reference["status"], reference["witness"]) == ("reference", None)
    expected = {"index": 1, "name": "s1", "level": "expr", "status": "differs", "checked": 3}
    assert wrong.items() >= (expected | {"total": 3, "mismatches": 2}).items()
    assert isinstance(wrong["proved"], bool)
    assert wrong["witness"].items() >= {"index": [0], "expected": 1.0, "actual": "inf"}.items()


@pytest.mark.parametrize(
    ("texts", "status"),
    [([RIGHT], 0), ([RIGHT, GUESSED], 3), ([GUESSED, WRONG], 1), ([WRONG, ""], 2)],
    ids=["pass", "unknown", "fail", "unusable"],
)
def test_the_exit_status_is_the_first_that_applies(cli, tmp_path, texts, status):
    paths = [tmp_path / f"{n}.kd" for n in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    assert cli("check", *paths).exit_code == status


def test_a_read_out_of_bounds_is_invalid(cli):
    result = cli("check", "-", "--json", input=stages("A[i]", "A[i + 1]"))
    stage = traces(result)[0]["stages"][1]
    assert (result.exit_code, stage["status"]) == (1, "invalid")
    assert "A[3]" in stage["reason"]


@pytest.mark.parametrize(("text", "options"), [(DOUBLE, []), (RIGHT, ["--lower", "s1"])])
def test_a_lowering_is_checked_down_to_llvm(cli, text, options):
    result = cli("check", "-", "--json", *options, input=text)
    matched = {each["level"] for each in traces(result)[0]["stages"] if each["status"] == "match"}
    assert (result.exit_code, matched) == (0, {"expr", "loops", "llvm"})


def test_show(cli):
    def shown(*options):
        return cli("show", "-", *options, input=WRONG).stdout

    assert shown("--list").split() == ["0", "s0", "expr", "1", "s1", "expr"]
    assert shown("--stage", "1") == shown("--stage", "s1") == "A: f32[3]\n\nC[i:3] = A[2 - i]\n"
    assert "- C[i:3] = A[i]\n+ C[i:3] = A[2 - i]\n" in shown("--stage", "1", "--diff")
    assert "define " in shown("--stage", "llvm") != shown("--stage", "llvm-opt")
    assert ".globl" in shown("--stage", "asm")


def test_run(cli, tmp_path):
    np.save(tmp_path / "a.npy", np.float32([1, 2, 3]))
    files = ["--input", f"A={tmp_path}/a.npy", "--output", tmp_path / "c.npy"]
    result = cli("run", "-", *files, "--repeat", 2, "--json", input=WRONG)
    assert json.loads(result.stdout).keys() >= {"kernel_seconds", "compile_seconds"}
    assert np.load(tmp_path / "c.npy").tolist() == [3, 2, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("check absent.kd", "absent.kd: No such file"),
        ("check sample:absent", "no such sample"),
        ("show - --stage 7", "no stage '7'"),
        ("show - --trace other", "no trace 'other'"),
        ("check - --lower s9", "--lower"),
        ("check - --input A", "expected NAME=FILE.npy"),
        ("check - --input A=absent.npy", "absent.npy"),
        ("check - --skip-pass absent", "no pass 'absent'"),
    ],
)
def test_an_unusable_call(cli, call, message):
    result = cli(*call.split(), input=RIGHT)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(DOUBLE.encode(), mtime=0),
        lzma.compress(DOUBLE.encode()),
        DOUBLE.encode("utf-16"),
        DOUBLE.replace("\n", "\r\n").encode("utf-8-sig"),
        f"```python\n{DOUBLE}```\n".encode(),
    ],
    ids=["gzip", "xz", "utf-16", "windows", "fenced"],
)
def test_the_content_decides_the_format(cli, tmp_path, content):
    (path := tmp_path / "kernel.txt").write_bytes(content)
    assert cli("show", path).stdout == cli("show", "-", input=DOUBLE).stdout != ""


def test_a_folder_of_several_traces(cli, tmp_path):
    (tmp_path / "a.kd").write_text(DOUBLE)
    (tmp_path / "b.kd").write_text(WRONG)
    (tmp_path / "notes.txt").write_text("Not a kernel.")
    (tmp_path / "README.md").write_text(f"It quotes a kernel:\n\n{DOUBLE}")
    assert "--trace picks one of a, b\n" in cli("show", tmp_path).stderr
    assert "A[2 - i]" in cli("show", tmp_path, "--trace", "b").stdout


def test_a_conversion_overwrites_only_when_forced(cli, tmp_path):
    (path := tmp_path / "mine.kd").write_text("mine")
    assert cli("show", "-", "--output", path, input=DOUBLE).exit_code == 2
    assert path.read_text() == "mine"
    assert cli("show", "-", "--output", path, "--force", input=DOUBLE).exit_code == 0
    assert "C[i:3]" in path.read_text()


def test_control_characters_from_a_file_do_not_reach_the_terminal(cli):
    listed = cli("show", "-", "--list", input=RIGHT.replace("s1", r"a\x1b]0;b\x07")).stdout
    assert "a\ufffd]0;b\ufffd" in listed


def test_a_conversion_does_not_adopt_the_tail_of_a_longer_derivation(cli, tmp_path):
    convert = ["show", "-", "--format", "expr", "--output", tmp_path, "--force"]
    assert cli(*convert, input=WRONG).exit_code == 0
    result = cli(*convert, input=DOUBLE)
    assert result.exit_code == 2
    assert "stdin_1.expr: it would be read as a further stage" in result.stderr


def test_the_marks_stay_distinct_in_ascii(monkeypatch):
    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), "ascii"))
    marks = set(MARKS.values())
    say("".join(marks))
    assert len(set(stream.buffer.getvalue().decode("ascii").strip())) == len(marks)


@pytest.mark.parametrize(
    ("call", "option", "value"),
    [
        ("rewrite - --list", "--cpu", "native"),
        ("rewrite - --list", "--arg", "n=1"),
        ("step -", "--arg", "n=1"),
        ("explain - --stage 0", "--cpu", "native"),
    ],
)
def test_an_option_of_no_use_is_accepted_but_not_listed(cli, call, option, value):
    assert option in cli("show", "--help").stdout
    assert option not in cli(call.split()[0], "--help").stdout
    assert cli(*call.split(), option, value, input=DOUBLE).exit_code == 0


@pytest.mark.parametrize("option", ["--rtol", "--timeout", "--max-memory"])
def test_a_limit_must_be_a_number(cli, option):
    assert cli("check", "-", option, "nan", input=DOUBLE).exit_code == 2


@pytest.mark.parametrize(
    ("shell", "words", "current", "offered"),
    [
        ("bash", "check --skip-pass = vec", "4", "plain,vectorise"),
        ("bash", "check sample : qu", "4", "plain,quantise"),
        ("zsh", "check --skip-pass=vec", "2", "plain\n--skip-pass=vectorise\n_"),
        ("fish", "check --pipeline=unroll,vec", "", "plain,--pipeline=unroll,vectorise"),
    ],
)
def test_completion_replaces_what_the_shell_calls_a_word(
    monkeypatch, shell, words, current, offered
):
    monkeypatch.setenv("COMP_WORDS", f"kerneldbg {words}")
    monkeypatch.setenv("COMP_CWORD", current or words.split()[-1])
    assert get_completion_class(shell)(commands, {}, "kerneldbg", "_").complete() == offered
