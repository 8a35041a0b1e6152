"""Constants, calls and reads that depend on data, against NumPy written by hand."""

import threading

import numpy as np
import pytest

from kerneldbg.check.inputs.steering import Steering, steering
from kerneldbg.errors import CancelledError, InputError, InvalidError, TooSlowError
from kerneldbg.evaluate.arithmetic import Arithmetic
from kerneldbg.evaluate.arrays import decode, encode, unwritten
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.formats.kd import writer
from kerneldbg.ir.bounds import check_bounds
from kerneldbg.ir.callees import Case, Compiled, While
from kerneldbg.ir.nodes import Axis, Const, Reduce, cast, op
from kerneldbg.ir.numbers import BF16, BOOL, F32, I32, INDEX
from kerneldbg.ir.program import Call, Compute, Constant, Input, Program, axes_of
from kerneldbg.ir.verify import verify_program
from kerneldbg.lower.pipeline import Pipeline, legalise
from kerneldbg.native import tasks
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray, shared_constant
from kerneldbg.trace.stage import Stage

RANDOM = np.random.default_rng(0)
TABLE = RANDOM.integers(-3, 4, (40, 32)).astype(np.float32)


@pytest.fixture(scope="module")
def own_runner():
    runner = Runner()
    yield runner
    runner.close()


def given(name, element, *shape):
    return Input(name, element, axes_of(shape))


def formula(name, shape, body):
    axes = axes_of(shape)
    value = body(*(axis.var for axis in axes))
    return Compute(name, value.type, axes, value)


def clamped(read, extent):
    return op("min", op("max", cast(read, INDEX), 0), extent - 1)


def assert_gives(program, inputs, expected, runner):
    """The first axis of each array counts calls."""
    verify_program(program)
    check_bounds(program)
    calls = len(expected[0])
    for name, right in zip(program.outputs, expected, strict=True):
        np.testing.assert_array_equal(Evaluator(program, inputs).whole(name, calls), right)
    arrays = {e.name: SharedArray.holding(e.type, inputs[e.name]) for e in program.inputs}
    for module, tuned in ((legalise(program), False), (Pipeline().compile(program), True)):
        outputs = unwritten(module.outputs, calls)
        runner.run(module, arrays | outputs, optimised=tuned)
        for shared, right in zip(outputs.values(), expected, strict=True):
            np.testing.assert_array_equal(shared.array, right)


def summing_loop(step=1):
    """While i < n, a and b become b + table[i] and a."""
    i, a, b, n = given("i", I32), given("a", F32, 32), given("b", F32, 32), given("n", I32)
    table = Constant("table", F32, axes_of(TABLE.shape), TABLE)
    test = formula("test", (), lambda: op("lt", i[()], n[()]))
    following = formula("following", (), lambda: i[()] + step)
    total = formula("total", (32,), lambda j: b[j,] + table[clamped(i[()], 40), j])
    body = Program((i, a, b, n, table, following, total), ("following", "total", "a"))
    loop = While(Program((i, a, b, n, test), ("test",)), body)
    zero = formula("zero", (), lambda: Const(I32, 0))
    results = [Call(f"r{k}", F32, a.axes, loop, ("zero", "a", "b", "n"), k) for k in (1, 2)]
    doubled = formula("doubled", (32,), lambda j: results[1][j,] * 2)
    return Program((a, b, n, zero, *results, doubled), ("r1", "doubled"))


def loop_inputs(*trips):
    a, b = RANDOM.integers(-9, 9, (2, len(trips), 32)).astype(np.float32)
    return {"a": a, "b": b, "n": np.array(trips, np.int32)}


def test_each_call_of_a_loop_takes_its_own_number_of_trips(own_runner):
    inputs = loop_inputs(3, 0, 50, 1)
    a, b = inputs["a"].copy(), inputs["b"].copy()
    for call, trips in enumerate(inputs["n"]):
        for i in range(trips):
            a[call], b[call] = b[call] + TABLE[min(i, 39)], a[call].copy()
    assert_gives(summing_loop(), inputs, [a, 2 * b], own_runner)


def test_a_partial_run_goes_through_a_loop(own_runner):
    program, inputs = summing_loop(), loop_inputs(5)
    module = legalise(program)
    arrays = {e.name: SharedArray.holding(e.type, inputs[e.name]) for e in program.inputs}
    outputs = unwritten(module.outputs)
    own_runner.run(
        module, arrays | outputs, tasks.needed(module, {"doubled": np.array([[[7, 7]]])})
    )
    assert outputs["doubled"].array[0, 7] == Evaluator(program, inputs).whole("doubled")[0, 7]


def test_an_endless_loop_stops():
    program, inputs, cancel = summing_loop(step=0), loop_inputs(1), threading.Event()
    with pytest.raises(TooSlowError):
        Evaluator(program, inputs, timeout=0.05).whole("r1")
    cancel.set()
    with pytest.raises(CancelledError):
        Evaluator(program, inputs, cancel=cancel).whole("r1")


