import pytest

from kerneldbg.ir.listing import Listing
from kerneldbg.session import Session
from kerneldbg.trace.outline import outline
from kerneldbg.trace.search import first
from kerneldbg.trace.values import values_by_line
from kerneldbg.ui.app import Debugger
from kerneldbg.ui.headless import drive
from test_app import opened

MLIR = """func.func @f(%n: index,
             %x: f32) -> f32 {
  %0:2 = scf.for %i = %n to %n step %n iter_args(%a = %x, %b = %x) -> (f32, f32) {
    %1 = arith.addf %a, %b {note = "%x }"} : f32  // not %n
    scf.yield %1, %a : f32, f32
  }
  scf.for %i = %n to %n step %n {
    %1 = arith.index_cast %i : index to i32
  }
  cf.br ^bb1(%0#1 : f32)
^bb1(%10: f32):
  return %10 : f32
}
func.func @g(%x: f32) -> f32 {
  return %x : f32
}"""
LLVM = """define void @nest(i1 %c) {
  br label %outer
outer:
  %i = phi i32 [ 0, %0 ], [ %next, %latch ]
  br label %inner
inner:                      ; preds = %outer, %inner
  br i1 %c, label %inner, label %latch
latch:
  %next = add i32 %i, 1
  br i1 %c, label %outer, label %exit
dead:
  br label %inner
exit:
  ret void
}
define void @tangle(i1 %c) {
entry:
  br i1 %c, label %a, label %b
a:
  br label %b
b:
  br label %a
}"""


@pytest.mark.parametrize(
    ("text", "line", "name", "definition", "uses"),
    [
        (MLIR, 1, "%x", 1, [2]),
        (MLIR, 14, "%x", 13, [14]),
        (MLIR, 0, "%n", 0, [2, 6]),
        (MLIR, 2, "%0#0", 2, []),
        (MLIR, 9, "%0#1", 2, [9]),
        (MLIR, 4, "%a", 2, [3, 4]),
        (MLIR, 3, "%1", 3, [4]),
        (MLIR, 7, "%1", 7, []),
        (MLIR, 7, "%i", 6, [7]),
        (MLIR, 11, "%10", 10, [11]),
        (MLIR, 9, "^bb1", 10, [9]),
        (LLVM, 3, "%next", 8, [3]),
        (LLVM, 4, "%inner", 5, [4, 6, 11]),
        (LLVM, 17, "%c", 15, [17]),
    ],
)
def test_values_keep_to_their_scope(text, line, name, definition, uses):
    listing = Listing.of("mlir" if text is MLIR else "llvm", text)
    (value,) = [each for each in values_by_line(listing)[line] if each.name == name]
    assert (value.definition, value.uses) == (definition, uses)
    assert all(value.spelling.search(listing.lines[number].text) for number in value.lines)


def test_only_an_edge_to_a_dominator_makes_a_loop():
    blocks = {each.name: (each.loops, each.role) for each in outline(Listing.of("llvm", LLVM))}
    assert blocks["inner"] == (("outer", "inner"), "loop header, latch")
    assert blocks["latch"] == (("outer",), "latch")
    assert blocks["dead"] == ((), "unreachable")
    assert blocks["exit"] == blocks["a"] == blocks["b"] == ((), "")


async def test_keys_go_by_block_and_by_value(tmp_path):
    async with opened(tmp_path, LLVM[: LLVM.index("define void @tangle")]) as (bench, press, _):
        pane = bench.panes.right
        assert "loop header" in await press("O")
        await press("down", "down", "down", "enter", "down")
        assert (pane.line_number, pane.value.name) == (8, "%next")
        assert "%i: line 4, 1 use" in await press("w")
        await press("D")
        assert (pane.line_number, pane.value.name) == (3, "%i")
        await press("U")
        assert pane.line_number == 8


def log_of(rounds):
    """Two functions take turns, and every tenth pass changes them."""
    return "".join(
        f"// -----// IR Dump After Pass{n} (pass) //----- //\n"
        f"func.func @{name}(%x: f32) -> f32 {{\n"
        f"  %0 = demo.{name}_{n // 10}x %x : f32\n  return %0 : f32\n}}\n\n"
        for n in range(rounds)
        for name in ("left", "right")
    )


async def test_a_log_is_listed_by_function(tmp_path):
    async with opened(tmp_path, log_of(30)) as (bench, press, _):

        def listed():
            return [f"{each.function} {each.name}" for each in bench.stage_list.stages]

        assert listed() == [f"{f} Pass{n}" for f in ("left", "right") for n in (0, 10, 20)]
        await press("F", "down", "down", "enter", "n")
        assert listed() == ["right Pass0", "right Pass10", "right Pass20"]
        assert bench.stage.name == "Pass10"
        assert "No stage of @right has" in await press("/", *"left", "enter")
        await press("u", "u", "n")
        assert (len(listed()), bench.stage.name) == (30, "Pass11")
        await press("u", "n")
        assert (len(listed()), bench.stage.name) == (3, "Pass20")


def test_search_indexes_only_as_far_as_the_first_match(tmp_path):
    (path := tmp_path / "passes.log").write_text(log_of(200))
    with Session() as session:
        (trace,) = session.open([str(path)], lazily=True)
        match = first(trace, None, "demo.RIGHT_7x", True, False)
        assert (match.stage.name, match.stage.function, match.line) == ("Pass70", "right", 1)
        assert not trace.complete
        assert first(trace, "left", "demo.right", True, False) is None


def test_headless_waits_for_the_index(tmp_path):
    (path := tmp_path / "passes.log").write_text(log_of(200))
    session = Session()
    app = Debugger(lambda: (session, session.open([str(path)], lazily=True)))
    assert "360 unchanged hidden" in drive(app, [], (160, 48)).text
