"""MLIR's diagnostics, picked out of whatever else was printed."""

import re
from dataclasses import dataclass

LONGEST_MESSAGE = 240
_HEADER = re.compile(
    r"(?P<location><unknown>:0|loc\(.*?\)|\S+?:\d+:\d+): (?P<severity>error|warning|note|remark): "
)
# How one begins, wherever in its line that is.
OPENING = re.compile(
    r"(?<![^\s>])(?:loc\(.{1,500}?\)|[^\s>]\S{0,500}): (?:error|warning|note|remark): "
)
_CURRENT = "see current operation:"


@dataclass(frozen=True)
class Diagnostic:
    """Lines count from 1 in the log."""

    line: int
    location: str
    severity: str
    message: str
    # The line of the source file that it quotes.
    excerpt: str = ""
    # The op that a note prints, and the line at which that starts.
    operation: str = ""
    operation_line: int = 0

    @property
    def brief(self) -> str:
        """The message, without the attribute that describes the target, if one follows it."""
        message = re.split(r" #[\w.]+\.target\b", self.message)[0]
        return f"{message[:LONGEST_MESSAGE]}..." if len(message) > LONGEST_MESSAGE else message


def has_error(text: str) -> bool:
    """Whether MLIR reports one. Other compilers write the same header, but never speak of ops."""
    errors = (line for line in text.split("\n") if ": error: " in line and _header(line))
    return any(_CURRENT in text or "' op " in line or ".mlir" in line for line in errors)


def _header(line: str) -> re.Match[str] | None:
    if not re.search(r": (error|warning|note|remark): ", line):
        return None
    # A CI system may put a time, and Python an exception's name, in front.
    return _HEADER.search(line, 0, 500)


def scan(text: str) -> list[Diagnostic]:
    lines = [*text.split("\n"), "", ""]
    found = []
    for number, line in enumerate(lines):
        if not (header := _header(line)):
            continue
        message = line[header.end() :].strip()
        operation = ""
        start, end = number, number + 1
        if message == _CURRENT:
            start = _next_filled(lines, end)
            end = _end_of_operation(lines, start)
            operation = "\n".join(lines[start:end])
        elif message.startswith(_CURRENT):
            operation = message.removeprefix(_CURRENT).strip()
        end = _next_filled(lines, end)
        is_underlined = lines[_next_filled(lines, end + 1)].strip() == "^"
        excerpt = lines[end].strip() if is_underlined else ""
        place = number + 1, header["location"], header["severity"]
        found.append(Diagnostic(*place, message, excerpt, operation, start + 1))
    return found


def _next_filled(lines: list[str], start: int) -> int:
    """Pasting may put a blank line after every line."""
    return next((n for n in range(start, len(lines)) if lines[n].strip()), len(lines) - 1)


def braces_opened(line: str) -> int:
    """Less those that it closes. Braces in strings do not count."""
    code = re.sub(r'"[^"]*"', "", line)
    return code.count("{") - code.count("}")


def _end_of_operation(lines: list[str], start: int) -> int:
    """Goes by braces, since pasting loses indentation."""
    depth = 0
    for number in range(start, len(lines)):
        if _header(lines[number]):
            return number
        depth += braces_opened(lines[number])
        if depth <= 0:
            return number + 1
    return len(lines)
