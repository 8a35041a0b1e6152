"""The manual is true: its commands run, its links lead somewhere, and it omits no option."""

import json
import re
import shlex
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
    """Each distinct call, under the first page that makes it."""
    pages = {}
    for page in PAGES:
        for call in calls(page):
            pages.setdefault(call, page)
    return {page: [c for c in pages if pages[c] == page] for page in dict.fromkeys(pages.values())}


def transcripts(page):
    return re.findall(r"```console\n\$ kerneldbg (.+?)\n(.*?)\n```", PAGES[page], re.S)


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
    shown = {tuple(shlex.split(call)): output for call, output in transcripts(page)}
    for call in page_calls:
        name, *args = call
        given = commands.commands[name].make_context(name, args).params
        paths = given.get("paths") or [given[key] for key in ("path", "cases") if key in given]
        if not all(path.startswith("sample:") or Path(path).exists() for path in paths):
            continue
        result = cli(*call, *["--headless"] * (name == "open"))
        assert result.exit_code == expected_status(name, paths), (call, result.output)
        assert result.output or given.get("output"), call
        if call in shown:
            pattern = ".*".join(map(re.escape, shown[call].split("...")))
            assert re.match(pattern, result.stdout, re.S), result.stdout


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
    listed = re.findall(r"^\| \[.+?\]\((docs/.+?)\)", PAGES["README.md"], re.M)
    assert sorted(["README.md", *listed]) == sorted(PAGES)


@pytest.mark.parametrize("name", commands.commands)
def test_every_command_and_option_is_documented(name):
    assert f"`kerneldbg {name}" in REFERENCE
    shared, rest = REFERENCE.split("## Options of each command")
    own = re.search(rf"^\| `{name}` \|.*(\n\| \|.*)*", rest, re.M)
    documented = OPTION.findall(shared.split("## Shared options")[1] + (own[0] if own else ""))
    assert options_of(commands.commands[name]) <= set(documented)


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
