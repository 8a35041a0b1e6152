import gzip
import json

import pytest

from kerneldbg.formats.load import load
from kerneldbg.formats.logs.headers import HEADER, read_header
from kerneldbg.formats.source import ReadOptions
from kerneldbg.ir.listing import Listing
from kerneldbg.session.session import Session
from kerneldbg.trace.diff import align, unified


def function(name="f", op="arith.subi %arg0, %arg1", value="%0", type="i32"):
    return (
        f"func.func @{name}(%arg0: {type}, %arg1: {type}) -> {type} {{\n"
        f"  {value} = {op} : {type}\n  return {value} : {type}\n}}\n"
    )


def module(*functions):
    return "module {\n" + "".join(f"  {x}\n" for f in functions for x in f.splitlines()) + "}\n"


def dump(name, text):
    return f"// -----// IR Dump After {name} (some-pass) //----- //\n{text}\n"


SWAPPED = "arith.subi %arg1, %arg0"


@pytest.fixture
def write(tmp_path):
    def write(*dumps):
        (path := tmp_path / "passes.log").write_text("".join(dumps))
        return str(path)

    return write


@pytest.fixture
def check(cli):
    def check(path, *args, **kwargs):
        (trace,) = json.loads(cli("check", path, "--json", *args, **kwargs).stdout)["traces"]
        return trace

    return check


def column(trace, key):
    return [stage[key] for stage in trace["stages"]]


@pytest.mark.parametrize(
    ("line", "title", "unit", "failed"),
    [
        ("// -----// IR Dump After CSE (cse) //----- //", "CSE", "", False),
        ("// -----// IR Dump Before a::B: b{x={y (z)}} //----- //", "before B", "", False),
        ("// --// IR Dump After P Failed: p ('func.func' operation: @f) //-- //", "P", "f", True),
        ("// --// IR Dump After P Failed (p) ('builtin.module' operation) //-- //", "P", "", True),
        ("*** IR Dump At Start ***", "start", "", False),
        ("; *** IR Dump After P<a, b c> on (f) ***", "P<a, b c>", "(f)", False),
        ("*** IR Dump After P on f omitted because no change ***", "P", "f", False),
        ("*** IR Dump After Simplify the CFG (simplifycfg) ***", "Simplify the CFG", "", False),
    ],
)  # fmt: skip
def test_headers(line, title, unit, failed):
    header = read_header(HEADER.match(line))
    assert (header.title, header.unit, header.failed) == (title, unit, failed)


def test_interleaved_functions_keep_their_own_parents_and_references(write, check):
    path = write(
        dump("A", function("f")),
        dump("A", function("g", "arith.addi %arg0, %arg1")),
        dump("B", function("f", value="%7")),
        dump("B", function("g", "arith.addi %arg1, %arg0")),
        dump("C", function("f", SWAPPED)),
    )
    (trace,) = load(path, ReadOptions())
    parents = [trace.parent(stage) for stage in trace.stages]
    assert parents == [None, None, *trace.stages[:3]]
    report = check(path)
    assert column(report, "function") == list("fgfgf")
    assert column(report, "unchanged") == [False, False, True, False, False]
    assert column(report, "status") == ["reference"] * 3 + ["match", "differs"]
    assert report["first_bad"] == 4


def test_every_function_that_a_module_pass_changed_is_checked(write, check):
    first = module(function("f", "arith.addi %arg0, %arg1"), function("g"))
    second = module(function("f", "arith.addi %arg1, %arg0"), function("g", SWAPPED))
    report = check(write(dump("A", first), dump("B", second)))
    assert (report["first_bad"], report["stages"][1]["function"]) == (1, "g")


def test_a_function_is_diffed_with_itself_and_not_its_module(write):
    path = write(
        dump("A", module(function("f"), function("g"))), dump("B", function("g", SWAPPED, "%5"))
    )
    before, after = load(path, ReadOptions())[0].stages
    changes = [line for line in unified(before.listing, after.listing) if line[0] in "+-"]
    assert [line.split(" = ")[1] for line in changes] == [
        "arith.subi %arg0, %arg1 : i32",
        f"{SWAPPED} : i32",
    ]


def test_a_changed_alias_is_a_change(write):
    body = module(function(op="affine.apply #map(%arg0)"))
    dumps = [dump("P", f"#map = affine_map<(d0) -> (d0 + {n})>\n{body}") for n in (1, 1, 2)]
    stages = load(write(*dumps), ReadOptions())[0].stages
    assert [stage.same_as for stage in stages] == [None, stages[0], None]


def test_a_function_is_read_on_its_lines_with_the_aliases_that_it_uses(write, check):
    aliases = "!inner = i32\n#unused = [(]\n!outer = !inner\n"
    wrong = function("g", "arith.subi %arg0, %gone", type="!outer")
    right = function("g", type="!outer")
    texts = (aliases + module(function(), each) for each in (right, wrong))
    first, second = check(write(*map(dump, "AB", texts)))["stages"]
    assert first["status"] == "reference"
    assert "line 26: arith.subi: %gone is not defined" in second["reason"]


