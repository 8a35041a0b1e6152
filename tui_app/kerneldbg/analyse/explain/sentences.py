"""Says in one sentence how two trees part. It states only what the trees show."""

from collections.abc import Sequence
from typing import NamedTuple

from kerneldbg.analyse.explain.algebra import PRODUCT, SUM, core, layers
from kerneldbg.analyse.explain.matching import Matching
from kerneldbg.analyse.explain.roundings import Rounding
from kerneldbg.analyse.explain.tree import CONSTANT, Tree
from kerneldbg.check.result import number
from kerneldbg.ir.notation import INFIX
from kerneldbg.ir.tree import SYMBOLS
from kerneldbg.phrases import counted, listed

DEPTH, MOST_OPERANDS = 2, 3


class Pattern(NamedTuple):
    name: str
    text: str


class Titles(NamedTuple):
    """What to call the two stages."""

    before: str
    after: str


UNNAMED = Titles("the stage before", "this stage")


def symbol(op: str) -> str:
    return SYMBOLS.get(op) or INFIX.get(op, (op,))[0]


def value(node: Tree) -> str:
    return number(node.value, node.type)


def spelled(node: Tree, depth: int = DEPTH, is_inner: bool = False) -> str:
    """As a short formula. What lies deeper goes by the place that holds it, or by its value."""
    own = core(node)
    if not own.operands:
        return str(own.element or value(own))
    places = [each.element for each in layers(node) if each.element]
    if not depth or (places and (is_inner or len(own.operands) > MOST_OPERANDS)):
        return str(places[0]) if places else value(node)
    parts = [spelled(each, depth - 1, True) for each in own.operands[: MOST_OPERANDS + 1]]
    if len(parts) > MOST_OPERANDS:
        parts[1:] = ["..."]
    if own.op not in INFIX:
        return f"{own.type if own.op == 'cast' else own.op}({', '.join(parts)})"
    text = f" {symbol(own.op)} ".join(parts)
    return f"({text})" if is_inner else text


def _on(node: Tree) -> str:
    return f" on line {node.line}" if node.line else ""


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(abs(count), f"{abs(count):,} times")


def unpaired(found: Matching, before: Tree, after: Tree, titles: Titles) -> Pattern:
    (node, own, other), *rest = members = [*found.missing, *found.extra]
    verbs, noun = ("takes in", "takes in"), "operand"
    if found.family is SUM:
        verbs, noun = ("adds", "subtracts"), "term"
    elif found.family is PRODUCT:
        verbs, noun = ("multiplies by", "divides by"), "factor"
    old, new = (own, other) if found.missing else (other, own)
    what = spelled(node, is_inner=len(core(node).operands) > MOST_OPERANDS)
    more = f"; so too for {counted(len(rest), f'more {noun}')}" if rest else ""
    does, did = (f"{verbs[count < 0]} {what}" for count in (new, old))
    if old * new < 0:
        return Pattern("different function", f"{titles.after} {does} where {titles.before} {did}")
    if old and new:
        name = "counted twice" if new == 2 * old else "different count"
        text = f"{titles.after} {does} {_times(new)}, and {titles.before} {_times(old)}"
        return Pattern(name, text + more)
    kind = "dropped" if old else "extra"
    name = f"{kind} {noun}s" if len(members) > 1 else f"one {kind} {noun}"
    having, lacking = titles if old else titles[::-1]
    often = f" {_times(own)}" if abs(own) > 1 else ""
    text = f"{having} {did if old else does}{often}{_on(core(before if old else after))}"
    return Pattern(name, f"{text}, and {lacking} does not{more}")


def early(read: Tree, write: Tree, titles: Titles) -> Pattern:
    return Pattern(
        "read before write",
        f"{titles.after} reads {read.element} while it holds {value(read)}, before the write"
        f"{_on(write)} that makes it {value(write)}",
    )


def unwritten(before: Tree, read: Tree, titles: Titles) -> Pattern:
    return Pattern(
        "read before write",
        f"{titles.after} takes {read.element or 'memory'}{_on(read)} before anything is written "
        f"there, where {titles.before} has {spelled(before)}",
    )


def elsewhere(gone: Sequence[Tree], come: Sequence[Tree], titles: Titles) -> Pattern:
    old, new = (listed([str(each.element) for each in side], 3) for side in (gone, come))
    if gone and come:
        text = f"{titles.before} reads {old} where {titles.after} reads {new}{_on(come[0])}"
        return Pattern("read from elsewhere", text)
    having, lacking = titles if gone else titles[::-1]
    return Pattern("different reads", f"here {having} reads {old or new}, and {lacking} does not")


def _held(node: Tree) -> str:
    """A leaf by the first place that held it, with its value."""
    places = [each.element for each in layers(node) if each.element]
    text = str(places[-1]) if places and not core(node).operands else spelled(node)
    return text if text == value(node) else f"{text} = {value(node)}"


def padding(before: Tree, after: Tree, is_after: bool, titles: Titles) -> Pattern:
    filler, data = (after, before) if is_after else (before, after)
    other, own = titles if is_after else titles[::-1]
    amount = value(filler) if filler.value else "zero"
    return Pattern(
        "padding",
        f"{own} reads the padding's {amount} in place of {_held(data)}, which {other} reads",
    )


def constant(before: Tree, after: Tree, titles: Titles) -> Pattern:
    old, new = (
        f"the constant {_held(each)}" if core(each).op == CONSTANT else _held(each)
        for each in (before, after)
    )
    text = f"{titles.after} has {new}{_on(core(after))} where {titles.before} has {old}"
    return Pattern("different constant", text)


def _computes(before: Tree, after: Tree, titles: Titles) -> str:
    old, new = (f"{spelled(each)} = {value(each)}{_on(each)}" for each in (before, after))
    return f"{titles.before} has {old} where {titles.after} has {new}"


def function(before: Tree, after: Tree, titles: Titles) -> Pattern:
    """One has another op on the same operands, or an op that the other lacks."""
    for own, other, (lacking, having) in ((after, before, titles), (before, after, titles[::-1])):
        if len(own.operands) == 1 and core(own.operands[0]).op == other.op != own.op:
            text = f"{having} applies {own.op} to {value(other)}{_on(own)}, and {lacking} does not"
            return Pattern("different function", text)
    return Pattern("different function", _computes(before, after, titles))


def formula(before: Tree, after: Tree, titles: Titles) -> Pattern:
    return Pattern("different formula", f"from the same reads, {_computes(before, after, titles)}")


def rounding(found: Rounding, titles: Titles) -> Pattern:
    node, (rounds, keeps) = found.node, titles if found.is_gone else titles[::-1]
    return Pattern(
        "rounding gone" if found.is_gone else "rounding added",
        f"{rounds} rounds {spelled(node, 1)} to {node.type}{_on(node)}, so that "
        f"{found.unrounded:.12g} becomes {value(node)}, and {keeps} does not",
    )


def overflow(node: Tree, titles: Titles) -> Pattern:
    name = "overflow" if all(each.value for each in node.operands) else "first infinity"
    shown = f"{node.op}({listed([value(each) for each in node.operands], MOST_OPERANDS)})"
    return Pattern(
        "first NaN" if node.value != node.value else name,
        f"in {titles.after}, {shown}{_on(node)} gives {value(node)} in {node.type}, "
        f"and nothing in {titles.before} does",
    )
