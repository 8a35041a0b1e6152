"""A dump's StableHLO means what XLA takes it to mean, where that is not what its standard says."""

from dataclasses import replace
from typing import Any

from kerneldbg import ops
from kerneldbg.formats import hlo
from kerneldbg.ir.graph import Graph
from kerneldbg.trace.stage import Stage


def as_xla_runs(stage: Stage) -> Stage:
    """XLA drops all of a scatter's slice if any of it lands outside."""
    if not stage.graph or (graph := _with_whole_slices(stage.graph)) is stage.graph:
        return stage
    fresh = hlo.expanded_stage(stage.name, graph, stage.listing)
    return replace(
        fresh, level=stage.level, file=stage.file, foreign=stage.foreign, excerpt=stage.excerpt
    )


def _with_whole_slices(part: Any) -> Any:
    """Gives `part` itself if it holds no scatter."""
    match part:
        case ops.Scatter():
            return replace(part, whole_slices=True)
        case tuple():
            new = tuple(map(_with_whole_slices, part))
            return part if all(a is b for a, b in zip(new, part, strict=True)) else new
        case Graph():
            old = tuple(node.operator for node in part.nodes)
            if (new := _with_whole_slices(old)) is old:
                return part
            nodes = (replace(n, operator=each) for n, each in zip(part.nodes, new, strict=True))
            return replace(part, nodes=tuple(nodes))
    for name, field in vars(part).items() if isinstance(part, ops.Operator) else ():
        if (new := _with_whole_slices(field)) is not field:
            part = replace(part, **{name: new})
    return part
