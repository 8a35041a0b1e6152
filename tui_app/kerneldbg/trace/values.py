"""Where each SSA value of an MLIR, HLO, ONNX or LLVM listing is defined and used.

It goes by the text alone, so it serves any dialect, and stages that do not parse.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from kerneldbg.ir.listing import Listing

NAME = r'%(?:"[^"]*"|(?:[-\w$.]|/(?![/*]))+)'
SYMBOL = re.compile(r'@"?([-\w$.]+)')
LLVM_LABEL = re.compile(r'("[^"]*"|[-\w$.]+):')
_RESULTS = re.compile(rf"\s*(?:ROOT )?(?:{NAME}(?::\d+)?\s*,\s*)*{NAME}(?::\d+)?\s*=")
_MENTION = re.compile(rf"({NAME})(?::(\d+))?")
_STRING = r'"(?:\\.|[^"\\])*"'
_TOKENS = {
    "mlir": re.compile(rf"(?:{NAME}(?:#\d+)?|\^[-\w$.]+)|[(){{}}]|{_STRING}|//.*"),
    "hlo": re.compile(rf"{NAME}|[(){{}}]|{_STRING}|//.*"),
    "onnx": re.compile(rf"{NAME}|[(){{}}]|{_STRING}|//.*"),
    "llvm": re.compile(rf"{NAME}|[(){{}}]|{_STRING}|;.*"),
}


@dataclass(eq=False)
class Value:
    """A block's label counts as a value. Lines count from 0."""

    name: str
    definition: int | None
    uses: list[int] = field(default_factory=list)

    def __reduce__(self) -> tuple[object, ...]:
        """Other threads can run between these calls, as they cannot while pickle sets fields."""
        return Value, (self.name, self.definition, self.uses)

    @property
    def lines(self) -> list[int]:
        return sorted({line for line in (self.definition, *self.uses) if line is not None})

    @property
    def spelling(self) -> re.Pattern[str]:
        """Matches it on any of its lines: `%0#1` is defined as `%0:2`, and `%exit` as `exit:`."""
        whole, _, part = self.name.partition("#")
        forms = [re.escape(self.name), rf"^{re.escape(whole[1:])}(?=:)"]
        if part:
            forms.append(rf"{re.escape(whole)}:\d+")
        if part == "0":
            forms.append(re.escape(whole))
        return re.compile(rf"(?:{'|'.join(forms)})(?![-\w$.#]|/[^/*])")


@dataclass(eq=False)
class _Region:
    outer: _Region | None
    values: dict[str, Value] = field(default_factory=dict)

    def find(self, name: str) -> Value | None:
        region: _Region | None = self
        while region:
            for spelling in (name, f"{name}#0", name.removesuffix("#0")):
                if spelling in region.values:
                    return region.values[spelling]
            region = region.outer
        return None


@dataclass
class _Line:
    region: _Region
    names: list[str]
    # The region whose heading it is, or is part of.
    opens: _Region | None = None


def values_by_line(listing: Listing) -> list[list[Value]]:
    """For each line, the values that it defines and then those that it uses."""
    if listing.language not in _TOKENS:
        return [[] for _ in listing.lines]
    lines = list(_scan(listing))
    found: list[list[Value]] = []
    # Definitions come first, since a phi or a later block may use a value above its definition.
    for number, line in enumerate(lines):
        names, mentions = _defined(listing.lines[number].text, listing.language, line.names)
        found.append([Value(name, number) for name in names])
        line.region.values.update((value.name, value) for value in found[-1])
        del line.names[:mentions]
    for number, line in enumerate(lines):
        for name in dict.fromkeys(line.names):
            if not (value := line.region.find(name)):
                # A heading's new names are its region's arguments, however its op spells them.
                value = Value(name, number if line.opens else None)
                (line.opens or line.region).values[name] = value
            if value.definition != number or value in found[number]:
                value.uses.append(number)
            if value not in found[number]:
                found[number].append(value)
    return found


def _scan(listing: Listing) -> Iterator[_Line]:
    region = _Region(None)
    brackets: list[str] = []
    heading: list[_Line] = []
    for text in listing.lines:
        line, entered = _Line(region, []), False
        for token in _TOKENS[listing.language].findall(text.text):
            if token[0] in "%^":
                line.names.append(token)
            elif token in ("(", "{"):
                brackets.append(token)
                if token == "{":
                    region, entered = _Region(region), True
            elif token in (")", "}") and brackets and brackets.pop() == "{":
                region = region.outer or region
        heading.append(line)
        if brackets[-1:] != ["("]:
            if entered and region is not line.region and region is not line.region.outer:
                for each in heading:
                    each.opens = region
            heading = []
        yield line


def _defined(text: str, language: str, names: list[str]) -> tuple[list[str], int]:
    """What a line defines in the region that it lies in, and how many of `names` that takes."""
    if results := _RESULTS.match(text):
        groups = _MENTION.findall(results[0])
        # A count beyond the line's length cannot be true: each result has a type.
        return [
            f"{name}#{part}" if count else name
            for name, count in groups
            for part in range(min(int(count[:9] or 1), len(text)))
        ], len(groups)
    if language == "mlir" and text.lstrip().startswith("^"):
        return list(names), len(names)
    if language == "llvm" and (label := LLVM_LABEL.match(text)):
        return [f"%{label[1]}"], 0
    return [], 0
