"""The numbers in an `.expr` file, and typed access to its nodes."""

import json
from typing import Any, TypeVar

from kerneldbg.errors import InputError
from kerneldbg.formats import extremes

CONSTANT, BINARY, RANGE, SUBSCRIPT, TENSOR, VARIABLE, FUNCTION = range(7)
OPERATIONS = {1: "add", 2: "mul", 3: "div", 4: "mod", 5: "sub"}
# Branches that write Func nodes count from 1000. The main line counts from 0 in memory.
FUNCTIONS = {0: "relu", 1: "tanh", 2: "prelu", 1000: "relu", 1001: "tanh", 1002: "prelu"}
ROUTINES = {101: "Matmul", 102: "Conv", 103: "G2bmm", 104: "Gbmm", 105: "ElementWise"}
NONE = "-1"
LAYOUT_PLACEHOLDER = "__DLT"

T = TypeVar("T")
_KINDS: dict[type, str] = {int: "an integer", str: "a string", list: "a list", dict: "an object"}


class NodeError(InputError):
    """An error that has been given its node."""


def parse(text: str) -> dict[str, Any]:
    try:
        document = json.loads(text, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        cut = error.pos >= len(text.rstrip()) or "Unterminated" in error.msg
        cause = "the file is cut short" if cut else f"not valid JSON: {error.msg}"
        raise InputError(f"line {error.lineno}: {cause}") from None
    except (RecursionError, ValueError):
        line, cause = extremes.in_json(text)
        raise InputError(f"line {line}: {cause}") from None
    if not isinstance(document, dict):
        raise InputError("line 1: expected a JSON object of nodes")
    if document.get("Version", 1) != 1:
        raise InputError(f"Version is {document['Version']!r}, and only 1 is known")
    return document


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if members.setdefault(key, value) is not value:
            raise InputError(f"the key {key!r} stands twice in one object")
    return members


def expect(value: Any, kind: type[T], what: str) -> T:
    if not isinstance(value, kind) or isinstance(value, bool):
        raise InputError(f"{what} should be {_KINDS[kind]}, not {json.dumps(value)[:40]}")
    if isinstance(value, int) and abs(value) >= 1 << 62:
        raise InputError(f"{what} is too large")
    return value


def member(node: dict[str, Any], key: str, kind: type[T]) -> T:
    if key not in node:
        raise InputError(f"it has no {key!r}")
    return expect(node[key], kind, repr(key))


def members(node: dict[str, Any], key: str, kind: type[T]) -> list[T]:
    return [expect(item, kind, f"each item of {key!r}") for item in member(node, key, list)]


def lookup(node: dict[str, Any], key: str, table: dict[int, str]) -> str:
    if (number := member(node, key, int)) not in table:
        raise InputError(f"unknown {key} {number}; expected one of {', '.join(map(str, table))}")
    return table[number]
