"""Reading EinNet's `.expr`. Stages are nested dicts here, which `dump` numbers as EinNet does."""

import copy
import json

import numpy as np
import pytest

from kerneldbg.errors import InputError
from kerneldbg.formats.load import load
from kerneldbg.formats.source import ReadOptions

ADD, MUL, DIV, MOD, SUB = range(1, 6)
REFERENCES = ("lhs", "rhs", "summand", "object", "source", "expr")


def value(item):
    if isinstance(item, dict):
        return item
    return {"type": 5, "name": item} if isinstance(item, str) else {"type": 0, "val": item}


def binary(kind, left, right):
    return {"type": 1, "opType": kind, "lhs": value(left), "rhs": value(right)}


def linear(constant=0, **strides):
    total = value(constant)
    for name, stride in strides.items():
        total = binary(ADD, binary(MUL, stride, name), total)
    return total


def tensor(name, *shape, paddings=None, source="-1"):
    paddings = paddings or [0] * len(shape)
    return {"type": 4, "name": name, "shape": shape, "paddings": paddings, "source": source}


def at(operand, *indexes):
    return {"type": 3, "object": operand, "indexes": list(map(value, indexes))}


def stage(summand, sums=None, paddings=(), **loops):
    def ranges(axes):
        return {name: [0, end] if isinstance(end, int) else end for name, end in axes.items()}

    node = {"type": 2, "summand": summand, "loopVarRanges": ranges(loops), "paddings": paddings}
    return node | ({"sumVarRanges": ranges(sums)} if sums else {})


def routine(kind, inputs, expr="-1", args=()):
    return {"type": kind, "inputs": inputs, "expr": expr, "args": args}


def dlt(name, source, paddings=None):
    made = routine(105, [source], tensor("__DLT"))
    return tensor(name, *source["shape"], paddings=paddings, source=made)


def dump(root):
    document = {"Version": 1}

    def number(node):
        if not isinstance(node, dict):
            return node
        key = str(len(document) - 1)
        document[key] = flat = dict(node)
        flat |= {name: number(node[name]) for name in REFERENCES if name in node}
        flat |= {n: list(map(number, node[n])) for n in ("indexes", "inputs") if n in node}
        return key

    number(root)
    return json.loads(json.dumps(document))


@pytest.fixture
def write(tmp_path):
    def derivation(*roots, numbers=None, prefix="d"):
        for number, root in zip(numbers or range(len(roots)), roots, strict=True):
            (tmp_path / f"{prefix}_{number}.expr").write_text(json.dumps(dump(root)))
        return tmp_path

    return derivation


@pytest.fixture
def computes(write, cli, tmp_path):
    def run(root, **inputs):
        arguments = ["run", write(root) / "d_0.expr", "--output", tmp_path / "out.npy"]
        for name, array in inputs.items():
            np.save(tmp_path / f"{name}.npy", array)
            arguments += ["--input", f"{name}={tmp_path / name}.npy"]
        result = cli(*arguments)
        assert result.exit_code == 0, result.stderr
        return np.load(tmp_path / "out.npy")

    return run


def opened(path, **layouts):
    (trace,) = load(str(path), ReadOptions(layouts))
    return trace


def data(*shape):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


def formula(root, write):
    return opened(write(root)).stages[0].listing.text


def test_every_operation_and_a_padded_stage_that_starts_above_zero(computes):
    a = data(6)
    inner = stage(binary(DIV, at(tensor("A", 6), "j"), 2), paddings=[2], j=[2, 5])
    swapped = binary(ADD, binary(DIV, "i", 2), binary(MUL, 3, binary(MOD, "i", 2)))
    root = stage(binary(SUB, at(inner, "i"), at(tensor("A", 6), swapped)), i=6)
    expected = np.pad(a[2:5] / 2, (2, 1)) - a[[0, 3, 1, 4, 2, 5]]
    np.testing.assert_array_equal(computes(root, A=a), expected)


@pytest.mark.parametrize("base", [0, 1000])
@pytest.mark.parametrize(("number", "name"), list(enumerate(["relu", "tanh", "prelu"])))
def test_func(write, base, number, name):
    root = stage({"type": 6, "funcType": base + number, "object": at(tensor("A", 4), "i")}, i=4)
    assert f"out[i:4] = {name}(A[i])" in formula(root, write)


