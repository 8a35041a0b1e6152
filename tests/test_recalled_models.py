"""A deep model in a log whose weights are arguments: its stages cost what they changed."""

import numpy as np
import pytest

from kerneldbg.check import model
from kerneldbg.check.formulas import form_of
from kerneldbg.evaluate import evaluator
from kerneldbg.ir.nodes import Axis, Read, Reduce
from kerneldbg.ir.numbers import F32
from kerneldbg.ir.program import Compute, Input, Program, axes_of
from kerneldbg.session.session import Session

N = 128
SQUARE, BATCH = f"tensor<{N}x{N}xf32>", f"tensor<1x{N}x{N}xf32>"


def layers(batched=False, relu="arith.maximumf", start="linalg.fill"):
    """Three products with a ReLU after each, with or without a leading axis of one."""
    own, product = (BATCH, "batch_matmul") if batched else (SQUARE, "matmul")
    cast = (
        f"tensor.expand_shape {{}} [[0, 1], [2]] output_shape [1, {N}, {N}] : {SQUARE} into {BATCH}"
        if batched
        else f"tensor.cast {{}} : {SQUARE} to {SQUARE}"
    )
    lines = [
        "%zero = arith.constant 0.0 : f32",
        f"%zeros = arith.constant dense<0.0> : {own}",
        f"%empty = tensor.empty() : {own}",
        f"%start = linalg.fill ins(%zero : f32) outs(%empty : {own}) -> {own}"
        if start
        else f"%start = tensor.empty() : {own}",
        f"%x0 = {cast.format('%x')}",
    ]
    for n in range(3):
        lines += [
            f"%v{n} = {cast.format(f'%w{n}')}",
            f"%p{n} = linalg.{product} ins(%x{n}, %v{n} : {own}, {own}) "
            f"outs(%start : {own}) -> {own}",
            f"%x{n + 1} = {relu if n == 1 else 'arith.maximumf'} %p{n}, %zeros : {own}",
        ]
    back = f"tensor.collapse_shape %x3 [[0, 1], [2]] : {BATCH} into {SQUARE}"
    lines += [f"%y = {back if batched else cast.format('%x3')}", f"return %y : {SQUARE}"]
    arguments = ", ".join(f"%{name}: {SQUARE}" for name in ("x", "w0", "w1", "w2"))
    return "\n  ".join([f"func.func @main({arguments}) -> {SQUARE} {{", *lines]) + "\n}"


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setattr(model, "EVALUATED_TERMS", 10_000)

    def check(*dumps):
        header = "// -----// IR Dump After Pass{} (p) //----- //\n{}\n\n"
        (path := tmp_path / "passes.log").write_text("".join(map(header.format, "ABC", dumps)))
        with Session() as session:
            [trace] = session.open([str(path)])
            return [session.check(trace, each).status for each in trace.stages]

    return check


def test_another_shape_of_the_same_products_computes_none_again(check, monkeypatch):
    products, contracted = [], evaluator.contracted
    monkeypatch.setattr(evaluator, "contracted", lambda *a: products.append(1) or contracted(*a))
    renamed = layers().replace("%x0 =", "%unused = arith.constant 1 : i32\n  %x0 =")
    assert check(layers(), renamed) == ["reference", "match"]
    alone = len(products)
    assert check(layers(), renamed, layers(batched=True)) == ["reference", "match", "match"]
    assert len(products) == 2 * alone > 0


@pytest.mark.parametrize("fault", [{"relu": "arith.minimumf"}, {"start": ""}], ids=str)
def test_a_fault_shows_after_a_stage_that_matched(check, monkeypatch, fault):
    monkeypatch.setattr("kerneldbg.formats.logs.lineage.SLOW_SECONDS", 0)
    found = check(layers(), layers(batched=True), layers(batched=True, **fault))
    assert found == ["reference", "match", "differs"]


def form(shape, axes, element):
    tensor = Compute("y", F32, axes_of(axes), element(*(each.var for each in axes_of(axes))))
    return form_of(Program((Input("x", F32, axes_of(shape)), tensor), ("y",)), tensor)


def test_a_form_follows_the_elements_that_are_read():
    def x(*at, padding=()):
        return Read(F32, "x", at, padding)

    plain = form((4, 6), (4, 4), x)
    assert form((1, 4, 6), (1, 4, 4), x) == plain
    assert form((24,), (4, 4), lambda i, j: x(6 * i + j)) == plain
    assert form((6, 4), (4, 4), x) != plain
    assert form((4, 6), (4, 4), lambda i, j: x(j, i)) != plain
    # Padding is zero, and not the start of the next row.
    padded = form((4, 6), (3, 4), lambda i, j: x(i, j + 3, padding=(0, 1)))
    assert padded != form((24,), (3, 4), lambda i, j: x(6 * i + j + 3))


@pytest.mark.parametrize("kind", ["sum", "max"])
def test_views_of_a_whole_tensor_give_what_gathers_do(kind):
    rows, columns, window = Axis("i", 1, 41), Axis("j", -2, 58), Axis("k", -1, 2)
    at = 2 * rows.var + window.var - 3, columns.var * -1 + 56 - window.var
    tensor = Compute(
        "y", F32, (rows, columns), Reduce(F32, kind, (window,), Read(F32, "x", at, (9, 9)))
    )
    program = Program((Input("x", F32, axes_of((76, 57))), tensor), ("y",))
    inputs = {"x": np.random.default_rng(0).standard_normal((2, 76, 57)).astype(np.float32)}
    gathering = evaluator.Evaluator(program, inputs)
    gathering.eager = False
    whole = evaluator.Evaluator(program, inputs).whole("y", 2)
    np.testing.assert_array_equal(whole, gathering.whole("y", 2))
