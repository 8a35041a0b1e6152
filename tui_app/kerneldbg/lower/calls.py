"""Turns a call into nests: those of the programs that it runs, and a driver that runs them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from kerneldbg.ir import callees
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.loops import Block, Copy, Define, If, Invoke, Nest, Run, Statement, While
from kerneldbg.ir.module import Module
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Node, Read, cast, index, op, transform
from kerneldbg.ir.numbers import INDEX
from kerneldbg.ir.ordering import Sort
from kerneldbg.ir.program import Call, Compute, Constant, Program, Tensor


class Nests:
    """Collects the nests and buffers of a program and of all that it calls, callees first.

    `prepared` leaves a program's tensors in order, spelled out and starting at zero.
    """

    def __init__(self, names: Names, prepared: Callable[[Program], Program]) -> None:
        self.nests: list[Nest] = []
        self.buffers: dict[str, Buffer] = {}
        self._names, self._prepared = names, prepared

    def declare(self, tensor: Tensor) -> Buffer:
        buffer = Buffer(tensor.name, tensor.type, tensor.shape, "temporary")
        if isinstance(tensor, Constant):
            buffer = replace(buffer, role="constant", constant=tensor)
        return self.buffers.setdefault(tensor.name, buffer)

    def add(self, tensors: Sequence[Tensor]) -> Block:
        """Gives the statements that would compute them."""
        sites: dict[object, list[Call]] = {}
        for tensor in tensors:
            self.declare(tensor)
            if isinstance(tensor, Call):
                sites.setdefault(tensor.site, []).append(tensor)
        runs = []
        for tensor in tensors:
            if isinstance(tensor, Constant):
                continue
            if not isinstance(tensor, Call):
                nest = _nest(tensor)
            elif results := sites.pop(tensor.site, None):
                nest = self._driver(results)
            else:
                continue
            self.nests.append(nest)
            runs.append(Run(nest.tensor, origin=tensor.origin))
        return tuple(runs)

    def _driver(self, results: list[Call]) -> Nest:
        call = results[0]
        name = self._names.numbered(type(call.callee).__name__.lower())
        if isinstance(call.callee, callees.While):
            body = self._loop(name, call.callee, results)
        elif isinstance(call.callee, callees.Case):
            body = self._switch(name, call.callee, results)
        else:
            assert isinstance(call.callee, callees.Compiled)
            body = self._invocation(name, call.callee.module, results)
        stamped = tuple(replace(each, origin=each.origin or call.origin) for each in body)
        return Nest(name, (), stamped, (), (), threads=1, origin=call.origin)

    def _loop(self, name: str, loop: callees.While, results: list[Call]) -> Block:
        arguments, inputs = results[0].arguments, loop.body.inputs
        # A value that the body hands on as it is needs no buffer of its own.
        changing = [n for n, output in enumerate(loop.body.outputs) if output != inputs[n].name]
        state = list(arguments)
        for n in changing:
            state[n] = self._names.fresh(f"{name}_{inputs[n].name}")
            self.declare(replace(inputs[n], name=state[n]))
        test, (verdict,) = self._inlined(f"{name}_condition", loop.condition, state)
        body = replace(loop.body, outputs=tuple(loop.body.outputs[n] for n in changing))
        step, following = self._inlined(f"{name}_body", body, state)
        carry = (Copy(state[n], each) for n, each in zip(changing, following, strict=True))
        return (
            *(Copy(state[n], arguments[n]) for n in changing),
            *test,
            While(self._scalar(verdict), (*step, *carry, *test), loop.trips),
            *(Copy(each.name, state[each.result]) for each in results),
        )

    def _switch(self, name: str, case: callees.Case, results: list[Call]) -> Block:
        chooser, *arguments = results[0].arguments
        blocks: list[Block] = []
        for part, branch in case.programs.items():
            runs, outputs = self._inlined(f"{name}_{part}", branch, arguments)
            blocks.append((*runs, *(Copy(each.name, outputs[each.result]) for each in results)))
        chosen, block = cast(self._scalar(chooser), INDEX), blocks.pop()
        for number in reversed(range(len(blocks))):
            choice: Statement = If(op("eq", chosen, number), blocks[number], block)
            block = (choice,)
        return block

    def _invocation(self, name: str, module: Module, results: list[Call]) -> Block:
        inputs = zip(module.inputs, results[0].arguments, strict=True)
        names = {buffer.name: argument for buffer, argument in inputs}
        for buffer in (each for each in module.buffers if each.role != "input"):
            own = names[buffer.name] = self._names.fresh(f"{name}_{buffer.name}")
            role: Literal["constant", "temporary"] = "constant" if buffer.constant else "temporary"
            self.buffers[own] = replace(buffer, name=own, role=role)
        return (
            Invoke(module, tuple(names[each.name] for each in module.buffers)),
            *(Copy(each.name, names[module.outputs[each.result].name]) for each in results),
        )

    def _scalar(self, name: str) -> Read:
        return self.buffers[name][(index(0) for _ in self.buffers[name].shape)]

    def _inlined(
        self, prefix: str, program: Program, arguments: Sequence[str]
    ) -> tuple[Block, list[str]]:
        """What runs `program` on those buffers, and the buffers that then hold its outputs."""
        program = self._prepared(program)
        names = {each.name: given for each, given in zip(program.inputs, arguments, strict=True)}
        names |= {t.name: self._names.fresh(f"{prefix}_{t.name}") for t in program.definitions}
        runs = self.add([_renamed(each, names) for each in program.definitions])
        return runs, [names[each] for each in program.outputs]


def _nest(tensor: Tensor) -> Nest:
    whole = tensor.axis if isinstance(tensor, Sort) else None
    grain = tuple(max(n, 1) if axis == whole else 1 for axis, n in enumerate(tensor.shape))
    return Nest(tensor.name, tensor.axes, (Define(tensor),), grain, grain, origin=tensor.origin)


def _renamed(tensor: Tensor, names: dict[str, str]) -> Tensor:
    def visit(node: Node) -> Node:
        return replace(node, tensor=names[node.tensor]) if isinstance(node, Read) else node

    match tensor := replace(tensor, name=names[tensor.name]):
        case Compute():
            return replace(tensor, body=transform(tensor.body, visit))
        case Sort(keys=str(keys)):
            return replace(tensor, source=names[tensor.source], keys=names[keys])
        case Call():
            return replace(tensor, arguments=tuple(names[each] for each in tensor.arguments))
    return tensor
