"""Each operator of the table, evaluated and compiled, against NumPy written by hand."""

import functools
import itertools

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from kerneldbg import ops
from kerneldbg.errors import InputError, InvalidError, NotRunnableError
from kerneldbg.evaluate.arrays import decode, unwritten
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.formats.kd.reader import parse
from kerneldbg.ir import nodes
from kerneldbg.ir.bounds import check_bounds
from kerneldbg.ir.nodes import Axis, Read, cast, op, select
from kerneldbg.ir.notation import spell
from kerneldbg.ir.numbers import BF16, BOOL, F32, FORMATS, I32, I64, INDEX, U32
from kerneldbg.ir.program import Call
from kerneldbg.ir.verify import verify_program
from kerneldbg.lower.pipeline import Pipeline, legalise
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray
from kerneldbg.ops import GraphBuilder, Indexing, Window, expand, scalar_region

SUM = scalar_region(lambda x, y: x + y, F32, F32)
MAX = scalar_region(lambda x, y: op("max", x, y), F32, F32)
# It shows the order of its terms, and no Reduce can spell it.
HORNER = scalar_region(lambda x, y: x * 2 + y, F32, F32)
ROWS = Indexing(window_axes=(1,), collapsed=(0,), start_axes=(0,), vector_axis=1)


class Sheet(GraphBuilder):
    """A graph, with an array for each input and the right one for each output."""

    def __init__(self):
        super().__init__()
        self.arrays, self.expected, self.random = {}, [], np.random.default_rng(0)

    def given(self, array, dtype=None):
        array = np.asarray(array, dtype)
        name = "bool" if array.dtype == bool else f"{array.dtype.kind}{8 * array.itemsize}"
        value = self.input("x", FORMATS[name], array.shape)
        self.arrays[value.name] = array[np.newaxis]
        return value

    def drawn(self, *shape, dtype=np.float32):
        array = self.random.integers(-4, 5, shape).astype(dtype)
        return self.given(array), array

    def expect(self, value, right):
        assert value.shape == np.shape(right)
        self.expected.append((value, right))

    def gives(self, right, operator, *operands):
        self.expect(self.add(operator, *operands), right)

    def check(self, runner):
        program = expand(self.finish([value for value, _ in self.expected]))
        verify_program(program)
        check_bounds(program)
        arrays = {e.name: SharedArray.holding(e.type, self.arrays[e.name]) for e in program.inputs}
        evaluator = Evaluator(program, self.arrays)
        runs = [{name: evaluator.whole(name) for name in program.outputs}]
        for module in (legalise(program), Pipeline().compile(program)):
            outputs = unwritten(module.outputs)
            runner.run(module, arrays | outputs, optimised=False)
            runs.append(
                {e.name: decode(outputs[e.name].array.copy(), e.type) for e in program.results}
            )
        for run, (name, (_, right)) in itertools.product(
            runs, zip(program.outputs, self.expected, strict=True)
        ):
            np.testing.assert_array_equal(run[name][0], right, name)
        return program


@pytest.fixture(scope="module")
def own_runner():
    runner = Runner()
    yield runner
    runner.close()


@pytest.fixture
def sheet():
    return Sheet()


def has_calls(program):
    return any(isinstance(each, Call) for each in program.tensors)


