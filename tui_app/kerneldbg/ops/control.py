"""The operators that run other code: loops, branches and what someone else compiled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kerneldbg.ir import callees
from kerneldbg.ir.graph import Graph, TensorType
from kerneldbg.ir.module import Module
from kerneldbg.ir.numbers import BOOL
from kerneldbg.ops.expansion import Expansion, Operator, expand
from kerneldbg.ops.shape_rules import require, require_integers, require_types
from kerneldbg.ops.views import View


@dataclass(frozen=True)
class While(Operator):
    """(carried..., invariant...): replaces the carried values by `body` while `condition` holds.

    Both regions take all the operands.
    """

    condition: Graph
    body: Graph

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        carried = operands[: len(self.body.outputs)]
        require_types("its condition takes", self.condition.inputs, operands)
        require_types("its condition gives", self.condition.outputs, [TensorType(BOOL, ())])
        require_types("its body takes", self.body.inputs, operands)
        require_types("its body gives", self.body.outputs, carried)
        return [each.tensor_type for each in carried]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        # What the body hands on unchanged, such as a model's weights, need not be copied each time.
        changing = [n for n, each in enumerate(self.body.outputs) if each != self.body.inputs[n]]
        changing = changing or [0]
        order = [*changing, *(n for n in range(len(operands)) if n not in changing)]
        condition, body = (
            replace(region, inputs=tuple(region.inputs[n] for n in order), input_lines=())
            for region in (self.condition, self.body)
        )
        body = replace(body, outputs=tuple(body.outputs[n] for n in changing))
        loop = callees.While(expand(condition), expand(body))
        made = into.call(loop, [operands[n] for n in order], [into.results[n] for n in changing])
        results = dict(zip(changing, made, strict=True))
        return [results.get(n, operands[n]) for n in range(len(into.results))]


@dataclass(frozen=True)
class Case(Operator):
    """(index, argument...): what that branch gives. An index out of range takes the last."""

    branches: tuple[Graph, ...]

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        require(self.branches, "it needs a branch")
        require(operands and not operands[0].shape, "its index must be a scalar")
        require_integers(operands[:1])
        for branch in self.branches:
            require_types("a branch takes", branch.inputs, operands[1:])
            require_types("a branch gives", branch.outputs, self.branches[0].outputs)
        return [each.tensor_type for each in self.branches[0].outputs]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        return into.call(callees.Case(tuple(map(expand, self.branches))), operands, into.results)


@dataclass(frozen=True, eq=False)
class Compiled(Operator):
    """What compiled code gives, whose inputs are the operands."""

    module: Module

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        inputs, outputs = (
            [TensorType(each.type, each.shape) for each in tensors]
            for tensors in (self.module.inputs, self.module.outputs)
        )
        require_types("it passes", operands, inputs)
        return outputs

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        return into.call(callees.Compiled(self.module), operands, into.results)
