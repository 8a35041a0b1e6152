"""What the user sees of a long run while it goes on. The verdict comes after it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.reference import Reference
from kerneldbg.check.result import RIGHT, WRONG, Evidence
from kerneldbg.check.running import Arrays, Executable, values_at
from kerneldbg.evaluate.arrays import decode, roughly_same
from kerneldbg.evaluate.positions import coordinates
from kerneldbg.ir.module import Launch
from kerneldbg.native.protocol import Box
from kerneldbg.native.runner import Watcher

# Told the share of the run that is done, and what has been compared so far.
Observer = Callable[[float, Evidence | None], None]


def watcher(
    observer: Observer,
    reference: Reference,
    code: Executable,
    inputs: Inputs,
    outputs: Arrays,
    baseline: Arrays | None,
) -> Watcher:
    """Compares each box of the first output as it is finished."""
    output = reference.outputs[0]
    positions, expected = reference.positions(inputs, output), reference.expected(inputs, output)
    offsets, done = coordinates(positions, output.shape)[1:], np.zeros(len(positions), bool)
    everywhere = np.zeros(output.shape, np.uint8) if baseline else None

    def watch(launch: Launch, box: Box, share: float) -> None:
        if code.names.get(launch.tensor) == output.name and launch.shape == output.shape:
            sides = zip(box[::2], offsets, box[1::2], strict=True)
            done[...] |= np.all([(low <= at) & (at < high) for low, at, high in sides], axis=0)
            if baseline and everywhere is not None:
                window = tuple(map(slice, box[::2], box[1::2]))
                pair = outputs[output.name], baseline[output.name]
                ours, theirs = (decode(each.array[0][window], each.type) for each in pair)
                everywhere[window] = np.where(roughly_same(ours, theirs, output.type), RIGHT, WRONG)
        actual = values_at(outputs[output.name], positions[done])
        wrong = ~roughly_same(actual, expected[done], output.type)
        seen = Evidence.of(output, positions[done], expected[done], actual, wrong)
        observer(share, replace(seen, everywhere=everywhere))

    return watch
