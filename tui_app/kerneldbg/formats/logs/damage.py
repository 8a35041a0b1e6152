"""Notices where a log was cut off, or was written by several threads at once.

A dump that is not whole is never run: with a part missing, a correct pass could look wrong.
"""

import re

from kerneldbg.formats.logs.headers import Header

THREADS = "If threads wrote at once, make the log with --mlir-disable-threading."
_STRAY_HEADER = re.compile(r" IR Dump (?:After|Before) ")
_CRASH = re.compile(
    r"^(?:LLVM ERROR|PLEASE submit|Please report issues|Stack dump|Segmentation fault"
    r"|.{0,500}: Assertion .* failed).*",
    re.M,
)
_OPENS, _CLOSES = re.compile(r"\{$", re.M), re.compile(r"^[ \t]*\}", re.M)
# An op with no region takes one line, as a declaration does.
_OP = re.compile(r'^[ \t]*[\w"]', re.M)


class Damage:
    def __init__(self) -> None:
        # Each keeps the log from passing. The first of each kind stands for the rest.
        self.findings: dict[str, str] = {}
        self._left_open = False

    def look_at(self, body: str, line: int, is_last: bool) -> None:
        """`body` is all the text between two headers, and starts on `line`."""
        if stray := _STRAY_HEADER.search(body):
            at = line + body.count("\n", 0, stray.start())
            if is_last and "\n" not in body[stray.end() :]:
                self.ends(at, "in the middle of a header")
            else:
                finding = f"Line {at} has other text round a header, so its dump was not read."
                self.findings.setdefault("mixed", f"{finding} {THREADS}")
        if is_last and (crash := _CRASH.search(body, max(body.rfind("\n}"), 0))):
            at = line + body.count("\n", 0, crash.start())
            self.ends(at, f"where the compiler crashed ({crash[0].strip()[:200]})")

    def tear(self, header: Header, text: str, rest: str, last_line: int, is_last: bool) -> str:
        """Why the dump `text`, which `rest` follows, is not whole. Empty if it is."""
        is_open = _is_open(header, text, rest, is_last)
        # The end of a dump that was left open may have landed in this one.
        is_mixed = self._left_open and (is_open or "\n}" in rest)
        self._left_open = is_open
        if is_open and is_last:
            self.ends(last_line, f"in the middle of the dump of {header.title}")
            return f"the log ends in the middle of its dump, at line {last_line}"
        if is_open:
            finding = f"Line {last_line} starts a dump before that of {header.title} has ended."
            self.findings.setdefault("mixed", f"{finding} {THREADS}")
        return "its dump is interleaved with another, or cut short" * (is_open or is_mixed)

    def ends(self, line: int, how: str) -> None:
        finding = f"The log ends at line {line}, {how}. It is judged as far as it goes."
        self.findings.setdefault("cut", finding)


def _is_open(header: Header, text: str, rest: str, is_last: bool) -> bool:
    if header.omitted or header.failed:
        return False
    if header.language == "llvm":
        end = text.rfind("\n}")
        unfinished = not text or (end < 0 and "\n" not in rest)
        return is_last and (unfinished or f"\n{text}".rfind("\ndefine ") > end)
    if text.endswith("\n}"):
        return False
    if opened := len(_OPENS.findall(text)):
        return opened > len(_CLOSES.findall(text))
    return not _OP.search(text) or (is_last and "\n" not in rest)