def test_sources_and_conversions(sheet, own_runner):
    table = np.arange(6000, dtype=np.float32).reshape(3, -1)
    sheet.expect(sheet.constant(F32, table), table)
    sheet.expect(sheet.constant(I32, np.full((), -3, np.int32)), -3)
    sheet.expect(sheet.splat(BF16, 1.001, (2,)), [1, 1])
    sheet.gives([[0, 0], [1, 1]], ops.Iota(F32, (2, 2), 0))
    numbers = np.array([0.5, -0.0, -2.7, 1 + 2**-11, 1 + 3 * 2**-11, 7e4, 1e-6, np.nan], np.float32)
    x = sheet.given(numbers)
    sheet.gives(numbers != 0, ops.Convert(BOOL), x)
    sheet.gives([0, 0, -2, 1, 1, 70000, 0, 0], ops.Convert(I32), x)
    halves = [0.5, 0, np.float16(-2.7), 1, 1 + 2**-9, np.inf, 0, np.nan]
    sheet.gives(halves, ops.ReducePrecision(5, 10), x)
    sheet.gives(numbers.astype(ml_dtypes.bfloat16).astype("f"), ops.ReducePrecision(8, 7), x)
    sheet.gives(numbers.view(np.int32), ops.Bitcast(I32), x)
    sheet.gives(numbers.view(np.int8).reshape(8, 4), ops.Bitcast(FORMATS["i8"]), x)
    pairs, array = sheet.drawn(3, 2, dtype=np.int16)
    sheet.gives(array.view(np.uint32)[:, 0], ops.Bitcast(U32), pairs)
    (a, left), (b, right), (c, scalar) = sheet.drawn(3, 1), sheet.drawn(4), sheet.drawn()
    fused = sheet.elementwise(lambda x, y, z: x * y - z, *sheet.broadcast_together(a, b), c)
    sheet.expect(fused, left * right - scalar)
    sheet.check(own_runner)


def test_movements(sheet, own_runner):
    (x, a), (y, b), zero = sheet.drawn(2, 3, 4), sheet.drawn(2, 1, 4), sheet.splat(F32, 0)
    sheet.expect(x, a)
    sheet.gives(a.transpose(2, 0, 1), ops.Transpose((2, 0, 1)), x)
    sheet.gives(a.reshape(4, 1, 6), ops.Reshape((4, 1, 6)), x)
    sheet.gives(a[::-1, :, ::-1], ops.Reverse((0, 2)), x)
    sheet.gives(np.tile(a, (1, 2, 3)), ops.Tile((1, 2, 3)), x)
    sheet.gives(np.repeat(b, 5, 1).T, ops.Broadcast((4, 5, 2), (2, 1, 0)), y)
    sheet.gives(np.concatenate([b, a, b], 1), ops.Concatenate(1), y, x, y)
    part = sheet.add(ops.Slice((0, 1, 1), (2, 2, 2), (1, 1, 2)), x)
    sheet.expect(part, a[:, 1:, 1::2])
    written = a.copy()
    written[:, ::2, 1:3] = a[:, 1:, 1::2]
    sheet.gives(written, ops.InsertSlice((0, 0, 1), (1, 2, 1)), x, part)
    sheet.gives(np.pad(a[:, 1:, 1::2], 1), ops.Pad((1, 1, 1), (1, 1, 1)), part, zero)
    spread = np.full((3, 7, 4), 9.0)
    spread[1:, ::3] = a
    pad = ops.Pad((1, -1, 0), (0, 0, -1), (0, 2, 0))
    sheet.gives(spread[:, 1:, :3], pad, x, sheet.given(9, np.float32))
    packed = sheet.add(ops.Pack((2, 2, 4, 2), (1, 0, 2), (1,)), x, zero)
    rows = np.pad(a, ((0, 0), (0, 1), (0, 0)))
    sheet.expect(packed, rows.reshape(2, 2, 2, 4).transpose(1, 0, 3, 2))
    sheet.gives(a, ops.Unpack(a.shape, (1, 0, 2), (1,)), packed)
    starts = [sheet.given(-5, np.int32), sheet.given(1, np.int32), sheet.given(2**63, np.uint64)]
    sheet.gives(a[:1, 1:, 2:], ops.DynamicSlice((1, 2, 2)), x, *starts)
    written = a.copy()
    written[:, 1:, 2:] = a[:, 1:, 1::2]
    sheet.gives(written, ops.DynamicUpdateSlice(), x, part, *starts)
    sheet.check(own_runner)


def test_tensors_without_elements(sheet, own_runner):
    (none, _), (x, a), one = sheet.drawn(0, 3), sheet.drawn(2, 3), sheet.splat(F32, 1)
    sheet.gives(np.zeros((3, 0)), ops.Reshape((3, 0)), none)
    sheet.gives(a, ops.Concatenate(0), none, x)
    sheet.gives(np.ones((2, 3)), ops.Pad((1, 0), (1, 0), (4, 0)), none, one)
    sheet.gives(np.ones(3), ops.Reduce((0,), HORNER), none, one)
    sheet.gives(np.zeros((3, 3)), ops.DotGeneral((0,), (0,)), none, none)
    sheet.gives(a, ops.Scatter(ROWS, SUM), x, sheet.given([], np.int32), none)
    sheet.check(own_runner)


