"""A small model, followed through IREE's forms up to its dispatch calls."""

import json

import pytest

from test_pass_logs import column, dump, module

T, VIEW = "tensor<4xi32>", "!hal.buffer_view"
WEIGHTS = f"dense<[1, 2, 3, 4]> : {T}"
READ, BOTH = (f"!iree_tensor_ext.dispatch.tensor<{e}:{T}>" for e in ("readonly", "readwrite"))
WHOLE = "offsets = [0], sizes = [4], strides = [1]"
SUBTRACT = f"%y = arith.subi %x, %w : {T}"
KERNEL = f"""%x = iree_tensor_ext.dispatch.tensor.load %a, {WHOLE} : {READ} -> {T}
  %w = iree_tensor_ext.dispatch.tensor.load %b, {WHOLE} : {BOTH} -> {T}
  {SUBTRACT}
  iree_tensor_ext.dispatch.tensor.store %y, %b, {WHOLE} : {T} -> {BOTH}"""


def plain(head):
    body = f"%w = arith.constant {WEIGHTS}\n  {SUBTRACT}\n  util.return %y : {T}"
    return f"{head}(%x: {T}) -> {T} {{\n  {body}\n}}\n"


def wrapped(body, name="main"):
    return f"""util.func public @{name}(%arg0: {VIEW}) -> {VIEW} {{
  %0 = hal.tensor.import %arg0 "input0" : {VIEW} -> {T}
  {body}
  %2 = hal.tensor.export %1 "output0" : {T} -> {VIEW}
  util.return %2 : {VIEW}
}}
"""


CONSTANT = f"%c = arith.constant {WEIGHTS}\n  "
HELPER = plain("util.func private @_main")
REGION = f"""%1 = flow.dispatch.region -> ({T}) {{
    %y = arith.subi %0, %c : {T}
    flow.return %y : {T}
  }}"""
WORKGROUPS = f"""%1 = flow.dispatch.workgroups(%0, %c) : ({T}, {T}) -> %c =
      (%a: {READ}, %b: {BOTH}) {{
  {KERNEL}
    flow.return
  }} count() -> (index, index, index) {{
    %i, %j, %k = iree_tensor_ext.dispatch.workgroup_count_from_slice()
    flow.return %i, %j, %k : index, index, index
  }}"""
DISPATCH = f"func.func @main_dispatch_0(%a: {READ}, %b: {BOTH}) {{\n  {KERNEL}\n  return\n}}\n"
EXECUTABLE = module(module(DISPATCH)).replace("module", "flow.executable private @executable", 1)
LAUNCHER = wrapped(f"""%c = util.global.load immutable @weights : {T}
  %1 = flow.dispatch @executable::@main_dispatch_0(%0, %c) : ({T}, {T}) -> %c""")
GLOBAL = f"util.global private @weights : {T}\n"
INITIALISER = f"""util.initializer {{
  %half = arith.constant dense<[0, 1, 2, 3]> : {T}
  %one = arith.constant 1 : i32
  %ones = flow.tensor.splat %one : {T}
  %sum = arith.addi %half, %ones : {T}
  util.global.store %sum, @weights : {T}
  util.return
}}
"""
HOST = f"""util.func public @main(%arg0: {VIEW}) -> {VIEW} {{
  %buffer = hal.buffer_view.buffer<%arg0 : {VIEW}> : !hal.buffer
  util.return %arg0 : {VIEW}
}}
"""
DUMPS = {
    "Import": module(plain("util.func public @main")),
    "Wrap": module(wrapped(f"%1 = util.call @_main(%0) : ({T}) -> {T}"), HELPER),
    "Helper": HELPER.replace(
        "%y = arith.subi", "%v = arith.addi %x, %x : " + T + "\n  %y = arith.subi"
    ),
    "Regions": module(wrapped(CONSTANT + REGION)),
    "Workgroups": wrapped(CONSTANT + WORKGROUPS),
    "Outline": module(GLOBAL, INITIALISER, EXECUTABLE, LAUNCHER),
    "Initialiser": INITIALISER.replace("%half, %ones", "%ones, %half"),
    "Aside": module(LAUNCHER, module(wrapped(f"%1 = my.op %0 : {T}", "jit_eval"))),
    "AsideLowered": DISPATCH.replace("main_", "jit_eval_"),
    "JitGlobalsPass": module(f"util.global private @weights = {WEIGHTS}\n", EXECUTABLE, LAUNCHER),
    "Host": module(HOST),
}


