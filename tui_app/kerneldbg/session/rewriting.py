"""From a line of a stage to the rules that apply there, and from rules to a new stage."""

from collections.abc import Sequence
from typing import NamedTuple

from kerneldbg.errors import InputError
from kerneldbg.ir.nodes import origins
from kerneldbg.ir.program import Program
from kerneldbg.rewrite.base import chosen
from kerneldbg.rewrite.rules import Rule, offered, parse_rules, refusals
from kerneldbg.trace.diff import unified
from kerneldbg.trace.stage import Stage


def tensor_at(program: Program, selected: frozenset[int]) -> str:
    """The formula that holds the selected nodes, or else the one with the most work."""
    owners = (each for each in program.computes if selected & {each.origin, *origins(each.body)})
    return (next(owners, None) or chosen(program)).name


def rewritten(program: Program, text: str) -> Stage:
    if not text.strip() or not (rules := parse_rules(text)):
        raise InputError("expected a rule, as in name{option=value}")
    for rule in rules:
        program = rule.apply(program)
    return Stage.of(",".join(rule.name for rule in rules), program, ",".join(map(str, rules)))


class Offer(NamedTuple):
    tensor: str
    rules: Sequence[Rule]
    # The name of each rule that does not apply, and why not.
    refused: Sequence[tuple[str, str]]


def offer(stage: Stage, selected: frozenset[int]) -> Offer:
    if not (program := stage.program):
        raise InputError(f"stage {stage.name} is not an expression, so no rule applies")
    tensor = tensor_at(program, selected)
    return Offer(tensor, offered(program, tensor), refusals(program, tensor))


def preview(stage: Stage, text: str) -> tuple[Stage, list[str]]:
    """What the rules in `text` make of it, and the lines of the diff."""
    assert stage.program
    made = rewritten(stage.program, text)
    return made, unified(stage.listing, made.listing)
