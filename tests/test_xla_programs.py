"""XLA's own passes raise no false alarm on fresh dumps, and what they do to values is reported."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kerneldbg.check.execute import execute
from kerneldbg.check.settings import Settings
from kerneldbg.cli.opening import new_session
from kerneldbg.evaluate.arrays import decode
from kerneldbg.native.runner import Runner

pytest.importorskip("jax")

import xla_programs

QUICK = ("identities", "cross_entropy_gradient", "fp8_arithmetic")
SLOW = [name for name in xla_programs.PROGRAMS if name not in QUICK]
# JAX's kernels approximate functions and order sums in their own ways.
TOLERANCES = {"bf16_layer": 2e-2, "f16_layer": 2e-3, "mixed_precision_gradient": 2e-2}


def dumped(names, factory):
    folder = factory.mktemp("dumps")
    subprocess.run([sys.executable, Path(xla_programs.__file__), folder, *names], check=True)
    return folder


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    return dumped(QUICK, tmp_path_factory)


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    return dumped(SLOW, tmp_path_factory)


def checked(cli, folder, *options):
    (trace,) = json.loads(cli("check", folder, "--json", *options).stdout)["traces"]
    return trace


def assert_gives_what_jax_does(folder, name):
    inputs, outputs = (np.load(folder / f"{name}.{e}.npz").values() for e in ("inputs", "outputs"))
    with new_session({}) as session:
        (trace,) = session.open([str(folder / name)])
        last = next(each for each in trace.stages if each.file.endswith("after_optimizations.txt"))
        program = last.build()
        given = dict(zip((each.name for each in program.inputs), inputs, strict=True))
        with contextlib.closing(Runner()) as runner:
            ours = execute(last, Settings(inputs=given), runner).outputs
        tolerance = TOLERANCES.get(name, 2e-5)
        for output, theirs in zip(program.results, outputs, strict=True):
            values = decode(ours[output.name].array[0], output.type)
            np.testing.assert_allclose(values, theirs, *2 * [tolerance * output.type.is_float])


def assert_passes(cli, folder, name):
    trace = checked(cli, folder / name)
    assert (trace["verdict"], trace["unchecked"]) == ("pass", []), trace["findings"]
    assert_gives_what_jax_does(folder, name)


@pytest.mark.parametrize("name", QUICK)
def test_a_fresh_dump_passes_and_gives_what_jax_does(cli, quick, name):
    assert_passes(cli, quick, name)


@pytest.mark.slow
@pytest.mark.parametrize("name", SLOW)
def test_every_other_dump_does_too(cli, slow, name):
    assert_passes(cli, slow, name)


def first_bad(trace):
    return trace["stages"][trace["first_bad"]]["file"]


def test_a_cured_overflow_passes_with_a_finding(cli, corpus):
    trace = checked(cli, corpus / "xla" / "log_exp")
    assert (trace["verdict"], trace["unchecked"]) == ("pass", [])
    (finding,) = (each for each in trace["findings"] if "overflows" in each)
    assert "algsimp" in finding
    assert 88 < float(finding.partition("expected inf, got ")[2].partition(",")[0]) < 100
    assert ".0006." in first_bad(checked(cli, corpus / "xla" / "log_exp", "--ulp", 0))


@pytest.mark.parametrize("options", [(), ("--ulp", 0)])
def test_a_removed_rounding_is_blamed_on_its_pass(cli, corpus, options):
    assert ".0009." in first_bad(checked(cli, corpus / "xla" / "rounding", *options))


def steps(folder, *bodies):
    """A trace of modules that take `x` and `y`, and have `zero` and `three`."""
    for number, body in enumerate(bodies):
        (folder / f"{number}-step.hlo").write_text(f"""HloModule m
