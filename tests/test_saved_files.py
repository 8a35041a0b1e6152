"""Files as people save and paste them give the clean file's result, and names stay text."""

import gzip
import json
import lzma
import re
import shutil
from xml.etree import ElementTree

import pytest

from kerneldbg import samples
from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.ir.module import Module
from kerneldbg.ir.tree import program_tree
from specimens import LLVM, LOOPS, SPECIMENS, doubling_expr, read

LOGS = [name for name in SPECIMENS if name.endswith(".log")]


def each_line(pattern):
    return lambda text: "".join(pattern.format(line) for line in text.splitlines()).encode()


FORMS = {
    "crlf": each_line("{}\r\n"),
    "cr": each_line("{}\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "colour": each_line("\x1b[0m\x1b[1;31m{}\x1b[0m\x1b[K\n"),
    "blank lines round it": lambda text: f"\n \n\n{text}\n\n\t\n".encode(),
    "double spaced": each_line("{}\n\n"),
    "trailing spaces": each_line("{}  \n"),
    "no last newline": lambda text: text.rstrip().encode(),
    "fenced": lambda text: f"```text\n{text}\n```\n".encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
}


def outcome(stage):
    """Its code, apart from the line numbers that it carries."""
    try:
        code = stage.build()
    except KerneldbgError as error:
        return type(error)
    if isinstance(code, Module):
        return code.buffers, re.sub(r"line: \d+", "", code.text).split()
    return [line.text for line in program_tree(code).lines]


def result(path):
    return [
        (
            stage.name,
            stage.level,
            [line.text.strip() for line in stage.listing.lines if line.text.strip()],
            outcome(stage),
            trace.unread,
        )
        for trace in read(path)
        for stage in trace.stages
    ]


@pytest.fixture
def saved(tmp_path):
    def save(name, data):
        (path := tmp_path / name).write_bytes(data)
        return result(path)

    return save


@pytest.mark.parametrize("name", SPECIMENS)
def test_saved_forms_read_as_the_clean_file(saved, name):
    clean = saved(name, SPECIMENS[name].encode())
    assert any(not isinstance(stage[3], type) for stage in clean)
    assert [
        form for form, save in FORMS.items() if saved(name, save(SPECIMENS[name])) != clean
    ] == []


@pytest.mark.parametrize("name", SPECIMENS)
def test_the_name_of_a_file_does_not_matter(saved, name):
    data = SPECIMENS[name].encode()
    clean = saved(name, data)
    for other in (name.upper(), "noyau é 核", "wrong.ll"):
        assert saved(other, data) == clean, other


@pytest.mark.parametrize("name", LOGS)
def test_text_round_a_log_is_passed_over(saved, name):
    before = "PS C:\\Users\\zoë> compile kernel 2>&1\nHere is what I get:\n\n"
    after = "\nreal\t0m1.2s\nAny idea what is wrong?\n$ \n"
    text = SPECIMENS[name]
    assert saved(name, (before + text + after).encode()) == saved(name, text.encode())


@pytest.mark.parametrize("name", ["mlir.log", "llvm.log"])
def test_a_header_among_other_text_is_not_dropped_in_silence(tmp_path, name):
    (path := tmp_path / name).write_text("\nopt.exe : " + SPECIMENS[name])
    assert read(path)[0].guesses == [
        "Line 2 has other text round a header, so its dump was not read. "
        "If threads wrote at once, make the log with --mlir-disable-threading."
    ]


def test_a_folder_of_mixed_forms_with_gaps_is_one_derivation(tmp_path):
    folder = samples.locate("conv-to-matmul-expr")
    for number, (file, save) in enumerate(
        zip(sorted(folder.iterdir()), FORMS.values(), strict=False)
    ):
        name = (
            f"{'Étape' if number % 2 else 'étape'}_{3 * number}.{'EXPR' if number % 3 else 'expr'}"
        )
        (tmp_path / name).write_bytes(save(file.read_text()))
    assert result(tmp_path) == result(tmp_path / name) == result(folder)
    assert "Steps 1 to 2 are absent" in read(tmp_path)[0].findings[0]


def test_two_files_for_one_step_are_named(tmp_path):
    for name in ("k_1.expr", "k_01.expr"):
        shutil.copy(
            samples.locate("conv-to-matmul-expr") / "conv_to_matmul_0.expr", tmp_path / name
        )
    with pytest.raises(InputError, match=r"k_0?1.expr: another file is step 1"):
        read(tmp_path)


HOSTILE = '[bold]</text>&"\\\x1b]0;x\x07\x1b[2J\n\u202eé核'


def hostile_files():
    quoted = '@"' + "".join(f"\\{byte:02X}" for byte in HOSTILE.encode()) + '"'
    raw = '@"[bold]</text>&\x1b\x07\x9b\u202eé核"'
    step = doubling_expr(2, HOSTILE)
    return {
        "kd": f"核: f32[4]\nwith stage({HOSTILE!r}, {HOSTILE!r}):\n    é[ï:4] = 核[ï]\n"
        f"with stage({HOSTILE!r}):\n    é[ï:4] = 核[ï] + 1\n",
        "expr": json.dumps(json.loads(step) | {"Msg": f"=== Depth 0 {HOSTILE}"}),
        "jsonl": SPECIMENS["cases.jsonl"].replace(
            '"sort_float32_0"', json.dumps(HOSTILE + "\ud800")
        ),
        "mlir.log": SPECIMENS["mlir.log"].replace("@f", raw).replace("CSE", raw),
        "llvm.log": SPECIMENS["llvm.log"].replace("@f", quoted).replace(" on f", ""),
        "mlir": LOOPS.replace("@f", quoted),
        "ll": LLVM.replace("@f", raw),
    }


def obeyed(text):
    return re.findall("[\0-\x08\x0b-\x1f\x7f-\x9f\u202e]", text)


@pytest.mark.parametrize("suffix", hostile_files())
def test_names_stay_text_in_code_and_reports(cli, tmp_path, suffix):
    (path := tmp_path / f"<a>[red]\x1b[2J&.{suffix}").write_text(hostile_files()[suffix])
    checked = cli("check", path, "--json", "--junit", tmp_path / "junit.xml")
    stages = [stage for trace in json.loads(checked.stdout)["traces"] for stage in trace["stages"]]
    ran = {stage["status"] for stage in stages if stage["level"] != "asm"}
    assert ran <= {"reference", "match", "differs"}
    assert len(list(ElementTree.parse(tmp_path / "junit.xml").iter("testcase"))) >= len(stages)
    for shown in (checked, cli("show", path), cli("show", path, "--list")):
        assert not obeyed(shown.output)


def test_names_stay_text_on_the_screen(cli, tmp_path):
    (path := tmp_path / "[red]<a>.kd").write_text(hostile_files()["kd"])
    screen = cli(path, "--headless", "--screenshot", tmp_path / "screen.svg").stdout
    drawn = "".join(ElementTree.parse(tmp_path / "screen.svg").getroot().itertext())
    for text in (screen, drawn):
        assert "[red]<a>" in text
        assert "[bold]</text>&" in text
        assert not obeyed(text)
