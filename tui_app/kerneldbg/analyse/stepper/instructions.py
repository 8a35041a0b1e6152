"""Compiles a nest to a graph of instructions, so that a place in a run is just one of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from kerneldbg.analyse.stepper.memory import Access
from kerneldbg.analyse.stepper.values import Closure, Values, Variables
from kerneldbg.errors import InputError
from kerneldbg.ir.loop_notation import kernel_lines
from kerneldbg.ir.loops import Assign, Block, For, If, Nest, Statement, Store, While, statements
from kerneldbg.ir.nodes import Var

Scope = Mapping[str, Var]


@dataclass(eq=False)
class Instruction:
    """`run` gives the instruction that follows. The end of the box is on line 0."""

    line: int
    scope: Scope
    run: Closure = lambda _: None
    # The last line of its statement, blocks included.
    last_line: int = 0
    sets: str = ""


class Compiler:
    def __init__(self, nest: Nest, values: Values) -> None:
        self._values, kernel = values, values.kernel
        numbered = [n for n, (_, each) in enumerate(kernel_lines(kernel), 1) if each]
        if len(numbered) != sum(1 for each in kernel.nests for _ in statements(each.body)):
            raise _formula()
        before = kernel.nests[: kernel.nests.index(nest)]
        self._numbers = iter(numbered[sum(1 for each in before for _ in statements(each.body)) :])
        self.lines: list[int] = []
        self.end = Instruction(0, {})
        self.start = self._block(nest.body, {}, self.end)

    def _block(self, block: Block, scope: Scope, after: Instruction) -> Instruction:
        chain = [*(Instruction(0, {}) for _ in block), after]
        for statement, own, following in zip(block, chain, chain[1:], strict=False):
            own.line, own.scope = next(self._numbers), scope
            self.lines.append(own.line)
            own.run = self._statement(statement, own, following)
            own.last_line = self.lines[-1]
            if isinstance(statement, Assign):
                scope = {**scope, statement.target.name: statement.target}
        return chain[0]

    def _statement(self, statement: Statement, own: Instruction, after: Instruction) -> Closure:
        match statement:
            case For():
                return self._loop(statement, own, after)
            case While():
                test, body = self._values.of(statement.condition), statement.body
                again = self._block(body, own.scope, own)
                return lambda variables: again if test(variables) else after
            case If():
                test = self._values.of(statement.condition)
                chosen, other = (self._block(each, own.scope, after) for each in statement.blocks)
                return lambda variables: chosen if test(variables) else other
            case Assign():
                own.sets = statement.target.name
                return self._assign(statement, after)
            case Store():
                return self._store(statement, after)
        raise _formula()

    def _loop(self, loop: For, own: Instruction, after: Instruction) -> Closure:
        start, stop = map(self._values.of, loop.values)
        name, step, limit = loop.name, loop.step, f"limit of line {own.line}"
        turn = Instruction(own.line, {**own.scope, name: loop.var}, sets=name)
        body = self._block(loop.body, turn.scope, turn)

        def enter(variables: Variables) -> Instruction:
            variables[name], variables[limit] = start(variables), stop(variables)
            return body if variables[name] < variables[limit] else after

        def advance(variables: Variables) -> Instruction:
            if variables[name] + step >= variables[limit]:
                return after
            variables[name] += step
            return body

        own.sets, turn.run, turn.last_line = name, advance, self.lines[-1]
        return enter

    def _assign(self, statement: Assign, after: Instruction) -> Closure:
        name, lanes, node = statement.target.name, statement.target.lanes, statement.value
        value = self._values.spread(node, lanes) if lanes > 1 else self._values.of(node)

        def assign(variables: Variables) -> Instruction:
            variables[name] = value(variables)
            return after

        return assign

    def _store(self, statement: Store, after: Instruction) -> Closure:
        values, target = self._values, statement.target
        buffer, positions = values.kernel[target.tensor], values.positions(target)
        value = values.spread(statement.value, target.lanes)

        def store(variables: Variables) -> Instruction:
            values.memory.store(Access(buffer, positions(variables), value(variables)))
            return after

        return store


def _formula() -> InputError:
    return InputError("it still holds formulas; choose a later stage")
