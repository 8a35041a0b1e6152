"""Stages that store a tensor differently meet on its logical elements."""

from dataclasses import replace

import numpy as np
import pytest

from kerneldbg.check.interface import logical, stored
from kerneldbg.check.settings import Settings
from kerneldbg.formats.load import read
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.ir.numbers import F32
from kerneldbg.ir.program import axes_of
from kerneldbg.ir.signature import Port, Storage
from kerneldbg.lower.pipeline import legalise
from kerneldbg.session import Session
from kerneldbg.trace.trace import Trace

SHAPE = (5, 6)
TRANSPOSED = Storage.of(SHAPE, (1, 0))
TILED = Storage.of(SHAPE, (0, 1), {0: 4, 1: 4})
ROWS = Storage.of(SHAPE, (0, 1))
# Each adds its row's number to an element, so that it matters where the element lies.
ROW_NUMBER = {ROWS: ("%i0", "%z"), TRANSPOSED: ("%i1", "%z"), TILED: ("%i2", "%i0")}


def stage(storage, declared=None):
    shape, (row, tile) = storage.shape, ROW_NUMBER[storage]
    memref = f"memref<{'x'.join(map(str, shape))}xf32>"
    at = ", ".join(f"%i{n}" for n in range(len(shape)))
    text = f"""func.func @f(%x: {memref}) -> {memref} {{
      %y = memref.alloc() : {memref}
      %z = arith.constant 0 : index
      {" ".join(f"affine.for %i{n} = 0 to {extent} {{" for n, extent in enumerate(shape))}
        %row = affine.apply affine_map<(r, t) -> (r + 4 * t)>({row}, {tile})
        %n = arith.index_cast %row : index to i32
        %f = arith.sitofp %n : i32 to f32
        %v = memref.load %x[{at}] : {memref}
        %s = arith.addf %v, %f : f32
        memref.store %s, %y[{at}] : {memref}
      {"}" * len(shape)}
      return %y : {memref}
    }}"""
    [found] = read(Source("f.mlir", data=text.encode()), ReadOptions())[0].given
    module = legalise(found.build())
    buffers = (*module.inputs, *module.outputs)
    ports = tuple(Port(each.name, F32, axes_of(SHAPE), declared or storage) for each in buffers)
    planted = replace(module, layouts=ports)
    return replace(found, build=lambda: planted, with_poison=None)


def test_tiles_lie_where_their_digits_say():
    port, matrix = Port("x", F32, axes_of(SHAPE), TILED), np.arange(1, 31).reshape(1, *SHAPE)
    memory = stored(port, matrix)
    assert memory.shape == (1, 2, 2, 4, 4)
    for i, j in np.ndindex(8, 8):
        assert memory[0, i // 4, j // 4, i % 4, j % 4] == (
            matrix[0, i, j] if i < 5 and j < 6 else 0
        )
    np.testing.assert_array_equal(logical(port, memory), matrix)


@pytest.mark.parametrize("first", [ROWS, TILED])
def test_layouts_meet_and_a_wrong_one_shows(first):
    misdeclared = stage(TILED, Storage.of(SHAPE, (1, 0), {0: 4, 1: 4}))
    trace = Trace("layouts")
    trace.extend([stage(first), stage(TRANSPOSED), stage(TILED), stage(ROWS), misdeclared])
    with Session() as session:
        report = session.check_all(trace)
    statuses = [report[each].status for each in trace.stages]
    assert statuses == ["reference", "match", "match", "match", "differs"]


def test_a_run_takes_and_gives_logical_arrays():
    x = np.arange(30, dtype=np.float32).reshape(SHAPE)
    with Session(Settings(inputs={"x": x})) as session:
        [y] = session.run(stage(TILED)).outputs.values()
    np.testing.assert_array_equal(y.array[0], x + np.arange(5)[:, None])
