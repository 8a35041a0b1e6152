"""A measured time, and the arithmetic that was done in it."""

from dataclasses import dataclass

from kerneldbg.ir.nodes import FLOAT_FUNCTIONS, Node, Op, Reduce
from kerneldbg.ir.program import Program
from kerneldbg.trace.stage import Stage

_FLOPS = dict.fromkeys(("add", "sub", "mul", "div", "min", "max", *FLOAT_FUNCTIONS), 1) | {"fma": 2}


@dataclass(frozen=True)
class Speed:
    """Of a run of the whole kernel. `flops` is 0 where there is no float arithmetic to count."""

    seconds: float
    flops: int = 0
    # The time is the evaluator's, and says nothing of compiled code.
    is_evaluated: bool = False

    @property
    def gflops(self) -> float | None:
        return self.flops / self.seconds / 1e9 if self.flops and self.seconds else None

    def __str__(self) -> str:
        scale, unit = (1, "s") if self.seconds >= 1 else (1e3, "ms")
        time = f"{_figure(self.seconds * scale)} {unit}"
        if self.is_evaluated:
            return f"evaluated in {time}"
        return f"{time}, {_figure(self.gflops)} GFLOP/s" if self.gflops else time


def _figure(value: float) -> str:
    if value >= 100:
        return f"{value:,.0f}"
    return f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def flops(stage: Stage, otherwise: Program | None) -> int:
    """Counted in the formulas that the stage began as, so that wasted work earns no credit."""
    program = (stage.source or stage).program or otherwise
    return sum(each.size * _count(each.body) for each in program.computes) if program else 0


def _count(node: Node) -> int:
    inner = sum(map(_count, node.children))
    if isinstance(node, Reduce):
        return node.terms * (inner + node.type.is_float)
    return inner + (_FLOPS.get(node.name, 0) if isinstance(node, Op) and node.type.is_float else 0)
