"""`kerneldbg step`: the state of a stage's loops at a write or a breakpoint."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from kerneldbg.cli import opening, options
from kerneldbg.cli.terminal import say, say_text
from kerneldbg.errors import InputError

if TYPE_CHECKING:
    from kerneldbg.analyse.stepper.stepper import Stepper

# Lines shown on either side of the one in hand.
CONTEXT = 3


@options.unlisted("arg", "threads")
@click.command()
@click.argument("path", type=options.PATH)
@click.option("--stage", "key", metavar="STAGE", help="An expression stands for its last loops.")
@click.option("--at", default="", metavar="0,3", help="An element of the result, or T[0,3].")
@click.option("--break", "stops", multiple=True, metavar="LINE|CONDITION", help="Stop here.")
@options.lowering
@options.reading
@options.running
def step(path: str, key: str | None, at: str, stops: tuple[str, ...], **given: Any) -> None:
    """Run loops to an element's write, or a breakpoint, and print the state."""
    from kerneldbg.session import stepping

    conditions = [each for each in stops if not each.strip().isdecimal()]
    lines = dict.fromkeys(each for each in stops if each not in conditions)
    with opening.new_session(given) as session:
        trace = opening.open_one(session, path, given)
        stage = opening.chosen_stage(session, trace, key)
        stage = stepping.loops_of(session, trace, stage)
        stepper = stepping.start(session, trace, stage, at)
        try:
            if conditions[1:]:
                raise InputError("give one condition; `and` and `or` join several")
            for each in (*lines, *conditions):
                stepper.set_break(each)
        except InputError as error:
            raise error.at(f"{trace.path}: --break") from None
        with stepper.timed():
            reached = stepper.to_break() if stops else stepper.to_last_write()
    say(f"{trace.name}, stage {trace.title(stage)}")
    _print_state(stepper, at_break=bool(stops))
    if not reached:
        say(f"The box ended before {'a breakpoint' if stops else 'the write'}.", err=True)
        raise SystemExit(1)


def _print_state(stepper: Stepper, at_break: bool) -> None:
    from kerneldbg.analyse.stepper.state import State

    state = State.of(stepper)
    say_text(f"{state.heading}\n")
    centre = state.line if at_break and state.line else state.last_line
    marks = {state.last_line: "*", state.line: ">"}
    for number in range(max(centre - CONTEXT, 1), min(centre + CONTEXT, len(stepper.text)) + 1):
        say(f"{marks.get(number, ' ')}{number:5}  {stepper.text[number - 1]}")
    say_text(f"\n{state.indexes}")
    for name, rows in (("Locals", state.locals), ("Loads", state.loads), ("Stores", state.stores)):
        if rows:
            say_text("\n  ".join([name, *rows]))
