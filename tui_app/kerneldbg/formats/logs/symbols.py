"""Finds the functions and globals of a dump without parsing it, and tells when they changed."""

import functools
import hashlib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from kerneldbg.compilers import COMPILERS
from kerneldbg.formats.logs.dumps import Dump
from kerneldbg.llvm.tokens import unquoted
from kerneldbg.mlir.operation import INITIALISER
from kerneldbg.mlir.tokens import ALIAS, ALIAS_WORD

# A helper runs only as a part of a model: it is an initialiser, or the model calls it.
Kind = Literal["kernel", "helper", "host", "global"]

_NAME = r'@("[^"\n]*"|[\w$.-]+)'
_SYMBOL = re.compile(_NAME)
_MLIR_DEFINITION = re.compile(
    r'\n([ \t]*+)"?(\w+\.func|func(?= )|util\.initializer|(?:memref|util|llvm\.mlir)\.global(?!\.))'
    r"\b(.*)"
)
_LLVM_DEFINITION = re.compile(r"\n()(define|(?=@))(.*)")
_STORED = re.compile(rf"util\.global\.store[^@\n]*{_NAME}")
_GENERIC_NAME = re.compile(r'sym_name = "([^"]*)"')
_PRIVATE = re.compile(r'^[^@(]*\b(?:private|internal)\b|sym_visibility = "private"')
_LLVM_GROUP = re.compile(r"\nattributes (#\d+) = (.*)")
# A value or a label. A search is twice as quick with one first character, and ASCII alone.
_LOCAL = re.compile(r"(%\^?+[\w$.-]++)", re.A)
_COMMENTARY = {
    "mlir": re.compile(r" loc\(#loc\d*\)|  // (?:pred|\d+ preds|no pred).*"),
    "llvm": re.compile(r",? ![\w.]+ !\d+| *; preds = .*"),
}
_LLVM_LABEL = re.compile(r"\n(?=[\w$.-]+:)")
# A result, a label or a parameter.
_LLVM_DEFINED = re.compile(r"(?<!\()%[\w$.-]++(?= = |:|[,)].*\{\n)", re.A)


@dataclass(frozen=True, slots=True)
class Symbol:
    """A definition, as one dump shows it. `lines` count from 0 in the dump."""

    name: str
    kind: Kind
    lines: range
    # Equal for two definitions that differ only in their names, numbering and indentation.
    digest: bytes
    uses: tuple[str, ...]
    op: str = ""
    # All its callers are in its module.
    private: bool = False
    # It is a kernel that from here on is lowered apart from the model that launches it.
    detached: bool = False
    # And yet the layout of its tensors is still to change.
    awaits_layout: bool = False
    # No later pass may lay out its buffers anew.
    final: bool = False

    @property
    def ends_as_host(self) -> bool:
        return _ends_as_host(self.op)


@functools.lru_cache(maxsize=64)
def _ends_as_host(op: str) -> bool:
    return any(each.ends_as_host(op) for each in COMPILERS)


class Scanner:
    """Most of a log repeats itself, so what it found is kept under a hash of the exact text."""

    def __init__(self) -> None:
        self._known: dict[bytes, tuple[Kind, bytes, tuple[str, ...], bool, bool, bool]] = {}
        self._digests: dict[bytes, bytes] = {}

    def symbols(self, dump: Dump, text: str) -> Iterator[Symbol]:
        language = dump.header.language
        text = f"\n{text}"
        mlir = language == "mlir"
        read_name = _bare if mlir else unquoted
        aliases = dict((ALIAS if mlir else _LLVM_GROUP).findall(text))
        context = digest(repr(aliases))
        for op, rest, body, lines in _definitions(text, language):
            name = _initialiser(body) if op == INITIALISER else read_name(_spelling(body, rest))
            if (key := context + digest(body)) not in self._known:
                uses = dict.fromkeys(map(read_name, _SYMBOL.findall(body)))
                self._known[key] = (
                    _kind(op, name, body),
                    self._digest(_plain(body.replace(f"@{name}(", "@("), language, aliases), mlir),
                    tuple(each for each in uses if each != name),
                    any(each.is_detached(body) for each in COMPILERS),
                    any(each.awaits_layout(body) for each in COMPILERS),
                    any(each.has_final_buffers(body) for each in COMPILERS),
                )
            kind, summary, used, detached, awaits, final = self._known[key]
            private = bool(_PRIVATE.search(rest))
            yield Symbol(
                name or op, kind, lines, summary, used, op, private, detached, awaits, final
            )

    def _digest(self, plain: str, mlir: bool) -> bytes:
        """A function is dumped again, further indented, for each op that encloses it."""
        if (key := digest(plain)) not in self._digests:
            self._digests[key] = digest(_renumbered(plain, mlir))
        return self._digests[key]


