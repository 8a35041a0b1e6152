"""How a row of the stage list looks: a stage, or a fold of them."""

import re
from typing import NamedTuple

from rich.text import Text
from textual.strip import Strip

from kerneldbg.session.shown import FAILING
from kerneldbg.ui.drawing.frame import Frame, Row
from kerneldbg.ui.drawing.palette import plain


class Entry(NamedTuple):
    branch: str
    mark: str
    status: str
    position: str
    name: str
    # Of a fold, how many stages it lists.
    tally: str = ""


def drawn(frame: Frame, entry: Entry, current: bool, thumb: bool) -> Strip:
    tone, room = frame.palette.tone, frame.inside.width - len(entry.tally)
    text = Text.assemble(
        "›" if current else " ",
        (entry.branch, tone("dim")),
        (entry.mark, tone(entry.status)),
        (entry.position, tone("dim")),
    )
    if entry.tally:
        name = shortened(entry.name, room - len(text))
        text.append(plain(name, tone("fail" if entry.status == "fail" else "keyword")))
    else:
        text.append(plain(entry.name, tone(entry.status) if entry.status in FAILING else ""))
    text.truncate(max(room, 1), overflow="ellipsis", pad=True)
    text.append(entry.tally, tone("dim"))
    row = Row(text, background=frame.palette.wash("cursor")) if current else Row(text)
    return frame.draw(row, 0, thumb)


def shortened(name: str, room: int) -> str:
    """Generated names begin alike and differ from their first number on, so that stays in view."""
    number = re.search(r"\d+", name)
    excess = min(len(name), number.end() + room // 3) - room if number and room > 0 else 0
    if not number or excess <= 0:
        return name
    word = name.find("_", excess, number.start()) + 1
    return f"…{name[word or min(excess + 1, number.start()) :]}"
