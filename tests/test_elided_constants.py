"""Logs that leave out the elements of their constants."""

import json

import numpy as np
import pytest

T = "tensor<2x2xf32>"
WEIGHTS = "dense<[[1.0, 2.0], [3.0, 5.0]]>"
ELIDED, NAMED = "dense_resource<__elided__>", "dense_resource<weights>"
BLOB = "0x04000000" + np.array([1, 2, 3, 5], np.float32).tobytes().hex()
RESOURCES = f'{{-#\n  dialect_resources: {{ builtin: {{ weights: "{BLOB}" }} }}\n#-}}\n'


def function(constant=ELIDED, transposed=False, last="multiply %p, %x"):
    move = f"transpose %w, dims = [1, 0] : ({T}) -> {T}"
    return (
        f"func.func @main(%x: {T}) -> {T} {{\n"
        f"  %w = stablehlo.constant {constant} : {T}\n"
        + f"  %t = stablehlo.{move}\n"
        * transposed
        + f"  %p = stablehlo.add %x, %{'t' if transposed else 'w'} : {T}\n"
        f"  %r = stablehlo.{last} : {T}\n"
        f"  return %r : {T}\n}}\n"
    )


@pytest.fixture
def check(cli, tmp_path):
    def run(*dumps, source=None):
        log = "".join(f"// -----// IR Dump After Pass (pass) //----- //\n{each}" for each in dumps)
        (tmp_path / "source.mlir").write_text(source or "")
        options = ["--source", tmp_path / "source.mlir"] if source else []
        (trace,) = json.loads(cli("check", "-", "--json", *options, input=log).stdout)["traces"]
        assert any("leaves out the elements" in each for each in trace["findings"])
        return trace["verdict"], [each["status"] for each in trace["stages"]]

    return run


@pytest.mark.parametrize("constant", [ELIDED, NAMED])
def test_seeded_values_stay_the_same_and_show_a_fault(check, constant):
    lasts = "multiply %p, %x", "multiply %x, %p", "maximum %x, %p"
    dumps = (function(constant, last=each) for each in lasts)
    assert check(*dumps) == ("fail", ["reference", "match", "differs"])


def test_a_step_that_folds_one_is_never_wrong(check):
    verdict, statuses = check(
        function(transposed=True), function(), function(last="multiply %x, %p")
    )
    assert (verdict, statuses) == ("unknown", ["reference", "reference", "match"])


def test_a_fault_after_a_fold_is_still_blamed(check):
    dumps = function(transposed=True), function(), function(last="maximum %x, %p")
    assert check(*dumps) == ("fail", ["reference", "reference", "differs"])


def test_a_blob_of_an_earlier_dump_is_used(check):
    dumps = function(NAMED) + RESOURCES, function(NAMED, last="multiply %x, %p"), function(WEIGHTS)
    assert check(*dumps) == ("pass", ["reference", "match", "match"])


@pytest.mark.parametrize(
    ("source", "constant"), [(function(WEIGHTS), ELIDED), (function(NAMED) + RESOURCES, NAMED)]
)
def test_the_source_gives_the_real_values(check, source, constant):
    assert check(function(constant), source=source) == ("pass", ["reference", "match"])


def test_a_source_that_lacks_them_is_no_false_alarm(check):
    dumps = function(), function(last="multiply %x, %p")
    assert check(*dumps, source=function("dense<2.0>"))[0] == "unknown"
