"""The two searches. Each yields ever smaller steps, so that its caller may stop or fall back."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, product

import numpy as np

from kerneldbg.analyse.reduce import moves
from kerneldbg.analyse.reduce.cropping import Step, cropped
from kerneldbg.analyse.reduce.difference import Difference
from kerneldbg.errors import InvalidError
from kerneldbg.ir.bounds import check_bounds


def shrink_difference(found: Difference) -> Iterator[Step]:
    """Follows one wrong element, on the data that showed it."""
    for step in moves.smaller_blocks(found.step):
        if smaller := _with_smaller_blocks(found, step):
            found = smaller
            yield found.step
            break
    for axis, extent in enumerate(found.step[0].results[0].shape):
        at = found.index[axis]
        if (step := moves.trim_output(found.step, axis, at, extent - at - 1)) != found.step:
            index = (*found.index[:axis], 0, *found.index[axis + 1 :])
            found = _cropped(replace(found, step=step, index=index))
            yield found.step
    while True:
        found = _cropped(found)
        yield found.step
        steps = chain(moves.shorter_reductions(found.step), moves.fewer_terms(found.step))
        trials = (replace(found, step=step) for step in steps if step != found.step)
        if not (smaller := next((each for each in trials if each.is_part_of(found)), None)):
            return
        found = smaller


def shrink_failure(step: Step, still_fails: Callable[[Step], bool]) -> Iterator[Step]:
    """For a failure that is not a difference between expressions, which only a check can see."""
    tried = {step}
    while True:
        for candidate in chain(
            [step],
            moves.fewer_outputs(step),
            moves.shorter_reductions(step),
            moves.smaller_blocks(step),
            moves.fewer_terms(step),
        ):
            if _strays(candidate) <= _strays(step) and (new := cropped(candidate)[0]) not in tried:
                tried.add(new)
                if still_fails(new):
                    yield (step := new)
                    break
        else:
            return


def _strays(step: Step) -> set[int]:
    """The programs that read out of bounds."""
    found = set()
    for number, program in enumerate(step):
        try:
            check_bounds(program)
        except InvalidError:
            found.add(number)
    return found


def _cropped(found: Difference) -> Difference:
    step, boxes = cropped(found.step)
    inputs = {
        name: np.array(found.inputs[name][:, *(slice(low, high + 1) for low, high in box)])
        for name, box in boxes.items()
    }
    return replace(found, step=step, inputs=inputs)


def _with_smaller_blocks(found: Difference, step: Step) -> Difference | None:
    """The witness keeps its distance from one end, and as many of its reads must go astray."""
    old, new = found.step[0].results[0].shape, step[0].results[0].shape
    if _strays(step) or new != step[1].results[0].shape:
        return None
    inputs = {
        each.name: np.array(found.inputs[each.name][:, *map(slice, each.shape)])
        for program in step
        for each in program.inputs
    }
    places = (
        [each for each in dict.fromkeys((at, at - before + after)) if 0 <= each < after]
        for at, before, after in zip(found.index, old, new, strict=True)
    )
    for index in product(*places):
        trial = replace(found, step=step, inputs=inputs, index=index)
        counts = [(len(each.missing), len(each.extra)) for each in (trial, found)]
        if trial.kind == found.kind and counts[0] == counts[1]:
            return trial
    return None
