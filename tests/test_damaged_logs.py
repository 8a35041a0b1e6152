"""Logs that were cut off or interleaved, and logs with more than one fault."""

import gzip
import lzma
import random

import pytest

from kerneldbg.formats.load import load
from kerneldbg.formats.source import ReadOptions
from test_pass_logs import SWAPPED, column, dump, function, module
from test_spans import CALLER, COMMUTED, LLVM, SUM, callee, checked

GOOD = dump("A", SUM) + dump("B", COMMUTED)
WRONG = dump("A", function()) + dump("B", function(op=SWAPPED))
LLVM_HEADER = "*** IR Dump After A on f ***\n"


@pytest.fixture
def saved(tmp_path):
    def saved(data):
        (path := tmp_path / "passes.log").write_bytes(
            data.encode() if isinstance(data, str) else data
        )
        return path

    return saved


def said(trace, words):
    return any(words in each for each in trace["findings"])


@pytest.mark.parametrize(
    ("whole", "header", "text"),
    [
        (GOOD, dump("C", "")[:-1], "#map = affine_map<() -> ()>\n" + module(CALLER, callee(SUM))),
        (GOOD, dump("C", "")[:-1], SUM),
        (LLVM_HEADER + LLVM.format("%a, %b"), LLVM_HEADER, LLVM.format("%b, %a")),
    ],
    ids=["module", "function", "llvm"],
)
def test_a_cut_anywhere_in_a_dump_is_noticed(saved, whole, header, text):
    for length in range(len(text) - 1):
        cut = whole + header + text[:length]
        (trace,) = load(str(saved(cut)), ReadOptions())
        (guess,) = trace.guesses
        assert guess.startswith(f"The log ends at line {len(cut.split(chr(10)))},"), length
        assert not trace.stages[-1].function
    assert not load(str(saved(whole + header + text[:-1])), ReadOptions())[0].guesses


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (dump("C", SUM)[:90], "in the middle of the dump of C"),
        (dump("C", SUM)[:28], "in the middle of a header"),
        ("Stack dump:\n0. Program arguments: opt\n", "where the compiler crashed"),
    ],
)
def test_a_log_is_judged_as_far_as_it_goes(cli, saved, ending, words):
    for start, verdict in ((GOOD, "unknown"), (WRONG, "fail")):
        trace = checked(cli, saved(start + ending))
        assert trace["verdict"] == verdict
        assert said(trace, words)


@pytest.mark.parametrize("compress", [lzma.compress, gzip.compress])
def test_compressed_data_that_breaks_off(cli, saved, compress):
    noise = random.Random(0).randbytes(4000).hex()
    trace = checked(cli, saved(compress(f"{WRONG}{noise}".encode())[:-1000]))
    assert trace["first_bad"] == 1
    assert said(trace, "where its compressed data breaks off")
    assert cli("check", saved(compress(f"{SUM}// {noise}".encode())[:-1000])).exit_code == 2


def test_interleaved_dumps_blame_no_pass(cli, saved):
    ours, theirs = COMMUTED.splitlines(True), function("g").splitlines(True)
    mixed = dump("C", ours[0]) + dump("D", "".join([ours[0], *theirs[1:], *ours[1:]]))
    trace = checked(cli, saved(GOOD + mixed))
    assert (trace["verdict"], trace["unchecked"]) == ("unknown", [2, 3])
    assert said(trace, "--mlir-disable-threading")


def test_one_wrong_function_does_not_hide_another(cli, saved):
    right, wrong = ([function(name, *op) for name in "gh"] for op in ((), (SWAPPED,)))
    texts = [CALLER, *right], [CALLER, wrong[0], right[1]], [CALLER, *wrong]
    path = saved("".join(dump(f"P{n}", module(*each)) for n, each in enumerate(texts)))
    assert checked(cli, path)["wrong_functions"] == [
        {"function": "g", "first_bad": 1},
        {"function": "h", "first_bad": 2},
    ]
    report = cli("check", path).stdout
    assert "first wrong stage: 1 P1 in @g\n" in report
    assert "Also wrong: @h, from stage 2 P2" in report


def test_a_stage_in_a_folder_names_its_file(cli, saved, tmp_path):
    assert column(checked(cli, saved(GOOD)), "file") == [None, None]
    assert column(checked(cli, tmp_path), "file") == ["passes.log"] * 2
    (tree := tmp_path / "tree").mkdir()
    (tree / "0_a.mlir").write_text(dump("A", SUM))
    (tree / "1_b.mlir").write_text(dump("B", COMMUTED))
    assert column(checked(cli, tree), "file") == ["0_a.mlir", "1_b.mlir"]