@pytest.mark.parametrize(
    "expr", ["-1", stage(value(0), transA=100, transB=101, swapAB=100)], ids=["none", "dummy"]
)
def test_a_matmul_without_a_formula_goes_by_its_args(computes, expr):
    a, b = data(5, 3), data(4, 5)
    made = routine(101, [tensor("A", 5, 3), tensor("B", 4, 5)], expr, [1, 3, 4, 5, True, True])
    np.testing.assert_array_equal(computes(tensor("C", 3, 4, source=made), A=a, B=b), a.T @ b.T)


def test_conv_by_its_args(computes):
    x, w = data(1, 2, 7, 6), data(3, 2, 3, 3)
    made = routine(102, [tensor("X", *x.shape), tensor("W", *w.shape)], args=[1, 2, 2, 1, 1, 2])
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (2, 2)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 5), (2, 3))[:, :, ::2, ..., ::2]
    actual = computes(tensor("Y", 1, 3, 4, 6, source=made), X=x, W=w)
    np.testing.assert_array_equal(actual, np.einsum("nchwrs,fcrs->nfhw", windows, w))


def test_g2bmm_and_gbmm_by_their_args(computes):
    a, b = data(2, 9, 3), data(2, 9, 3)[::-1].copy()
    operands = [tensor("A", 2, 9, 3), tensor("B", 2, 9, 3)]
    band = tensor("S", 2, 9, 5, source=routine(103, operands, args=[2, 9, 2, 3, 1]))
    root = tensor("C", 2, 9, 3, source=routine(104, [band, operands[1]], args=[2, 9, 2, 3, 1]))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(b, [(0, 0), (2, 2), (0, 0)]), 5, 1)
    expected = np.einsum("bik,bikw,bijw->bij", a, windows, windows)
    np.testing.assert_array_equal(computes(root, A=a, B=b), expected)


@pytest.mark.parametrize(("offset", "disagrees"), [(-2, False), (0, True)])
def test_args_that_disagree_with_the_expr_are_reported(write, offset, disagrees):
    a, b = tensor("A", 1, 9, 3), tensor("B", 1, 9, 3, paddings=[0, 4, 0])
    term = binary(MUL, at(b, "n", linear(offset, i=1, w=1), "l"), at(a, "n", "i", "l"))
    made = routine(103, [a, b], stage(term, {"l": 3}, n=1, i=9, w=5), [1, 9, 2, 3, 1])
    findings = opened(write(tensor("C", 1, 9, 5, source=made))).findings
    assert any("args and the expr of C disagree" in each for each in findings) == disagrees


def test_a_tensor_that_is_written_twice_is_one_tensor(write):
    a = tensor("A", 4)
    twice = tensor("T", 4, source=routine(105, [a], stage(binary(MUL, at(a, "i"), 2), i=4)))
    trace = opened(write(stage(binary(MUL, at(twice, "i"), at(twice, "i")), i=4)))
    assert trace.stages[0].program.names == ["A", "T", "out"]


def regrouping(axis, factor, shift=0):
    """A read of A, and the same read after Rule 7, which has dropped `shift`."""
    shape = [30, 30, 30]
    block = shape[axis] // factor
    loops = {"x": 30, "y": 30, "q": block, "r": factor}

    def read(operand, index):
        indexes = ["x", "y"]
        indexes.insert(axis, index)
        return stage(at(operand, *indexes), **loops)

    a = tensor("A", *shape, paddings=[abs(shift)] * 3)
    return read(a, linear(shift, q=factor, r=1)), read(dlt("T", a), linear(q=1, r=block))


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("factor", [2, 3, 5, 15])
def test_a_layout_is_inferred_from_the_stage_before(write, axis, factor):
    before, after = regrouping(axis, factor)
    trace = opened(write(before, after, after))
    layouts = [each.program["T"] for each in trace.stages[1:]]
    assert [(each.axis, each.factor) for each in layouts] == [(axis, factor)] * 2
    assert not trace.guesses


@pytest.mark.parametrize(("shift", "status"), [(0, 0), (-6, 1)])
def test_a_dropped_constant_is_not_fitted_away(write, cli, shift, status):
    result = cli("check", write(*regrouping(2, 3, shift)))
    assert result.exit_code == status
    assert "axis 2, factor 3, inferred" in result.stdout


