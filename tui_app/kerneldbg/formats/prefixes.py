"""Takes off what a CI service, a test runner or a mail program put in front of every line.

A prefix is learnt from the text, as what its lines have in common once their numbers are ignored.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

LONGEST = 400
# Times and counters change from line to line, and may be padded.
_NUMBER = r" *+\d++(?:\.\d++)?+"
_SPACE = r"[ \t]++"
_FILLED_LINE = re.compile(r"^.*\S", re.M)
# Code that is commented out is meant to stay so.
_COMMENT = re.compile(r" ?(?://|;|#(?!0))")

Prefix = re.Pattern[str]


def _shape(line: str) -> str:
    return re.sub(_SPACE, " ", re.sub(_NUMBER, "0", line[:LONGEST]))


def shared_by(lines: Sequence[str]) -> Prefix | None:
    """Matches the prefix at the start of any line, and leaves the indentation that follows it."""
    shapes = [_shape(line) for line in lines]
    shape = os.path.commonprefix(shapes)  # noqa: RUF071
    if any(each[len(shape) :][:1].isalpha() for each in shapes):
        shape = re.sub(r"[^\W\d]+$", "", shape)
    if _COMMENT.match(shape):
        return None
    marks = "".join({"0": _NUMBER, " ": _SPACE}.get(c) or re.escape(c) for c in shape.rstrip())
    # A blank line may have lost the spaces at its end, so it says nothing of their number.
    gaps = [re.match(rf"{marks}([ \t]*+)(?=.)", line, re.S) for line in lines]
    width = min((len(gap[1]) for gap in gaps if gap), default=0)
    if not (marks or width):
        return None
    return re.compile(rf"^{marks}(?:[ \t]{{{min(width, 1)},{width}}}|$)", re.M)


def of_every_line(text: str) -> Prefix | None:
    lines = _FILLED_LINE.findall(text)
    return shared_by(lines) if lines[1:] else None


def without_prefixes(
    chunks: Iterable[str], opening: re.Pattern[str], mark: str = ""
) -> Iterator[str]:
    """`opening` finds text that a compiler prints at the start of a line, and that holds `mark`.

    What stands before it, and before the next line too, is the prefix as far as the next opening.
    """
    prefix: Prefix | None = None
    for chunk in chunks:
        pieces, done, seen = [], 0, 0
        while (marked := chunk.find(mark, seen)) >= 0 and (
            found := opening.search(chunk, max(seen, chunk.rfind("\n", 0, marked)))
        ):
            start = chunk.rfind("\n", 0, found.start()) + 1
            seen = chunk.find("\n", found.end()) + 1 or len(chunk)
            lead = chunk[start : found.start()]
            if not (prefix.fullmatch(lead) if prefix else not lead):
                pieces.append(removed(prefix, chunk[done:start]))
                following = _FILLED_LINE.search(chunk, seen)
                # No line has a line break in it, so what the two share ends with the lead.
                prefix = shared_by([f"{lead}\n", following[0] if following else lead])
                done = start
        yield "".join([*pieces, removed(prefix, chunk[done:])])


def removed(prefix: Prefix | None, text: str) -> str:
    return prefix.sub("", text) if prefix else text
