"""A dispatch is tied to its model: by the calls that it gets, and across a change of layout."""

import json

import pytest

R = "!stream.resource<external>{%c64}"
TILED = (
    ", #iree_encoding.layout<[#iree_cpu.cpu_encoding_resolver<configuration = {encoding_info = "
    "{innerDimsPos = [0], innerTileSizes = [4], outerDimsPerm = [0]}}>]>"
)


@pytest.fixture
def check(cli):
    def run(*dumps):
        log = "".join(f"// -----// IR Dump After P (p) //----- //\n{each}\n" for each in dumps)
        (trace,) = json.loads(cli("check", "-", "--json", input=log).stdout)["traces"]
        return trace, [each["status"] for each in trace["stages"]]

    return run


def indented(text):
    return "".join(f"  {line}\n" for line in text.splitlines())


def dispatch(name, source, target, body, offset="%c0", encodings=("", "")):
    """`body` makes `%y` of `%x`. `%n` is its push constant, if `offset` is that."""
    lines = ["%c0 = arith.constant 0 : index", "%c16 = arith.constant 16 : index"]
    if offset == "%n" or "%n" in body:
        lines += [
            "%pushed = hal.interface.constant.load layout(#layout) ordinal(0) : i32",
            "%n = arith.index_castui %pushed : i32 to index",
        ]
    moves = []
    for n, (shape, access, at) in enumerate([(source, "read", "%c0"), (target, "write", offset)]):
        tensor = f"tensor<{shape}xf32{encodings[n]}>"
        kind = f"!flow.dispatch.tensor<{access}only:{tensor}>"
        sizes = [int(each) for each in shape.split("x")]
        window = f"offsets = {[0] * len(sizes)}, sizes = {sizes}, strides = {[1] * len(sizes)}"
        lines.append(f"%s{n} = hal.interface.binding.subspan binding({n}) offset({at}) : {kind}")
        moves.append(
            f"flow.dispatch.tensor.store %y, %s1, {window} : {tensor} -> {kind}"
            if n
            else f"%x = flow.dispatch.tensor.load %s0, {window} : {kind} -> {tensor}"
        )
    text = "\n".join([*lines, moves[0], body, moves[1], "return"])
    return f"func.func @{name}() {{\n{indented(text)}}}"


def launch(name, source, target, constant=""):
    return (
        f"stream.cmd.dispatch @{name}_executable::@cpu::@{name}{constant} {{\n"
        f"  ro {source}[%c0 for %c64] : {R},\n  wo {target}[%c0 for %c64] : {R}\n}}"
    )


def module(dispatches, commands, given, result):
    """The commands work on `%a`, which is the input, on `%t`, and on `%r`, which is the result."""
    a = "!stream.resource<external>{%size}"
    body = f"""%c0 = arith.constant 0 : index
%c64 = arith.constant 64 : index
%size = arith.constant {4 * given} : index
%first = arith.constant 0 : i32
%second = arith.constant 16 : i32
%rare = arith.constant 12345.678 : f32
%0 = stream.tensor.import %arg0 : !hal.buffer_view -> tensor<{given}xf32> in {a}
%1 = stream.resource.alloc uninitialized : {R}
%2 = stream.resource.alloc uninitialized : {R}
%3 = stream.resource.alloc uninitialized : {R}
%4 = stream.cmd.execute with(%0 as %in: {a}, %1 as %a: {R}, %2 as %t: {R}, %3 as %r: {R}) {{
  stream.cmd.copy %in[%c0], %a[%c0], %size : {a} -> {R}
{indented(chr(10).join(commands))}}} => !stream.timepoint
%5 = stream.timepoint.await %4 => %3 : {R}
%6 = stream.tensor.export %5 : tensor<{result}xf32> in {R} -> !hal.buffer_view
util.return %6 : !hal.buffer_view"""
    head = "util.func public @main(%arg0: !hal.buffer_view) -> !hal.buffer_view"
    main = f"{head} {{\n{indented(body)}}}"
    return f"module {{\n{indented(chr(10).join([*dispatches, main]))}}}"


NEGATE, SUBTRACT = (
    "%y = arith.negf %x : tensor<4xf32>",
    "%z = arith.constant dense<0.0> : tensor<4xf32>\n%y = arith.subf %z, %x : tensor<4xf32>",
)


@pytest.mark.parametrize(("offset", "status"), [("%n", "match"), ("%c0", "differs")])
def test_a_fault_that_only_the_second_call_shows(check, offset, status):
    calls = [launch("f", "%a", "%r", f"(%{each} : i32)") for each in ("first", "second")]
    model = module([dispatch("f", "4", "4", NEGATE, "%n")], calls, 4, 8)
    trace, statuses = check(model, dispatch("f", "4", "4", SUBTRACT, offset))
    assert statuses[1] in (status, status.replace("differs", "crashed"))
    assert ("in the model's" in trace["stages"][1]["reason"]) == (status != "match")


def test_the_report_of_a_wrong_value_in_the_second_call_is_whole(cli):
    calls = [launch("f", "%a", "%r", f"(%{each} : i32)") for each in ("first", "second")]
    wrong = """%b = arith.cmpi eq, %n, %c0 : index
%m = arith.negf %x : tensor<4xf32>
%y = arith.select %b, %m, %x : tensor<4xf32>"""
    dumps = [
        module([dispatch("f", "4", "4", NEGATE, "%n")], calls, 4, 8),
        dispatch("f", "4", "4", wrong, "%n"),
    ]
    log = "".join(f"// -----// IR Dump After P (p) //----- //\n{each}\n" for each in dumps)
    done = cli("check", "-", input=log)
    assert done.exit_code == 1
    assert "in the model's call 2 of 2" in done.stdout
    assert "To repeat:" in done.stdout


