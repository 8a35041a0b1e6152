"""The ways in which sorts usually go wrong, each as the outputs that it would give."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kerneldbg.check.digests import Sorted, addresses, arranged, stable_sort
from kerneldbg.evaluate.arrays import decode, encode, same
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.ir.ordering import Sort, View
from kerneldbg.native.shared import Array, SharedArray
from kerneldbg.trace.case import Case

ENCODINGS = ("<f8", "<f2", "<i8", "<i4", "<u8", "<u4", "<i2", ">f4", ">f8", ">i8", ">i4")


@dataclass(frozen=True)
class SortFault:
    """`outputs` is None where they are right, and only their bytes differ."""

    description: str
    digests: tuple[str, ...]
    outputs: Sorted | None = None


def likely_faults(case: Case, right: Sorted) -> Iterator[SortFault]:
    memory, axis = decode(case.base, case.view.type), case.sorts[0].axis
    for description, outputs in _misread_sorts(case.view, memory, axis):
        yield SortFault(description, outputs.digests(), outputs)
    for description, outputs in _misorderings(memory[addresses(case.view)], axis):
        outputs = Sorted(*(each.reshape(right.values.shape) for each in outputs))
        yield SortFault(description, outputs.digests(), outputs)
    own = hashlib.sha256(encode(right.values, case.view.type).tobytes()).hexdigest()
    yield SortFault(f"another encoding, {case.dtype} and not float32", (own, "") * 2)
    for encoding in ENCODINGS:
        order = "big-endian " if encoding.startswith(">") else ""
        name = order + np.dtype(encoding).name
        yield SortFault(f"another encoding, {name} and not float32", right.digests(encoding))


def sort_findings(reference: Evaluator, name: str, actual: SharedArray, call: int) -> list[str]:
    """What likely fault, if any, gives `actual` for an output that is a sort."""
    program, tensor = reference.program, reference.program[name]
    if not isinstance(tensor, Sort) or tensor.keys:
        return []

    def values(of: str) -> Array:
        whole = program[of]
        return reference.at(of, call * whole.size + np.arange(whole.size)).reshape(whole.shape)

    candidates = _misorderings(values(tensor.source), tensor.axis)
    if isinstance(view := program[tensor.source], View):
        misread = _misread_sorts(view, values(view.source).ravel(), tensor.axis)
        candidates = itertools.chain(misread, candidates)
    seen = decode(actual.array[call], actual.type).ravel()
    for description, outputs in candidates:
        if same(outputs[tensor.gives_indexes].ravel(), seen).all():
            return [f"a sort with {description} reproduces {name}."]
    if tensor.gives_indexes and _is_unstable(
        values(tensor.source), values(name), seen, tensor.axis
    ):
        return [f"{name} sorts the values, but with unstable ties."]
    return [f"no likely fault of a sort reproduces {name}."]


def _is_unstable(source: Array, right: Array, seen: Array, axis: int | None) -> bool:
    along = axis or 0
    rows, seen = source.reshape(right.shape), seen.reshape(right.shape)
    if not np.array_equal(np.sort(seen, along), np.sort(right, along)):
        return False
    values = (np.take_along_axis(rows, each.astype(np.int64), along) for each in (seen, right))
    return bool(same(*values).all())


def _misread_sorts(view: View, memory: Array, axis: int | None) -> Iterator[tuple[str, Sorted]]:
    for description, places in _misreadings(view, axis):
        if places.size and places.min() >= 0 and places.max() < memory.size:
            yield description, stable_sort(memory[places], axis)


def _misreadings(view: View, axis: int | None) -> Iterator[tuple[str, Array]]:
    """Where a faulty kernel would look for each element."""
    places = addresses(view)
    dense = np.arange(view.size).reshape(view.shape)
    if axis is None:
        yield "the view flattened in memory order", np.sort(places, axis=None)
    elif view.size and len(view.shape) > 1:
        rows = np.moveaxis(places, axis, -1)
        starts, within = rows[..., :1], view.strides[axis] * np.arange(view.shape[axis])
        step = min(abs(stride) for n, stride in enumerate(view.strides) if n != axis)
        for description, firsts in (
            ("the rows in memory order", np.sort(starts, axis=None)),
            (
                f"the rows in memory order, as if evenly spaced {step} apart",
                view.offset + step * np.arange(starts.size),
            ),
        ):
            yield description, np.moveaxis(firsts.reshape(starts.shape) + within, -1, axis)
    yield "the strides ignored", view.offset + dense
    yield "the offset ignored", places - view.offset
    yield "the strides and the offset ignored", dense


def _misorderings(array: Array, axis: int | None) -> Iterator[tuple[str, Sorted]]:
    rows, along = (array.ravel(), 0) if axis is None else (array, axis)
    # Sorting a row from its far end puts the last of equal elements first.
    backwards = rows.shape[along] - 1 - np.flip(rows, along).argsort(along, kind="stable")
    for description, order in (
        ("unstable ties, the last of equal elements first", backwards),
        ("unstable ties, as NumPy's default sort leaves them", rows.argsort(along)),
        ("unstable ties, as a heapsort leaves them", rows.argsort(along, kind="heapsort")),
        ("descending order", np.flip(backwards, along)),
        ("descending order, ties reversed", np.flip(rows.argsort(along, kind="stable"), along)),
        ("the input left unsorted", np.indices(rows.shape)[along]),
    ):
        yield description, arranged(rows, order, along)
    for other in (*range(array.ndim), None):
        if other != axis:
            name = "flattened" if other is None else f"sorted along axis {other}"
            yield f"the wrong axis, {name}", stable_sort(array, other)
