"""A large dispatch is checked on some of its tiles, and faults at their edges still show."""

import json

import pytest

from kerneldbg.instrument.tracing.run import Run

ROWS, COLUMNS, DEPTH = 150, 128, 288
SHAPES = f"{ROWS}x{DEPTH}xf32", f"{DEPTH}x{COLUMNS}xf32", f"{ROWS}x{COLUMNS}xf32"
A, B, C = (f"memref<{each}>" for each in SHAPES)
NUMBERS = {"c0": 0, "c1": 1, "c4": 4, "c8": 8, "rows": ROWS, "columns": COLUMNS, "depth": DEPTH}


def dispatch(types, body):
    lines = [f"%{name} = arith.constant {n} : index" for name, n in NUMBERS.items()]
    lines.append("%zero = arith.constant 0.0 : f32")
    for n, (name, kind) in enumerate(zip("abc", types, strict=True)):
        flags = ' flags("ReadOnly")' * (n < 2)
        lines.append(
            f"%{name} = hal.interface.binding.subspan layout(#layout) binding({n}) "
            f"alignment(64) offset(%c0){flags} : {kind}"
        )
    text = "".join(f"  {line}\n" for line in [*lines, *body.splitlines(), "return"])
    return f"func.func @d() {{\n{text}}}"


def whole():
    a, b, c = tensors = [f"tensor<{each}>" for each in SHAPES]
    accesses = zip(("read", "read", "write"), tensors, strict=True)
    kinds = [f"!flow.dispatch.tensor<{access}only:{each}>" for access, each in accesses]
    windows = [
        f"offsets = [0, 0], sizes = [{', '.join(each.split('x')[:2])}], strides = [1, 1]"
        for each in SHAPES
    ]
    body = f"""%x = flow.dispatch.tensor.load %a, {windows[0]} : {kinds[0]} -> {a}
%y = flow.dispatch.tensor.load %b, {windows[1]} : {kinds[1]} -> {b}
%e = tensor.empty() : {c}
%f = linalg.fill ins(%zero : f32) outs(%e : {c}) -> {c}
%z = linalg.matmul ins(%x, %y : {a}, {b}) outs(%f : {c}) -> {c}
flow.dispatch.tensor.store %z, %c, {windows[2]} : {c} -> {kinds[2]}"""
    return dispatch(kinds, body)


# Tiles of four rows and one column. The last has two rows.
TILED = dispatch(
    (A, B, C),
    f"""%t = memref.alloca() : memref<4xf32>
scf.for %i = %c0 to %rows step %c4 {{
  %height = affine.min affine_map<(d0) -> (-d0 + {ROWS}, 4)>(%i)
  scf.for %j = %c0 to %columns step %c1 {{
    linalg.fill ins(%zero : f32) outs(%t : memref<4xf32>)
    scf.for %k = %c0 to %depth step %c1 {{
      scf.for %r = %c0 to %height step %c1 {{
        %row = arith.addi %i, %r : index
        %x = memref.load %a[%row, %k] : {A}
        %y = memref.load %b[%k, %j] : {B}
        %old = memref.load %t[%r] : memref<4xf32>
        %product = arith.mulf %x, %y : f32
        %new = arith.addf %old, %product : f32
        memref.store %new, %t[%r] : memref<4xf32>
      }}
    }}
    scf.for %s = %c0 to %height step %c1 {{
      %place = arith.addi %i, %s : index
      %sum = memref.load %t[%s] : memref<4xf32>
      memref.store %sum, %c[%place, %j] : {C}
    }}
  }}
}}""",
)
BRANCHES = dispatch(
    (A, B, C),
    f"""cf.br ^rows(%c0 : index)
^rows(%i: index):
%more = arith.cmpi slt, %i, %rows : index
cf.cond_br %more, ^columns(%c0 : index), ^end
^columns(%j: index):
%wider = arith.cmpi slt, %j, %columns : index
cf.cond_br %wider, ^terms(%c0, %zero : index, f32), ^next
^terms(%k: index, %sum: f32):
%deeper = arith.cmpi slt, %k, %depth : index
cf.cond_br %deeper, ^term, ^store
^term:
%x = memref.load %a[%i, %k] : {A}
%y = memref.load %b[%k, %j] : {B}
%product = arith.mulf %x, %y : f32
%new = arith.addf %sum, %product : f32
%k1 = arith.addi %k, %c1 : index
cf.br ^terms(%k1, %new : index, f32)
^store:
memref.store %sum, %c[%i, %j] : {C}
%j1 = arith.addi %j, %c1 : index
cf.br ^columns(%j1 : index)
^next:
%i1 = arith.addi %i, %c1 : index
cf.br ^rows(%i1 : index)
^end:""",
)
STORE = f"memref.store %sum, %c[%place, %j] : {C}"