def test_a_case_out_of_range_takes_its_last_branch_and_may_hold_a_loop(own_runner):
    looping, k = summing_loop(), given("k", I32)
    a, b, n = looping.inputs
    case = Case((Program((a, b, n), ("b", "a")), Program((a, b, n), ("a", "a")), looping))
    program = Program((a, b, n, k, Call("y", F32, a.axes, case, ("k", "a", "b", "n"), 0)), ("y",))
    inputs = loop_inputs(1, 1, 1, 1, 1) | {"k": np.array([0, 1, 2, -1, 9], np.int32)}
    expected = inputs["b"] + TABLE[0]
    expected[:2] = inputs["b"][0], inputs["a"][1]
    assert_gives(program, inputs, [expected], own_runner)
    assert steering(program) == {"k": Steering(-1, 3), "n": Steering(1, 16, counts=True)}


def test_compiled_code_may_be_called_twice(own_runner):
    x = given("x", F32, 4)
    row = Constant("row", F32, x.axes, TABLE[0, :4])
    y = formula("y", (4,), lambda i: op("abs", x[i,]) * row[i,])
    code = Compiled(legalise(Program((x, row, y), ("y",))))
    calls = [Call(name, F32, x.axes, code, (argument,), 0) for name, argument in ("yx", "zy")]
    program = Program((x, *calls, formula("w", (4,), lambda i: op("abs", calls[1][i,]))), ("w",))
    values = np.arange(8, dtype=np.float32).reshape(2, 4)
    assert_gives(program, {"x": values}, [values * row.array**2], own_runner)


@pytest.mark.parametrize("gathered", ["rows", "terms", "columns"])
def test_a_product_of_a_gather_is_tuned_correctly(gathered, own_runner):
    ids, x, k = given("ids", I32, 32), given("x", F32, 32, 32), Axis("k", 0, 32)
    table = Constant("table", F32, axes_of(TABLE.shape), TABLE)

    def term(i, j):
        if gathered == "rows":
            return table[clamped(ids[i,], 40), k.var] * x[k.var, j]
        if gathered == "terms":
            return x[i, k.var] * table[clamped(ids[k.var,], 40), j]
        return x[i, k.var] * table[clamped(ids[j,], 40), k.var]

    y = formula("y", (32, 32), lambda i, j: Reduce(F32, "sum", (k,), term(i, j)))
    at = RANDOM.integers(-5, 50, (1, 32)).astype(np.int32)
    at[0, :2] = -(2**31), 2**31 - 1
    rows, xs = TABLE[at[0].clip(0, 39)], RANDOM.integers(-3, 4, (1, 32, 32)).astype(np.float32)
    expected = {"rows": rows @ xs, "terms": xs @ rows, "columns": xs @ rows.T}[gathered]
    program = Program((ids, x, table, y), ("y",))
    assert_gives(program, {"ids": at, "x": xs}, [expected], own_runner)
    assert steering(program) == {"ids": Steering(0, 39)}


def test_an_index_from_data_must_be_clamped():
    ids, x = given("ids", I32, 4), given("x", F32, 8)
    y = formula("y", (4,), lambda i: x[cast(ids[i,], INDEX),])
    with pytest.raises(InvalidError, match=r"not clamped to 0\.\.7"):
        check_bounds(Program((ids, x, y), ("y",)))
    with pytest.raises(InputError, match="data picks what it reads of x"):
        writer.write([Stage.of("gather", Program((ids, x, y), ("y",)))])


def test_a_constant_may_be_an_output_and_is_shared_between_modules(own_runner):
    flags = Constant("flags", BOOL, axes_of([3]), np.array([True, False, True]))
    program = Program((flags,), ("flags",))
    assert_gives(program, {}, [flags.array[np.newaxis]], own_runner)
    modules = legalise(program), Pipeline().compile(program.numbered())
    first, second = (shared_constant(each.buffers[-1].constant) for each in modules)
    assert first is second


@pytest.mark.parametrize("element", [F32, BF16])
def test_a_contraction_keeps_the_roundings_of_its_accumulator(element):
    a, b, k = given("a", element, 24, 70), given("b", element, 70, 40), Axis("k", 0, 70)
    c = formula("c", (24, 40), lambda i, j: Reduce(element, "sum", (k,), a[i, k.var] * b[k.var, j]))
    program = Program((a, b, c), ("c",))
    inputs = {e.name: encode(RANDOM.standard_normal((2, *e.shape)), element) for e in (a, b)}
    left, right = (decode(each, element) for each in inputs.values())
    total = np.zeros((2, 24, 40), np.float32)
    for n in range(70):
        term = decode(encode(left[:, :, n, None] * right[:, None, n], element), element)
        total = decode(encode(total + term, element), element)
    np.testing.assert_array_equal(Evaluator(program, inputs).whole("c", 2), total)
    loose = Evaluator(program, inputs, Arithmetic(in_order=False)).whole("c", 2)
    np.testing.assert_allclose(loose, total, atol=1e-4 if element == F32 else 0)


def test_a_loop_is_printed_once_with_origins_and_is_not_written_as_kd():
    stage = Stage.of("loop", summing_loop())
    assert stage.listing.text.count("def body(") == stage.tree.text.count("body(") == 1
    (inner,) = (line for line in stage.listing.lines if "total[" in line.text)
    llvm = Stage.of("llvm", Pipeline().compile(stage.program)).listing
    assert any(line.origins & inner.origins for line in llvm.lines if "fadd" in line.text)
    with pytest.raises(InputError, match="r1 is a call"):
        writer.write([stage])
