"""The logs are IREE 3.2's output on kernels of our own."""

import json
import platform
import re
from pathlib import Path

import llvmlite.binding as llvm
import pytest

from kerneldbg import samples
from kerneldbg.compilers.iree.failure import repair
from kerneldbg.errors import NotRunnableError
from kerneldbg.formats.load import load
from kerneldbg.formats.source import ReadOptions
from kerneldbg.lower.llvm.builder import ModuleBuilder
from kerneldbg.mlir.parser import parse
from kerneldbg.translate.llvm_dialect.reader import read_function
from kerneldbg.translate.llvm_dialect.translate import translate
from kerneldbg.translate.llvm_dialect.typecheck import faults

FAILURES = Path(__file__).parent / "failures"
SAMPLE = samples.locate("sample:failed-compile").read_text()
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the logs are for x86-64")


@pytest.fixture
def check(cli):
    def run(path="-", text=None):
        result = cli("check", path, "--json", input=text)
        assert result.exit_code == 1, result.output
        (trace,) = json.loads(result.stdout)["traces"]
        return {stage["name"]: stage for stage in trace["stages"]}, " ".join(trace["findings"])

    return run


@pytest.fixture(scope="module")
def repairs(cli):
    """The last stage of each log in the folder, by the log's name."""
    traces = json.loads(cli("check", FAILURES, "--json").stdout)["traces"]
    assert {each["verdict"] for each in traces} == {"fail"}
    return {each["name"]: each["stages"][-1] for each in traces}


@on_x86
def test_the_sample_is_explained_and_repaired(check):
    stages, findings = check("sample:failed-compile")
    assert [each["status"] for each in stages.values()] == ["reference", "invalid", "match"]
    assert stages["repaired"]["checked"] == 2 * 24 * 20
    assert "holds f8E4M3FNUZ" in findings
    assert "packing is taken from its name" in findings


@on_x86
def test_it_opens_on_the_offending_ops_and_marks_the_repair_as_foreign():
    (trace,) = load("sample:failed-compile", ReadOptions())
    listing = trace.selected.listing
    marked = [n for n, line in enumerate(listing.lines, listing.first_line) if line.note]
    lines = enumerate(SAMPLE.split("\n"), 1)
    assert marked == [n for n, line in lines if re.match(r'\s*%\d+ = "llvm.fpext"', line)]
    assert [stage.foreign for stage in trace.stages] == [False, False, True]
    assert any("sign" in line.note for line in trace.stages[2].listing.lines)


@on_x86
@pytest.mark.parametrize(
    "name",
    [
        "padded_matmul",
        "untiled",
        "masked",
        "one_row",
        "narrow_result",
        "mixed_formats",
        "accumulating",
    ],
)
def test_other_formats_shapes_and_layouts(repairs, name):
    repaired = repairs[name]
    assert (repaired["status"], repaired["checked"]) == ("match", repaired["total"])


@on_x86
@pytest.mark.parametrize("name", ["f8E4M3FN", "f8E3M4"])
def test_formats_that_iree_refuses_earlier(check, name):
    stages, findings = check(text=SAMPLE.replace("f8E4M3FNUZ", name))
    assert stages["repaired"]["status"] == "match"
    assert f"holds {name}." in findings


@on_x86
def test_a_second_fault_in_the_function_is_found_in_source_coordinates(check):
    # One row of each tile gets the sum of its operands' squares.
    broken = re.sub(r'(fmuladd"\()(%\d+), %\d+', r"\1\2, \2", SAMPLE, count=1)
    repaired = check(text=broken)[0]["repaired"]
    assert repaired["status"] == "differs"
    assert len(repaired["witness"]["index"]) == 3
    assert repaired["mismatches"] <= repaired["total"] // 8


@on_x86
def test_offsets_in_push_constants(check):
    state = re.search(r'(%\d+) = "llvm.load"\(%arg1\).*-> (.*)', SAMPLE)
    pushed = (
        f'{state[0]}\n%table = "llvm.extractvalue"({state[1]}) <{{position = array<i64: 9>}}>'
        f" : ({state[2]}) -> !llvm.ptr\n"
        '%pushed = "llvm.load"(%table) : (!llvm.ptr) -> i32'
    )
    text, count = re.subn(
        r"\((%\d+)\)( <\{elem_type = i8, rawConstantIndices = array<i32: )1920>\}> : \(!llvm.ptr",
        r"(\1, %pushed)\2-2147483648>}> : (!llvm.ptr, i32",
        SAMPLE.replace(state[0], pushed).replace(
            "layout<bindings", "layout<constants = 1, bindings"
        ),
    )
    stages, findings = check(text=text)
    assert count
    assert stages["repaired"]["status"] == "match"
    assert "push constants" in findings


