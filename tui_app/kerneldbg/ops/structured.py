"""A nest of loops round a scalar body, which is what `linalg.generic` spells out."""

from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.errors import NotRunnableError
from kerneldbg.ir.graph import TensorType
from kerneldbg.ir.nodes import Axis, Const, Node, Var, variables
from kerneldbg.ops.accumulation import accumulate
from kerneldbg.ops.expansion import Expansion, Operator
from kerneldbg.ops.shape_rules import require, require_each
from kerneldbg.ops.views import View, applied, measure


@dataclass(frozen=True)
class Structured(Operator):
    """(input..., initial..., table...): updates an element of each result at each point of `loops`.

    `maps` has the position, in the loops' variables, of each input and each initial value. A loop
    that a result's map leaves out is a reduction. `body` has each result's new element: in it
    `parameter(n, type)` is the element of operand n, and a Read of the tensor `#n` reads operand n
    anywhere. Tables are read only in that way.
    """

    loops: tuple[Axis, ...]
    maps: tuple[tuple[Node, ...], ...]
    body: tuple[Node, ...]

    @property
    def _outputs(self) -> range:
        return range(len(self.maps) - len(self.body), len(self.maps))

    def infer(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        require(
            len(self.body) <= len(self.maps) <= len(operands), "it needs a map for each operand"
        )
        for position, operand in zip(self.maps, operands, strict=False):
            require_each(operand.rank, indexes=position)
        for number, update in zip(self._outputs, self.body, strict=True):
            own = operands[number].type
            require(update.type == own, f"its body yields {update.type} for an output of {own}")
            measure(update)
            self._axes(number, operands[number])
        return [operands[number].tensor_type for number in self._outputs]

    def express(self, into: Expansion, operands: Sequence[View]) -> Sequence[View]:
        layouts = [self._axes(number, operands[number]) for number in self._outputs]
        axes, first = layouts[0], self._outputs.start
        over = [loop for loop in self.loops if loop not in axes]
        views = [
            *(map(into.affine, operands[:first]) if over else operands[:first]),
            *operands[first:],
        ]
        elements = [view.at(at) for view, at in zip(views, self.maps, strict=False)]

        def step(running: Sequence[Node]) -> list[Node]:
            return [applied(each, [*elements[:first], *running], views) for each in self.body]

        if all(layout == axes for layout in layouts):
            return accumulate(into, axes, over, elements[first:], step)
        return [self._alone(into, n, own, elements, views) for n, own in enumerate(layouts)]

    def _alone(
        self,
        into: Expansion,
        number: int,
        axes: list[Axis],
        elements: list[Node],
        views: list[View],
    ) -> View:
        """One of several results that are laid out differently."""
        own, update = self._outputs[number], self.body[number]
        over = [loop for loop in self.loops if loop not in axes]
        others = {f"#{n}" for n in self._outputs if n != own}
        reduces = any(
            loop.extent != 1 and loop.var not in self.maps[n]
            for loop in self.loops
            for n in self._outputs
        )
        if reduces and variables(update) & others:
            raise NotRunnableError("its results depend on each other, but differ in their maps")

        def step(running: Sequence[Node]) -> list[Node]:
            return [applied(update, [*elements[:own], *running, *elements[own + 1 :]], views)]

        return accumulate(into, axes, over, [elements[own]], step, [f"result{number}"])[0]

    def _axes(self, number: int, output: TensorType) -> list[Axis]:
        by_name, axes = {loop.name: loop for loop in self.loops}, []
        for axis, (each, size) in enumerate(zip(self.maps[number], output.shape, strict=True)):
            if isinstance(each, Var) and each.name in by_name:
                axes.append(by_name.pop(each.name))
                require(axes[-1].extent == size, f"its loop {each.name} does not span {output}")
            elif isinstance(each, Const) and (each.value, size) == (0, 1):
                axes.append(Axis(f"unit{axis}", 0, 1))
            else:
                raise NotRunnableError("the map of an output must pick distinct loops")
        return axes
