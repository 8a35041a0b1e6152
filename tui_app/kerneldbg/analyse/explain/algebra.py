"""What trees mean in real arithmetic, where order, grouping and rounding make no difference."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from kerneldbg.analyse.explain.tree import CONSTANT, INPUT, STORED, Tree

PRIME = 2**64 - 59
# The ops that make one sum, product or extreme, and how often each counts its last operand.
Family = Mapping[str, int]
SUM: Family = {"add": 1, "sub": -1, "neg": -1}
PRODUCT: Family = {"mul": 1, "div": -1}
FAMILIES: tuple[Family, ...] = (SUM, PRODUCT, {"max": 1}, {"min": 1}, {"fmax": 1}, {"fmin": 1})
NEUTRAL = {"add": 0, "mul": 1, "max": -math.inf, "min": math.inf}
NEUTRAL |= {"fmax": -math.inf, "fmin": math.inf}
COMMUTING = ("and", "or", "xor", "eq", "ne")


def gap(first: float, second: float, relative: bool = False) -> float:
    if first == second or (first != first and second != second):
        return 0
    if not (math.isfinite(first) and math.isfinite(second)):
        return math.inf
    return abs(first - second) / (max(abs(first), abs(second)) if relative else 1)


def is_close(first: Tree, second: Tree) -> bool:
    """Whether rounding or an approximation could well be all that parts their values."""
    slack = 2.0 ** min(5 - first.type.mantissa, -6) if first.type.is_float else 0
    return gap(first.value, second.value, True) <= slack


def passes_on(node: Tree) -> bool:
    """Whether it is its one operand, but for rounding."""
    if node.op == "cast":
        return node.type.is_float or node.type.holds(node.operands[0].type)
    return len(node.operands) == 1 and (node.op == STORED or node.op in NEUTRAL)


def layers(node: Tree) -> Iterator[Tree]:
    """It, and each node that it passes on."""
    yield node
    while passes_on(node):
        yield (node := node.operands[0])


def core(node: Tree) -> Tree:
    while passes_on(node):
        node = node.operands[0]
    return node


def belongs(node: Tree, family: Family) -> bool:
    return node.op in family and (node.op != "div" or node.type.is_float)


def unfuse(root: Tree) -> None:
    """Makes each FMA a sum of a product, which it marks."""
    for node in root.walk():
        if node.op == "fma":
            left, right, addend = node.operands
            value = node.type.round(left.value * right.value)
            product = Tree("mul", value, node.type, (left, right), node.line)
            node.op, node.operands, node.remark = "add", (product, addend), "an FMA"


def members(root: Tree, family: Family, opens: Callable[[Tree], bool] = bool) -> Counter[Tree]:
    """The terms of a sum and their signs, or the factors of a product and their powers."""

    def into(node: Tree) -> bool:
        return belongs(core(node), family) and all(map(opens, layers(node)))

    if not belongs(core(root), family):
        return Counter({root: 1})
    order, counts = list(root.walk(into)), Counter({root: 1})
    inner = {node for node in order if node is root or into(node)}
    for node in filter(inner.__contains__, reversed(order)):
        for number, operand in enumerate(node.operands, 1):
            sign = family.get(node.op, 1) if number == len(node.operands) else 1
            counts[operand] += sign * counts[node]
    return Counter({node: counts[node] for node in order if node not in inner and counts[node]})


class Fingerprints(dict[Tree, int]):
    """A node's value modulo a prime, for arbitrary inputs and arbitrary other functions.

    Two nodes have the same one if they are the same rational function of the same things.
    """

    def __missing__(self, root: Tree) -> int:
        for node in root.walk(lambda each: each not in self):
            if node not in self:
                self[node] = self._of(node, [self[each] for each in node.operands]) % PRIME
        return self[root]

    def _of(self, node: Tree, operands: list[int]) -> int:
        if passes_on(node):
            return operands[0]
        if node.op == CONSTANT and math.isfinite(node.value):
            above, below = node.value.as_integer_ratio()
            return above * pow(below, -1, PRIME)
        if not operands:
            return hash((node.op, node.element if node.op == INPUT else str(node.value)))
        if belongs(node, SUM):
            return sum(operands[:-1]) + SUM[node.op] * operands[-1]
        if belongs(node, PRODUCT) and (operands[-1] or node.op == "mul"):
            product = pow(operands.pop(), PRODUCT[node.op], PRIME)
            for each in operands:
                product = product * each % PRIME
            return product
        if node.op in NEUTRAL:
            return sum(
                own if core(each).op == node.op else hash((node.op, own))
                for each, own in zip(node.operands, operands, strict=True)
                if core(each).op != CONSTANT or each.value != NEUTRAL[node.op]
            )
        if node.op in COMMUTING:
            operands.sort()
        return hash((node.op, node.type.bits if node.op == "cast" else 0, *operands))