def test_contractions(sheet, own_runner):
    (x, a), (y, b) = sheet.drawn(3, 2, 4, dtype=np.int8), sheet.drawn(4, 5, 2, dtype=np.int8)
    x = sheet.elementwise(lambda each: each * 30, x)
    right = np.einsum("mbk,knb->bmn", a.astype(int) * 30, b)
    sheet.gives(right, ops.DotGeneral((2,), (0,), (1,), (2,), I32), x, y)

    (x, a), (w, k) = sheet.drawn(2, 4, 5, 4), sheet.drawn(6, 2, 2, 3)
    base = np.zeros((2, 9, 5, 4))
    base[:, 1:8:2] = a
    windows = sliding_window_view(base[:, :, 1:], (3, 3), (1, 2))[:, ::2, :, :, ::2]
    groups = windows.reshape(2, 4, 2, 2, 2, 2, 3), k[..., ::-1].reshape(2, 3, 2, 2, 3)
    right = np.einsum("nhwgcrs,gfcrs->gfnhw", *groups).reshape(6, 2, 4, 2)
    window = Window((2, 1), (1, -1), (1, 0), (2, 1), (2, 1))
    layouts = (0, 3, 1, 2), (0, 1, 2, 3), (1, 0, 2, 3)
    sheet.gives(right, ops.Convolution(*layouts, window, (False, True), feature_groups=2), x, w)

    (x, a), (w, k) = sheet.drawn(4, 3, 5), sheet.drawn(6, 3, 2)
    groups = sliding_window_view(a, 2, 2).reshape(2, 2, 3, 4, 2), k.reshape(2, 3, 3, 2)
    right = np.einsum("gncxr,gfcr->ngfx", *groups).reshape(2, 6, 4)
    sheet.gives(right, ops.Convolution(*[(0, 1, 2)] * 3, batch_groups=2), x, w)
    sheet.check(own_runner)


def argmax(best, place, value, label):
    stays = op("gt", best, value) | op("ne", best, best)
    wins = stays | (op("eq", best, value) & op("lt", place, label))
    return select(stays, best, value), select(wins, place, label)


def test_common_reducers_need_no_loop(sheet, own_runner):
    (x, a), lowest = sheet.drawn(3, 4, 5), sheet.splat(F32, -np.inf)
    sheet.gives(a.sum((0, 2)) + 2, ops.Reduce((2, 0), SUM), x, sheet.splat(F32, 2))
    both = scalar_region(lambda x, y: x & y, BOOL, BOOL)
    sheet.gives(a.all(1), ops.Reduce((1,), both), sheet.convert(x, BOOL), sheet.splat(BOOL, 1))
    running = ops.ReduceWindow((1, 1, 5), SUM, Window(low=(0, 0, 4)))
    sheet.gives(a.cumsum(2), running, x, sheet.splat(F32, 0))
    base = np.pad(a, ((0, 0), (1, 1), (0, 0)), constant_values=-np.inf)
    right = sliding_window_view(base, (3, 3), (1, 2))[:, ::2, :, :, ::2].max((3, 4))
    window = Window((1, 2, 1), (0, 1, 0), (0, 1, 0), (1, 1, 2))
    sheet.gives(right, ops.ReduceWindow((1, 3, 2), MAX, window), x, lowest)
    rows = np.array([[1, 3, 3, 2], [5, np.nan, 9, np.nan], [-np.inf] * 4], np.float32)
    reduce = ops.Reduce((1,), scalar_region(argmax, F32, I32, F32, I32))
    operands = sheet.given(rows), sheet.add(ops.Iota(I32, (3, 4), 1)), lowest, sheet.splat(I32, 0)
    peak, place = sheet.add_all(reduce, *operands)
    sheet.expect(peak, rows.max(1))
    sheet.expect(place, rows.argmax(1))
    assert not has_calls(sheet.check(own_runner))


