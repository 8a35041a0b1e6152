"""A bounded search for the rules that turn a kernel's main formula into a library kernel."""

import contextlib
import heapq
import itertools
from collections.abc import Iterator
from dataclasses import replace

from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.ir.indexes import Linear
from kerneldbg.ir.nodes import Axis, Node, Read, Reduce, Var, transform, variables
from kerneldbg.ir.program import Compute, Program
from kerneldbg.rewrite import base
from kerneldbg.rewrite.base import RefusedError, Rule
from kerneldbg.rewrite.guide_layout import GuideLayout
from kerneldbg.rewrite.inline import reindexes
from kerneldbg.rewrite.kernels import KERNELS, operands_of, overlaps
from kerneldbg.rewrite.match_kernel import ELEMENTWISE, MatchKernel
from kerneldbg.rewrite.ranges import TightenRanges
from kerneldbg.rewrite.rules import attempts
from kerneldbg.rewrite.stages import MergeStage

MOST_STATES, MOST_STEPS = 400, 8

Steps = list[tuple[Rule, Program]]


def derive(program: Program, kernel: str) -> Steps:
    """Tries first the states whose sliding windows are most like the kernel's."""
    if kernel not in KERNELS:
        raise InputError(f"no kernel {kernel!r}; there are {', '.join(KERNELS)}")
    order, seen = itertools.count(), {canonical(program)}
    frontier: list[tuple[int, int, int, Steps]] = [(0, 0, next(order), [])]
    while frontier and len(seen) <= MOST_STATES:
        steps = heapq.heappop(frontier)[-1]
        state = steps[-1][1] if steps else program
        if ending := _ending(state, kernel):
            return steps + ending
        for rule, result in attempts(state, _main(state).name) if len(steps) < MOST_STEPS else ():
            if (
                isinstance(result, Program)
                and not isinstance(rule, GuideLayout | MatchKernel | MergeStage)
                and (key := canonical(result)) not in seen
            ):
                seen.add(key)
                rank = len(steps) + 2 * _distance(_main(result), kernel)
                heapq.heappush(
                    frontier, (rank, _main(result).size, next(order), [*steps, (rule, result)])
                )
    raise KerneldbgError(
        f"no way to a {KERNELS[kernel].routine} was found among {len(seen)} states"
    )


def _main(program: Program) -> Compute:
    """The sum of products with the most work."""
    products = []
    for tensor in program.computes:
        with contextlib.suppress(RefusedError):
            operands_of(tensor)
            products.append(tensor)
    if not products:
        raise KerneldbgError("it has no sum of products of two reads to turn into a kernel")
    return max(products, key=lambda each: each.size * each.terms)


def _distance(tensor: Compute, kernel: str) -> int:
    """A window that is not wanted must leave its sum first. One that is must be plain."""
    ranges, summed = base.all_ranges(tensor), {axis.name for axis in base.summed_axes(tensor)}
    windows = [
        each for read in operands_of(tensor) for each in read.indexes if overlaps(each, ranges)
    ]
    wanted = len(KERNELS[kernel].windows)
    if len(windows) != wanted:
        return 2 * abs(len(windows) - wanted) + sum(
            bool(variables(each) & summed) for each in windows
        )
    strides = [list(Linear.of(each).strides.values()) for each in windows]
    return sum(each != [1, 1] for each in strides) + sum(
        len({*each}) == len(each) for each in strides
    )


def _ending(program: Program, kernel: str) -> Steps:
    """The last steps, if the main formula is within a change of layout of the kernel."""
    for optional in (
        (),
        (TightenRanges(), GuideLayout(kernel=kernel)),
        (GuideLayout(kernel=kernel),),
    ):
        steps: Steps = []
        with contextlib.suppress(RefusedError):
            for rule in (*optional, MatchKernel(kernel=kernel)):
                state = steps[-1][1] if steps else program
                rule = replace(rule, tensor=_main(state).name)
                steps.append((rule, rule.apply(state)))
            return steps + list(_tidying(steps[-1][1]))
    return []


def _tidying(program: Program) -> Iterator[tuple[Rule, Program]]:
    """Folds the wrappers that the rules left into their readers, and labels what remains."""
    wrappers = [each.name for each in program.computes if reindexes(each) and not each.routine]
    for rule in (
        *map(MergeStage, wrappers),
        *(MatchKernel(name, ELEMENTWISE) for name in program.outputs),
    ):
        with contextlib.suppress(RefusedError):
            program = rule.apply(program)
            yield rule, program


def canonical(program: Program) -> tuple[object, ...]:
    """Equal for programs that differ only in the names of their tensors and variables."""
    numbers = {name: str(number) for number, name in enumerate(program.names)}
    key: list[object] = [tuple(numbers[name] for name in program.outputs)]
    for tensor in (each.spelled() for each in program.definitions):
        key.append(_nameless(tensor, numbers) if isinstance(tensor, Compute) else tensor)
    return tuple(key)


def _nameless(tensor: Compute, tensors: dict[str, str]) -> tuple[object, ...]:
    names: dict[str, str] = {}

    def renamed(axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        return tuple(
            replace(axis, name=names.setdefault(axis.name, str(len(names)))) for axis in axes
        )

    def rename(node: Node) -> Node:
        if isinstance(node, Var):
            return replace(node, name=names.setdefault(node.name, str(len(names))))
        if isinstance(node, Read):
            return replace(node, tensor=tensors[node.tensor])
        return replace(node, axes=renamed(node.axes)) if isinstance(node, Reduce) else node

    return renamed(tensor.axes), transform(tensor.body, rename), tensor.routine
