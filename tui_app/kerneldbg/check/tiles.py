"""Which elements the tiles of someone else's large kernel write."""

import bisect
from dataclasses import replace

import numpy as np

from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.reference import Reference
from kerneldbg.check.running import Executable, mark_unwritten
from kerneldbg.errors import CrashError
from kerneldbg.evaluate.arrays import decode, poison_like, unwritten
from kerneldbg.native import tasks
from kerneldbg.native.protocol import TILES, Tiling
from kerneldbg.native.shared import Array, SharedArray

# A stride that no count of tiles reaches.
NEVER = 1 << 62


def has_tiles(code: Executable) -> bool:
    """Whether it can be told to run just some of them."""
    return f"@{TILES} =" in code.module.text


def blanks(code: Executable, reference: Reference, calls: int = 1) -> dict[str, SharedArray]:
    """For the inputs that it updates. What an output starts as must not pass for written."""
    updated = {code.names.get(each.name.removesuffix("_out")) for each in code.module.outputs}
    return unwritten((each for each in reference.inputs if each.name in updated), calls)


def written_in(output: SharedArray) -> Array:
    """In every call. A sum that was left out is a NaN, and so is all that is made from it."""
    values = decode(output.array, output.type).reshape(output.calls, -1)
    written = values == values if output.type.is_float else values != poison_like(values)
    return np.asarray(written.all(axis=0) if output.calls > 1 else written[0])


def first_tile(
    code: Executable, reference: Reference, inputs: Inputs, output: str, call: int, wanted: Array
) -> tuple[Tiling, Array] | None:
    """The first to write any `wanted` element, and a mask of those that it writes.

    None unless it gives them alone the very bits that they have after a whole run.
    """
    if not has_tiles(code):
        return None
    given = {
        name: SharedArray.holding(each.type, each.array[[call % each.calls]])
        for name, each in inputs.arrays.items()
    }
    blank = given | blanks(code, reference)
    outputs, plan = unwritten(code.meant(reference.outputs)), tasks.whole(code.module, 1)

    def run(tiling: Tiling) -> int:
        mark_unwritten(outputs)
        arrays = blank if tiling.hollow else given
        return code.run(reference.runner, arrays, outputs, replace(plan, tiling=tiling)).tiles

    def written(tiling: Tiling) -> Array:
        run(tiling._replace(hollow=1))
        return written_in(outputs[output])[wanted]

    def bits(tiling: Tiling, positions: Array) -> bytes:
        run(tiling)
        return outputs[output].array.reshape(-1)[positions].tobytes()

    def is_reached(number: int) -> bool:
        return bool(written(Tiling(NEVER, leading=number + 1)).any())

    try:
        numbers = range(run(Tiling(NEVER, hollow=1)))
        tiling = Tiling(NEVER, bisect.bisect_left(numbers, True, key=is_reached))
        made = wanted[is_made := written(tiling)]
        suffices = len(made) and bits(tiling, made) == bits(Tiling(), made)
    except CrashError:
        return None
    return (tiling, is_made) if suffices else None
