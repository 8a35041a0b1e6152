"""What a `Call` runs. Arguments go to a program's inputs by position, and its names are its own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from kerneldbg.ir.module import Module
from kerneldbg.ir.nodes import Const
from kerneldbg.ir.numbers import INDEX
from kerneldbg.ir.program import Callee, Program

FEWEST_TRIPS, MOST_TRIPS = 8, 10_000


@dataclass(frozen=True)
class While(Callee):
    """Both programs take the carried values, then the invariants. The results are those carried.

    `condition` gives one bool, and `body` the next of each carried value.
    """

    condition: Program
    body: Program

    @property
    def programs(self) -> dict[str, Program]:
        return {"condition": self.condition, "body": self.body}

    @property
    def trips(self) -> int:
        """A guess, to size samples and time limits: the count that its condition mentions."""
        constants = (each for each in self.condition.nodes() if isinstance(each, Const))
        counts = (int(c.value) for c in constants if not c.type.is_float and c.type != INDEX)
        return min(max([FEWEST_TRIPS, *counts]), MOST_TRIPS)

    def map(self, change: Callable[[Program], Program]) -> While:
        return While(change(self.condition), change(self.body))


@dataclass(frozen=True)
class Case(Callee):
    """The first argument picks the branch that takes the others. Out of range, it is the last."""

    branches: tuple[Program, ...]

    @property
    def programs(self) -> dict[str, Program]:
        return {f"branch{number}": each for number, each in enumerate(self.branches)}

    def map(self, change: Callable[[Program], Program]) -> Case:
        return Case(tuple(map(change, self.branches)))


@dataclass(frozen=True)
class Compiled(Callee):
    """Someone else's code. The arguments are its inputs, and the results its outputs."""

    module: Module

    @property
    def programs(self) -> dict[str, Program]:
        return {}

    def map(self, change: Callable[[Program], Program]) -> Compiled:
        return self