def where(row, column, then, otherwise=STORE):
    """Has another statement in place of the store of one element."""
    test = f"""%row0 = arith.constant {row} : index
      %column0 = arith.constant {column} : index
      %is_row = arith.cmpi eq, %place, %row0 : index
      %is_column = arith.cmpi eq, %j, %column0 : index
      %here = arith.andi %is_row, %is_column : i1
      scf.if %here {{
        {then}
      }} else {{
        {otherwise}
      }}"""
    return TILED.replace(STORE, test)


FAULTS = {
    "a short remainder": TILED.replace(f"-d0 + {ROWS}", f"-d0 + {ROWS - 1}"),
    "a step too long": TILED.replace("%rows step %c4", "%rows step %c8"),
    "one element never written": where(70, 3, "scf.yield"),
    "a branch that no tile takes": where(70, 3, STORE.replace("%sum", "%zero")),
    "a sum that depends on the remainder": TILED.replace(
        "scf.for %k = %c0", "%skip = arith.subi %c4, %height : index\n    scf.for %k = %skip"
    ),
    "no fill": TILED.replace("linalg.fill ins(%zero : f32) outs(%t : memref<4xf32>)", ""),
    "branches that skip a term": BRANCHES.replace("^terms(%c0,", "^terms(%c1,"),
    "branches that skip a row": BRANCHES.replace("^rows(%c0 :", "^rows(%c1 :"),
}


@pytest.fixture
def check(cli, tmp_path):
    def check(dumps, *options, source=None):
        header = "// -----// IR Dump After Pass{} (p) //----- //\n{}\n"
        text = "".join(header.format(*each) for each in enumerate([source or whole(), *dumps]))
        (path := tmp_path / "passes.log").write_text(text)
        (trace,) = json.loads(cli("check", str(path), "--json", *options).stdout)["traces"]
        return trace["stages"][1:]

    return check


def test_right_stages_match_on_a_part_and_faults_are_caught(check):
    renamed = whole().replace("%f =", "%c9 = arith.constant 9 : index\n  %f =")
    stages = check([renamed, TILED, BRANCHES, *FAULTS.values()])
    right, wrong = stages[:3], stages[3:]
    for each in right:
        assert each["status"] == "match"
        assert 256 <= each["checked"] < ROWS * COLUMNS // 4
    assert dict(zip(FAULTS, (each["status"] for each in wrong), strict=True)) == dict.fromkeys(
        FAULTS, "differs"
    )


@pytest.mark.slow
def test_a_large_dispatch_that_is_right_by_chance_is_caught(check):
    def deep(text):
        return text.replace(str(DEPTH), str(4 * DEPTH))

    # The last row shifts by the whole width, which gives poison. Either choice is the sum.
    shifting = BRANCHES.replace(
        "memref.store %sum,",
        f"""%last = arith.constant {ROWS - 1} : index
%row = arith.index_cast %i : index to i32
%is_last = arith.cmpi eq, %i, %last : index
%fits = arith.constant 1 : i32
%wide = arith.constant WIDTH : i32
%by = arith.select %is_last, %wide, %fits : i32
%shifted = arith.shli %row, %by : i32
%odd = arith.trunci %shifted : i32 to i1
%same = arith.addf %sum, %zero : f32
%either = arith.select %odd, %sum, %same : f32
memref.store %either,""",
    )
    dumps = [deep(shifting.replace("WIDTH", width)) for width in ("31", "32")]
    right, wrong = check(dumps, source=deep(whole()))
    assert right["status"] == "match"
    assert right["checked"] < ROWS * COLUMNS // 4
    assert wrong["status"] == "differs"
    assert "by chance: it is undefined" in wrong["reason"]


def test_only_the_tile_of_a_wrong_element_is_traced(cli, check, tmp_path, monkeypatch):
    counts, gather = [], Run.gather
    monkeypatch.setattr(
        Run, "gather", lambda run, roots: counts.append(run.count) or gather(run, roots)
    )
    check([TILED, where(70, 3, STORE.replace("%sum", "%zero"))], "--threads", "1")
    assert counts
    assert max(counts) < ROWS * COLUMNS * DEPTH // 10
    assert "[70, 3] is " in cli("check", str(tmp_path / "passes.log")).stdout