@on_x86
def test_a_log_that_quotes_no_source_is_compared_with_the_matmul_in_its_name(check):
    stages, findings = check(text=re.sub(r".*linalg.*\n.*\^\n", "", SAMPLE))
    assert (stages["repaired"]["status"], stages["repaired"]["total"]) == ("match", 2 * 24 * 24)
    assert "name implies" in findings


@on_x86
@pytest.mark.parametrize(
    ("name", "reason"), [("no_source", "no source kernel"), ("aarch64", "compiled for aarch64")]
)
def test_what_cannot_be_compared_is_not_run(repairs, name, reason):
    repaired = repairs[name]
    assert repaired["status"] == "not_run"
    assert reason in repaired["reason"]


def test_a_log_that_was_cut_short_still_opens_on_its_error(check):
    stages, findings = check(text=SAMPLE[: len(SAMPLE) // 2])
    assert "'llvm.fpext' op operand" in stages["failed"]["reason"]
    assert "could not be read" in findings


def function(body):
    return read_function(parse(f"llvm.func @f(%p: !llvm.ptr, %n: i64) {{\n{body}\n}}")[0])


def test_custom_form_translates_to_valid_llvm():
    loop = function("""
        %zero = llvm.mlir.constant(0 : i64) : i64
        %v = llvm.mlir.constant(dense<[1.5, -0.0]> : vector<2xf32>) : vector<2xf32>
        llvm.br ^loop(%zero : i64)
      ^loop(%i: i64):
        %at = llvm.getelementptr %p[%i] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %x = llvm.load %at {alignment = 4 : i64} : !llvm.ptr -> f32
        %w = llvm.insertelement %x, %v[%zero : i64] : vector<2xf32>
        llvm.store %w, %at : vector<2xf32>, !llvm.ptr
        %more = llvm.icmp "slt" %i, %n : i64
        llvm.cond_br %more, ^loop(%n : i64), ^end
      ^end:
        llvm.return""")
    module = ModuleBuilder()
    translate(loop, module)
    assert not faults(loop)
    assert "icmp slt" in module.text()
    llvm.parse_assembly(re.sub(r",? !dbg !\d+|(?m:^!.*)", "", module.text())).verify()


@pytest.mark.parametrize(
    ("op", "complaint"),
    [
        ("%x = llvm.fadd %n, %n : i64", "needs a float operand"),
        ("%x = llvm.zext %n : i64 to i32", "cannot turn i64 into i32"),
        ("%x = llvm.add %n, %y : i64", "%y, which is not defined"),
        ("llvm.br ^nowhere", "^nowhere, which is not defined"),
    ],
)
def test_the_type_check(op, complaint):
    (fault,) = faults(function(op))
    assert complaint in fault.complaint
    assert fault.instruction.line == 2


@pytest.mark.parametrize(
    ("op", "name"),
    [
        ("llvm.call @helper(%p) : (!llvm.ptr) -> ()", "helper"),
        ('llvm.inline_asm "nop", "" : () -> ()', "inline_asm"),
    ],
)
def test_foreign_calls_and_assembly_are_refused_by_name(op, name):
    with pytest.raises(NotRunnableError, match=f"line 2: .*{name}"):
        translate(function(op), ModuleBuilder())


@on_x86
@pytest.mark.parametrize(
    ("name", "place"),
    [("llama_fp8_failure.pasted.txt", "lines 1035 and 1036"), ("matmul_named.error.log", "lines")],
)
def test_real_reports(check, corpus, name, place):
    stages, findings = check(corpus / "iree" / name)
    assert place in stages["failed"]["reason"]
    assert stages["repaired"]["status"] == "match"
    assert "holds f8E4M3FNUZ" in findings


def test_a_lost_fp4_is_explained_and_its_expansion_labelled():
    lost = function("""
        %x = llvm.load %p : !llvm.ptr -> i4
        %y = "llvm.fpext"(%x) : (i4) -> f32
        llvm.store %y, %p : f32, !llvm.ptr
        llvm.return""")
    found = list(faults(lost))
    assert "holds f4E2M1FN" in " ".join(repair.explain(lost, found, []))
    assert "sign" in {line.note for line in repair.translation(lost, found, []).lines}
