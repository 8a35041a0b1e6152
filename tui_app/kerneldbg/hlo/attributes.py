"""The values of attributes, which are read only if someone asks. A bad one is a ValueError."""

import codecs
import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

STRING = r'"(?:[^"\\]++|\\.)*+"'
COMMENT = r"/\*(?s:.*?)\*/|//[^\n]*+"
_FIELD = re.compile(rf"(?<!\w)(\w++)=({STRING}|[^\s{{}}]*+)")
_ITEM = re.compile(rf"{COMMENT}|([^\s,{{}}/]+)")
# Comments and shapes, or else an element. A NaN may give its payload, as in `-nan(0x1)`.
_ELEMENT = re.compile(
    rf"{COMMENT}|[a-z]\w*+\[[\d,]*+\](?:\{{[\d,]*+\}})?|([^\s,{{}}()/]++(?:\(\w++\))?)"
)


def words(written: str) -> list[str]:
    """The items of a list, in order, however its braces nest."""
    return [each for each in _ITEM.findall(written) if each]


def names(written: str) -> list[str]:
    return [each.removeprefix("%") for each in words(written)]


def integers(written: str) -> tuple[int, ...]:
    return tuple(map(int, words(written)))


@lru_cache(maxsize=4096)
def fields(written: str) -> Mapping[str, str]:
    """`{size=3x3 stride=2x2}`"""
    return dict(_FIELD.findall(written))


def columns(written: str) -> list[tuple[int, ...]]:
    """`0_1x2_3` has a group for each axis, and gives (0, 2) and (1, 3). A short group ends in 0."""
    groups = [[*map(int, each.split("_"))] for each in written.split("x") if written]
    width = max(map(len, groups), default=0)
    return [tuple(each[n] if n < len(each) else 0 for each in groups) for n in range(width)]


def ranges(written: str) -> list[tuple[int, ...]]:
    """`{[0:4], [1:8:2]}` as starts, limits and strides."""
    axes = [[*map(int, each.strip("[]").split(":")), 1] for each in words(written)]
    return [tuple(each[n] for each in axes) for n in range(3)]


def string(written: str) -> str:
    """Without its quotes and C's escapes."""
    if not written.startswith('"'):
        return written
    try:
        return codecs.escape_decode(written[1:-1].encode())[0].decode(errors="replace")
    except ValueError:
        return written[1:-1]


def configuration(written: str) -> Any:
    """A `backend_config`, which is JSON. Older versions put it in a string."""
    return json.loads(string(written) or "{}")


def elements(literal: str) -> list[str]:
    """In order. A tuple's members, and in older versions any array, may follow their shapes."""
    return [each for each in _ELEMENT.findall(literal) if each]