def test_a_lone_layout_is_a_guess_until_it_is_stated(write, cli):
    path = write(regrouping(1, 5)[1], numbers=[4]) / "d_4.expr"
    (guess,) = opened(path).guesses
    assert "axis 1, factor 5, guessed" in guess
    assert "step 4 of a derivation whose earlier steps are absent" in opened(path).findings[0]
    assert not opened(path, T=(0, 2)).guesses
    assert "layout(A, axis=0, factor=2)" in cli("show", path, "--layout", "T=0:2").stdout
    assert "assume(" in cli("show", path, "--format", "kd").stdout
    assert "guessed" in cli("show", path, "--format", "expr").stderr
    for wrong in ("T=0:7", "T=3:2", "T=1:0", "U=0:2", "T=1"):
        result = cli("show", path, "--layout", wrong)
        assert result.exit_code == 2
        assert "--layout" in result.stderr


COPY = stage(at(tensor("A", 4), binary(ADD, "i", 0)), i=4)


def test_a_file_brings_its_siblings_in_numeric_order_and_gaps_are_noted(write):
    folder = write(COPY, COPY, COPY, numbers=[0, 2, 10])
    write(COPY, prefix="other")
    trace = opened(folder / "d_2.expr")
    assert [each.name for each in trace.stages] == ["step0", "step2", "step10"]
    assert trace.selected is trace.stages[1]
    assert [each.partition(" absent")[0] for each in trace.findings] == [
        "Step 1 is",
        "Steps 3 to 9 are",
    ]
    assert [each.name for each in load(str(folder), ReadOptions())] == ["d", "other"]


def test_a_negative_dividend_is_reported(write):
    root = stage(at(tensor("A", 4), binary(MOD, binary(SUB, "i", 1), 4)), i=4)
    assert "can be negative" in opened(write(root)).findings[0]


def changed(key, **fields):
    document = dump(COPY)
    document[key] |= fields
    return json.dumps(document, indent=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        (changed("0")[:60], "line 6: the file is cut short"),
        ("[1]", "line 1: expected a JSON object"),
        ('{"Version": 2}', "Version is 2"),
        ('{"Version": 1}', "node 0, the root, is missing"),
        (changed("3", lhs="3"), "node 3: it contains itself"),
        (changed("1", object="0"), "node 0: it contains itself, in the cycle 0 -> 1 -> 0"),
        (changed("3", lhs="99"), "node 3: it refers to node 99, which is missing"),
        (changed("3", opType=9), "node 3: unknown opType 9"),
        (changed("3", opType=DIV), "node 3: it divides an index by 0"),
        (changed("2", shape="4"), "node 2: 'shape' should be a list"),
        (changed("2", shape=[4, 4]), "node 1: A has 2 axes, but gets 1"),
        (changed("2", paddings=[-1]), "node 2: 'paddings' should be"),
        (changed("4", name="j"), "node 4: variable 'j'"),
        (changed("0", loopVarRanges={"i": [4, 0]}), "node 0: the range of i runs backwards"),
    ],
    ids=lambda each: each[:24],
)
def test_a_broken_file_gets_one_message(cli, tmp_path, text, message):
    (path := tmp_path / "broken.expr").write_text(text)
    result = cli("check", path)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert f"{path}: {message}" in result.stderr


def test_no_mistyped_field_escapes_as_another_exception(tmp_path):
    a = tensor("A", 4, 4)
    term = binary(MUL, at(a, "i", "k"), at(dlt("T", a), "k", "j"))
    made = routine(101, [a, a], stage(term, {"k": 4}, i=4, j=4), [1, 4, 4, 4, False, False])
    original, path, refused = dump(tensor("C", 4, 4, source=made)), tmp_path / "m.expr", 0
    fields = [(key, name) for key in list(original)[1:] for name in original[key]]
    for key, name in fields:
        for wrong in (None, -1, 2, 102, 104, "0", "2", "-1", [], [0], ["2"], {}, {"i": 1}):
            document = copy.deepcopy(original)
            document[key][name] = wrong
            path.write_text(json.dumps(document))
            try:
                assert opened(path).stages[0].listing.text
            except InputError:
                refused += 1
    assert refused > len(fields)
