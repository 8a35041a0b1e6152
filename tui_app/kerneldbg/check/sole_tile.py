"""Finds the one tile of a large kernel that makes an element, so that only it need be traced."""

import bisect
from dataclasses import replace

from kerneldbg.check.boxes import NEVER, written_in
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.reference import Reference
from kerneldbg.check.running import Executable, mark_unwritten
from kerneldbg.errors import CrashError
from kerneldbg.evaluate.arrays import unwritten
from kerneldbg.native import tasks
from kerneldbg.native.protocol import TILES, Tiling
from kerneldbg.native.shared import Array, SharedArray


def first_tile(
    code: Executable, reference: Reference, inputs: Inputs, output: str, call: int, wanted: Array
) -> tuple[Tiling, Array] | None:
    """The first to write any `wanted` element, and a mask of those that it writes.

    None unless it gives them alone the very bits that they have after a whole run.
    """
    if f"@{TILES} =" not in code.module.text:
        return None
    given = {
        name: SharedArray.holding(each.type, each.array[[call % each.calls]])
        for name, each in inputs.arrays.items()
    }
    # What an output starts as must not pass for written.
    updated = {code.names.get(each.name.removesuffix("_out")) for each in code.module.outputs}
    blank = given | unwritten(each for each in reference.inputs if each.name in updated)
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