def test_any_reducer_takes_its_terms_in_order(sheet, own_runner):
    (x, a), one = sheet.drawn(3, 4), sheet.splat(F32, 1)
    sheet.gives(16 + a @ [8, 4, 2, 1], ops.Reduce((1,), HORNER), x, one)
    base = np.pad(a, ((2, 0), (1, 1)), constant_values=1)
    right = 4 + sliding_window_view(base, 2, 1) @ [2, 1]
    sheet.gives(right, ops.ReduceWindow((1, 2), HORNER, Window(low=(2, 1), high=(0, 1))), x, one)
    numbers, array = sheet.drawn(2, 3, dtype=np.int32)
    parity = ops.Reduce((0, 1), scalar_region(lambda x, y: x ^ y, I32, I32))
    sheet.gives(np.bitwise_xor.reduce(array, None), parity, numbers, sheet.splat(I32, 0))

    (x, a), (source, grads) = sheet.drawn(7), sheet.drawn(5)
    right = np.ones(7)
    for place, start in list(enumerate(range(-3, 7, 2)))[1:]:
        chosen = max(start, 0) + a[max(start, 0) : start + 3].argmax()
        right[chosen] = 2 * right[chosen] + grads[place]
    first = scalar_region(lambda x, y: op("ge", x, y), F32, F32)
    scatter = ops.SelectAndScatter((3,), first, HORNER, Window((2,), (3,), (1,)))
    sheet.gives(right, scatter, x, source, one)
    sheet.check(own_runner)


def test_gather_clamps_and_scatter_drops(sheet, own_runner):
    (x, a), (u, updates), rows = sheet.drawn(4, 3), sheet.drawn(5, 3), np.int32([2, -1, 2, 4, 0])
    at = sheet.given(rows)
    sheet.gives(a[rows.clip(0, 3)], ops.Gather(ROWS, (1, 3)), x, at)
    framed = sheet.add(ops.Pad((1, 2), (0, 0)), x, sheet.splat(F32, 7))
    right = np.pad(a, ((1, 0), (2, 0)), constant_values=7)[rows.clip(0, 4)]
    sheet.gives(right, ops.Gather(ROWS, (1, 5)), framed, at)
    columns, batched = np.int32([2, 0, 1, 1]), Indexing((), (1,), (1,), 1, (0,), (0,))
    sheet.gives(a[range(4), columns], ops.Gather(batched, (1, 1)), x, sheet.given(columns))
    for combine in (lambda x, y: x + y, lambda x, y: y, lambda x, y: x * 2 + y):
        right = a.copy()
        for row, update in zip(rows, updates, strict=True):
            if 0 <= row < 4:
                right[row] = combine(right[row], update)
        sheet.gives(right, ops.Scatter(ROWS, scalar_region(combine, F32, F32)), x, at, u)
    line, ones = sheet.splat(F32, 0, (4,)), sheet.splat(F32, 1, (5, 2))
    spans = Indexing((1,), (), (0,), 1)
    sheet.gives([2, 1, 2, 2], ops.Scatter(spans, SUM), line, at, ones)
    sheet.gives([1, 1, 2, 2], ops.Scatter(spans, SUM, whole_slices=True), line, at, ones)
    sheet.check(own_runner)


def test_scatter_leaves_the_sign_of_a_zero_that_it_does_not_touch(sheet, own_runner):
    operands = sheet.given([[-0.0], [1]], "f"), sheet.given([1], "i"), sheet.given([[2]], "f")
    total = sheet.add(ops.Scatter(ROWS, SUM), *operands)
    sheet.gives(np.float32([[-0.0], [3]]).view(np.uint32), ops.Bitcast(U32), total)
    sheet.check(own_runner)


