"""Applies rules and users' passes to the expression of a stage."""

from collections.abc import Iterable

from kerneldbg.errors import InputError
from kerneldbg.ir.program import Program
from kerneldbg.ir.steps import Step, parse_steps
from kerneldbg.lower.user_passes import imported_pass, is_users
from kerneldbg.rewrite.rules import rule_named
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace


def parse_rewrites(text: str) -> list[Step]:
    """Our rules and the user's, in the syntax of a pipeline."""

    def named(name: str) -> Step:
        return imported_pass(name, Program) if is_users(name) else rule_named(name)

    return parse_steps(text, named)


def expression_of(trace: Trace, stage: Stage) -> Program:
    if not stage.program:
        raise InputError(
            f"{trace.path}: stage {trace.title(stage)} is {stage.level}; rules work on expressions"
        )
    return stage.program


def rewritten(trace: Trace, start: Stage, steps: Iterable[Step]) -> list[Stage]:
    """A stage for each step, not yet part of `trace`."""
    program = expression_of(trace, start)
    made = []
    for number, step in enumerate(steps, 1):
        try:
            program = step.apply(program)
        except InputError as error:
            raise error.at(f"{trace.path}: stage {trace.title(start)}: rule {number}") from None
        made.append(Stage.of(step.name, program, str(step) if step.options else step.summary))
    return made
