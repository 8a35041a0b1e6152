"""Emits statements straight to SSA form, so that the IR is fit to read and to run unoptimised."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from kerneldbg.ir.loops import (
    Assign,
    Block,
    Copy,
    For,
    If,
    Invoke,
    Run,
    Statement,
    Store,
    While,
    statements,
)
from kerneldbg.ir.module import Launch, Module
from kerneldbg.ir.nodes import Node, Read, op
from kerneldbg.llvm.values import Global
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value
from kerneldbg.lower.llvm.linking import linked_name
from kerneldbg.lower.llvm.values import Values


class Statements:
    """Loops test at the bottom. One that may not run at all is guarded by a test at the top."""

    def __init__(
        self,
        builder: FunctionBuilder,
        values: Values,
        tuned: bool = False,
        launches: Mapping[str, Launch] | None = None,
    ) -> None:
        """The loops of a `tuned` nest are as they should be, and LLVM would only bloat them."""
        self._builder, self._values, self._tuned = builder, values, tuned
        self._launches = launches or {}

    def emit(self, block: Block) -> None:
        builder = self._builder
        for statement in block:
            outer = builder.note
            builder.note = statement.note or outer
            with builder.at(statement.origin):
                self._statement(statement)
            builder.note = outer

    def _statement(self, statement: Statement) -> None:
        values = self._values
        match statement:
            case Assign(target=target):
                values.variables[target.name] = values.emit(statement.value, target.lanes)
            case Store(target=Read(mask=Node(lanes=1) as mask) as target):
                self._statement(If(mask, (replace(statement, target=replace(target, mask=None)),)))
            case Store():
                values.memory.store(statement.target, statement.value)
            case Copy():
                values.memory.copy(statement.target, statement.source)
            case Run():
                launch = self._launches[statement.nest]
                self._run(launch, map(values.memory.pointer, launch.buffers))
            case Invoke():
                self._invoke(statement.module, statement.buffers)
            case If(condition=condition, body=body, otherwise=otherwise):
                self._choose(statement, values.emit(condition), lambda: self.emit(body), otherwise)
            case While(condition=condition):
                self._choose(statement, values.emit(condition), lambda: self._while(statement))
            case For() if statement.always_runs(values.ranges):
                self._for(statement)
            case For(start=start, stop=stop):
                self._choose(
                    statement, values.emit(op("lt", start, stop)), lambda: self._for(statement)
                )
            case _:
                raise TypeError("a formula is left that no pass has turned into loops")

    def _run(self, launch: Launch, pointers: Iterable[Value]) -> None:
        """It stays a call, or O3 would compile the nest twice."""
        if 0 not in launch.shape:
            arguments = [*map(str, pointers), *(f"i64 0, i64 {n}" for n in launch.shape)]
            self._builder.do(f"call void {Global(launch.symbol)}({', '.join(arguments)}) noinline")

    def _invoke(self, module: Module, buffers: Sequence[str]) -> None:
        builder, memory = self._builder, self._values.memory
        if module not in builder.module.linked:
            builder.module.linked.append(module)
        number = builder.module.linked.index(module)
        own = {b.name: memory.pointer(n) for b, n in zip(module.buffers, buffers, strict=True)}
        for launch in module.launches:
            pointers = [
                builder.pure("ptr", f"getelementptr i8, {own[name]}, i64 {offset}")
                for name, offset in map(module.place, launch.buffers)
            ]
            self._run(replace(launch, symbol=linked_name(number, launch.symbol)), pointers)

    def _carried(self, statement: Statement) -> list[str]:
        """The variables that are set before `statement` and again inside it."""
        inside = (each.target.name for each in statements((statement,)) if isinstance(each, Assign))
        return [name for name in dict.fromkeys(inside) if name in self._values.variables]

    def _for(self, loop: For) -> None:
        builder, values = self._builder, self._values
        outer_ranges, outer = values.ranges, dict(values.variables)
        carried = self._carried(loop)
        start, stop = values.emit(loop.start), values.emit(loop.stop)
        values.variables[loop.name] = start
        values.ranges = loop.inside(outer_ranges)

        def iteration() -> Value:
            self.emit(loop.body)
            step = f"add nsw {values.variables[loop.name]}, {loop.step}"
            following = values.variables[loop.name] = builder.make("i64", step, f"{loop.name}_next")
            return builder.make("i1", f"icmp slt {following}, {stop.name}")

        self._repeat(f"for_{loop.name}", [loop.name, *carried], iteration)
        values.variables = outer | {name: values.variables[name] for name in carried}
        values.ranges = outer_ranges

    def _while(self, loop: While) -> None:
        def iteration() -> Value:
            self.emit(loop.body)
            return self._values.emit(loop.condition)

        self._repeat("while", self._carried(loop), iteration)

    def _repeat(self, hint: str, carried: list[str], iteration: Callable[[], Value]) -> None:
        builder, values = self._builder, self._values
        head = builder.label(hint)
        after = builder.label(f"{head}_end")
        before = builder.block
        initial = values.variables
        builder.do(f"br label %{head}")
        builder.enter(head)
        first_line = len(builder.lines)
        phis = {name: builder.fresh(initial[name].type, name) for name in carried}
        values.variables = initial | phis
        with builder.branch():
            branch = f"br {iteration()}, label %{head}, label %{after}"
            builder.do(
                f"{branch}, !llvm.loop {builder.module.final_loop()}" if self._tuned else branch
            )
        builder.lines[first_line:first_line] = [
            builder.located(
                f"{phi.name} = phi {phi.type} [ {initial[name].name}, %{before} ], "
                f"[ {values.variables[name].name}, %{builder.block} ]"
            )
            for name, phi in phis.items()
        ]
        builder.enter(after)

    def _choose(
        self,
        statement: Statement,
        condition: Value,
        then: Callable[[], None],
        otherwise: Block = (),
    ) -> None:
        builder, values = self._builder, self._values
        carried = self._carried(statement)
        initial = values.variables
        after = builder.label("endif")
        arms = {builder.label("then"): then}
        exits = [] if otherwise else [(builder.block, initial)]
        if otherwise:
            arms[builder.label("else")] = lambda: self.emit(otherwise)
        taken, other = [*arms, after][:2]
        builder.do(f"br {condition}, label %{taken}, label %{other}")
        for label, arm in arms.items():
            builder.enter(label)
            values.variables = dict(initial)
            with builder.branch():
                arm()
            builder.do(f"br label %{after}")
            exits.append((builder.block, values.variables))
        builder.enter(after)
        values.variables = dict(initial)
        for name in carried:
            type_ = initial[name].type
            incoming = ", ".join(f"[ {final[name].name}, %{block} ]" for block, final in exits)
            values.variables[name] = builder.make(type_, f"phi {type_} {incoming}", name)
