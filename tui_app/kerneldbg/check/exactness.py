"""How large integer inputs may be while every value in a kernel stays exact, in any order."""

import math
from fractions import Fraction
from typing import NamedTuple

from kerneldbg.check.arithmetic import ROUNDING
from kerneldbg.ir.nodes import CONVERSIONS, Const, Node, Op, Read, Reduce
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Compute, Input, Program

WIDEST = 1 << 24
# Stands for an index used as data, whose range is not tracked.
INDEX_BOUND = 1 << 16


class InexactError(Exception):
    pass


class Grid(NamedTuple):
    """Multiples of `step`, a power of two, up to `bound` in magnitude."""

    bound: float
    step: float = 1


def input_bound(element: Format, limit: int) -> int:
    return min(limit, int(element.largest))


def is_exact(program: Program, limit: int) -> bool:
    grids: dict[str, Grid] = {}
    try:
        for tensor in program.tensors:
            if isinstance(tensor, Input):
                grids[tensor.name] = Grid(tensor.type.round(input_bound(tensor.type, limit)))
            elif isinstance(tensor, Compute):
                grids[tensor.name] = _grid(tensor.body, grids)
            elif not tensor.operands:
                return False
            else:
                grids[tensor.name] = (
                    grids[tensor.operands[0]] if tensor.type.is_float else Grid(WIDEST)
                )
    except (InexactError, OverflowError):
        return False
    return True


def widest_limit(program: Program) -> int:
    """0 if the kernel has no exact inputs."""
    low, high = 0, WIDEST
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if is_exact(program, middle) else (low, middle - 1)
    return low


def _grid(node: Node, grids: dict[str, Grid]) -> Grid:
    match node:
        case Const(value=value):
            value = node.type.round(value)
            # An infinite constant, such as a mask's, takes part in no rounding.
            if not math.isfinite(value):
                return Grid(0)
            return Grid(abs(value), 1 / Fraction(value).denominator)
        case Read():
            return grids[node.tensor]
        case Reduce():
            term = _grid(node.body, grids)
            if node.kind == "prod":
                product = Grid(float(term.bound) ** node.terms, term.step**node.terms)
                return _held(product, node.type)
            if node.kind == "sum":
                return _held(Grid(term.bound * node.terms, term.step), node.type)
            return term
        case Op():
            return _operation(node, [_grid(arg, grids) for arg in node.args])
    return Grid(INDEX_BOUND)


def _operation(node: Op, args: list[Grid]) -> Grid:
    bound, step = max(arg.bound for arg in args), min(arg.step for arg in args)
    if node.name in ("add", "sub"):
        return _held(Grid(args[0].bound + args[1].bound, step), node.type)
    if node.name == "mul":
        return _held(Grid(args[0].bound * args[1].bound, args[0].step * args[1].step), node.type)
    if node.name == "prelu":
        return _held(Grid(bound, step / 4), node.type)
    if node.type.is_float and (node.name in ROUNDING or node.name == "bitcast"):
        raise InexactError
    if node.name in CONVERSIONS and node.type.is_float:
        # Rounding is the same in every order, and keeps a value on its grid.
        if bound > node.type.largest:
            raise InexactError
        return Grid(max(bound, node.type.round(bound)), step)
    if node.name in ("shl", "bitcast", "or", "xor"):
        return Grid(2.0**node.type.bits)
    return Grid(1) if node.type.kind == "bool" else Grid(math.ceil(bound), step)


def _held(grid: Grid, element: Format) -> Grid:
    """Integers wrap the same way in every order, so they are always exact."""
    if not element.is_float:
        return Grid(min(grid.bound, 2.0**element.bits))
    too_large = grid.bound > min(element.largest, grid.step * 2 ** (element.mantissa + 1))
    if too_large or grid.step < element.smallest_subnormal:
        raise InexactError
    return grid
