"""Every rule, and which of them apply to a formula."""

from collections.abc import Iterator

from kerneldbg.errors import InputError
from kerneldbg.ir.program import Compute, Program
from kerneldbg.ir.steps import parse_steps
from kerneldbg.rewrite.base import RefusedError, Rule
from kerneldbg.rewrite.guide_layout import GuideLayout
from kerneldbg.rewrite.layout import TransformLayout
from kerneldbg.rewrite.match_kernel import MatchKernel
from kerneldbg.rewrite.ranges import ExtendRange, TightenRanges
from kerneldbg.rewrite.stages import MergeStage, SplitStage
from kerneldbg.rewrite.variables import MergeVariables, SplitVariable

__all__ = [
    "RULES",
    "RefusedError",
    "Rule",
    "attempts",
    "offered",
    "parse_rules",
    "refusals",
    "rule_named",
]

RULES: dict[str, type[Rule]] = {
    each.name: each
    for each in (
        SplitVariable, MergeVariables, SplitStage, MergeStage, TightenRanges, ExtendRange,
        TransformLayout, GuideLayout, MatchKernel,
    )
}  # fmt: skip


def rule_named(name: str) -> Rule:
    if name not in RULES:
        raise InputError(f"no rule {name!r}; there are {', '.join(RULES)}")
    return RULES[name]()


def parse_rules(text: str) -> list[Rule]:
    return parse_steps(text, rule_named)


def attempts(program: Program, name: str) -> Iterator[tuple[Rule, Program | RefusedError]]:
    """Each rule with each of its likely options, and what it makes of the tensor `name`."""
    tensor = program[name]
    if not isinstance(tensor, Compute):
        return
    for kind in RULES.values():
        for rule in kind.candidates(program, tensor):
            try:
                yield rule, rule.apply(program)
            except RefusedError as refusal:
                yield rule, refusal


def offered(program: Program, name: str) -> list[Rule]:
    return [rule for rule, outcome in attempts(program, name) if isinstance(outcome, Program)]


def refusals(program: Program, name: str) -> list[tuple[str, str]]:
    """The rules that apply in no likely way, each with its first reason."""
    reasons: dict[str, str] = {}
    applicable = set()
    for rule, outcome in attempts(program, name):
        if isinstance(outcome, Program):
            applicable.add(rule.name)
        else:
            reasons.setdefault(rule.name, str(outcome).removeprefix(f"{rule.name}: "))
    nothing = f"{name} has nothing for it to work on"
    return [(each, reasons.get(each, nothing)) for each in RULES if each not in applicable]
