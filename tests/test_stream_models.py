"""A model in IREE's stream dialect: each form of it matches, and each fault is blamed."""

import json

import pytest

from kerneldbg.formats.load import load
from kerneldbg.formats.logs import lineage
from kerneldbg.formats.source import ReadOptions
from kerneldbg.ir.program import Program

TENSOR, ANY, OWN = "tensor<4xf32>", "!stream.resource<*>", "!stream.resource<transient>"
ADD = "@add::@add_f32"
READ, WRITE = (f"!flow.dispatch.tensor<{each}only:{TENSOR}>" for each in ("read", "write"))
WHOLE = "offsets = [0], sizes = [4], strides = [1]"
EXECUTABLE = f"""stream.executable private @add {{
    builtin.module {{
      func.func @add_f32(%a: !stream.binding, %b: !stream.binding, %c: !stream.binding) {{
        %c0 = arith.constant 0 : index
        %0 = stream.binding.subspan %a[%c0] : !stream.binding -> {READ}
        %1 = stream.binding.subspan %b[%c0] : !stream.binding -> {READ}
        %2 = stream.binding.subspan %c[%c0] : !stream.binding -> {WRITE}
        %3 = flow.dispatch.tensor.load %0, {WHOLE} : {READ} -> {TENSOR}
        %4 = flow.dispatch.tensor.load %1, {WHOLE} : {READ} -> {TENSOR}
        %5 = arith.addf %3, %4 : {TENSOR}
        flow.dispatch.tensor.store %5, %2, {WHOLE} : {TENSOR} -> {WRITE}
        return
      }}
    }}
  }}"""


def model(body, aliases=""):
    """`body` makes the 16 bytes of %y from those of %x."""
    lines = [
        *(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 4, 8, 12, 16, 32, 64, 80)),
        "%one = arith.constant 1.0 : f32",
        f"%x = stream.tensor.import %arg0 : !hal.buffer_view -> {TENSOR} in {OWN}{{%c16}}",
        *body.strip().split("\n"),
        f"%out = stream.tensor.export %y : {TENSOR} in {OWN}{{%c16}} -> !hal.buffer_view",
        "util.return %out : !hal.buffer_view",
    ]
    head = "util.func public @main(%arg0: !hal.buffer_view) -> !hal.buffer_view {"
    function = "\n    ".join([head, *lines])
    return f"{aliases}module {{\n  {EXECUTABLE}\n  {function}\n  }}\n}}"


# Each form computes x + [x[2], x[3], 1, 1].
SIZE = f"{OWN}{{%c16}}"
TENSORS = f"""
%ones = stream.tensor.splat %one : f32 -> {TENSOR} in {ANY}{{%c16}}
%end = stream.tensor.slice %x[%c2 for %c2] : {TENSOR} in {ANY}{{%c16}} -> tensor<2xf32> in {ANY}{{%c8}}
%z = stream.tensor.update %end, %ones[%c0] : tensor<2xf32> in {ANY}{{%c8}} -> {TENSOR} in %ones as {ANY}{{%c16}}
%y = stream.tensor.dispatch {ADD}(%x, %z) : ({TENSOR} in {ANY}{{%c16}}, {TENSOR} in {ANY}{{%c16}}) -> {TENSOR} in {ANY}{{%c16}}
"""  # noqa: E501
ASYNC = f"""
%r, %t = stream.async.execute with(%x as %in: {SIZE}) -> {SIZE} {{
  %new = stream.async.alloca : {SIZE}
  %ones = stream.async.fill %one, %new[%c8 to %c16 for %c8] : f32 -> %new as {SIZE}
  %z = stream.async.copy %in[%c8 to %c16], %ones[%c0 to %c8], %c8 : {SIZE} -> %ones as {SIZE}
  %sum = stream.async.dispatch {ADD}(%in[%c0 to %c16 for %c16], %z[%c0 to %c16 for %c16]) : ({SIZE}, {SIZE}) -> {SIZE}
  stream.yield %sum : {SIZE}
}} => !stream.timepoint
%y = stream.timepoint.await %t => %r : {SIZE}
"""  # noqa: E501
SLAB = f"{OWN}{{%c80}}"
FILL = f"stream.cmd.fill %one, %s[%c8 for %c8] : f32 -> {SLAB}"
COMMANDS = f"""
%slab, %t = stream.resource.alloca uninitialized : {SLAB} => !stream.timepoint
%done = stream.cmd.execute await(%t) => with(%x as %in: {SIZE}, %slab as %s: {SLAB}) {{
  stream.cmd.concurrent {{
    {FILL}
    stream.cmd.copy %in[%c8], %s[%c0], %c8 : {SIZE} -> {SLAB}
  }}
  stream.cmd.dispatch {ADD} {{
    ro %in[%c0 for %c16] : {SIZE},
    ro %s[%c0 for %c16] : {SLAB},
    wo %s[%c64 for %c16] : {SLAB}
  }}
}} => !stream.timepoint
%y = stream.resource.subview %slab[%c64] : {SLAB} -> {SIZE}
"""


@pytest.fixture(params=["op by op", "traced"])
def is_traced(request, monkeypatch):
    """As a large model is."""
    if request.param == "traced":
        monkeypatch.setattr(lineage, "LARGE_TERMS", 0)
    return request.param == "traced"


@pytest.fixture
def check(cli, tmp_path, is_traced):
    def check(*dumps):
        """The verdict, and the status of the model in each dump."""
        header = "// -----// IR Dump After Pass{} (p) //----- //\n{}\n\n"
        (path := tmp_path / "passes.log").write_text("".join(map(header.format, "ABCD", dumps)))
        (trace,) = json.loads(cli("check", str(path), "--json").stdout)["traces"]
        return trace["verdict"], [e["status"] for e in trace["stages"]]

    return check


