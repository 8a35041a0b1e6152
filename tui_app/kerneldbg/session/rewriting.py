"""From a line of a stage to the rules that apply there, and from rules to a new stage."""

from kerneldbg.errors import InputError
from kerneldbg.ir.nodes import origins
from kerneldbg.ir.program import Program
from kerneldbg.rewrite.base import chosen
from kerneldbg.rewrite.rules import parse_rules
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
