"""Closing a gap from inside the app."""

import contextlib
import shlex

import numpy as np
import onnx
import pytest

from kerneldbg.cli.app import reopened
from kerneldbg.errors import InputError, Suggestion
from kerneldbg.ir.listing import Line, Listing
from kerneldbg.session import Session, remedies
from kerneldbg.trace.search import search
from kerneldbg.trace.stage import Stage
from kerneldbg.ui.app import Debugger
from kerneldbg.ui.call import Call
from kerneldbg.ui.headless import screen_text, settle
from test_culprit_app import DUMP, SMALL, row

COPY = """define void @copy(ptr %from, ptr %to) {
  %x = load float, ptr %from
  store float %x, ptr %to
  ret void
}
"""
NEGATED = COPY.replace("store float %x", "%y = fneg float %x\n  store float %y")
# As clang's -print-changed has it: the second pass changes only what lies round the function.
CHANGED = f"""*** IR Dump At Start ***
; ModuleID = 'k.c'
source_filename = "k.c"
target triple = "x86_64-pc-linux-gnu"

declare void @other()

{COPY}*** IR Dump After Idle on [module] omitted because no change ***
*** IR Dump After Declares on [module] ***
; ModuleID = 'k.c'
source_filename = "k.c"
target triple = "x86_64-pc-linux-gnu"

declare void @other() nounwind

{COPY}*** IR Dump After Negates on copy ***
{NEGATED}"""
DYNAMIC = """func.func @f(%a: tensor<?x4xf32>, %b: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %0 = arith.addf %a, %b : tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}
"""


@contextlib.asynccontextmanager
async def called(path, size=SMALL, **values):
    call = Call([str(path)], {}, reopened).with_values(values)
    app = Debugger(lambda: reopened(call.words)[:2], call)
    async with app.run_test(size=size, notifications=True) as pilot:

        async def press(*keys, typing=None):
            for key in keys:
                await pilot.press(key)
                await settle(pilot)
            if typing is not None:
                app.focused.value = typing
                await settle(pilot)
                return await press("enter")
            return screen_text(app)

        await settle(pilot)
        yield app.workbench.bench, press
    assert not app.fault


def suggested(path):
    with Session() as session:
        (trace,) = traces = session.open([str(path)])
        while session.advance(traces):
            pass
        return session.report(trace).suggestions


async def test_arguments_are_edited_and_accepted(tmp_path, cli):
    (path := tmp_path / "k.log").write_text(CHANGED)
    async with called(path) as (bench, press):
        assert row(await press("n"), "Unknown (G offers --arg)")
        first = bench.trace
        assert row(await press("G"), "› --arg", "to=out:f32[511]")
        # One is refused as it is parsed, and the other only by the function.
        assert "from=f33[4]: f33 is not one of" in await press(typing="from=f33[4]")
        screen = await press(typing="from=4")
        assert row(screen, "✗", "--arg from=4")
        assert row(screen, "› --arg", "to=out:f32[511]")
        assert bench.trace is first

        assert "r runs this file's code" in await press(typing="from=f32[2]")
        assert bench.stage.name == "Negates"
        assert "first wrong stage: 3 Negates" in await press("r")
        await press("C")
        _, *words = shlex.split(bench.app.clipboard)
    assert words[1:] == ["--arg", "from=f32[2]", "--arg", "to=out:f32[511]", "--stage", "3"]
    assert cli("check", *words[:-2]).exit_code == 1


@pytest.mark.slow
async def test_a_source_beside_the_log_is_offered(tmp_path):
    (path := tmp_path / "k.log").write_text(DUMP.format("Breaks", "subi"))
    (tmp_path / "k.mlir").write_text(DUMP.format("", "addi").partition("\n")[2])
    async with called(path) as (bench, press):
        assert "Unknown (G offers --source)" in await press("r")
        await press("G")
        source = bench.app.focused.value
        assert "No such file" in await press(typing="gone.mlir")
        assert "a pipe can be read only once" in await press(typing="-")
        assert "first wrong stage: 1 Breaks" in await press(typing=source)
        assert bench.stage.name == "Breaks"


