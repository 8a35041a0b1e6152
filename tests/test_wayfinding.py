"""Finding one's way in a long trace: folds, the strip, filters, launches and a followed value."""

import pytest

from kerneldbg.check.result import Result
from kerneldbg.check.verdict import Report
from kerneldbg.session import Session
from kerneldbg.session.abridging import abridged
from kerneldbg.session.roster import Filters, Roster, Standing
from kerneldbg.trace.following import followed, spot_at
from kerneldbg.ui.headless import settle
from test_app import opened


@pytest.fixture
def no_verdicts(monkeypatch):
    monkeypatch.setattr(Session, "advance", lambda *_: False)


def dump(name, *lines, function="f"):
    body = "".join(f"  {each} : f32\n" for each in lines)
    return (
        f"// -----// IR Dump After {name} (pass) //----- //\n"
        f"func.func @{function}(%x: f32, %y: f32, %z: f32) -> f32 {{\n{body}}}\n\n"
    )


def read(session, tmp_path, text):
    (path := tmp_path / "passes.log").write_text(text)
    return session.open([str(path)])[0]


def line_of(pane):
    return pane.listing.lines[pane.line_number].text.strip()


def go(pane, words):
    pane.jump(next(n for n, line in enumerate(pane.listing.lines) if words in line.text))


def rows(screen):
    """Those of the stage list, whose border starts each."""
    inside = (
        each[1:].split("│")[0].split("┃")[0] for each in screen.splitlines() if each[:1] == "│"
    )
    return [" ".join(each.split()) for each in inside]


def test_any_mlir_log_has_phases_by_dialect_and_each_function_keeps_its_order(tmp_path):
    ops = ["tosa.abs"] * 6 + ["linalg.abs"] * 6 + ["math.absf", "scf.abs", "linalg.abs"]
    text = "".join(
        dump(f"Pass{n}", f"%0 = {op}_{n}x %x", "return %0", function=name)
        for name in "fg"
        for n, op in enumerate(ops)
    )
    with Session() as session:
        roster = Roster.of(session.report(read(session, tmp_path, text)), Filters())
    assert [(e.title, [(f.title, f.listed) for f in e.folds]) for e in roster.folds] == [
        ("tosa", [("@f", 6), ("@g", 6)]),
        ("linalg", [("@f", 7), ("@g", 7)]),
        ("loops and vectors", [("@f", 2), ("@g", 2)]),
    ]


def test_a_fold_stands_as_its_worst_stage():
    with Session() as session:
        (trace,) = session.open(["sample:model-log"])
    results = dict.fromkeys(trace.stages, Result("match"))

    def standings():
        return {e.title: e.standing for e in Roster.of(Report(trace, results), Filters()).folds}

    assert set(standings().values()) == {Standing.MATCH}
    del results[trace.stages[1]]
    results[trace.stages[-1]] = Result("differs")
    assert (standings()["stablehlo"], standings()["stream"]) == (Standing.WAITING, Standing.FAIL)


async def test_folds_open_and_close_by_key_and_by_mouse(tmp_path, no_verdicts):
    async with opened(tmp_path, size=(160, 48), path="sample:model-log") as (bench, press, pilot):
        listed = rows(await press("escape"))
        assert listed[0] == "▾◌ stablehlo 4"
        assert listed[5:7] == ["▸◌ linalg 2", "▸◌ global optimisation 9"]
        # Stepping opens the next fold, and closes the one that it leaves.
        assert rows(await press(*"nnn"))[:2] == ["▸◌ stablehlo 4", "▾◌ linalg 2"]
        stage = bench.stage
        bench.stage_list.focus()
        assert rows(await press("left"))[1:3] == ["›▸◌ linalg 2", "▸◌ global optimisation 9"]
        assert rows(await press("end", "enter"))[6].startswith("▸◌ @main")
        assert bench.stage is stage
        await press("down", "down", "right", "down")
        assert bench.stage.function.startswith("main_dispatch_0")
        await pilot.click(bench.stage_list, offset=(8, 1))
        assert rows(await press("escape"))[0] == "›▾◌ stablehlo 4"


async def test_a_long_log_opens_on_its_one_wrong_stage_and_the_strip_shows_it(tmp_path):
    right, wrong = ("%0 = arith.addf %x, %y", "return %0"), ("%0 = arith.subf %x, %y", "return %0")
    text = "".join(dump(f"Pass{n}", *(wrong if n == 211 else right)) for n in range(300))
    async with opened(tmp_path, text, size=(80, 24)) as (bench, press, pilot):
        assert "━" not in (await press("escape")).splitlines()[1]
        strip = (await press("r")).splitlines()[1]
        assert bench.stage.name == "Pass211"
        assert "━[✗]━" in strip
        strip = (await press("p")).splitlines()[1]
        assert strip.startswith(" [━]━")
        await pilot.click(bench.strip, offset=(strip.index("✗"), 0))
        await settle(pilot)
        assert bench.stage.name == "Pass211"


async def test_the_filter_on_values_hides_only_what_ran_and_gave_the_same(tmp_path):
    text = (
        dump("Start", "%0 = arith.addf %x, %y", "%1 = arith.addf %0, %z", "return %1")
        + dump("Commutes", "%0 = arith.addf %y, %x", "%1 = arith.addf %0, %z", "return %1")
        + dump("Regroups", "%0 = arith.addf %y, %z", "%1 = arith.addf %0, %x", "return %1")
        + dump("Idles", "%0 = arith.addf %y, %z", "%1 = arith.addf %0, %x", "return %1")
        + dump("Restores", "%0 = arith.addf %x, %y", "%1 = arith.addf %z, %0", "return %1")
        + dump("Obscures", "%0 = demo.add %x, %y", "return %0")
    )
    async with opened(tmp_path, text) as (bench, press, _):

        def listed():
            return " ".join(each.name for each in bench.stage_list.stages)

        await press("p", "u")
        assert listed() == "Start Commutes Regroups Restores Obscures"
        await press("r")
        assert listed() == "Start Regroups Restores Obscures"
        await press("u")
        assert listed() == "Start Commutes Regroups Idles Restores Obscures"