ENTRY main {{
  x = f32[16] parameter(0)
  y = f32[16] parameter(1)
  zero = f32[16] constant({{{",".join(16 * "0")}}})
  three = f32[16] constant({{{",".join(16 * "3")}}})
  {body}
}}""")
    return folder


MASK = "p = pred[16] compare(y, zero), direction=GT\n"
NARROW = "a = bf16[16] convert(x)\nb = bf16[16] convert(y)\n"
WIDENED = f"{NARROW}c = f32[16] convert(a)\nd = f32[16] convert(b)\n"
REWRITES = {
    "a sum with zero": ("r = f32[16] add(x, zero)", "r = f32[16] copy(x)", "pass"),
    "a sum with zero that divides": (
        "s = f32[16] add(x, zero)\nr = f32[16] divide(three, s)",
        "r = f32[16] divide(three, x)",
        "pass",
    ),
    "a mask that becomes a choice": (
        f"{MASK}m = f32[16] convert(p)\nr = f32[16] multiply(x, m)",
        f"{MASK}r = f32[16] select(p, x, zero)",
        "pass",
    ),
    "a zero factor that is no mask": (
        "r = f32[16] multiply(x, zero)",
        "r = f32[16] copy(zero)",
        "fail",
    ),
    "a narrow product that stays wide": (
        f"{NARROW}p = bf16[16] multiply(a, b)\nr = f32[16] convert(p)",
        f"{WIDENED}r = f32[16] multiply(c, d)",
        "pass",
    ),
    "a round trip that is removed": (
        f"{WIDENED}r = f32[16] multiply(c, d)",
        "r = f32[16] multiply(x, y)",
        "fail",
    ),
}


@pytest.mark.parametrize("name", REWRITES)
def test_a_rewrite_gets_its_verdict(cli, tmp_path, name):
    before, after, verdict = REWRITES[name]
    trace = checked(cli, steps(tmp_path, before, after))
    assert trace["verdict"] == verdict
    assert verdict == "fail" or any("expected" in each for each in trace["findings"])


def test_each_pass_that_moves_a_value_is_named_and_no_other(cli, tmp_path):
    third = "t = f32[] constant(0.333333343)\nthird = f32[16] broadcast(t), dimensions={}\n"
    exact, near = "divide({}, three)", "multiply({}, third)"
    bodies = (
        f"{third}a = f32[16] {first.format('x')}\nb = f32[16] {second.format('y')}\n"
        "r = (f32[16], f32[16]) tuple(a, b)"
        for first, second in (
            (exact, exact),
            (near, exact),
            ("multiply(third, {})", exact),
            (near, near),
        )
    )
    findings = checked(cli, steps(tmp_path, *bodies))["findings"]
    (finding,) = (each for each in findings if "rounding explains" in each)
    assert finding.startswith("Stage 1 ")
    assert finding.partition("So ")[2].startswith("does 3 ")


def test_a_loop_that_never_ends_on_some_inputs_is_checked_on_the_others(cli, tmp_path):
    def doubling(number, step):
        """It never ends if `x` is zero."""
        (tmp_path / f"{number}-step.hlo").write_text(f"""HloModule m
is_small {{
  x = f32[] parameter(0)
  size = f32[] abs(x)
  limit = f32[] constant(100)
  ROOT r = pred[] compare(size, limit), direction=LT
}}
double {{
  x = f32[] parameter(0)
  two = f32[] constant(2)
  ROOT r = f32[] {step}
}}
ENTRY main {{
  x = f32[] parameter(0)
  ROOT r = f32[] while(x), condition=is_small, body=double
}}""")

    for number, step in enumerate(("multiply(x, two)", "add(x, x)")):
        doubling(number, step)
    assert checked(cli, tmp_path)["verdict"] == "pass"


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ("shift-right-arithmetic(x, ones)", "divide(x, twos)", "pass"),
        ("shift-right-arithmetic(x, ones)", "divide(x, fours)", "fail"),
        ("or(x, ones)", "or(ones, x)", "unknown"),
    ],
)
def test_a_loop_that_cycles_on_negative_integers_is_checked_without_them(
    cli, tmp_path, first, second, verdict
):
    """It counts the trips until every element is zero, and a shift leaves -1 as it is."""
    state = "(s32[32], s32[], s32[])"
    for number, step in enumerate((first, second)):
        (tmp_path / f"{number}-step.hlo").write_text(f"""HloModule m
larger {{
  a = s32[] parameter(0)
  b = s32[] parameter(1)
  ROOT r = s32[] maximum(a, b)
}}
has_bits {{
  s = {state} parameter(0)
  most = s32[] get-tuple-element(s), index=2
  zero = s32[] constant(0)
  ROOT r = pred[] compare(most, zero), direction=NE
}}
halve {{
  s = {state} parameter(0)
  x = s32[32] get-tuple-element(s), index=0
  n = s32[] get-tuple-element(s), index=1
  zero = s32[] constant(0)
  one = s32[] constant(1)
  limit = s32[] constant(40)
  ones = s32[32] broadcast(one), dimensions={{}}
  twos = s32[32] add(ones, ones)
  fours = s32[32] add(twos, twos)
  y = s32[32] {step}
  sizes = s32[32] abs(y)
  most = s32[] reduce(sizes, zero), dimensions={{0}}, to_apply=larger
  more = s32[] add(n, one)
  m = s32[] minimum(more, limit)
  ROOT r = {state} tuple(y, m, most)
}}
ENTRY main {{
  x = s32[32] parameter(0)
  zero = s32[] constant(0)
  one = s32[] constant(1)
  s = {state} tuple(x, zero, one)
  ROOT r = {state} while(s), condition=has_bits, body=halve
}}""")
    trace = checked(cli, tmp_path)
    assert trace["verdict"] == verdict
    assert ("never ends" in trace["stages"][1]["reason"]) == (verdict == "unknown")
