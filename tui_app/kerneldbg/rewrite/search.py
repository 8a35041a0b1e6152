"""A bounded search for the rules that turn a kernel's main formula into a library kernel."""

import contextlib
import heapq
import itertools
from collections.abc import Iterator
from dataclasses import replace

from kerneldbg.errors import KerneldbgError
from kerneldbg.ir.indexes import Linear
from kerneldbg.ir.nodes import Node, Read, transform, variables
from kerneldbg.ir.program import Compute, Program
from kerneldbg.rewrite import base
from kerneldbg.rewrite.base import RefusedError, Rule
from kerneldbg.rewrite.guide_layout import GuideLayout
from kerneldbg.rewrite.inline import reindexes
from kerneldbg.rewrite.kernels import KERNELS, operands_of, pattern_named, sliding_windows
from kerneldbg.rewrite.match_kernel import ELEMENTWISE, MatchKernel
from kerneldbg.rewrite.ranges import TightenRanges
from kerneldbg.rewrite.rules import attempts
from kerneldbg.rewrite.stages import MergeStage

MOST_STATES = 400
MOST_STEPS = 8

Steps = list[tuple[Rule, Program]]


def derive(program: Program, kernel: str) -> Steps:
    """Tries first the states whose sliding windows are most like the kernel's."""
    pattern = pattern_named(kernel)
    seen = {canonical(program)}
    order = itertools.count()
    frontier: list[tuple[int, int, int, Steps]] = [(0, 0, next(order), [])]
    while frontier and len(seen) <= MOST_STATES:
        steps = heapq.heappop(frontier)[-1]
        state = steps[-1][1] if steps else program
        if ending := _ending(state, kernel):
            return steps + ending
        if len(steps) >= MOST_STEPS:
            continue
        for rule, result in _moves(state):
            if (key := canonical(result)) not in seen:
                seen.add(key)
                main = _main(result)
                rank = len(steps) + 2 * _distance(main, kernel)
                heapq.heappush(frontier, (rank, main.size, next(order), [*steps, (rule, result)]))
    raise KerneldbgError(f"no way to a {pattern.routine} was found among {len(seen)} states")


def _moves(program: Program) -> Iterator[tuple[Rule, Program]]:
    """The rules that apply to the main formula, but for those that only an ending uses."""
    for rule, result in attempts(program, _main(program).name):
        ends = isinstance(rule, GuideLayout | MatchKernel | MergeStage)
        if isinstance(result, Program) and not ends:
            yield rule, result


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
    windows = sliding_windows(tensor, operands_of(tensor)).values()
    if surplus := abs(len(windows) - len(KERNELS[kernel].windows)):
        summed = {axis.name for axis in base.summed_axes(tensor)}
        in_a_sum = [each for each in windows if variables(each) & summed]
        return 2 * surplus + len(in_a_sum)
    strides = [list(Linear.of(each).strides.values()) for each in windows]
    not_plain = [each for each in strides if each != [1, 1]]
    no_two_equal = [each for each in strides if len(set(each)) == len(each)]
    return len(not_plain) + len(no_two_equal)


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

    def renumbered(node: Node) -> Node:
        return replace(node, tensor=tensors[node.tensor]) if isinstance(node, Read) else node

    tensor = tensor.with_variables_renamed(lambda name: names.setdefault(name, str(len(names))))
    return tensor.axes, transform(tensor.body, renumbered), tensor.routine
