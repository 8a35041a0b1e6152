"""A dump that leaves out its large constants gives neither a false alarm nor a false pass."""

import pytest

from kerneldbg.formats.hlo_elided import FLAG

SOURCE = """func.func @main(%x: tensor<12xf32>) -> tensor<12xf32> {
  %a = stablehlo.constant dense<[1., 2., 3., 4., 5., 6., 7., 8., 9., 2., 1., 4.]> : tensor<12xf32>
  %b = stablehlo.constant dense<[9., 7., 5., 3., 1., 8., 6., 4., 2., 0., 11., 13.]> : tensor<12xf32>
  %0 = stablehlo.divide %x, %a : tensor<12xf32>
  %1 = stablehlo.subtract %0, %b : tensor<12xf32>
  return %1 : tensor<12xf32>
}
"""
FIRST = """HloModule jit_f
ENTRY main {
  x = f32[12] parameter(0)
  c.2 = f32[12] constant({...})
  c.1 = f32[12] constant({...})
  q = f32[12] divide(x, c.1)
  ROOT r = f32[12] subtract(q, c.2)
}
"""
NEGATED = FIRST.replace(
    "ROOT r = f32[12] subtract(q, c.2)", "n = f32[12] negate(c.2)\n  ROOT r = f32[12] add(q, n)"
)
FOLDED = FIRST.replace("subtract", "add").replace("c.2", "c.3")
INVERTED = FOLDED.replace("divide", "multiply").replace("c.1", "c.4")
# As if the pass had worked out x/a - b as (x - ab)/a.
REGROUPED = (
    FIRST.replace("divide(x, c.1)", "subtract(x, c.5)")
    .replace("subtract(q, c.2)", "divide(q, c.1)")
    .replace("c.2", "c.5")
)


def dump(tmp_path, *texts):
    (tmp_path / (prefix := "module_0000.jit_f")).mkdir()
    (tmp_path / prefix / "module.mlir").write_text(SOURCE)
    (tmp_path / f"{prefix}.before_optimizations.txt").write_text(FIRST)
    (tmp_path / f"{prefix}.0000.all.after_pipeline-start.before_p1.txt").write_text(FIRST)
    for n, text in enumerate(texts, 1):
        (tmp_path / f"{prefix}.{n:04}.all.after_p{n}.before_p{n + 1}.txt").write_text(text)
    (tmp_path / f"{prefix}.cpu_after_optimizations.txt").write_text(texts[-1])


@pytest.fixture
def check(cli, tmp_path):
    def run(*texts):
        dump(tmp_path, *texts)
        result = cli("check", tmp_path)
        return result.exit_code, " ".join(result.output.split())

    return run


def test_constants_come_from_the_source_and_are_followed_through_folding(check):
    code, output = check(NEGATED, FOLDED, INVERTED)
    assert code == 0
    assert FLAG in output


def test_a_wrong_pass_is_still_found(check):
    assert check(NEGATED, FOLDED, FOLDED.replace("add", "subtract"))[0] == 1


def test_a_constant_that_cannot_be_followed_is_no_alarm_and_no_pass(check):
    code, output = check(REGROUPED)
    assert code == 3
    assert "starts afresh" in output
    assert "signature" not in output


def test_the_passes_after_such_a_constant_are_still_checked(check):
    assert check(REGROUPED, REGROUPED.replace("subtract", "add"))[0] == 1