def test_a_loop_that_stores_tiles_into_a_whole_tensor_matches_unless_it_drops_them(check):
    a, b, c = (f"tensor<{each}>" for each in SHAPES)
    one, everywhere = "tensor<1x1xf32>", f"[0, 0] [{ROWS}, {COLUMNS}] [1, 1] : {c} into {c}"
    row, column = f"tensor<1x{DEPTH}xf32>", f"tensor<{DEPTH}x1xf32>"
    loops = f"""%z = scf.forall (%i) in ({ROWS}) shared_outs(%all = %e) -> ({c}) {{
  %done = scf.for %j = %c0 to %columns step %c1 iter_args(%own = %all) -> ({c}) {{
    %p = tensor.extract_slice %x[%i, 0] [1, {DEPTH}] [1, 1] : {a} to {row}
    %q = tensor.extract_slice %y[0, %j] [{DEPTH}, 1] [1, 1] : {b} to {column}
    %start = tensor.splat %zero : {one}
    %sum = linalg.matmul ins(%p, %q : {row}, {column}) outs(%start : {one}) -> {one}
    %put = iree_linalg_ext.map_store %sum into %own {{
    ^bb0(%m: index, %n: index):
      %true = arith.constant true
      iree_linalg_ext.yield %i, %j, %true : index, index, i1
    }} : {one} into {c} -> {c}
    %next = tensor.insert_slice %put into %own{everywhere}
    scf.yield %next : {c}
  }}
  scf.forall.in_parallel {{
    tensor.parallel_insert_slice %done into %all{everywhere}
  }}
}}""".replace("\n", "\n  ")
    right = whole().replace(
        f"%z = linalg.matmul ins(%x, %y : {a}, {b}) outs(%f : {c}) -> {c}", loops
    )
    # In each of these, the old tensor is the one that goes on.
    dropped = [
        ("%done into", "%all into"),
        ("yield %next", "yield %own"),
        ("slice %put", "slice %own"),
    ]
    stages = check([right, *(right.replace(*each) for each in dropped)], "--threads", "1")
    assert [each["status"] for each in stages] == ["match", "differs", "differs", "differs"]


def test_full_covers_every_element(check):
    (stage,) = check([TILED], "--full")
    assert (stage["status"], stage["checked"]) == ("match", ROWS * COLUMNS)


def test_a_dispatch_that_writes_part_of_a_buffer_must_leave_the_rest(check):
    taller = f"{ROWS + 2}x{COLUMNS}xf32"
    source = whole().replace(f"writeonly:tensor<{SHAPES[2]}", f"readwrite:tensor<{taller}")
    right = TILED.replace(C, f"memref<{taller}>")
    stray = f"  memref.store %zero, %c[%rows, %c8] : memref<{taller}>\n  return"
    spilling = right.replace("  return", stray)
    shorter = right.replace("%rows step %c4", "%rows step %c8")
    stages = check([right, spilling, shorter], source=source)
    assert [each["status"] for each in stages] == ["match", "differs", "differs"]
    assert stages[0]["checked"] < ROWS * COLUMNS // 4


def numbered(dumps):
    """Each is other code than the rest."""
    line = "%mark = arith.constant {0}.0 : f32\n  %unused = arith.addf %mark, %zero : f32\n  return"
    return [each.replace("return", line.format(n)) for n, each in enumerate(dumps)]


def test_halving_runs_in_full_only_the_last_stage_and_those_around_the_fault(check):
    stages = check(numbered([TILED] * 5 + [FAULTS["no fill"]] * 3), "--bisect")
    statuses = [*["not_run"] * 4, "match", "differs", "not_run", "differs"]
    assert [each["status"] for each in stages] == statuses
    assert stages[5]["checked"] == ROWS * COLUMNS


def test_halving_does_not_clear_a_stage_whose_tiles_only_seem_right(check):
    hidden = FAULTS["a branch that no tile takes"]
    stages = check(numbered([TILED] + [hidden] * 3), "--bisect")
    assert [each["status"] for each in stages[:2]] == ["match", "differs"]


def test_halving_does_not_blame_a_stage_whose_tiles_only_seem_wrong(check):
    # A tile starts from zero only if the one before it has run.
    fill = "linalg.fill ins(%zero : f32) outs(%t : memref<4xf32>)"
    start = "%t = memref.alloca() : memref<4xf32>"
    carried = f"""{start}
%turn = memref.alloca() : memref<1xindex>
memref.store %c0, %turn[%c0] : memref<1xindex>"""
    filled = """%due = memref.load %turn[%c0] : memref<1xindex>
    %in_turn = arith.cmpi eq, %due, %j : index
    %one = arith.constant 1.0 : f32
    %first = arith.select %in_turn, %zero, %one : f32
    linalg.fill ins(%first : f32) outs(%t : memref<4xf32>)
    %after = arith.addi %j, %c1 : index
    %wrapped = arith.remui %after, %columns : index
    memref.store %wrapped, %turn[%c0] : memref<1xindex>"""
    misleading = TILED.replace(start, carried).replace(fill, filled)
    stages = check(numbered([misleading] * 3 + [FAULTS["no fill"]] * 2), "--bisect")
    assert stages[2]["checked"] == ROWS * COLUMNS
    assert [each["status"] for each in stages[2:]] == ["match", "differs", "differs"]
