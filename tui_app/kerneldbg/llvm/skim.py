"""Reads a plain text, such as our own, at a small part of the cost of parsing it.

A text is plain if each label and each instruction has a line to itself, and it has no comments,
named types or function attributes but `nounwind`. Without their names, most of its lines are alike,
so the parser is given each just once.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.llvm.model import Instruction
from kerneldbg.llvm.parser import parse_instructions

_HEADING = re.compile(r"define [^@\n]*@([\w.$]+)\([^()\n]*\)(?: nounwind)?(?: !dbg !\d+)? \{(?=\n)")
_OTHER = re.compile(r"(?:\n(?:[@!]|declare )[^\n]*+|\n)*+")
_GLOBAL = re.compile(r"\n@[^\n]*")
_LOCAL = re.compile(r"%[\w.$]+")
_LABEL = re.compile(r"\n([\w.$]+):(?=\n)")
_UNLABELLED = re.compile(r"\n  (?:br|ret|switch|unreachable)\b[^\n]*\n ")


@dataclass(frozen=True)
class Definition:
    """Its body, which has no braces, is `text[start:end]`. Each line follows its line break."""

    name: str
    start: int
    end: int


@dataclass(frozen=True)
class Skimmed:
    text: str
    definitions: tuple[Definition, ...]
    # The text of its global variables.
    variables: str
    # The instructions that differ in more than names and offsets, each with its `!dbg` numbers.
    forms: tuple[tuple[Instruction, list[str]], ...]

    def blocks(self, function: Definition) -> Iterator[tuple[str, str]]:
        """The label, which the first need not have, and the instructions of each."""
        parts = _LABEL.split(self.text[function.start : function.end])
        return filter(lambda each: each[1], zip(["", *parts[1::2]], parts[::2], strict=True))


@functools.lru_cache(maxsize=2)
def skim(text: str) -> Skimmed | None:
    """None unless it is plain."""
    definitions, between, at = [], [], 0
    while heading := _HEADING.search(text, at):
        end = text.find("\n}", heading.end())
        if end < 0:
            return None
        definitions.append(Definition(heading[1], heading.end(), end))
        between.append(text[at : heading.start()])
        at = end + 2
    others = "\n".join(["", *between, text[at:]])
    if not _OTHER.fullmatch(others):
        return None
    bodies = "\n".join(text[each.start : each.end] for each in definitions)
    if any(each in bodies for each in '";/#') or _UNLABELLED.search(bodies):
        return None
    places: dict[str, list[str]] = {}
    for line in dict.fromkeys(_LOCAL.sub("%_", _LABEL.sub("", bodies)).split("\n")):
        form, _, place = line.partition(", !dbg !")
        if place and not place.isdigit():
            return None
        if form.startswith("  %_ = getelementptr ") and form[-1].isdigit():
            form = form.rstrip("-0123456789") + "0"
        places.setdefault(form, []).append(place)
    places.pop("", None)
    forms = tuple((found, own) for form, own in places.items() if (found := _form(form)))
    if len(forms) < len(places):
        return None
    return Skimmed(text, tuple(definitions), "".join(_GLOBAL.findall(others)), forms)


@functools.lru_cache(maxsize=8192)
def _form(line: str) -> Instruction | None:
    try:
        first, *rest = parse_instructions(line)
    except (InvalidError, NotRunnableError, ValueError):
        return None
    is_indented = line.startswith("  ") and line[2] != " "
    return first if is_indented and not (rest or (first.target and first.attributes)) else None
