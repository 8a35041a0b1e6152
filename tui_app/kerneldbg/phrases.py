"""Turns of phrase that reports and messages share."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: Sequence[str], most: int = 8) -> str:
    return ", ".join([*items[:most], "..."] if len(items) > most else items)


def shortened(text: str, width: int) -> str:
    return f"{text[:width]}..." if len(text) > width else text
