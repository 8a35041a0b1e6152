"""Keeps text from a file from acting as anything but text."""

import re

_CONTROL = re.compile(
    "[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Control characters, which a terminal would obey and XML forbids, become U+FFFD."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


def one_line(text: str) -> str:
    """As `printable`, and a name with a line break in it cannot pass for two lines."""
    return printable(text).replace("\n", "\N{REPLACEMENT CHARACTER}")
