"""Which elements of a reference's outputs are results, and so count as compared."""

import numpy as np

from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.reference import Reference
from kerneldbg.evaluate.arrays import poison_like
from kerneldbg.evaluate.work import EVALUATED_TERMS
from kerneldbg.ir.program import Tensor
from kerneldbg.native.shared import Array
from kerneldbg.translate import prints

FEW = 16


def produced(reference: Reference, inputs: Inputs, output: Tensor) -> Array:
    """For each call and element. Room that it never wrote to, or printed into, is no result."""
    shape = inputs.calls, output.size
    if reference.program:
        return np.broadcast_to(True, shape)
    outputs = {each.name: each for each in reference.outputs}
    if prints.PRINTED_COUNT.name in outputs and any(output.name == e.name for e in prints.OUTPUTS):
        counts = reference.expected(inputs, outputs[prints.PRINTED_COUNT.name])
        # Integers and floats are printed at places that one count gives.
        is_first = output.name == prints.PRINTED.name
        return np.asarray(np.arange(output.size) < is_first * counts[:, np.newaxis])
    values = reference.expected(inputs, output)
    if not output.type.is_float or output.type.is_narrow:
        return np.broadcast_to(True, shape)
    bits = f"u{values.itemsize}"
    return np.asarray(values.view(bits) != poison_like(values).view(bits)).reshape(shape)


def is_only_nan(reference: Reference, inputs: Inputs, output: Tensor) -> bool:
    """Of the defined results that were compared."""
    if reference.program and reference.terms > EVALUATED_TERMS and not inputs.undefined:
        # A few elements mostly settle it, and the rest may not have been evaluated.
        few = reference.expected(inputs, output, reference.positions(inputs, output)[:FEW])
        if (few == few).any():
            return False
    values = reference.expected(inputs, output)
    counted = values == values
    if not reference.program:
        counted &= produced(reference, inputs, output).reshape(-1)
    if (undefined := inputs.undefined.get(output.name)) is not None:
        counted &= ~undefined[reference.positions(inputs, output)]
    return not counted.any()


def counts(reference: Reference, sets: list[Inputs]) -> tuple[int, int]:
    """How many elements are results on any of these inputs, and how many of those are defined."""
    total = defined = 0
    printed = {each.name for each in prints.OUTPUTS}
    for output in reference.outputs:
        if reference.program and not all(output.name in each.undefined for each in sets):
            total, defined = total + output.size, defined + output.size
            continue
        results, known = np.zeros((2, output.size), bool)
        names = printed if output.name in printed else {output.name}
        for inputs in sets:
            own = produced(reference, inputs, output)
            results |= own.any(axis=0)
            for name in names & inputs.undefined.keys():
                own = own & ~inputs.undefined[name].reshape(inputs.calls, -1)
            known |= own.any(axis=0)
        total, defined = total + int(results.sum()), defined + int(known.sum())
    return total, defined
