import math
import re

import pytest

from kerneldbg.ir.numbers import FORMATS
from kerneldbg.session import bits
from kerneldbg.ui.screens.inspector import BYTE_FORMATS, coloured_bits
from test_app import opened

FLUSHED = """
A: f8E5M2[16, 16]
with stage("extend"):
    Y[i:16, j:16] = f32(A[i, j])
with stage("flush"):
    Y[i:16, j:16] = f32(A[i, j]) * (0 if abs(f32(A[i, j])) < 0.00006103515625 else 1)
"""


@pytest.mark.parametrize("element", BYTE_FORMATS, ids=str)
def test_neighbours_are_the_adjacent_values(element):
    numbers = [code for code in range(1 << element.bits) if not math.isnan(element.decode(code))]
    values = [None, *sorted({element.decode(code) for code in numbers}), None]
    for code in numbers:
        place = values.index(element.decode(code))
        for way in (-1, 1):
            beside = bits.neighbour(element, code, way)
            assert (None if beside is None else element.decode(beside)) == values[place + way]


def test_fields_and_distances():
    assert bits.meaning(FORMATS["f8E4M3FN"], 0x83) == (
        "sign 1, exponent 0, mantissa 3: -0.375 × 2^-6, subnormal"
    )
    f32 = FORMATS["f32"]
    assert bits.distance(f32, f32.encode(1), f32.encode(1 - 2**-23)) == "2 steps too low"
    assert bits.distance(f32, f32.encode(0.0), f32.encode(-0.0)) == "zeros of opposite sign"


async def test_the_grid_marks_the_wrong_codes_on_a_small_screen(tmp_path):
    async with opened(tmp_path, FLUSHED, (80, 24)) as (bench, press, _):
        element = bench.output.chosen()
        screen = await press("i")
        assert element.wrong
        assert f"✗ {element.name}  f32" in screen
        assert f"0x{FORMATS['f32'].encode(element.expected):08X}" in screen

        screen = await press("tab")
        assert "f8E5M2  1+5+2 bits" in screen
        rows = {row: screen.split(f"{row:X}_ ")[1].split("\n")[0] for row in range(16)}
        assert {row: text.count("✗") for row, text in rows.items() if "✗" in text} == {0: 3, 8: 3}
        assert "0x81  1 00000 01" in await press("w", "w", "w")
        screen = await press("n", "down")
        assert "none marked wrong" in screen
        assert "0x91" in screen


async def test_the_inspector_follows_the_cell_chosen_in_the_output(tmp_path):
    async with opened(tmp_path, FLUSHED) as (bench, press, _):
        first = bench.output.chosen()
        bench.output.focus()
        screen = await press("right", "right", "down", "i")
        assert bench.output.chosen().name != first.name
        assert f"{bench.output.chosen().name}  f32" in screen


def test_a_format_shows_only_the_fields_that_it_has():
    scale = FORMATS["f8E8M0FNU"]
    assert coloured_bits(scale, 0x81, lambda _: "").plain == "10000001"
    assert bits.meaning(scale, 0) == "exponent 0: +1 × 2^-127, normal"
    assert coloured_bits(FORMATS["f6E3M2FN"], 0x25, lambda _: "").plain == "1 001 01"


async def test_a_scale_is_a_power_of_two_and_no_exponent_is_cut_off(tmp_path):
    text = FLUSHED.replace("f8E5M2", "f8E8M0FNU").replace("(0 if", "(-1e-9 if")
    async with opened(tmp_path, text, (120, 40)) as (_, press, _):
        rows = [each for each in (await press("b")).split("\n") if "✗ [" in each]
        assert rows
        assert all(re.search(r"e-\d\d\W*$", each) for each in rows)
        assert re.search(r"8_ +1 +2 +3", await press("i"))


async def test_each_of_sixteen_codes_has_a_row(tmp_path):
    text = FLUSHED.replace("f8E5M2", "f4E2M1FN").replace("0.00006103515625", "1")
    async with opened(tmp_path, text, (80, 24)) as (_, press, _):
        screen = await press("i", "tab")
        assert "f4E2M1FN  1+2+1 bits, bias 1, largest 6, no NaN  ✗ 2 wrong" in screen
        assert "0x9    ✗-0.5  1 00 1  -0.5 × 2^0, subnormal" in screen
        assert "0x2  0 01 0  = 1  below 0.5, above 1.5" in await press("down")
        assert "f6E2M3FN  1+2+3 bits" in (screen := await press(*"n" * 8))
        assert "38 " in screen
        assert "-7.5" in screen


@pytest.mark.slow
async def test_the_search_finds_a_label_in_the_margin(tmp_path):
    text = "x: f4E2M1FN[2]\ny[i:2] = f32(x[i])"
    async with opened(tmp_path, text, (80, 24)) as (bench, press, pilot):
        await press("l")
        await pilot.press("/", *"rebi")
        await press("enter")
        row = bench.panes.right.current
        assert bench.panes.right.listing.lines[row.right].note == "exponent rebias"
