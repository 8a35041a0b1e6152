"""Just enough of LLVM's grammar to take a module apart: its entities, and functions' signatures."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from kerneldbg.caches import cached_property
from kerneldbg.errors import InvalidError

NAME = r'(?:"[^"]*"|[-\w$.]+)'
STRING = r'"[^"]*"'
_COMMENT = re.compile(rf"({STRING})|;[^\n\r]*|/\*.*?(?:\*/|\Z)", re.S)
_STRUCTURE = re.compile(
    rf"(?P<sigil>[@%!$^])(?P<name>{NAME})(?P<defined>\s*=)?|{STRING}|(?P<brace>[{{}}])"
    r"|\b(?P<keyword>define|declare|attributes|module|source_filename|uselistorder\w*"
    r"|target(?=\s+[td]))\b"
)
_KINDS = {"@": "global", "%": "type", "!": "metadata", "$": "comdat", "^": "summary"}
_BRACKET = re.compile(rf"{STRING}|[][(){{}}<>,]")
_TYPE_START = re.compile(
    rf"[<\[{{]|%{NAME}|\b(?:void|ptr|i\d+|half|bfloat|float|double|\w*fp\d+|x86_\w+x|target)\b"
)
_POINTER_TAIL = re.compile(r"\s*(?:addrspace\(\d+\)|\*|(?=\())")


@dataclass(frozen=True)
class Entity:
    """One top-level item, without its comments. `line` counts from 1."""

    kind: str
    name: str
    text: str
    line: int

    @cached_property
    def symbols(self) -> list[str]:
        return names(self.text, "@")

    def line_at(self, offset: int) -> int:
        return self.line + self.text.count("\n", 0, offset)


@dataclass(frozen=True)
class Parameter:
    """`spelled` is its type with its attributes, as a call must repeat them."""

    position: int
    name: str
    type: str
    spelled: str

    @property
    def is_pointer(self) -> bool:
        return self.type.startswith("ptr") or self.type.endswith("*")

    @property
    def label(self) -> str:
        return f"arg{self.position}" if self.name.isdigit() else self.name


@dataclass(frozen=True)
class Function:
    """`head` is all that stands between `define` and the result's type."""

    name: str
    head: str
    result: str
    parameters: tuple[Parameter, ...]
    variadic: bool
    # What lies between the parameters and the body, and the body from its opening brace.
    tail: str
    body: str

    @property
    def is_visible(self) -> bool:
        return not re.search(r"\b(internal|private|available_externally)\b", self.head)

    def uses(self, parameter: Parameter) -> bool:
        return parameter.name in names(self.body, "%")


def unquoted(name: str) -> str:
    if not name.startswith('"'):
        return name
    escape = r"\\(?:\\|([0-9a-fA-F]{2}))"
    return re.sub(escape, lambda m: chr(int(m[1], 16)) if m[1] else "\\", name[1:-1])


def names(text: str, sigil: str) -> list[str]:
    return [unquoted(name) for name in re.findall(f"{sigil}({NAME})|{STRING}", text) if name]


def blank(text: str) -> str:
    return "\n" * text.count("\n")


def uncommented(text: str) -> str:
    return _COMMENT.sub(lambda found: found[1] or blank(found[0]) or " ", text)


@functools.lru_cache(maxsize=8)
def entities(text: str) -> tuple[Entity, ...]:
    text = uncommented(text)
    depth = 0
    starts: list[tuple[int, str, str]] = []
    for token in _STRUCTURE.finditer(text):
        if token["brace"]:
            depth += 1 if token["brace"] == "{" else -1
        elif depth == 0 and token["keyword"]:
            starts.append((token.start(), token["keyword"], ""))
        elif depth == 0 and token["defined"]:
            starts.append((token.start(), _KINDS[token["sigil"]], unquoted(token["name"])))
    found, line, previous = [], 1, 0
    ends = [start for start, _, _ in starts[1:]] + [len(text)]
    for (start, kind, name), end in zip(starts, ends, strict=False):
        line += text.count("\n", previous, start)
        previous = start
        own = text[start:end].rstrip()
        if kind in ("define", "declare"):
            name = next(iter(names(own, "@")), "")
        found.append(Entity(kind, name, own, line))
    return tuple(found)


@functools.lru_cache(maxsize=8)
def definitions(text: str) -> dict[str, Entity]:
    return {each.name: each for each in entities(text) if each.kind == "define"}


def _brackets(text: str, start: int = 0) -> Iterator[tuple[re.Match[str], int]]:
    """Each bracket or comma, with the depth after it."""
    depth = 0
    for token in _BRACKET.finditer(text, start):
        depth += (token[0] in "([{<") - (token[0] in ")]}>")
        yield token, depth


def closing(text: str, start: int) -> int:
    """The offset after the bracket that closes the one at `start`."""
    return next((token.end() for token, depth in _brackets(text, start) if not depth), len(text))


def split(text: str) -> list[str]:
    """At the commas that no bracket encloses."""
    cuts = [token.start() for token, depth in _brackets(text) if token[0] == "," and not depth]
    parts = zip([-1, *cuts], [*cuts, len(text)], strict=True)
    return [part for start, end in parts if (part := text[start + 1 : end].strip())]


def find_type(text: str) -> tuple[int, int]:
    """Where the first type lies, past any attributes such as `range(i8 0, 2)`."""
    masked = re.sub(r"(?<=[a-z])\([^()]*\)", lambda found: " " * len(found[0]), text)
    if not (found := _TYPE_START.search(masked)):
        return 0, 0
    end = closing(text, found.start()) if found[0] in "<[{" else found.end()
    while more := _POINTER_TAIL.match(text, end):
        end = more.end() if more[0].strip() else closing(text, more.end())
    return found.start(), end


def first_type(text: str) -> str:
    start, end = find_type(text)
    return text[start:end]


@functools.lru_cache(maxsize=256)
def signature(entity: Entity) -> Function:
    text = entity.text
    if not (symbol := re.search(rf"@{NAME}\s*(?=\()", text)):
        raise InvalidError(f"line {entity.line}: expected a function's name", (entity.line - 1,))
    before = text[len(entity.kind) : symbol.start()]
    close = closing(text, symbol.end())
    start, end = find_type(before)
    listed = split(text[symbol.end() + 1 : close - 1])
    parameters = _parameters([each for each in listed if each != "..."])
    tail, brace, body = text[close:].partition("{")
    head, result = before[:start], before[start:end]
    return Function(entity.name, head, result, parameters, "..." in listed, tail, brace + body)


def _parameters(listed: list[str]) -> tuple[Parameter, ...]:
    """One with no name has the number after that of the last numbered one."""
    parameters, next_number = [], 0
    for position, part in enumerate(listed):
        type_end = find_type(part)[1]
        named = re.search(rf"%({NAME})$", part[type_end:])
        name = unquoted(named[1]) if named else str(next_number)
        if re.fullmatch("[0-9]{1,10}", name):
            next_number = int(name) + 1
        spelled = part.removesuffix(named[0] if named else "")
        parameters.append(Parameter(position, name, part[:type_end], " ".join(spelled.split())))
    return tuple(parameters)
