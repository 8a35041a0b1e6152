"""Affine maps, as functions from indexes to indexes."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.errors import InputError
from kerneldbg.ir.admission import admit_size
from kerneldbg.ir.nodes import Node, Var, index, substitute
from kerneldbg.ir.numbers import INDEX
from kerneldbg.mlir.tokens import parameters

_MAP = re.compile(r"\s*\(([^()]*)\)\s*(?:\[([^\]]*)\])?\s*->\s*\((.*)\)\s*", re.S)
_LEVELS = (("+", "-"), ("*", "floordiv", "ceildiv", "mod"))


@dataclass(frozen=True)
class AffineMap:
    dimensions: tuple[str, ...]
    symbols: tuple[str, ...]
    results: tuple[Node, ...]

    def __call__(self, values: Sequence[Node]) -> list[Node]:
        """`values` are the dimensions, then the symbols."""
        scope = dict(zip(self.dimensions + self.symbols, values, strict=True))
        return [substitute(result, scope) for result in self.results]


@functools.lru_cache(maxsize=1024)
def parse_map(text: str) -> AffineMap:
    """`text` is what stands inside `affine_map<...>`."""
    if not (found := _MAP.fullmatch(text)):
        raise InputError(f"{text[:60]!r} is not an affine map")
    dimensions, symbols = tuple(parameters(found[1])), tuple(parameters(found[2] or ""))
    results = []
    for result in parameters(found[3]):
        stack = re.findall(r"[\w$]+|\S", result)[::-1]
        admit_size(depth=len(stack) // 2)
        results.append(_expression(stack, dimensions + symbols))
        if stack:
            raise InputError(f"unexpected {stack[-1]!r} in an affine map")
    return AffineMap(dimensions, symbols, tuple(results))


def _expression(stack: list[str], names: tuple[str, ...], level: int = 0) -> Node:
    if level == len(_LEVELS):
        return _atom(stack, names)
    left = _expression(stack, names, level + 1)
    while stack and stack[-1] in _LEVELS[level]:
        operator, right = stack.pop(), _expression(stack, names, level + 1)
        left = {
            "+": left + right,
            "-": left - right,
            "*": left * right,
            "mod": left % right,
            "floordiv": left // right,
            "ceildiv": (left + right - 1) // right,
        }[operator]
    return left


def _atom(stack: list[str], names: tuple[str, ...]) -> Node:
    token = stack.pop() if stack else "the end"
    if token == "-":
        return _atom(stack, names) * -1
    if token in names:
        return Var(INDEX, token)
    if re.fullmatch(r"[0-9]{1,18}", token):
        return index(int(token))
    if token == "(":
        inner = _expression(stack, names)
        if stack and stack.pop() == ")":
            return inner
    raise InputError(f"unexpected {token!r} in an affine map")
