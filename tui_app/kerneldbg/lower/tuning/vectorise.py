import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from kerneldbg.ir.indexes import Linear
from kerneldbg.ir.loops import Assign, Block, For, Kernel, Statement, Store, accesses
from kerneldbg.ir.nodes import Const, Lanes, LaneSum, Node, Op, Read, Var, op, variables
from kerneldbg.ir.numbers import INDEX
from kerneldbg.lower.base import TargetPass
from kerneldbg.lower.tuning.model import ACROSS_LANES, lanes_for
from kerneldbg.lower.tuning.nests import stride

# A loop of this many vectors or fewer is unrolled.
FEW = 32
# For a loop's variable, a number that divides every value of it.
Factors = Mapping[Node, int]


@dataclass(frozen=True)
class Vectorise(TargetPass):
    """Turns the loops that were marked for it into operations on vectors of the target's width.

    for i: C[i] = A[i] * s   ->   for i by 8: C[i :+ 8] = A[i :+ 8] * s;  for the rest: ...
    """

    name = "vectorise"

    def apply(self, kernel: Kernel) -> Kernel:
        return kernel.map(lambda nest: replace(nest, body=self._block(nest.body, kernel, {})))

    def _block(self, block: Block, kernel: Kernel, factors: Factors) -> Block:
        result: list[Statement] = []
        for each in block:
            inside = _within(each, factors) if isinstance(each, For) else factors
            blocks = tuple(self._block(inner, kernel, inside) for inner in each.blocks)
            result += self._vectorised(each.rebuilt(each.values, blocks), kernel, factors)
        return tuple(result)

    def _vectorised(self, loop: Statement, kernel: Kernel, factors: Factors) -> Iterator[Statement]:
        if not (isinstance(loop, For) and loop.role == "lanes" and len(loop.body) == 1):
            yield loop
            return
        (statement,) = loop.body
        accessed = statement.target if isinstance(statement, Store | Assign) else loop.var
        lanes = lanes_for(accessed, self.target)
        if not (isinstance(accessed, Read) and kernel[accessed.tensor].role == "local"):
            lanes = min(lanes, *(lanes_for(value, self.target) for value in statement.values))
        inside = _within(replace(loop, step=lanes), factors)
        widen = _Widening(loop.var, lanes, kernel, inside).widened
        match statement:
            case Store(target=target) if lanes > 1:
                wide = widen(target)
                assert isinstance(wide, Read)
                statement = replace(statement, target=wide, value=widen(statement.value))
            case Assign(target=total, value=Op(name=name, args=(left, term))) if (
                name in ACROSS_LANES
                and left == total
                and loop.name in variables(term)
                and lanes > 1
            ):
                value = op(name, total, LaneSum(term.type, widen(term), name))
                statement = replace(statement, value=value)
            case _:
                yield loop
                return
        length = Linear.of(loop.stop - loop.start)
        if not length.strides and length.constant % lanes == 0:
            few = isinstance(loop.start, Const) and length.constant <= FEW * lanes
            role = "unrolled" if few and _is_tile(loop, kernel) else "vectors"
            yield replace(loop, step=lanes, body=(statement,), role=role)
            return
        split = Linear.of(loop.stop - length.node() % lanes).node()
        yield replace(loop, stop=split, step=lanes, body=(statement,), role="vectors")
        yield replace(loop, start=split, role="rest")


def _factor(value: Node, factors: Factors) -> int:
    form = Linear.of(value)
    return math.gcd(form.constant, *(s * factors.get(atom, 1) for atom, s in form.strides.items()))


def _within(loop: For, factors: Factors) -> Factors:
    return {**factors, loop.var: math.gcd(_factor(loop.start, factors), loop.step)}


def _is_tile(loop: For, kernel: Kernel) -> bool:
    """Whether it moves whole vectors to or from a local buffer."""
    (statement,) = loop.body
    return any(
        kernel[each.tensor].role == "local" and stride(each, loop.name, kernel) == 1
        for each in accesses(statement)
    )


@dataclass(frozen=True)
class _Widening:
    variable: Var
    lanes: int
    kernel: Kernel
    factors: Factors

    def widened(self, node: Node) -> Node:
        """`node` at `lanes` consecutive values of the variable."""
        if node == self.variable:
            return node + Lanes(node.type, self.lanes)
        if self._is_one_block(node):
            return node
        if isinstance(node, Read) and stride(node, self.variable.name, self.kernel) == 1:
            return replace(node, width=self.lanes, mask=node.mask and self.widened(node.mask))
        return node.with_children(tuple(map(self.widened, node.children)))

    def _is_one_block(self, node: Node) -> bool:
        """Whether it is a quotient such as `k // 32` that all lanes share, as they do a scale."""
        match node:
            case Op(name="floordiv", args=(value, Const(value=size))) if size > 0:
                return (
                    node.type == INDEX
                    and self.variable.name not in variables(Linear.of(value - self.variable).node())
                    and math.gcd(_factor(value, self.factors), int(size)) % self.lanes == 0
                )
        return False
