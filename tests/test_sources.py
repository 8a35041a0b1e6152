"""A log's first pass is unchecked until its input is given."""

import json
import textwrap

import pytest

from specimens import LLVM, LOOPS

WRONG = LOOPS.replace("addf", "mulf")
RESPELLED = LOOPS.replace("4 - d0", "-d0 + 4")


def log_of(tmp_path, **dumps):
    text = "".join(f"// -----// IR Dump After {k} (p) //----- //\n{v}\n" for k, v in dumps.items())
    (path := tmp_path / "k.log").write_text(text)
    return path


def against(cli, tmp_path, source, **dumps):
    (path := tmp_path / "k.mlir").write_text(source)
    result = cli("check", path, "--against", log_of(tmp_path, **dumps))
    return result.exit_code, result.stdout + result.stderr


def test_the_first_pass_is_said_to_be_unchecked(cli, tmp_path):
    result = cli("check", log_of(tmp_path, Fuse=WRONG, CSE=WRONG))
    assert result.exit_code == 3
    for words in ("after Fuse", "unchecked", "--mlir-print-ir-before-all", "--source"):
        assert words in result.stdout


@pytest.mark.parametrize(
    ("header", "said"), [("At Start", False), ("Before GVN on f", False), ("After GVN on f", True)]
)
def test_a_dump_of_the_input_leaves_no_pass_unchecked(cli, tmp_path, header, said):
    (path := tmp_path / "k.log").write_text(f"*** IR Dump {header} ***\n{LLVM}")
    (trace,) = json.loads(cli("check", path, "--json").stdout)["traces"]
    assert any("with -print-before-all" in each for each in trace["findings"]) == said


@pytest.mark.parametrize(
    ("dumps", "status", "headline"),
    [
        ({"Fuse": WRONG, "CSE": WRONG}, 1, "first wrong stage: 1 Fuse"),
        ({"CSE": RESPELLED, "Fuse": WRONG, "DCE": WRONG}, 1, "first wrong stage: 2 Fuse"),
        ({"CSE": RESPELLED, "DCE": RESPELLED}, 0, "pass"),
        ({"CSE": LOOPS.replace("arith.addf", "odd.op")}, 3, "No stage of @f can run"),
        ({"CSE": LOOPS.replace("<8x", "<12x")}, 2, "its signature does not fit"),
    ],
)
def test_a_source_goes_before_the_whole_log(cli, tmp_path, dumps, status, headline):
    code, said = against(cli, tmp_path, LOOPS, **dumps)
    assert (code, headline in said) == (status, True), said
    assert ("The first dump comes after" in said) == (status == 3)


def test_each_function_meets_its_own_source(cli, tmp_path):
    source = LOOPS + LOOPS.replace("@f", "@g")
    dump = "module {\n" + textwrap.indent(LOOPS + WRONG.replace("@f", "@g"), "  ") + "}"
    code, said = against(cli, tmp_path, source, Fuse=dump)
    assert code == 1
    assert "first wrong stage: 2 Fuse" in said
    assert "@g: " in said


@pytest.mark.parametrize(("stored", "status"), [("%v", 0), ("%w", 1)])
def test_a_store_that_only_the_source_has_is_compared(cli, tmp_path, stored, status):
    store = f"  vector.store {stored}, %a[%j] : memref<8xf32>, vector<4xf32>\n  }}"
    code, said = against(cli, tmp_path, LOOPS.replace("  }", store), DSE=LOOPS)
    assert (code, " differs " in said) == (status, bool(status)), said


def test_a_stage_that_changed_nothing_can_leave_its_log(cli, tmp_path):
    log = log_of(tmp_path, CSE=LOOPS, Fuse=WRONG, DCE=WRONG)
    assert cli("check", log, "--against", log).exit_code == 1
