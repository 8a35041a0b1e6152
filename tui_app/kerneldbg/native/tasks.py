"""Which boxes to run: all of every tensor, or just those that some output elements need."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from kerneldbg.ir.indexes import UNBOUNDED, ceil_div, interval, is_bounded, ranges_of, scoped
from kerneldbg.ir.module import Launch, Module
from kerneldbg.ir.nodes import Read
from kerneldbg.ir.program import Compute, Tensor
from kerneldbg.native.protocol import Box, Tiling
from kerneldbg.native.shared import Array

TASK_SECONDS = 0.05
# Waking the threads for a run takes far longer than handing them a task once they are awake.
SHORTEST_TASK_SECONDS, SHORTEST_SHARED_SECONDS = 2e-5, 0.001
CALL_SECONDS = 3e-6
MOST_TASKS = 4096


@dataclass(frozen=True)
class Plan:
    """The boxes of each launch. Those of a partial plan may overlap, so one thread runs them."""

    boxes: list[list[Box]]
    seconds: float
    partial: bool = False
    tiling: Tiling = field(default_factory=Tiling)


def whole(module: Module, threads: int) -> Plan:
    threads = threads if module.seconds > SHORTEST_SHARED_SECONDS else 1
    return Plan([_cut(launch, threads) for launch in module.launches], module.seconds)


def tiled(module: Module, tiling: Tiling) -> Plan:
    """One thread runs those tiles."""
    return replace(whole(module, 1), tiling=tiling)


def _cut(launch: Launch, threads: int) -> list[Box]:
    """Cuts outer axes first, and below the launch's tile only to give each thread a task."""
    if 0 in launch.shape:
        return []
    threads = min(threads, launch.threads or threads)
    busy = min(4 * threads, launch.seconds / SHORTEST_TASK_SECONDS) if threads > 1 else 1
    wanted = min(max(launch.seconds / TASK_SECONDS, busy), MOST_TASKS)
    steps = list(launch.shape)

    def count() -> int:
        return math.prod(map(ceil_div, launch.shape, steps))

    for units, goal in ((launch.tile, wanted), (launch.grain, min(busy, threads))):
        for axis, unit in enumerate(units):
            if count() < goal:
                parts = math.ceil(goal / count() / threads) * threads
                steps[axis] = min(steps[axis], ceil_div(steps[axis], parts * unit) * unit)
    if threads > 1 and 1 < count() <= 4 * threads:
        # With so few tasks, a short one or an odd one would leave a thread idle for long.
        axis = max(n for n, step in enumerate(steps) if step < launch.shape[n])
        extent, step = launch.shape[axis], steps[axis]
        others = count() // ceil_div(extent, step)
        smaller = range(step, step // 2, -launch.grain[axis])
        steps[axis] = min(
            smaller, key=lambda n: n * ceil_div(others * ceil_div(extent, n), threads)
        )
    cuts = [
        [(low, min(low + step, extent)) for low in range(0, extent, step)]
        for extent, step in zip(launch.shape, steps, strict=True)
    ]
    return [tuple(itertools.chain(*box)) for box in itertools.product(*cuts)]


def needed(module: Module, wanted: Mapping[str, Array]) -> Plan:
    """`wanted` gives each output's boxes, as an array [box, axis, (first, last)]."""
    assert module.program
    demand: defaultdict[str, list[Array]] = defaultdict(list)
    for name, boxes in wanted.items():
        demand[name].append(boxes)
    chosen: list[list[Box]] = []
    seconds, tensors = 0.0, set(module.program.names)
    for launch in reversed(module.launches):
        if launch.tensor not in tensors:
            # A driver computes all of its results, from all of its arguments.
            calls = [each for each in module.program.calls if each.name in launch.buffers]
            runs = any(len(boxes) for each in calls for boxes in demand[each.name])
            for name in tensors.intersection(launch.buffers) if runs else ():
                ends = [(0, extent - 1) for extent in module.program[name].shape]
                demand[name].append(np.array(ends, np.int64).reshape(1, len(ends), 2))
            chosen.append([()] * runs)
            seconds += launch.seconds * runs
            continue
        boxes, share = _aligned(launch, _lengthened(launch, demand[launch.tensor]))
        work = max(launch.seconds * share, launch.least_seconds * len(boxes))
        seconds += work + CALL_SECONDS * len(boxes)
        flat = (boxes + np.array([0, 1])).reshape(len(boxes), 2 * len(launch.shape))
        chosen.append([tuple(box) for box in flat.tolist()])
        for name, read in _boxes_read(module.program[launch.tensor], boxes):
            demand[name].append(read)
    return Plan(chosen[::-1], seconds, partial=True)


def _lengthened(launch: Launch, requests: list[Array]) -> list[Array]:
    """Draws the farthest box on each axis back over the seam between two cache blocks.

    Small boxes alone would only ever run the first block of each.
    """
    if not requests or not len(boxes := np.concatenate(requests)):
        return requests
    for axis, block in enumerate(launch.block):
        if block:
            farthest = np.argsort(boxes[:, axis, 0])[-min(axis + 1, len(boxes))]
            # A twin that stayed small would compute the same elements, and hide a fault.
            cells = boxes[..., 0] // np.array(launch.grain)
            boxes[(cells == cells[farthest]).all(axis=1), axis, 0] -= block
    return [boxes]


def _aligned(launch: Launch, requests: list[Array]) -> tuple[Array, float]:
    """Distinct boxes on the launch's grain that cover `requests`, and their share of the tensor."""
    shape, grain = np.array(launch.shape, np.int64), np.array(launch.grain, np.int64)
    boxes = np.concatenate([np.empty((0, len(shape), 2), np.int64), *requests])
    first, last = np.maximum(boxes[..., 0], 0), np.minimum(boxes[..., 1], shape - 1)
    boxes = np.stack(
        [first // grain * grain, np.minimum((last // grain + 1) * grain, shape) - 1], -1
    )
    boxes = boxes[(first <= last).all(axis=1)]
    boxes = np.unique(boxes, axis=0) if len(shape) else boxes[:1]
    share = float(((boxes[..., 1] - boxes[..., 0] + 1) / np.maximum(shape, 1)).prod(axis=1).sum())
    if share >= 1:
        return np.stack([0 * shape, shape - 1], -1)[np.newaxis], 1.0
    return boxes, share


def _boxes_read(tensor: Tensor, boxes: Array) -> Iterator[tuple[str, Array]]:
    if not isinstance(tensor, Compute):
        # A sort's boxes hold whole rows, and it reads just those.
        yield from ((name, boxes) for name in tensor.operands)
        return
    own = {axis.name: (boxes[:, n, 0], boxes[:, n, 1]) for n, axis in enumerate(tensor.axes)}
    for node, ranges in scoped(tensor.body, {}):
        if isinstance(node, Read):
            read = np.empty((len(boxes), len(node.indexes), 2), np.int64)
            for number, index in enumerate(node.indexes):
                known = is_bounded(index, {**ranges_of(tensor.axes), **ranges})
                span = interval(index, {**own, **ranges}) if known else UNBOUNDED
                read[:, number, 0], read[:, number, 1] = span
            yield node.tensor, read