@pytest.mark.parametrize(
    ("less", "key", "counts_ranks"),
    [
        (lambda a, b, c, d: op("gt", a, b), lambda x, y: -x, False),
        (
            lambda a, b, c, d: (
                op("lt", c, d) | (op("eq", c, d) & op("gt", *map(ops.total_order, (a, b))))
            ),
            lambda x, y: (y, -x),
            False,
        ),
        (lambda a, b, c, d: op("lt", c - d, 0), lambda x, y: y, True),
    ],
)
def test_sort_is_stable_under_any_comparator(sheet, own_runner, less, key, counts_ranks):
    (x, a), (y, b) = sheet.drawn(12, 2), sheet.drawn(12, 2, dtype=np.int32)
    columns = [sorted(zip(a[:, n], b[:, n], strict=True), key=lambda p: key(*p)) for n in (0, 1)]
    results = sheet.add_all(ops.Sort(0, scalar_region(less, F32, F32, I32, I32)), x, y)
    for value, right in zip(results, np.transpose(columns), strict=True):
        sheet.expect(value, right)
    program = sheet.check(own_runner)
    assert any(isinstance(each, nodes.Reduce) for each in program.nodes()) == counts_ranks


def test_top_k(sheet, own_runner):
    x = sheet.given([[1, 7, np.nan, 7, -0.0, 0]], np.float32)
    values, places = sheet.add_all(ops.TopK(5, 1), x)
    sheet.expect(values, [[np.nan, 7, 7, 1, 0]])
    sheet.expect(places, [[2, 1, 3, 0, 5]])
    sheet.expect(sheet.add_all(ops.TopK(2, 1, False, I64), x)[1], [[4, 5]])
    sheet.check(own_runner)


def test_regions_capture_what_they_use(sheet, own_runner):
    (x, a), (y, b), trips = sheet.drawn(3), sheet.drawn(3), sheet.given(3, np.int32)
    carried = sheet.splat(I32, 0), y, x

    def region(make, *like):
        inner = sheet.region()
        return inner.finish(make(inner, *(inner.input("p", v.type, v.shape) for v in like)))

    def step(inner, turn, kept, total):
        total = inner.elementwise(lambda t, k, x: t * 2 + k - x, total, kept, x)
        return [inner.elementwise(lambda n: n + 1, turn), kept, total]

    is_early = functools.partial(op, "lt")
    condition = region(lambda r, turn, *_: [r.elementwise(is_early, turn, trips)], *carried)
    results = sheet.loop(condition, region(step, *carried), *carried)
    for value, right in zip(results, (3, b, a + 7 * b), strict=True):
        sheet.expect(value, right)
    branches = [region(lambda _: [x]), region(lambda r: [r.add(ops.Reverse((0,)), y)])]
    for index, right in ((False, a), (np.int32(-1), b[::-1])):
        sheet.expect(sheet.case(sheet.given(index), branches)[0], right)
    module = legalise(parse("A: f32[3]\nC[i:3] = A[i] * 3").stages[0].build())
    sheet.gives(3 * a, ops.Compiled(module), x)
    sheet.check(own_runner)


def test_structured(sheet, own_runner):
    (x, a), (y, b), (z, c) = sheet.drawn(3, 4), sheet.drawn(4, 2), sheet.drawn(2, 3)
    loops = Axis("m", 0, 3), Axis("n", 0, 2), Axis("k", 0, 4)
    (m, n, k), (p, q, r) = (each.var for each in loops), (ops.parameter(i, F32) for i in range(3))
    matmul = ops.Structured(loops, ((m, k), (k, n), (n, m)), (r + p * q,))
    sheet.gives(c + (a @ b).T, matmul, x, y, z)
    lookup = Read(F32, "#2", (cast(ops.parameter(0, I32), INDEX), n))
    operands = sheet.given([3, 0, 1], np.int32), sheet.add(ops.Empty(F32, (3, 2))), y
    sheet.gives(b[[3, 0, 1]], ops.Structured(loops[:2], ((m,), (m, n)), (lookup,)), *operands)
    margins = ops.Structured(loops[::2], ((m, k), (m,), (k,)), (q + p, r + p))
    zeros = sheet.splat(F32, 0, (3,)), sheet.splat(F32, 0, (4,))
    for value, axis in zip(sheet.add_all(margins, x, *zeros), (1, 0), strict=True):
        sheet.expect(value, a.sum(axis))
    sheet.check(own_runner)


