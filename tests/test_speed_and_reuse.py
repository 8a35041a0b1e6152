"""Reported times, kept intermediates and recycled memory."""

import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from kerneldbg.check.speed import Speed
from kerneldbg.errors import InputError
from kerneldbg.ir.numbers import F32
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.regions import Region
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray
from kerneldbg.native.store import Kept, Store
from kerneldbg.session import Session
from random_kernels import program_of
from test_app import opened

CHAIN = "X: f32[4, 8]\nT[i:4] = sum(X[i, k] * {} for k in range(8))\nY[i:4] = T[i] + {}\n"


def chain(scale, shift):
    return legalise(program_of(CHAIN.format(scale, shift)))


@pytest.fixture
def run():
    with closing(Runner()) as runner:

        def run(module, data, reuse=True, **options):
            output = SharedArray(F32, (4,))
            timing = runner.run(module, {"X": data, "Y": output}, reuse=reuse, **options)
            return timing.reused, output.array[0, 0]

        yield run


def filled(value):
    return SharedArray.holding(F32, np.full((1, 4, 8), value, np.float32))


def test_an_intermediate_is_reused_only_with_the_same_code_and_inputs(run):
    ones = filled(1)
    assert run(chain(2, 1), ones) == ((), 17)
    assert run(chain(2, 5), ones) == (("T",), 21)
    assert run(chain(3, 5), ones) == ((), 29)
    assert run(chain(2, 5), filled(2)) == ((), 37)
    for options in ({"optimised": True}, {"repeat": 2}, {"reuse": False}):
        assert run(chain(2, 5), ones, **options) == ((), 21)


def test_recycled_memory_does_not_hide_an_unwritten_element(run):
    module, ones = chain(2, 1), filled(1)
    assert run(module, ones, reuse=False) == ((), 17)
    assert np.isnan(run(replace(module, launches=module.launches[1:]), ones)[1])


def test_the_store_recycles_and_keeps_to_its_budget():
    store, regions = Store(budget=250), [Region(100) for _ in range(3)]
    store.keep([Kept(region, bytes([n])) for n, region in enumerate(regions)])
    assert store.recall(b"\0") is None
    assert store.recycle([100], in_use=0) == [regions[1]]
    assert store.recall(b"\1") is None
    assert store.recall(b"\2").region is regions[2]


def test_reports_give_the_rate_of_the_formulas(tmp_path, cli):
    (path := tmp_path / "chain.kd").write_text(CHAIN.format(2, 1))
    ran, checked = (
        json.loads(cli(command, str(path), "--json").stdout) for command in ("run", "check")
    )
    assert ran["gflops"] * ran["kernel_seconds"] * 1e9 == pytest.approx(68)
    timed = [each for each in checked["traces"][0]["stages"] if each["status"] == "match"]
    assert {round(each["gflops"] * each["seconds"] * 1e9) for each in timed} == {68}
    assert str(Speed(0.25, 10**9)) == "250 ms, 4 GFLOP/s"


def test_options_are_edited_or_refused():
    with Session() as session:
        number = [each.name for each in session.passes].index("tile-cache")
        option = next(iter(session.passes[number].options))
        assert session.configured(number, f"{option}=24").options[option] == 24
        for text in (f"{option}=x", f"{option}=-1", "nothing=1", "},unroll{"):
            with pytest.raises(InputError):
                session.configured(number, text)


async def test_editing_an_option_lowers_and_times_again(tmp_path):
    async with opened(tmp_path, CHAIN.format(2, 1)) as (bench, press, pilot):
        before = bench.trace.stages[-1]
        number = [each.name for each in bench.session.passes].index("tile-cache")
        option = next(iter(bench.session.passes[number].options))
        await press("L")
        pilot.app.screen.query_one("OptionList").highlighted = number
        await press("e")
        for text in (f"{option}=x", f"{option}=24"):
            pilot.app.screen.query_one("Input").value = text
            await press("enter")
        assert f"{option}=24" in str(bench.session.settings.pipeline)
        assert before not in bench.trace.stages
        assert bench.report.verdict == "pass"
        assert bench.report[bench.session.find(bench.trace, "llvm")].speed