def test_a_dispatch_whose_offsets_only_the_host_knows_runs_in_its_calls(check):
    def reading(body):
        kind = "!flow.dispatch.tensor<readonly:tensor<4xf32>>"
        other = f"""%at = arith.addi %n, %c16 : index
%s = hal.interface.binding.subspan binding(0) offset(%at) : {kind}
%w = flow.dispatch.tensor.load %s, offsets = [0], sizes = [4], strides = [1] \
: {kind} -> tensor<4xf32>
%y = arith.{body} : tensor<4xf32>"""
        return dispatch("f", "4", "4", other, "%n")

    calls = [launch("f", "%a", "%r", f"(%{each} : i32)") for each in ("first", "second")]
    dumps = module([reading("addf %x, %w")], calls, 12, 8), reading("addf %w, %x")
    trace, statuses = check(*dumps)
    assert (trace["verdict"], statuses[1]) == ("pass", "match")
    assert check(*dumps, reading("addf %x, %x"))[0]["suspects"] == [2]


def test_a_fault_that_only_the_real_values_show(check):
    wrong = """%seven = arith.constant dense<7.0> : tensor<4xf32>
%product = arith.constant dense<86419.746> : tensor<4xf32>
%p = arith.mulf %x, %seven : tensor<4xf32>
%hit = arith.cmpf oeq, %p, %product : tensor<4xf32>
%negated = arith.negf %x : tensor<4xf32>
%y = arith.select %hit, %x, %negated : tensor<4xi1>, tensor<4xf32>"""
    before, after = (dispatch("f", "4", "4", each) for each in (NEGATE, wrong))
    assert check(before, after)[1] == ["reference", "match"]
    commands = [f"stream.cmd.fill %rare, %t[%c0 for %c64] : f32 -> {R}", launch("f", "%t", "%r")]
    trace, statuses = check(module([before], commands, 4, 4), after)
    assert statuses[1] == "differs"
    assert "the values that the model passes" in trace["stages"][1]["reason"]


def test_a_pass_may_not_move_a_tensor_once_the_host_is_settled(check):
    model = module([dispatch("f", "4", "4", NEGATE)], [launch("f", "%a", "%r")], 4, 4)
    trace, _ = check(model, dispatch("f", "4", "4", NEGATE, "%c16"))
    assert (trace["verdict"], trace["suspects"]) == ("fail", [1])


def total(shape, encoding="", start=0.0):
    axes = list(range(shape.count("x") + 1))
    return f"""%start = arith.constant dense<{start}> : tensor<f32>
%sum = linalg.reduce {{ arith.addf }} ins(%x : tensor<{shape}xf32{encoding}>) \
outs(%start : tensor<f32>) dimensions = {axes}
%y = tensor.expand_shape %sum [] output_shape [1] : tensor<f32> into tensor<1xf32>"""


def tiled_log(padding=0.0, start=0.0):
    encode = f"%y = iree_encoding.set_encoding %x : tensor<3xf32> -> tensor<3xf32{TILED}>"
    pack = f"""%pad = arith.constant {padding} : f32
%room = tensor.empty() : tensor<1x4xf32>
%y = linalg.pack %x padding_value(%pad : f32) inner_dims_pos = [0] inner_tiles = [4] \
into %room : tensor<3xf32> -> tensor<1x4xf32>"""
    dispatches = [
        dispatch("pack", "3", "3", encode, encodings=("", TILED)),
        dispatch("sum", "3", "1", total("3", TILED), encodings=(TILED, "")),
    ]
    return (
        module(dispatches, [launch("pack", "%a", "%t"), launch("sum", "%t", "%r")], 3, 1),
        dispatch("sum", "1x4", "1", total("1x4", start=start)),
        dispatch("pack", "3", "1x4", pack),
        dispatch("pack", "3", "1x4", f"%unused = arith.constant 1 : i8\n{pack}"),
    )


def test_a_change_of_layout_is_spanned(check):
    trace, statuses = check(*tiled_log())
    assert (trace["verdict"], trace["unchecked"], statuses[1:]) == ("pass", [], ["match"] * 3)


def test_a_fault_in_a_change_of_layout_is_blamed_on_that_dump(check):
    trace, _ = check(*tiled_log(start=1.0))
    assert (trace["verdict"], trace["suspects"]) == ("fail", [1])


def test_wrong_padding_shows_in_the_whole_model(check):
    trace, statuses = check(*tiled_log(padding=1.0))
    assert (statuses[1:3], trace["suspects"]) == (["match", "differs"], [1, 2])


def test_padding_that_goes_wrong_later_is_blamed_on_that_dump(check):
    trace, _ = check(*tiled_log()[:3], tiled_log(padding=1.0)[2])
    assert (trace["verdict"], trace["suspects"]) == ("fail", [3])


def test_the_steps_of_a_model_count_though_its_host_code_is_private(check):
    kernel, calls = dispatch("f", "4", "4", NEGATE), [launch("f", "%a", "%r")]
    trace, _ = check(
        module([kernel], calls, 4, 4),
        module([kernel], [*calls, "stream.cmd.unknown"], 4, 4),
        dispatch("f", "4", "4", SUBTRACT),
        "module {\n  vm.func private @main() {\n    vm.return\n  }\n}",
    )
    assert (trace["verdict"], trace["unchecked"]) == ("unknown", [1])