@pytest.fixture
def check(cli, tmp_path):
    def check(dumps, *args):
        (path := tmp_path / "model.log").write_text("".join(dump(*e) for e in dumps.items()))
        (trace,) = json.loads(cli("check", path, "--json", *args).stdout)["traces"]
        return trace

    return check


def test_the_model_keeps_its_reference_until_it_is_host_code(check):
    trace = check(DUMPS)
    assert (trace["verdict"], trace["unchecked"]) == ("pass", [])
    aside = ["not_run"] * 2
    assert column(trace, "status") == ["reference", *["match"] * 6, *aside, "match", "not_run"]
    assert column(trace, "function")[:7] == ["main"] * 7


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("Helper", "subi %x, %w", "subi %w, %x"),
        ("Workgroups", "(%0, %c)", "(%c, %c)"),
        ("Outline", "arith.subi", "arith.addi"),
        ("Initialiser", "constant 1", "constant 2"),
        ("JitGlobalsPass", "3, 4]", "4, 3]"),
    ],
)
def test_a_fault_in_any_part_is_blamed_on_its_dump(check, name, right, wrong):
    names = [*DUMPS][: [*DUMPS].index(name) + 1]
    trace = check({e: DUMPS[e] for e in names} | {name: DUMPS[name].replace(right, wrong)})
    assert (trace["verdict"], trace["suspects"]) == ("fail", [len(names) - 1])


def test_a_source_spans_the_torch_dialect_and_an_asynchronous_entry(check, tmp_path):
    torch = "func.func @main(%x: !torch.vtensor<[4],si32>) {\n  torch.first\n  return\n}\n"
    inner = (
        wrapped(CONSTANT + REGION, "main$async")
        .replace(f"%arg0: {VIEW}", f"%arg0: {VIEW}, %wait: !hal.fence", 1)
        .replace("import %arg0", "import wait(%wait) => %arg0")
    )
    outer = f"""util.func public @main(%arg0: {VIEW}) -> {VIEW} {{
  %none = util.null : !hal.fence
  %0 = util.call @main$async(%arg0, %none) : ({VIEW}, !hal.fence) -> {VIEW}
  util.return %0 : {VIEW}
}}
"""
    dumps = {"A": torch, "B": torch.replace("first", "second"), "C": module(inner, outer)}
    (source := tmp_path / "source.mlir").write_text(
        plain("func.func @main").replace("util.return", "return")
    )
    assert check(dumps)["verdict"] == "unknown"
    trace = check(dumps, "--source", source)
    assert (trace["verdict"], trace["unchecked"]) == ("pass", [])
    assert column(trace, "status") == ["reference", "not_run", "not_run", "match"]


def test_executables_that_share_a_name_are_not_mixed_up(check):
    other = EXECUTABLE.replace("@executable", "@other").replace("arith.subi", "arith.addi")
    shared = module(GLOBAL, INITIALISER, EXECUTABLE, other, LAUNCHER)
    assert check({"A": DUMPS["Import"], "B": shared})["verdict"] == "unknown"


def test_a_model_that_keeps_state_is_not_passed(check):
    store = f"{CONSTANT}{REGION}\n  util.global.store %1, @weights : {T}"
    trace = check({"A": DUMPS["Import"], "B": module(GLOBAL, wrapped(store))})
    assert (trace["verdict"], trace["unchecked"]) == ("unknown", [1])


M = "memref<4xi32>"
TENSORS = f"""func.func @f(%x: {T}, %w: {T}) -> {T} {{
  {SUBTRACT}
  return %y : {T}
}}
"""


@pytest.mark.parametrize(("op", "verdict"), [("sub", "pass"), ("add", "fail")])
@pytest.mark.parametrize(("added", "target"), [(f", %out: {M}", "%out"), ("", "%w")])
def test_a_result_is_followed_into_an_argument(check, added, target, op, verdict):
    buffers = f"""func.func @f(%x: {M}, %w: {M}{added}) {{
  linalg.{op} ins(%x, %w : {M}, {M}) outs({target} : {M})
  return
}}
"""
    trace = check({"A": TENSORS, "B": buffers})
    assert (trace["verdict"], trace["unchecked"]) == (verdict, [])