async def test_a_dispatch_leads_to_its_launch_and_back(tmp_path, no_verdicts):
    async with opened(tmp_path, path="sample:model-log") as (bench, press, _):
        assert "No stage calls @main" in await press("M")
        kernel = [each for each in bench.trace.stages if "dispatch_1" in each.function][-1]
        bench.select(kernel)
        await press("escape", "down")
        line = line_of(pane := bench.panes.right)
        await press("M")
        assert "= flow.dispatch @main_dispatch_1::" in line_of(pane)
        await press("M")
        assert (bench.stage, line_of(pane)) == (kernel, line)
        await press("M")
        go(pane, "flow.dispatch @main_dispatch_0")
        await press("M")
        assert bench.stage.function.startswith("main_dispatch_0")


@pytest.mark.slow
async def test_a_fusion_leads_to_its_kernel_and_back(tmp_path, no_verdicts):
    async with opened(tmp_path, path="sample:xla-dump") as (bench, press, _):
        bench.select(kernel := bench.trace.stages[-1])
        await press("escape", "M")
        assert bench.stage is bench.trace.last
        assert f"%{kernel.function} = " in line_of(bench.panes.right)
        await press("M")
        assert bench.stage is kernel
        await press("M")
        go(bench.panes.right, " multiply(")
        await press("M")
        assert bench.stage is kernel


STEPS = [
    ("%0 = arith.mulf %x, %y", "%1 = arith.addf %0, %z", "%2 = arith.negf %1", "return %2"),
    ("%0 = math.exp %z", "%1 = arith.mulf %x, %y", "%2 = arith.addf %1, %z",
     "%3 = arith.negf %2", "return %3"),
    ("%0 = math.fma %x, %y, %z", "%1 = arith.negf %0", "return %1"),
    ("return %x",),
]  # fmt: skip
STEPS_LOG = "".join(dump(f"Pass{n}", *lines) for n, lines in enumerate(STEPS))


async def test_the_cursor_follows_a_value_until_it_is_fused_and_lost(tmp_path, no_verdicts):
    async with opened(tmp_path, STEPS_LOG, size=(80, 24)) as (bench, press, _):
        await press("p")
        go(pane := bench.panes.right, "mulf")
        assert "Following %1, which is %0 of stage 0" in await press("escape", "V", "n")
        assert line_of(pane).startswith("%1 = arith.mulf")
        assert "%1 of stage 1 seems fused or folded into %0" in await press("n")
        assert "math.fma" in line_of(pane)
        assert "%0 of stage 2 is lost" in await press("n")
        await press("p", "p")
        assert line_of(pane).startswith("%1 = arith.mulf")
        assert "Following" not in await press("V")


def test_a_value_is_followed_from_stablehlo_to_linalg_and_into_its_dispatch():
    with Session() as session:
        (trace,) = session.open(["sample:model-log"])
    first, *later = (e for e in trace.stages if not e.unchanged and trace.phase(e).name != "stream")
    line = [n for n, each in enumerate(first.listing.lines) if "dot_general" in each.text][-1]
    spot = spot_at(first, line)
    for stage in later:
        spot = followed(spot, stage)[1] or spot
    assert spot.stage is later[-1]
    assert "linalg.matmul ins(" in (text := spot.stage.listing.lines[spot.line].text)
    assert "4x8" not in text
    # A load is no value of the graph, and it too moves into the dispatch.
    before = next(each for each in later if "WorkgroupCountRegion" in each.name)
    line = next(n for n, each in enumerate(before.listing.lines) if "tensor.load" in each.text)
    fate, spot = followed(spot_at(before, line), later[-2])
    assert (fate, "tensor.load" in spot.stage.listing.lines[spot.line].text) == ("replaced", True)


def test_long_parts_fold_but_values_types_and_changes_stay():
    table = ", ".join(map(str, range(100, 200)))
    kind = f"tensor<{'1x' * 50}f32>"
    line = f"%0 = demo.op {{table = [{table}]}} [{', '.join(['%arg0'] * 20)}] : {kind}"
    short = abridged(line, "mlir")
    assert short == line.replace(table[14:] + "]", "…")
    other = line.replace("150", "999")
    assert "149, 150, 151" in abridged(line, "mlir", other)
    assert "149, 999, 151" in abridged(other, "mlir", line)
    assert abridged(line, "mlir", query="177") == line


async def test_space_unfolds_the_long_attribute_of_one_line(tmp_path, no_verdicts):
    note = f'{{note = "{"a" * 75} the end"}}'
    text = dump("Start", f"%0 = demo.a {note}", f"%1 = demo.b {note}", "return %1")
    async with opened(tmp_path, text, size=(200, 30)) as (_, press, _):
        assert "space unfolds" in (screen := await press("down"))
        assert "the end" not in screen
        assert (await press("space")).count("the end") == 1
        assert "the end" not in await press("space")


@pytest.mark.slow
async def test_a_value_of_an_outline_is_followed_into_its_fusion(tmp_path, no_verdicts):
    async with opened(tmp_path, path="sample:onnx-fusion") as (bench, press, _):
        bench.select(bench.trace.stages[0])
        await press("escape")
        go(pane := bench.panes.right, "Sqrt")
        assert "seems fused or folded into" in await press("escape", "V", "n")
        assert (pane.listing.language, "LayerNormalization" in line_of(pane)) == ("tree", True)
