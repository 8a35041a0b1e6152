import hashlib
import json

import numpy as np
import pytest

from kerneldbg.errors import InputError
from kerneldbg.formats.manifest.reader import compiled
from kerneldbg.formats.npy import as_stored
from kerneldbg.ir.numbers import FORMATS
from kerneldbg.session import Session

BASE = (17 * np.arange(24) + 31) % 257 - 128
X = BASE.reshape(2, 3, 4).T
TIES = np.array([2, 1, 2, 1], np.float32)


def digests(values, indices, encoding="<f4"):
    return [hashlib.sha256(a.astype(encoding).tobytes()).hexdigest() for a in (values, indices)] * 2


def sorting(array, axis=-1, encoding="<f4"):
    order = array.argsort(axis, kind="stable")
    return digests(np.sort(array, axis, kind="stable"), order, encoding)


def case(name="good", **fields):
    usual = {"dtype": "float32", "shape": [2, 3, 4], "kind": "transpose", "sha256": sorting(X)}
    return json.dumps({"kernel": name, **usual, **fields})


@pytest.fixture
def manifest(tmp_path):
    def write(*lines):
        (path := tmp_path / "cases.jsonl").write_text("\n".join(lines))
        return path

    np.save(tmp_path / "ties.npy", TIES)
    return write


def checked(cli, path):
    result = cli("check", path, "--json")
    return result, {each["name"]: each for each in json.loads(result.stdout)["traces"]}


def test_each_likely_fault_is_named(cli, manifest):
    own = {"input": "ties.npy", "shape": [4], "kind": "plain"}
    faults = {
        "memory order": {"sha256": sorting(BASE.reshape(2, 12).T)},
        "strides ignored": {"sha256": sorting(BASE.reshape(X.shape))},
        "descending": {"sha256": digests(-np.sort(-X), (-X).argsort())},
        "wrong axis": {"sha256": sorting(X, 0)},
        "float64": {"sha256": sorting(X, encoding="<f8")},
        "unstable": {"sha256": digests(np.sort(TIES), np.array([3, 1, 2, 0])), **own},
        "no likely fault": {"sha256": [*sorting(X)[:3], "0" * 64]},
    }
    result, traces = checked(cli, manifest(case(), *(case(n, **f) for n, f in faults.items())))
    assert (result.exit_code, traces["good"]["verdict"]) == (1, "pass")
    for name in faults:
        stages = traces[name]["stages"]
        assert [each["status"] for each in stages] == ["reference", "match", "differs"]
        assert stages[-1]["level"] == "recorded"
        assert name in stages[-1]["reason"]


def test_a_wrong_kernel_is_blamed_and_the_digests_are_not(manifest, monkeypatch):
    with Session() as session:
        good, other = session.open([str(manifest(case(), case("other", axis=0)))])
        monkeypatch.setitem(vars(good.stages[1]), "build", lambda: compiled(other.case.program))
        report = session.check_all(good)
    assert [report[each].status for each in good.stages] == ["reference", "differs", "match"]


def test_with_no_telling_match_the_verdict_is_unknown(cli, manifest):
    trivial = case("one", shape=[1, 2], sha256=sorting(np.ones((2, 1))))
    assert cli("check", manifest(case(sha256=sorting(X * X)), trivial)).exit_code == 3


def test_bad_lines_are_reported_and_the_rest_run(cli, manifest):
    bad = ["{oops", case(kind="spiral"), case(axis=3), case(sha256=[]), case(input="none.npy")]
    result, traces = checked(cli, manifest(case(), *bad))
    assert (result.exit_code, traces["good"]["verdict"]) == (2, "pass")
    for number, cause in enumerate(["not JSON", "unknown kind", "axis 3", "sha256", "input"], 2):
        assert f"cases.jsonl: line {number}: {cause}" in result.stderr


def test_record_follows_numpy_and_never_overwrites_unasked(cli, manifest, tmp_path):
    data = np.array([0.0, np.nan, -0.0, 1.5, -np.inf, 0.0, 7], np.float32)
    np.save(tmp_path / "x.npy", data)
    view = {"shape": [2, 3], "strides": [-3, 1], "offset": 3}
    cases = manifest(json.dumps({"kernel": "k", "dtype": "bfloat16", "input": "x.npy", **view}))
    output = tmp_path / "elsewhere" / "golden.jsonl"
    assert cli("record", cases, "--output", output).exit_code == 0
    assert json.loads(output.read_text())["sha256"] == sorting(data[:6].reshape(2, 3)[::-1])
    assert cli("check", output).exit_code == 0
    output.write_text("mine")
    assert cli("record", cases, "--output", output).exit_code == 2
    assert output.read_text() == "mine"
    output.chmod(0o600)
    assert cli("record", cases, "--output", output, "--force").exit_code == 0
    assert (output.stat().st_mode & 0o777, output.read_text()[0]) == (0o600, "{")


@pytest.mark.parametrize(
    ("element", "kept", "bits", "changed"),
    [
        ("f64", 2**53, 2.0**53, 2**53 + 1),
        ("i64", 2.0**62, 2**62, 2.0**64),
        ("u8", 255, 255, -1),
        ("bf16", 256, 0x4380, 257),
        ("f8E4M3FN", -0.0, 0x80, np.inf),
        ("f8E4M3FNUZ", np.nan, 0x80, 0.3),
    ],
)
def test_values_of_another_type_are_taken_only_if_none_changes(element, kept, bits, changed):
    assert as_stored(np.array([kept]), FORMATS[element], "x").tolist() == [bits]
    with pytest.raises(InputError, match=f"x: it holds .* values that {element} cannot"):
        as_stored(np.array([kept, changed]), FORMATS[element], "x")


def test_the_sample_has_one_bad_case(cli):
    result = cli("check", "sample:sort-manifest")
    assert result.stdout.endswith("24 cases: 23 pass, 1 fail\n")
    assert "rows in memory order" in result.stdout


def test_the_pasted_corpus_manifest(cli, corpus):
    result, traces = checked(cli, corpus / "sort" / "sort_graph.pasted.txt")
    others = {name: each for name, each in traces.items() if each["verdict"] != "pass"}
    assert (result.exit_code, len(traces), len(others)) == (1, 161, 7)
    for name, trace in others.items():
        assert name.endswith("_15")
        assert "rows in memory order" in trace["stages"][trace["first_bad"]]["reason"]