def test_only_a_dispatch_is_followed_by_its_prefix(write):
    names = ["m_dispatch_1", "f", "m_dispatch_10", "m_dispatch_1_add", "f_2"]
    (trace,) = load(write(*(dump("P", function(name)) for name in names)), ReadOptions())
    assert [trace.parent(each) for each in trace.stages] == [*[None] * 3, trace.stages[0], None]


def test_stages_that_cannot_run_are_suspects(write, check):
    opaque = dump("B", function(op="my.op %arg0, %arg1"))
    report = check(write(opaque, dump("A", function()), opaque, dump("C", function(op=SWAPPED))))
    assert column(report, "status") == ["not_run", "reference", "not_run", "differs"]
    assert report["suspects"] == [2, 3]
    assert any("2 B to 3 C" in finding for finding in report["findings"])


def test_a_new_interface_is_a_new_reference(write, check):
    report = check(write(dump("A", function()), dump("B", function(type="i64"))))
    assert (column(report, "status"), report["verdict"]) == (["reference"] * 2, "unknown")
    assert any("changes the interface of @f" in finding for finding in report["findings"])


def test_host_code_leaves_the_verdict_alone_and_a_kernel_does_not(write, check):
    good = [dump("A", function(op=f"arith.addi %arg{n}, %arg{1 - n}")) for n in (0, 1)]
    host = dump("H", "vm.func private @main() {\n  vm.return\n}\n")
    assert check(write(*good, host))["verdict"] == "pass"
    assert check(write(*good, dump("B", function(op="my.op %arg0"))))["verdict"] == "unknown"


def test_a_diagnostic_belongs_to_the_dump_after_it(write):
    path = write(
        dump("A", function()),
        "k.mlir:2:3: error: 'my.op' op is unwell\n",
        'k.mlir:2:3: note: see current operation: %9 = "my.op"(%arg0) : (i32) -> i32\n',
        dump("B Failed", function(op='"my.op"(%arg0)')),
    )
    with Session() as session:
        (trace,) = session.open([path])
        report, (good, bad) = session.check_all(trace), trace.stages
    assert "error" not in good.listing.text
    assert (report.first_bad, report[bad].status, report[bad].lines) == (bad, "invalid", (1,))
    assert "line 7: 'my.op' op is unwell" in report[bad].reason
    assert "unwell" in bad.listing.lines[1].note


def test_a_pipe_and_a_tree_give_the_same_stages(tmp_path, check):
    dumps = [dump("A", module(function())), dump("B", function()), dump("C", function(op=SWAPPED))]
    (tmp_path / "func_f").mkdir()
    for name, text in zip(("2_a", "func_f/2_0_b", "10_c"), dumps, strict=True):
        (tmp_path / f"{name}.mlir").write_text(text)
    for report in check(tmp_path), check("-", input=gzip.compress("".join(dumps).encode())):
        assert (column(report, "name"), report["first_bad"]) == (list("ABC"), 2)


def test_a_long_log_opens_before_it_is_indexed(write):
    (trace,) = load(write(dump("P", function()) * 500), ReadOptions(), lazily=True)
    assert 0 < len(trace.stages) < 100
    assert not trace.complete
    trace.drain()
    assert (len(trace.stages), trace.complete, trace.more()) == (500, True, False)


def test_a_log_that_is_cut_short_cannot_pass(write, check):
    good = [dump("A", function(op=f"arith.addi %arg{n}, %arg{1 - n}")) for n in (0, 1)]
    assert check(write(*good, dump("B", function()[:70])))["verdict"] == "unknown"


def test_llvm_passes_are_checked(write, check):
    def stage(name, op):
        body = f"define i8 @f(i8 %x) {{\n  %y = {op}\n  ret i8 %y\n}}\n"
        return f"*** IR Dump After {name} on f ***\n{body}"

    path = write(
        stage("A", "mul i8 %x, 2"),
        "*** IR Dump After B on f omitted because no change ***\n*** IR Pass P on f ignored ***\n",
        stage("C", "shl i8 %x, 1"),
        stage("D", "shl i8 %x, 2"),
    )
    assert column(check(path), "status") == ["reference", "reference", "match", "differs"]


def test_one_inserted_line_is_the_only_change_among_thousands():
    def listing(numbers, extra):
        lines = [f"%{b} = arith.addi %{a}, %c : i32" for a, b in zip(numbers, numbers[1:])]  # noqa: B905, RUF007
        return Listing.of("mlir", "\n".join(lines[:2000] + extra + lines[2000:]))

    rows = align(listing(range(5000), []), listing(range(7, 5007), ["my.op"]))
    assert [(row.left, row.right) for row in rows if row.changed] == [(None, 2000)]


def test_the_sample_names_the_pass_and_the_code(check):
    report = check("sample:pass-log")
    bad = report["stages"][report["first_bad"]]
    assert (bad["name"], bad["witness"]["actual"]) == ("ConvertUnsupportedFloatArithPass", -480)


def test_a_real_failed_compile(corpus):
    with Session() as session:
        (trace,) = session.open([str(corpus / "iree/matmul_named.after-all.log.xz")])
        result = session.check(trace, stage := trace.stages[441])
    assert (len(trace.stages), stage.name, result.status) == (527, "ConvertToLLVMPass", "invalid")
    assert ["llvm.fpext" in stage.listing.lines[n].text for n in result.lines] == [True, True]
