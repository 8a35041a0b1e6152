"""The value that a stage's compiled code gives one element, where it cannot be traced."""

from typing import cast

import numpy as np

from kerneldbg.analyse.explain.explanation import Place
from kerneldbg.check.reference import Reference
from kerneldbg.check.running import Executable, mark_unwritten, values_at
from kerneldbg.errors import NotRunnableError
from kerneldbg.evaluate.arrays import decode
from kerneldbg.ir.module import Recording
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.shared import SharedArray
from kerneldbg.trace.stage import Stage


def compiled_value(stage: Stage, place: Place, reference: Reference) -> float:
    """Of our own code, it runs only the boxes that the element needs."""
    module, output = legalise(stage.build()), place.output
    if isinstance(module, Recording):
        bits = module.arrays[reference.number_of(output.name)]
        if bits is None:
            raise NotRunnableError("that output was not given")
        return cast(float, decode(bits[place.index], output.type).item())
    code = Executable.of(module, reference)
    outputs = {
        each.name: SharedArray(each.type, each.shape, place.inputs.calls, dense=False)
        for each in code.meant(reference.outputs)
    }
    wanted = {output.name: np.array([place.position])}
    mark_unwritten({output.name: outputs[output.name]}, wanted)
    plan = code.plan(wanted) if module.program else None
    code.run(reference.runner, place.inputs.arrays, outputs, plan)
    return cast(float, values_at(outputs[output.name], wanted[output.name]).item())
