"""What a callee gives, for all the calls of a kernel at once. Arrays are stored bits."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from kerneldbg.evaluate.arrays import poison
from kerneldbg.ir.callees import Case, Compiled, While
from kerneldbg.ir.program import Program
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array, SharedArray, storage_dtype

# The outputs of a program, given its inputs and the number of calls.
Evaluate = Callable[[Program, Sequence[Array], int], list[Array]]
# So many of a loop's last trips are searched for one that repeats another.
LONGEST_CYCLE = 16


class EndlessError(Exception):
    """`loop` had not ended in those calls when our patience did. If it `cycles`, it never will."""

    def __init__(self, loop: While, calls: Array, cycles: bool) -> None:
        self.loop, self.calls, self.cycles = loop, calls, cycles


def _among(
    evaluate: Evaluate, program: Program, given: Sequence[Array], calls: Array
) -> list[Array]:
    try:
        return evaluate(program, given, len(calls))
    except EndlessError as error:
        raise EndlessError(error.loop, calls[error.calls], error.cycles) from None


def looped(
    loop: While, arguments: Sequence[Array], calls: int, evaluate: Evaluate, patience: float
) -> list[Array]:
    """A call leaves the batch when its condition fails. It may overrun by `patience` trips."""
    carried = len(loop.body.outputs)
    results = [np.empty_like(each) for each in arguments[:carried]]
    state, running = list(arguments), np.arange(calls)
    patience += loop.trips
    latest: list[bytes] = []
    while True:
        (verdict,) = _among(evaluate, loop.condition, state, running)
        if not (goes_on := verdict.reshape(-1).astype(bool)).all():
            for result, value in zip(results, state, strict=False):
                result[running[~goes_on]] = value[~goes_on]
            state, running = [each[goes_on] for each in state], running[goes_on]
        if not len(running):
            return results
        if (patience := patience - 1) < LONGEST_CYCLE:
            digest = hashlib.sha1(usedforsecurity=False)
            for each in state[:carried]:
                digest.update(each.tobytes())
            latest.append(digest.digest())
        if patience < 0:
            raise EndlessError(loop, running, latest[-1] in latest[:-1])
        state[:carried] = _among(evaluate, loop.body, state, running)


def switched(case: Case, arguments: Sequence[Array], calls: int, evaluate: Evaluate) -> list[Array]:
    index, last = arguments[0].reshape(-1).astype(np.int64), len(case.branches) - 1
    chosen = np.where((index < 0) | (index > last), last, index)
    outputs = case.branches[0].results
    results = [np.empty((calls, *each.shape), storage_dtype(each.type)) for each in outputs]
    for number in np.unique(chosen):
        taken = np.flatnonzero(chosen == number)
        given = [each[taken] for each in arguments[1:]]
        values = _among(evaluate, case.branches[number], given, taken)
        for result, value in zip(results, values, strict=True):
            result[taken] = value
    return results


def executed(code: Compiled, arguments: Sequence[Array], calls: int, runner: Runner) -> list[Array]:
    inputs = {
        buffer.name: SharedArray.holding(buffer.type, bits.reshape(calls, *buffer.shape))
        for buffer, bits in zip(code.module.inputs, arguments, strict=True)
    }
    outputs = {each.name: SharedArray(each.type, each.shape, calls) for each in code.module.outputs}
    for shared in outputs.values():
        poison(shared.array)
    runner.run(code.module, inputs | outputs)
    return [each.array for each in outputs.values()]