def _definitions(text: str, language: str) -> Iterator[tuple[str, str, str, range]]:
    """The op of each, the rest of its first line, its whole text, and its lines."""
    pattern = _MLIR_DEFINITION if language == "mlir" else _LLVM_DEFINITION
    at = line = 0
    while found := pattern.search(text, at):
        indent, op, rest = found.groups()
        first = line + text.count("\n", at, found.start())
        at = found.end()
        if has_body := rest.rstrip().endswith("{"):
            closer = text.find(f"\n{indent}}}", at)
            at = end if closer >= 0 and (end := text.find("\n", closer + 1)) >= 0 else len(text)
        body = text[found.start() : at]
        line = first + body.count("\n")
        # In generic form a declaration has a body too, with nothing in it.
        declared = rest.startswith('"') and body.partition("{\n")[2].lstrip().startswith("}")
        if (has_body and not declared) or _is_global(op):
            yield op, rest, body, range(first, line)


def alias_lines(text: str) -> Iterator[tuple[str, range]]:
    """Each alias of a dump of MLIR, with the lines that define it, from 0."""
    text, at, line = f"\n{text}", 0, 0
    for found in ALIAS.finditer(text):
        line, at = line + text.count("\n", at, found.start()), found.start()
        yield found[1], range(line, line + found[0].count("\n"))


def _is_global(op: str) -> bool:
    """In LLVM IR a global has no keyword in front."""
    return op.endswith("global") or not op


def digest(text: str) -> bytes:
    return hashlib.sha1(text.encode(errors="replace"), usedforsecurity=False).digest()


def _bare(spelling: str) -> str:
    return spelling.strip('"')


def _spelling(body: str, first_line: str) -> str:
    generic = first_line.startswith('"')
    found = _GENERIC_NAME.search(body) if generic else _SYMBOL.search(first_line)
    return found[1] if found else ""


def _initialiser(body: str) -> str:
    """It has no name, so one that is printed alone is known by the first global that it sets."""
    names = _STORED.findall(body) or _SYMBOL.findall(body)
    return f"initializer of {_bare(min(names))}" if names else ""


def _kind(op: str, name: str, body: str) -> Kind:
    if _is_global(op):
        return "global"
    launches = op != "define" and any(each.is_host(op, body) for each in COMPILERS)
    if launches or name.startswith("_mlir_ciface_"):
        return "host"
    return "helper" if op == INITIALISER else "kernel"


def _plain(body: str, language: str, aliases: Mapping[str, str]) -> str:
    """Without comments, aliases and indentation, and with labels spelled like values."""
    if language == "llvm" or " loc(" in body or "//" in body:
        body = _COMMENTARY[language].sub("", body)
    body = _LLVM_LABEL.sub("\n%", body) if language == "llvm" else body.replace("^", "%^")
    # An alias may use earlier ones. The depth is bounded for the sake of one that uses itself.
    for _ in range(4 if aliases else 0):
        expanded = ALIAS_WORD.sub(lambda use: aliases.get(use[0], use[0]), body)
        if expanded == body or len(body := expanded) > 1 << 24:
            break
    return "\n".join(map(str.strip, body.split("\n")))


def _renumbered(body: str, mlir: bool) -> str:
    """Values are numbered in order of appearance, so swapping two operands is still a change."""
    parts = _LOCAL.split(body)
    names = dict.fromkeys(parts[1::2])
    numbers = dict(zip(names, map("%{}".format, itertools.count()), strict=False))
    if not mlir:
        # LLVM spells its named types as it does values, but a function does not define them.
        numbers |= {name: f"{name}'" for name in names.keys() - _LLVM_DEFINED.findall(body)}
    parts[1::2] = map(numbers.__getitem__, parts[1::2])
    return "".join(parts)
