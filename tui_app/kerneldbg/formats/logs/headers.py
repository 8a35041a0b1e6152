"""The lines that MLIR and LLVM print above each dump."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

_START = "start"
# Every header holds it.
MARK = " IR "
Language = Literal["mlir", "llvm"]

HEADER = re.compile(
    r"^(?:// -+// IR Dump (?P<mlir>.*?) //-+ //"
    r"|(?:; |// |# )?\*\*\* IR (?P<llvm>(?:Dump|Pass|Deleted) .*?) \*\*\*(?P<rest>.*?))"
    r"[ \t]*$\n?",
    re.M,
)
# How a header begins, wherever in its line that is. A search is ten times as quick if no choice
# begins with something optional.
OPENING = re.compile(r"(?:// -+//|// \*\*\*|; \*\*\*|# \*\*\*|\*\*\*) IR (?:Dump|Pass|Deleted) ")
_MLIR = re.compile(
    r"(?P<when>After|Before) (?P<name>.+?)(?P<failed> Failed)?(?:: .*?| \(.*?\))??"
    r"(?: \('[\w.]+' operation(?:: @(?P<unit>.*))?\))?"
)
_LLVM = re.compile(
    r"Dump (?:At Start|(?P<when>After|Before) (?P<name>.+?)(?: on (?P<unit>.*?)| \([\w-]+\))?"
    r"(?P<omitted> omitted because no change)?(?P<absent> filtered out| \(invalidated\))?)"
)


@dataclass(frozen=True, slots=True)
class Header:
    language: Language
    name: str
    # What the pass ran on, where the header says.
    unit: str = ""
    before: bool = False
    failed: bool = False
    # The pass changed nothing, so no text follows.
    omitted: bool = False

    @property
    def follows_a_pass(self) -> bool:
        return not self.before and self.name != _START

    @property
    def title(self) -> str:
        return f"before {self.name}" if self.before else self.name


def headers_in(text: str) -> Iterator[re.Match[str]]:
    """As `HEADER.finditer`, which would try the pattern at every character."""
    at = 0
    while (mark := text.find(MARK, at)) >= 0:
        if found := HEADER.match(text, text.rfind("\n", 0, mark) + 1):
            yield found
        at = text.find("\n", mark) + 1 or len(text)


def read_header(line: re.Match[str]) -> Header | None:
    """None for a line that announces no IR, such as that of a pass which was ignored."""
    if words := line["mlir"]:
        return _mlir(words)
    if line["rest"].strip().startswith("('"):
        # Early MLIR borrowed LLVM's style.
        return _mlir(line["llvm"].removeprefix("Dump ") + line["rest"])
    parts = _LLVM.fullmatch(line["llvm"])
    if not parts or parts["absent"]:
        return None
    name, unit = parts["name"] or _START, parts["unit"] or ""
    return Header("llvm", name, unit, parts["when"] == "Before", omitted=bool(parts["omitted"]))


def _mlir(words: str) -> Header:
    if not (parts := _MLIR.fullmatch(words)):
        return Header("mlir", words)
    name = re.sub(r"^(?:(?:\w+|\(anonymous namespace\)|\{anonymous\})::)+", "", parts["name"])
    unit = (parts["unit"] or "").strip('"')
    return Header("mlir", name, unit, parts["when"] == "Before", bool(parts["failed"]))
