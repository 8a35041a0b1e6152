"""The value that a stage's compiled code gives one element."""

import numpy as np

from kerneldbg.analyse.explain.explanation import Place
from kerneldbg.check import interface
from kerneldbg.check.arrays import decode, poison
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native import tasks
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray
from kerneldbg.trace.stage import Stage


def compiled_value(stage: Stage, place: Place, runner: Runner) -> float:
    """Runs only the boxes that the element needs."""
    module = legalise(stage.build())
    names = interface.pair(module, place.reference.inputs, place.reference.results)
    arrays = {each.name: place.inputs.arrays[names[each.name]] for each in module.inputs}
    for each in module.outputs:
        arrays[each.name] = SharedArray(each.type, each.shape, place.inputs.calls, dense=False)
    output = next(each for each in module.outputs if names[each.name] == place.output.name)
    cell = arrays[output.name].array.reshape(-1)[place.position : place.position + 1]
    poison(cell)
    point = np.array([place.index], np.int64)
    runner.start()
    plan = tasks.needed(module, {output.name: np.stack([point, point], axis=-1)})
    runner.run(module, arrays, plan, optimised=False)
    value: float = decode(cell, output.type).item()
    return value