@pytest.mark.slow
async def test_dimensions_and_inputs_are_changed(tmp_path):
    text = '<ir_version: 8, opset_import: ["" : 17]> g (float[n, 2] x) => (float[n, 2] y)'
    onnx.save(onnx.parser.parse_model(text + "{ y = Neg(x) }"), path := tmp_path / "m.onnx")
    np.savez(tmp_path / "x.npz", x=np.full((3, 2), 7, np.float32))
    async with called(path) as (bench, press):
        assert row(await press("G"), "--dim", "n=")
        assert "the named dimensions are: n" in await press("down", "down", typing="m=3")
        await press("down", "down", typing="n=3")
        assert bench.trace.dimensions == {"n": 3}
        await press("G", "down", typing=str(tmp_path / "x.npz"))
        assert row(await press("T"), "[yours]", "your inputs")
        assert (bench.app.screen.grid.elements.sides[0] == 7).all()


def test_every_dynamic_argument_gets_a_size_that_works(tmp_path, cli):
    (path := tmp_path / "k.mlir").write_text(DYNAMIC)
    assert suggested(path) == [Suggestion("shape", "a=19x4"), Suggestion("shape", "b=19x4")]
    assert cli("run", path, "--shape", "a=19x4", "--shape", "b=19x4").exit_code == 0


def test_a_guessed_layout_is_offered(corpus):
    with Session() as session:
        (trace,) = session.open([str(corpus / "lone" / "banded_stage.txt")])
    assert trace.guesses
    words = [word for each in trace.suggestions for word in (f"--{each.option}", each.value)]
    session, (stated,), _ = reopened([*words, trace.path])
    session.close()
    assert not stated.guesses


def test_an_input_that_a_log_lacks_is_refused_at_once(tmp_path):
    (path := tmp_path / "k.log").write_text(DUMP.format("Only", "addi"))
    np.save(tmp_path / "c.npy", np.int32(1))
    with pytest.raises(InputError, match="--input c: the kernel's inputs are a, b"):
        reopened(["--input", f"c={tmp_path}/c.npy", str(path)])


def test_a_path_is_completed(tmp_path):
    (tmp_path / "da[t]a").mkdir()
    assert remedies.completed_path(f"x={tmp_path}/da[") == f"x={tmp_path}/da[t]a/"
    assert remedies.completed_path(f"{tmp_path}/z") is None


async def test_a_log_of_changes_opens_on_code_and_explains_its_references(tmp_path):
    (path := tmp_path / "k.log").write_text(CHANGED)
    async with called(path, arg=["from=f32[1]", "to=out:f32[1]"]) as (bench, press):
        assert bench.stage.name == "Declares"
        bench.session.trust(bench.trace)
        bench.checking.resume()
        screen = await press("escape")
        assert row(screen, "reference", "its code is still that of stage 0 start")
        assert row(screen, "•", "Stage 3 Negates in @copy differs")
        bench.select(bench.trace.stages[1])
        assert row(await press("escape"), "›", "define void @copy")


def test_search_finds_the_labels_in_the_margin():
    listing = Listing("llvm", [Line("%a = and i8 %x, 7"), Line("%b = shl i8 %a, 1", note="Sign")])
    stage = Stage("decode", "llvm", lambda: listing, lambda: None)
    assert search([stage], stage, -1, "sign", tree=False, metadata=False).line == 1


async def test_a_low_wide_screen_has_both_panes(tmp_path):
    (path := tmp_path / "k.log").write_text(CHANGED)
    async with called(path, size=(130, 16)) as (_, press):
        assert row(await press("n"), "╭─ 2 Declares", "╭─ 3 Negates")
