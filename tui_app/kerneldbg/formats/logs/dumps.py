"""Cuts a log into dumps in one pass. Their text goes to a temporary file, not into memory."""

import os
import re
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from kerneldbg import limits
from kerneldbg.errors import InputError
from kerneldbg.formats.logs.damage import Damage
from kerneldbg.formats.logs.headers import MARK, OPENING, Header, headers_in, read_header
from kerneldbg.formats.prefixes import without_prefixes
from kerneldbg.formats.source import Source
from kerneldbg.mlir import diagnostics
from kerneldbg.mlir.diagnostics import Diagnostic

LONGEST_DUMP = 8 * limits.KERNEL_FILE_BYTES
MOST_DIAGNOSTICS = 50
_DIAGNOSTIC = re.compile(r"\n(?=\S)[^\n]{0,500}?: (?:error|warning|remark): ")
# A dump of MLIR is one op, and the aliases of its locations and its resources may follow it.
_MLIR_END = re.compile(
    r"\n\}[^\n]*(?<![{(])$(?:\n+[#!][\w$.]+ = [^\n]*)*(?:\n+\{-#[^#]*#-\})?", re.M
)
_LLVM_END = re.compile(
    r"\n(?:LLVM ERROR|PLEASE submit|Stack dump|\S+: (?:error|warning|remark): |\S+: \S+:\d+: )"
)
_NOT_TOP_LEVEL = re.compile(
    r"\n(?![\s;]|[@%!$^]\S.*?= |(?:define|declare|attributes|uselistorder\w*) )"
)


class Spool:
    """Any thread may read while one writes. The file has no name, so nothing is left behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @property
    def bytes(self) -> int:
        return self._file.tell()

    def write(self, text: str) -> range:
        start = self._file.tell()
        self._file.write(text.encode(errors="replace"))
        self._file.flush()
        return range(start, self._file.tell())

    def read(self, place: range) -> str:
        return os.pread(self._file.fileno(), len(place), place.start).decode()


@dataclass(frozen=True, slots=True, eq=False)
class Dump:
    header: Header
    # The number of its first line in its file.
    line: int
    spool: Spool
    place: range
    # What the compiler reported while the pass ran.
    diagnostics: tuple[Diagnostic, ...] = ()
    # Why it is not whole, if it is not.
    tear: str = ""
    # In a folder of dumps, the name of its file.
    file: str = ""

    @property
    def text(self) -> str:
        return self.spool.read(self.place)

    def lines(self, span: range) -> list[str]:
        return self.text.split("\n", span.stop)[span.start : span.stop]


class Splitter:
    def __init__(self) -> None:
        self._spool = Spool()
        # Diagnostics come before the dump of the pass that made them, so they wait here for it.
        self.pending: list[Diagnostic] = []
        self.damage = Damage()

    @property
    def bytes(self) -> int:
        return self._spool.bytes

    def dumps(self, sources: Iterable[Source | Path]) -> Iterator[tuple[Dump, str]]:
        """Each dump with its text, which the caller should not keep. Paths are a folder's files."""
        for each in sources:
            source, file = (Source.at(each), each.name) if isinstance(each, Path) else (each, "")
            source.claim()
            for header, line, body, is_last in _sections(source):
                self.damage.look_at(body, line, is_last)
                if header is None:
                    self._hold(body, line)
                else:
                    yield from self._split(header, line, body, is_last, file)
                if is_last and source.is_cut:
                    self.damage.ends(
                        line + body.count("\n"), "where its compressed data breaks off"
                    )

    def _split(
        self, header: Header, line: int, body: str, is_last: bool, file: str
    ) -> Iterator[tuple[Dump, str]]:
        """Gives the dump that `body` starts with, and holds the diagnostics that follow it."""
        last_line = line + body.count("\n")
        text = body.lstrip("\n")
        line += len(body) - len(text)
        if header.language == "llvm" and re.match(r"module\b|func[ .]|#\w+ = ", text):
            header = replace(header, language="mlir")
        if header.language == "mlir":
            text = _indented(text)
        end = _end_of_ir(text, header)
        text, rest = text[:end].rstrip(), text[end:]
        own: tuple[Diagnostic, ...] = ()
        if not header.before:
            own, self.pending = tuple(self.pending), []
        tear = self.damage.tear(header, text, body[len(body.rstrip()) :] + rest, last_line, is_last)
        yield Dump(header, line, self._spool, self._spool.write(text), own, tear, file), text
        self._hold(rest, last_line - rest.count("\n"))

    def _hold(self, text: str, line: int) -> None:
        for each in diagnostics.scan(text) if text.strip() else ():
            if len(self.pending) < MOST_DIAGNOSTICS or each.severity == "error":
                first = each.operation.partition("\n")[0]
                self.pending.append(replace(each, line=each.line + line - 1, operation=first))
        del self.pending[2 * MOST_DIAGNOSTICS :]


def _sections(source: Source) -> Iterator[tuple[Header | None, int, str, bool]]:
    """Each header, the line after it, the text as far as the next, and whether it is the last."""
    header: Header | None = None
    pieces: list[str] = []
    line = 1
    for chunk in without_prefixes(source.chunks(may_be_cut=True), OPENING, MARK):
        start = 0
        for found in headers_in(chunk):
            body = "".join([*pieces, chunk[start : found.start()]])
            yield header, line, body, False
            header, pieces, start = read_header(found), [], found.end()
            line += body.count("\n") + 1
        pieces.append(chunk[start:])
        if sum(map(len, pieces)) > LONGEST_DUMP:
            raise InputError(
                f"{source.name}: line {line}: a dump is over the limit of {LONGEST_DUMP >> 20} MiB"
            )
    yield header, line, "".join(pieces), True


def _end_of_ir(text: str, header: Header) -> int:
    if header.omitted:
        return 0
    if header.language == "llvm":
        stop = _LLVM_END.search(text)
        end = stop.start() if stop else len(text)
        brace = text.rfind("\n}", 0, end)
        stop = _NOT_TOP_LEVEL.search(text, brace + 1, end) if brace >= 0 else None
        return stop.start() if stop else end
    closed = _MLIR_END.search(text)
    end = closed.end() if closed else len(text)
    stop = _DIAGNOSTIC.search(text, 0, end)
    return stop.start() if stop else end


def _indented(text: str) -> str:
    """Restores the indentation that pasting lost, since functions are found by it."""
    if "\n " in text or "\n\t" in text:
        return text
    lines, depth = [], 0
    for line in text.split("\n"):
        level = depth - 1 if line.startswith(("}", "^")) else depth
        lines.append("  " * level + line)
        depth = max(depth + diagnostics.braces_opened(line), 0)
    return "\n".join(lines)