def test_the_three_forms_agree(check, is_traced, tmp_path):
    found = check(*map(model, (TENSORS, ASYNC, COMMANDS)))
    assert found == ("pass", ["reference", "match", "match"])
    [trace] = load(str(tmp_path / "passes.log"), ReadOptions())
    assert [isinstance(each.build(), Program) for each in trace.stages[1:]] == [is_traced] * 2


@pytest.mark.parametrize(
    ("form", "right", "wrong", "status"),
    [
        (ASYNC, "%in[%c8 to %c16]", "%in[%c4 to %c12]", "differs"),
        (ASYNC, "%new[%c8 to %c16 for %c8]", "%new[%c8 to %c12 for %c4]", "differs"),
        (ASYNC, "%new[%c8 to %c16 for %c8]", "%new[%c16 to %c32 for %c16]", "invalid"),
        (COMMANDS, FILL, "", "differs"),
        (COMMANDS, "%in[%c8]", "%in[%c4]", "differs"),
        (COMMANDS, "%in[%c8]", "%in[%c12]", "invalid"),
        (COMMANDS, "ro %s[%c0 for %c16]", "ro %s[%c0 for %c12]", "invalid"),
        (COMMANDS, "wo %s[%c64 for", "wo %s[%c8 for", "crashed"),
        (
            COMMANDS,
            "%y =",
            f"%gone = stream.resource.dealloca await(%done) => %slab : {SLAB} => !stream.timepoint"
            "\n%y =",
            "differs",
        ),
    ],
    ids=lambda value: value[:24].strip(),
)
def test_a_fault_is_blamed_on_its_dump(check, is_traced, form, right, wrong, status):
    assert right in form
    # Tracing knows the addresses, so it needs no run to see that they overlap.
    status = "invalid" if is_traced and status == "crashed" else status
    found = check(model(TENSORS), model(form.replace(right, wrong)))
    assert found == ("fail", ["reference", status])


def test_a_tied_operand_is_a_value_only_until_lifetimes_are_settled(check):
    def reused(resource, first=""):
        size = f"{resource}{{%c16}}"
        return model(f"""
%a = stream.async.clone %x : {size} -> {size}
{first or f"%b = stream.async.cast %a : {size} -> {size}"}
%z = stream.async.fill %one, %b[%c0 to %c16 for %c16] : f32 -> %b as {size}
%y = stream.async.dispatch {ADD}(%a[%c0 to %c16 for %c16], %z[%c0 to %c16 for %c16]) : ({size}, {size}) -> {size}
""")  # noqa: E501

    copied = reused(OWN, f"%b = stream.async.clone %a : {SIZE} -> {SIZE}")
    assert check(reused(ANY), copied, reused(OWN)) == ("fail", ["reference", "match", "differs"])


def test_what_a_loop_allocates_outlives_its_iteration(check):
    step = f"stream.async.dispatch {ADD}({{0}}[%c0 to %c16 for %c16], {{1}}[%c0 to %c16 for %c16])"

    def add(first, second):
        return f"{step.format(first, second)} : ({SIZE}, {SIZE}) -> {SIZE}"

    unrolled = f"%p = {add('%x', '%x')}\n%q = {add('%x', '%p')}\n%y = {add('%p', '%q')}"
    loop = f"""
%older, %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%p = %x, %q = %x) -> ({OWN}, {OWN}) {{
  %sum = {add("%p", "%q")}
  scf.yield %q, %sum : {OWN}, {OWN}
}}"""
    assert check(model(unrolled), model(loop)) == ("pass", ["reference", "match"])


def test_a_composite_constant_spans_lines(check):
    weights = f"dense<[1.0, 2.0, 3.0, 4.0]> : {TENSOR}"
    added = f"%y = stream.async.dispatch {ADD}(%x, %w) : ({SIZE}, {SIZE}) -> {SIZE}"
    plain = model(f"%w = stream.async.constant : {SIZE} = {weights}\n{added}")
    packed = model(
        "%all = util.buffer.constant : !util.buffer = #all\n"
        f"%mapped, %w = stream.resource.try_map %all[%c64] : !util.buffer -> i1, {SIZE}\n{added}",
        f"#all = #util.composite<80xi8, [\n    dense<0> : vector<64xi8>,\n    {weights},\n]>\n",
    )
    found = check(plain, packed, packed.replace("3.0", "5.0"))
    assert found == ("fail", ["reference", "match", "differs"])


@pytest.mark.parametrize(
    "branches",
    [
        f"%y = scf.if %test -> ({OWN}) {{\n  scf.yield %sum : {OWN}\n"
        f"}} else {{\n  scf.yield %x : {OWN}\n}}",
        f"cf.cond_br %test, ^end(%sum : {OWN}), ^end(%x : {OWN})\n^end(%y: {OWN}):",
    ],
    ids=["scf", "cf"],
)
def test_a_branch_on_constants_goes_its_own_way(check, is_traced, tmp_path, branches):
    added = f"stream.async.dispatch {ADD}(%x, %x) : ({SIZE}, {SIZE}) -> {SIZE}"
    chosen = model(f"%sum = {added}\n%test = arith.cmpi ult, %c1, %c2 : index\n{branches}")
    found = check(model(f"%y = {added}"), chosen, chosen.replace("ult", "ugt"))
    assert found == ("fail", ["reference", "match", "differs"])
    [trace] = load(str(tmp_path / "passes.log"), ReadOptions())
    assert isinstance(trace.stages[1].build(), Program) == is_traced