def test_expressions_are_plain_and_keep_names_and_lines():
    builder = GraphBuilder()
    x, w = builder.input("%x", F32, (1, 8, 8, 3)), builder.input("%w", F32, (4, 27))
    builder.begin(7, "net.py:3", "conv", ["%y"])
    kernel = builder.add(ops.Reshape((4, 3, 3, 3)), w)
    layouts = (0, 3, 1, 2), (0, 3, 1, 2), (0, 3, 1, 2)
    y = builder.add(ops.Convolution(*layouts, Window(low=(1, 1), high=(1, 1))), x, kernel)
    graph = builder.finish(builder.end([y]))
    [tensor] = expand(graph).definitions
    assert (tensor.name, tensor.origin, graph.producers["y"].location) == ("y", 7, "net.py:3")
    assert spell(tensor.body.body) == (
        "x.pad(0, 1, 1, 0)[n, h + r - 1, w + s - 1, c] * w[f, 9*r + 3*s + c]"
    )
    assert expand(graph.with_outputs([kernel.name])).results[0].shape == (4, 3, 3, 3)
    with pytest.raises(InputError, match="no value called z"):
        graph.with_outputs(["z"])


def test_a_slice_of_a_padding_chooses_nothing(sheet):
    padded = sheet.add(ops.Pad((2,), (2,)), sheet.drawn(5)[0], sheet.splat(F32, 1))
    program = expand(sheet.finish([sheet.add(ops.Slice((3,), (3,), (1,)), padded)]))
    assert [spell(each.body) for each in program.definitions] == ["x[i0 + 1]"]


def test_a_long_chain_of_movements_stays_small(sheet, own_runner):
    x, a = sheet.drawn(6, 10)
    for shape in [(4, 15), (12, 5), (3, 20)] * 10:
        x, a = (
            sheet.add(ops.Transpose((1, 0)), sheet.add(ops.Reshape(shape), x)),
            a.reshape(shape).T,
        )
    sheet.expect(x, a)
    assert len(list(sheet.check(own_runner).nodes())) < 3000


def test_arithmetic_on_constants_has_an_array(sheet):
    sizes = sheet.constant(I64, np.array([2, -7, 4]))
    halves = sheet.elementwise(lambda x, y: op("div", x, y), sizes, sheet.splat(I64, 2))
    product = ops.Reduce((0,), scalar_region(lambda x, y: x * y, I64, I64))
    count = sheet.broadcast_to(sheet.add(product, sizes, sheet.splat(I64, 1)), (1,))
    assert sheet.array(sheet.add(ops.Concatenate(0), halves, count)).tolist() == [1, -3, 2, -56]
    assert sheet.array(sheet.splat(BF16, 1, (2,))).tolist() == [0x3F80] * 2
    assert sheet.array(sheet.add(ops.Concatenate(0), sizes, sheet.given([1]))) is None


@pytest.mark.parametrize(
    ("operator", "shapes", "reason"),
    [
        (ops.Reshape((5,)), [(2, 3)], "does not fit"),
        (ops.Transpose((0, 0)), [(2, 3)], "must be distinct"),
        (ops.Broadcast((4,), (0,)), [(3,)], "does not broadcast"),
        (ops.Slice((1,), (2,), (2,)), [(3,)], "does not lie within"),
        (ops.Pad((-4,), (0,)), [(3,), ()], "would be"),
        (ops.Concatenate(0), [(2, 3), (2, 4)], "other sizes differ"),
        (ops.DotGeneral((1,), (0,)), [(2, 3), (4, 2)], r"contracted sizes differ: \[3\] and \[4\]"),
        (ops.DotGeneral((1,), (0,)), [(2, 3)], "takes 2 operands, not 1"),
        (ops.Convolution(*[(0, 1, 2)] * 3), [(1, 3, 5), (2, 4, 1)], "has 3 features"),
        (ops.Reduce((0,), SUM), [(3,), (1,)], "starts from"),
        (ops.Sort(0, SUM), [(3,)], "region gives"),
        (ops.Gather(ROWS, (1, 3)), [(4, 3), (2,)], "an index cannot be f32"),
        (ops.TopK(4, 0), [(3,)], "cannot take 4 of 3"),
    ],
)
def test_a_misfit_is_invalid(sheet, operator, shapes, reason):
    with pytest.raises(InvalidError, match=reason):
        sheet.add(operator, *(sheet.input("x", F32, shape) for shape in shapes))


