"""Runs a compiled stage again, to see how one element got its value."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kerneldbg.analyse.explain.traced import Trees
from kerneldbg.analyse.explain.tree import Tree
from kerneldbg.check import interface
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.running import Executable
from kerneldbg.check.tiles import first_tile
from kerneldbg.errors import NotRunnableError
from kerneldbg.instrument.tracing.run import Limits, Run
from kerneldbg.ir.graph import Graph
from kerneldbg.ir.module import Hosted, Recording
from kerneldbg.ir.signature import meant
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native import tasks
from kerneldbg.native.shared import Array, SharedArray
from kerneldbg.session.checker import Checker
from kerneldbg.text import one_line
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# Each is a call in the launcher.
MOST_BOXES = 1024
LIMITS = Limits()
# The usual window alone would take half of the memory that a huge log is checked in.
SPARING_WINDOW = 1 << 19


def traced(
    checker: Checker,
    trace: Trace,
    stage: Stage,
    inputs: Inputs,
    output: str,
    position: int,
    limits: Limits = LIMITS,
) -> Tree:
    """`output` is the reference's name, and `position` runs through all calls, as a witness's."""
    known = checker.trees.get((stage, inputs, output, position, limits))
    return known or earliest(checker, trace, stage, inputs, output, [position], limits)[1]


def earliest(
    checker: Checker,
    trace: Trace,
    stage: Stage,
    inputs: Inputs,
    output: str,
    positions: Sequence[int] | Array,
    limits: Limits = LIMITS,
) -> tuple[int, Tree]:
    """Of some positions in one call, the one that the stage finishes first, and its tree."""
    module, runner = legalise(stage.build()), checker.runner
    if isinstance(module, Hosted | Recording):
        raise NotRunnableError("its code is not here to be traced")
    if any(each.packing for each in module.layouts):
        raise NotRunnableError("tracing does not follow values that share a byte")
    reference = checker.judge(trace, trace.reference(stage)).reference
    code = Executable.of(module, reference)
    known = {each.name: each for each in (*reference.inputs, *reference.outputs)}
    tensors = {e.name: known[code.names[e.name]] for e in (*module.inputs, *module.outputs)}
    for name in (each.name for each in module.inputs):
        written = spelling(trace.reference(stage).graph, tensors[name].name)
        tensors[name] = replace(tensors[name], name=written)
    buffer = next(each for each in module.outputs if code.names[each.name] == output)
    tensors[buffer.name] = replace(known[output], type=meant(buffer.type, known[output].type))
    calls, wanted = np.divmod(positions, math.prod(known[output].shape))
    plan = code.plan({output: wanted[:1]}) if module.program else None
    if plan and sum(map(len, plan.boxes)) <= MOST_BOXES:
        wanted = wanted[:1]
    else:
        plan = tasks.whole(module, 1)
    ports = {each.name: each for each in (*module.signature.inputs, *module.signature.outputs)}
    arrays = {}
    for each in module.inputs:
        given = inputs.arrays[code.names[each.name]]
        if given.calls > 1 or ports[each.name].storage:
            own = interface.stored(ports[each.name], given.array[calls[:1] % given.calls])
            given = SharedArray.holding(given.type, own)
        arrays[each.name] = given
    tiling = None
    if tile := first_tile(code, reference, inputs, output, int(calls[0]), wanted):
        tiling, is_made = tile
        positions, wanted = np.asarray(positions)[: len(wanted)][is_made], wanted[is_made]
    kept = replace(limits, window=min(limits.window, SPARING_WINDOW)) if trace.is_huge else limits
    run = Run(module, arrays, buffer, plan.boxes, runner, kept, tiling)
    places = np.arange(len(run.writers))[np.newaxis]
    stored = interface.logical(ports[buffer.name], places).reshape(-1)[wanted]
    first = int(run.writers[stored].argmin())
    position = int(positions[first])
    tree = Trees(run, tensors, file_lines(stage)).of(int(stored[first]))
    checker.trees[stage, inputs, output, position, limits] = tree
    return position, tree


def spelling(graph: Graph | None, name: str) -> str:
    if not graph or name not in graph.values:
        return name
    return one_line(graph.values[name].written or graph.spellings[name])


def file_lines(stage: Stage) -> Callable[[int], int]:
    """From a line of its module to one of its file, or of its listing if it is our own."""
    if stage.source or stage.level == "expr":
        numbered = enumerate(stage.listing.lines, stage.listing.first_line)
        lines = {origin: n for n, line in numbered for origin in line.origins}
        return lambda origin: lines.get(origin, 0)
    return lambda line: line and stage.file_line(line)
