"""The manual is true: its commands run, its links lead somewhere, and it shows real output."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from kerneldbg.cli.main import commands

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
REFERENCE = PAGES["docs/commands.md"]
TUTORIAL = "docs/tutorial.md"
# A line of a code block, or a call on a sample within a sentence.
CALL = re.compile(r"^(?: {4}|\$ )?kerneldbg (.+)$|`kerneldbg ([^`]*sample:[^`]+)`", re.M)
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
# The samples that hold a fault.
FAULTY = (
    "banded-matmul",
    "failed-compile",
    "pass-log",
    "sort-manifest",
    "quantise",
    "mxfp4-blocks",
    "tosa-log",
    "model-log",
    "xla-dump",
    "onnx-fusion",
    "small",
)


def calls(page):
    """The arguments of each call on a page, with its command spelled out."""
    for number, block in enumerate(PAGES[page].split("```")):
        for found in CALL.finditer(block):
            # Outside a fence, a line that is not indented is a sentence about kerneldbg.
            if number % 2 or not found[0].startswith("kerneldbg"):
                words = shlex.split(found[1] or found[2], comments=True)
                yield tuple(words if words[0] in commands.commands else ["open", *words])


def first_calls():
    """Each distinct call, under the first page that makes it. The tutorial has its own test."""
    pages = {}
    for page in [each for each in PAGES if each != TUTORIAL]:
        for call in calls(page):
            pages.setdefault(call, page)
    return {page: [c for c in pages if pages[c] == page] for page in dict.fromkeys(pages.values())}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.S | re.M)


def transcript(block):
    """Each command of a console block, as words, with the output that is shown for it."""
    for each in re.split(r"^\$ ", block, flags=re.M)[1:]:
        command, _, shown = each.partition("\n")
        yield tuple(shlex.split(command)), shown


def shows(shown, printed):
    """`...` stands for the rest of a line, or on a line of its own for any lines."""
    pattern = "".join(
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in shown.splitlines()
    )
    return re.fullmatch(pattern, printed)


SHOWN = {
    words[1:]: shown
    for page in PAGES
    for words, shown in transcript("".join(blocks(page, "console")))
}


def options_of(command):
    return {name for each in command.params for name in each.opts if name.startswith("--")}


def expected_status(name, paths):
    """Only a verdict may be a failure, and only where there is a fault to find."""
    if name not in ("check", "open"):
        return 0
    return int(any(path.removeprefix("sample:").startswith(FAULTY) for path in paths))


@pytest.mark.parametrize(("page", "page_calls"), first_calls().items(), ids=first_calls())
def test_the_commands_work(cli, tmp_path, monkeypatch, page, page_calls):
    """A page's calls share a folder. Those on the reader's own files are only parsed."""
    monkeypatch.chdir(tmp_path)
    for call in page_calls:
        name, *args = call
        given = commands.commands[name].make_context(name, args).params
        paths = given.get("paths") or [given[key] for key in ("path", "cases") if key in given]
        if not all(path.startswith("sample:") or Path(path).exists() for path in paths):
            continue
        result = cli(*call, *["--headless"] * (name == "open"))
        assert result.exit_code == expected_status(name, paths), (call, result.output)
        assert result.output or given.get("output"), call
        assert shows(SHOWN.get(call, "..."), result.stdout), (call, result.stdout)


def test_output_that_is_shown_wrongly_would_be_noticed():
    assert shows("a ...\n...\nd\n", "a b\nc\nd\n")
    assert not shows("a ...\nd\n", "a b\nc\nd\n")
    assert not shows("a\n", "a\nb\n")


def test_the_tutorial_shows_what_happens(cli, tmp_path, monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.chdir(tmp_path)
    model, fix = blocks(TUTORIAL, "python")
    *before, after = blocks(TUTORIAL, "console")

    def output(name, *args):
        if name == "kerneldbg":
            return cli(*args).stdout
        if name == "export":
            variable, flags = args[0].split("=", 1)
            assert all(flags in PAGES[page] for page in ("README.md", "docs/xla.md"))
            monkeypatch.setenv(variable, flags)
            return ""
        program = sys.executable if name == "python" else name
        return subprocess.check_output([program, *args], text=True)

    def follow(source, consoles):
        Path("model.py").write_text(source)
        for words, shown in transcript("".join(consoles)):
            assert shows(shown, printed := output(*words)), (words, printed)

    follow(model, before)
    screen = cli("dump", "--headless", "--keys", "b,X,enter").stdout
    assert re.search(r"model.py:9 +return \(activation", screen)
    assert Path("jit_layer-reduced/report.md").exists()
    follow(re.sub(r"    return .*\n", fix, model), [after])


def test_the_readmes_table_has_real_commands():
    typed = re.findall(r"^\|.*\| `kerneldbg check (.+?)`[^|]*\|$", PAGES["README.md"], re.M)
    assert len(typed) == 7
    for each in typed:
        commands.commands["check"].make_context("check", shlex.split(each))


@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
def test_the_readmes_recipe_for_clang(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scale.c").write_text("void scale(float *x, int n) { while (n--) x[n] *= 3; }")
    make, check = re.search(r"`(clang .+?)` \| `kerneldbg (.+?)`", PAGES["README.md"]).groups()
    subprocess.run(make, shell=True, check=True)
    assert cli(*shlex.split(check), "--bisect").exit_code == 0


def test_an_unknown_option_would_be_noticed():
    with pytest.raises(click.NoSuchOption):
        commands.commands["check"].make_context("check", ["mine.kd", "--no-such"])


def anchors(text):
    headings = re.findall(r"^#+ (.+)$", text, re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_pictures_exist(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[page], flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target.read_text(encoding="utf-8")), (file, anchor)


def test_the_readme_lists_every_page():
    contents = PAGES["README.md"].split("## Documentation")[1]
    listed = re.findall(r"^\| \[.+?\]\((docs/.+?)\)", contents, re.M)
    assert sorted(["README.md", *listed]) == sorted(PAGES)


@pytest.mark.parametrize("name", commands.commands)
def test_every_command_is_listed_and_every_option_has_help(name):
    assert f"`kerneldbg {name}" in REFERENCE
    options = [each for each in commands.commands[name].params if isinstance(each, click.Option)]
    assert [each.name for each in options if not each.help] == []


def test_the_reference_has_no_option_that_is_gone():
    real = options_of(commands).union(*map(options_of, commands.commands.values()), ["--help"])
    assert set(OPTION.findall(REFERENCE)) <= real


def fields(data):
    if isinstance(data, dict):
        return set(data) | fields(list(data.values()))
    return set().union(*map(fields, data)) if isinstance(data, list) else set()


@pytest.mark.parametrize("name", ["check", "explain", "run"])
def test_every_json_field_is_documented(cli, name):
    kernel = "A: f32[4, 4]\n" + "".join(
        f'with stage("s{n}"):\n    B[i:4] = sum({read} for k in range(4))\n'
        for n, read in enumerate(["A[i, k]", "A[i, 3 - k]", "A[k, i]"])
    )
    printed = fields(json.loads(cli(name, "-", "--json", input=kernel).stdout))
    section = REFERENCE.split(f"### {name}\n")[1].split("\n### ")[0]
    assert printed <= {"schema", *re.findall(r"`(\w+)`", section)}


def test_the_architecture_page_maps_the_source():
    source = ROOT / "tui_app/kerneldbg"
    named = re.findall(r"`([\w/]+(?:/|\.py|\.tcss))`", PAGES["docs/architecture.md"])
    gone = [each for each in named if not any((at / each).exists() for at in (source, ROOT))]
    assert gone == ["einnet/"]  # That one is a folder of the corpus.
    assert {f"{each.parent.name}/" for each in source.glob("*/__init__.py")} <= set(named)
