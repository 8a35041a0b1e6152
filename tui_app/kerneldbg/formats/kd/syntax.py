"""Small helpers over Python's syntax tree. Nothing in a `.kd` file is ever evaluated."""

import ast
from typing import Any

from kerneldbg.errors import InputError
from kerneldbg.ir.numbers import FORMATS, Format


class LineError(InputError):
    """An error that has been given its line."""


def error(node: ast.AST, cause: object) -> LineError:
    return LineError(f"line {getattr(node, 'lineno', 1)}: {cause}")


def quote(node: ast.AST) -> str:
    try:
        text = ast.unparse(node).partition("\n")[0]
    except RecursionError:
        return "a deeply nested expression"
    return f"`{text if len(text) <= 60 else text[:57] + '...'}`"


def items(node: ast.expr) -> list[ast.expr]:
    return list(node.elts) if isinstance(node, ast.Tuple | ast.List) else [node]


def integer(node: ast.expr) -> int:
    match node:
        case ast.Constant(value=int(value)) if value < 1 << 63:
            return int(value)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant() as operand):
            return -integer(operand)
    raise error(node, f"expected an integer below 2^63, not {quote(node)}")


def is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def integers(node: ast.expr) -> tuple[int, ...]:
    return tuple(map(integer, items(node)))


def string(node: ast.expr) -> str:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    raise error(node, f"expected a quoted string, not {quote(node)}")


def name(node: ast.expr) -> str:
    if isinstance(node, ast.Name):
        return node.id
    raise error(node, f"expected a name, not {quote(node)}")


def number_format(node: ast.expr) -> Format:
    if name(node) not in FORMATS:
        raise error(node, f"unknown type {quote(node)}; there are {', '.join(FORMATS)}")
    return FORMATS[name(node)]


def arguments(call: ast.Call, *names: str, **defaults: Any) -> list[ast.expr]:
    """A call's arguments, in the order of `names` and then `defaults`."""
    order = [*names, *defaults]
    given: dict[str | None, ast.expr] = dict(zip(order, call.args, strict=False))
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    repeated = given.keys() & keywords.keys()
    given |= keywords
    for key, value in defaults.items():
        given.setdefault(key, ast.copy_location(ast.Constant(value), call))
    if len(call.args) > len(order) or repeated or given.keys() != set(order):
        raise error(call, f"expected {ast.unparse(call.func)}({', '.join(order)})")
    return [given[key] for key in order]
