"""The linalg, tensor and vector ops, run op by op and compared with NumPy."""

import re

import numpy as np
import pytest

from kerneldbg.compilers.iree.graph import dispatch_graph
from kerneldbg.errors import NotRunnableError
from kerneldbg.mlir.parser import parse
from kerneldbg.ops import expand
from test_mlir import function

# The `ub.poison` keeps a function from being read as an expression.
PRELUDE = """%poison = ub.poison : f32
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c2 = arith.constant 2 : index
%pad = arith.constant 9.0 : f32
"""


def maps(*results):
    return f"indexing_maps = [{', '.join(f'affine_map<(m, n, k) -> ({r})>' for r in results)}]"


def changed(array, where, values):
    array = array.copy()
    array[where] = values
    return array


# `[2x3]f` is short for `vector<2x3xf32>`, and `[2x3]b` for a mask.
CASES = {
    "read past the end": (
        "<2x3>", "[2x3]f",
        "%r = vector.transfer_read %a[%c1, %c1], %pad : <2x3>, [2x3]f",
        lambda a: np.pad(a[1:, 1:], ((0, 1), (0, 1)), constant_values=9),
    ),
    "transposed read with a mask": (
        "<2x3>", "[3x2]f",
        """%m = vector.create_mask %c1, %c2 : [2x3]b
        %r = vector.transfer_read %a[%c0, %c0], %pad, %m
          {permutation_map = affine_map<(i, j) -> (j, i)>} : <2x3>, [3x2]f""",
        lambda a: np.pad(a[:1, :2], ((0, 1), (0, 1)), constant_values=9).T,
    ),
    "broadcast read": (
        "<2x3>", "[2x4]f",
        """%r = vector.transfer_read %a[%c0, %c2], %pad {in_bounds = [true, true],
          permutation_map = affine_map<(i, j) -> (i, 0)>} : <2x3>, [2x4]f""",
        lambda a: np.tile(a[:, 2:], 4),
    ),
    "write past the end": (
        "[4]f <2x3>", "<2x3>",
        "%r = vector.transfer_write %a, %b[%c0, %c1] : [4]f, <2x3>",
        lambda a, b: changed(b, np.s_[0, 1:], a[:2]),
    ),
    "masked contract": (
        "[2x3]f [3x4]f [2x4]f", "[2x4]f",
        f"""%m = vector.constant_mask [2, 4, 2] : [2x4x3]b
        %r = vector.mask %m {{ vector.contract {{{maps("m, k", "k, n", "m, n")},
          iterator_types = ["parallel", "parallel", "reduction"]}} %a, %b, %c
          : [2x3]f, [3x4]f into [2x4]f }} : [2x4x3]b -> [2x4]f""",
        lambda a, b, c: c + a[:, :2] @ b[:2],
    ),
    "outer product": (
        "[2]f [3]f [2x3]f", "[2x3]f",
        "%r = vector.outerproduct %a, %b, %c : [2]f, [3]f",
        lambda a, b, c: c + np.outer(a, b),
    ),
    "reductions": (
        "[2x3]f [2]f", "[2]f",
        """%s = vector.multi_reduction <maximumf>, %a, %b [1] : [2x3]f to [2]f
        %p = vector.reduction <mul>, %s : [2]f into f32
        %r = vector.insert %p, %s [1] : f32 into [2]f""",
        lambda a, b: changed(s := np.maximum(a.max(1), b), 1, s.prod()),
    ),
    "shuffle and interleave": (
        "[3]f [3]f", "[3x2]f",
        """%s = vector.shuffle %a, %b [4, 0, 5] : [3]f, [3]f
        %i = vector.interleave %s, %a : [3]f -> [6]f
        %c = vector.shape_cast %i : [6]f to [2x3]f
        %r = vector.transpose %c, [1, 0] : [2x3]f to [3x2]f""",
        lambda a, b: np.stack([[b[1], a[0], b[2]], a], 1).reshape(2, 3).T,
    ),
    "strided slices": (
        "[4]f [2x3]f", "[2x3]f",
        """%s = vector.extract_strided_slice %a {offsets = [1], sizes = [2], strides = [1]}
          : [4]f to [2]f
        %r = vector.insert_strided_slice %s, %b {offsets = [1, 1], strides = [1]}
          : [2]f into [2x3]f""",
        lambda a, b: changed(b, np.s_[1, 1:], a[1:3]),
    ),
    "gather": (
        "<2x3> [4]f", "[4]f",
        """%i = vector.step : vector<4xindex>
        %m = vector.constant_mask [3] : [4]b
        %r = vector.gather %a[%c0, %c2] [%i], %m, %b
          : <2x3>, vector<4xindex>, [4]b, [4]f into [4]f""",
        lambda a, b: changed(b, np.s_[:3], a.ravel()[2:5]),
    ),
    "pad and collapse": (
        "<2x3>", "<12>",
        """%p = tensor.pad %a low[1, 0] high[0, %c1] {
        ^bb0(%i: index, %j: index):
          tensor.yield %pad : f32
        } : <2x3> to <3x4>
        %r = tensor.collapse_shape %p [[0, 1]] : <3x4> into <12>""",
        lambda a: np.pad(a, ((1, 0), (0, 1)), constant_values=9).ravel(),
    ),
    "softmax": (
        "<2x3> <2x3>", "<2x3>",
        "%r = linalg.softmax dimension(0) ins(%a : <2x3>) outs(%b : <2x3>) -> <2x3>",
        lambda a, _: (powers := np.exp(a - a.max(0))) / powers.sum(0),
    ),
    "pack": (
        "<2x3> <2x2x2>", "<2x2x2>",
        """%r = linalg.pack %a padding_value(%pad : f32) outer_dims_perm = [1, 0]
          inner_dims_pos = [1] inner_tiles = [2] into %b : <2x3> -> <2x2x2>""",
        lambda a, b: np.pad(a, ((0, 0), (0, 1)), constant_values=9).reshape(2, 2, 2).swapaxes(0, 1),
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_an_op_gives_what_numpy_gives(cli, tmp_path, case):
    arguments, result, body, expected = CASES[case]
    text = function(arguments, result, PRELUDE + body)
    text = re.sub(r"\[([\dx]+)\]f", r"vector<\1xf32>", text)
    (tmp_path / "f.mlir").write_text(re.sub(r"\[([\dx]+)\]b", r"vector<\1xi1>", text))
    random, inputs, flags = np.random.default_rng(0), [], []
    for name, declared in zip("abc", arguments.split(), strict=False):
        shape = [int(size) for size in re.findall(r"\d+", declared)]
        inputs.append(random.integers(-50, 50, shape).astype(np.float32))
        np.save(tmp_path / f"{name}.npy", inputs[-1])
        flags += ["--input", f"{name}={tmp_path / name}.npy"]
    outcome = cli("run", str(tmp_path / "f.mlir"), *flags, "--output", str(tmp_path / "r.npy"))
    assert (tmp_path / "r.npy").exists(), outcome
    np.testing.assert_allclose(np.load(tmp_path / "r.npy"), expected(*inputs), 1e-6, 1e-37)


DISPATCH = """func.func @d(%in: !stream.binding, %out: !stream.binding, %host: index) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %0 = stream.binding.subspan %in[%c64] : !stream.binding -> READ
  %1 = stream.binding.subspan %in[%c0] : !stream.binding -> READ
  %2 = stream.binding.subspan %out[%c0] : !stream.binding -> WRITE
  %a = flow.dispatch.tensor.load %0, WHOLE : READ -> tensor<4xf32>
  %b = flow.dispatch.tensor.load %1, WHOLE : READ -> tensor<4xf32>
  %r = arith.subf %a, %b : tensor<4xf32>
  flow.dispatch.tensor.store %r, %2, WHOLE : tensor<4xf32> -> WRITE
  return
}""".replace("WHOLE", "offsets = [0], sizes = [4], strides = [1]")
DISPATCH = DISPATCH.replace("READ", "!flow.dispatch.tensor<readonly:tensor<4xf32>>")
DISPATCH = DISPATCH.replace("WRITE", "!flow.dispatch.tensor<writeonly:tensor<4xf32>>")


def test_the_inputs_of_a_dispatch_are_in_order_of_offset():
    program = expand(dispatch_graph(parse(DISPATCH)[0]))
    assert [each.name for each in program.inputs] == ["binding0_at_0", "binding0_at_64"]
    assert program[program.outputs[0]].operands == ("binding0_at_64", "binding0_at_0")


def test_an_offset_that_only_the_host_knows_is_not_guessed():
    with pytest.raises(NotRunnableError, match="only the host knows the offsets in binding 0"):
        dispatch_graph(parse(DISPATCH.replace("%in[%c64]", "%in[%host]"))[0])