def test_what_is_beyond_the_memory_limit_is_refused_unallocated(sheet, own_runner):
    with pytest.raises(NotRunnableError, match="over the limit of 8 GiB"):
        sheet.constant(F32, np.broadcast_to(np.float32(1), (1 << 20, 1 << 20)))
    vast = sheet.broadcast_to(sheet.drawn()[0], (1 << 20, 1 << 20))
    with pytest.raises(NotRunnableError, match="memory"):
        own_runner.resources.admit_run(legalise(expand(sheet.finish([vast]))))


def test_a_reducer_may_use_a_constant_from_outside_but_no_other_value(sheet, own_runner):
    (x, a), zero = sheet.drawn(3), sheet.splat(F32, 0)

    def scaling(factor):
        inner = sheet.region()
        pair = inner.input("p", F32), inner.input("q", F32)
        reducer = inner.finish([inner.elementwise(lambda p, q, f: p + q * f, *pair, factor)])
        return ops.Reduce((0,), reducer)

    sheet.gives(3 * a.sum(), scaling(sheet.constant(F32, np.array(3, np.float32))), x, zero)
    sheet.check(own_runner)
    with pytest.raises(NotRunnableError, match="uses a value from outside"):
        sheet.add(scaling(sheet.drawn()[0]), x, zero)


def test_what_cannot_be_expanded_is_named_with_its_line(sheet):
    inner = sheet.region()
    pair = inner.input("p", F32), inner.input("q", F32)
    summed = inner.add(ops.Reduce((0,), SUM), inner.broadcast_to(pair[1], (2,)), pair[0])
    sheet.begin(9, spelling="nested")
    total = sheet.add(ops.Reduce((0,), inner.finish([summed])), sheet.drawn(3)[0], sheet.drawn()[0])
    with pytest.raises(NotRunnableError, match=r"^line 9: nested: .* more than a formula"):
        expand(sheet.finish([total]))


def random_movement(sheet, x, a):
    """One of the operators that are written into their readers, or that read by data."""
    random, rank = sheet.random, a.ndim
    axis = int(random.integers(rank))

    def each(low, high):
        return tuple(random.integers(low, high, rank).tolist())

    match random.integers(7) if a.size < 400 else 0:
        case 0:
            starts, strides = each(0, a.shape), each(1, 3)
            a = a[tuple(map(slice, starts, a.shape, strides))]
            return sheet.add(ops.Slice(starts, a.shape, strides), x), a
        case 1:
            shape = tuple(random.permutation(a.shape).tolist())
            return sheet.add(ops.Reshape(shape), x), a.reshape(shape)
        case 2:
            return sheet.add(ops.Reverse((axis,)), x), np.flip(a, axis)
        case 3:
            return sheet.add(ops.Concatenate(axis), x, x), np.concatenate([a, a], axis)
        case 4:
            starts, sizes = each(-1, 4), each(1, np.add(a.shape, 1))
            operands = (sheet.given(start, np.int32) for start in starts)
            first = np.clip(starts, 0, np.subtract(a.shape, sizes))
            a = a[tuple(map(slice, first, first + sizes))]
            return sheet.add(ops.DynamicSlice(sizes), x, *operands), a
    low, high, gaps, filler = each(0, 3), each(0, 3), each(0, axis + 1), 7 * int(random.integers(2))
    spread = np.full(np.subtract(a.shape, 1) * np.add(gaps, 1) + 1, filler, a.dtype)
    spread[tuple(slice(None, None, gap + 1) for gap in gaps)] = a
    a = np.pad(spread, np.transpose([low, high]), constant_values=filler)
    return sheet.add(ops.Pad(low, high, gaps), x, sheet.splat(F32, filler)), a


@pytest.mark.parametrize("seed", range(3))
def test_movements_compose(sheet, own_runner, seed):
    sheet.random = np.random.default_rng(seed)
    for _ in range(6):
        x, a = sheet.drawn(3, 4)
        for _ in range(5):
            x, a = random_movement(sheet, x, a)
        sheet.expect(x, a)
        sheet.gives(a.sum(0), ops.Reduce((0,), SUM), x, sheet.splat(F32, 0))
    sheet.check(own_runner)
