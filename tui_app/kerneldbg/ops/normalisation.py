"""Batch normalisation, written in the table's operators."""

from collections.abc import Callable
from dataclasses import dataclass

from kerneldbg.ir.graph import TensorType, Value
from kerneldbg.ir.nodes import Node, op
from kerneldbg.ops.builder import GraphBuilder, scalar_region
from kerneldbg.ops.movement import Broadcast
from kerneldbg.ops.reductions import Reduce
from kerneldbg.ops.shape_rules import other_axes, require, require_axes, require_types


@dataclass(frozen=True)
class BatchNorm:
    """Of `source`, whose features lie along `axis`. A statistic has an element for each feature."""

    builder: GraphBuilder
    source: Value
    axis: int
    epsilon: float

    def __post_init__(self) -> None:
        require(self.source.type.is_float, f"it takes floats, not {self.source.type}")
        require_axes([self.axis], self.source.rank)

    def inference(self, scale: Value, offset: Value, mean: Value, variance: Value) -> Value:
        normal = self._normalised(mean, variance)
        return self._each(lambda x, a, b: x * a + b, normal, *map(self._spread, (scale, offset)))

    def training(self, scale: Value, offset: Value) -> list[Value]:
        """The result, and the batch's own mean and variance."""
        mean = self._mean(self._sum(self.source))
        squares = self._each(lambda x, m: (x - m) * (x - m), self.source, self._spread(mean))
        variance = self._mean(self._sum(squares))
        return [self.inference(scale, offset, mean, variance), mean, variance]

    def gradients(self, scale: Value, mean: Value, variance: Value, given: Value) -> list[Value]:
        """Those of the source, the scale and the offset, from the one `given` for the result."""
        require_types("its gradient is", [given], [self.source])
        normal = self._normalised(mean, variance)
        of_scale, of_offset = self._sum(self._each(Node.__mul__, given, normal)), self._sum(given)
        statistics = (self._mean(of_offset), self._mean(of_scale), scale, variance)
        of_source = self._each(
            lambda g, x, shift, slope, a, v: (g - shift - x * slope) * self._scaled(a, v),
            given,
            normal,
            *map(self._spread, statistics),
        )
        return [of_source, of_scale, of_offset]

    def _each(self, formula: Callable[..., Node], *operands: Value) -> Value:
        return self.builder.elementwise(formula, *operands)

    def _scaled(self, value: Node, variance: Node) -> Node:
        return op("div", value, op("sqrt", variance + variance.type.round(self.epsilon)))

    def _normalised(self, mean: Value, variance: Value) -> Value:
        statistics = map(self._spread, (mean, variance))
        return self._each(lambda x, m, v: self._scaled(x - m, v), self.source, *statistics)

    def _spread(self, statistic: Value) -> Value:
        wanted = TensorType(self.source.type, (self.source.shape[self.axis],))
        require_types("it is given", [statistic], [wanted])
        return self.builder.add(Broadcast(self.source.shape, (self.axis,)), statistic)

    def _sum(self, value: Value) -> Value:
        adding = scalar_region(Node.__add__, value.type, value.type)
        axes = tuple(other_axes(value.rank, [self.axis]))
        return self.builder.add(Reduce(axes, adding), value, self.builder.splat(value.type, 0))

    def _mean(self, total: Value) -> Value:
        count = self.source.size // max(total.size, 1)
        return self._each(lambda x: op("div", x, total.type.round(count)), total)
