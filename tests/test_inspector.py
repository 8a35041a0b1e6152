import math

import pytest

from kerneldbg.ir.numbers import FORMATS
from kerneldbg.ui import bits
from kerneldbg.ui.inspector import BYTE_FORMATS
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
    numbers = [code for code in range(256) if not math.isnan(element.decode(code))]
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
