"""From the fields of one line to a case."""

import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from kerneldbg import limits
from kerneldbg.errors import InputError
from kerneldbg.formats.manifest import inputs
from kerneldbg.ir.admission import admit_axes
from kerneldbg.ir.numbers import BOOL, FORMATS, INDEX, Format
from kerneldbg.ir.ordering import SORTS, Sort, View
from kerneldbg.ir.program import Input, Program, axes_of
from kerneldbg.trace.case import Case

Fields = dict[str, Any]
OUTPUTS = dict(zip(SORTS, ("values", "indices", "partitioned", "partition_indices"), strict=True))
# At eight bytes each, one array of a case may take an eighth of the memory limit.
MOST_ELEMENTS = limits.MEMORY_BYTES // 64
_NUMPY_STEMS = {"bf": "bfloat", "f": "float", "i": "int", "u": "uint"}


def _numpy_name(element: Format) -> str:
    stem, bits, variant = re.split(r"(\d+)", element.name, maxsplit=1)
    name = _NUMPY_STEMS[stem] + bits
    return f"{name}_{variant.lower()}" if variant else name


DTYPES = {_numpy_name(each): each for each in FORMATS.values() if each not in (BOOL, INDEX)}


def case_of(fields: Fields, folder: Path) -> Case:
    """`folder` is where the name of an input file starts from."""
    dtype = text(fields, "dtype")
    if not (element := DTYPES.get(dtype) or FORMATS.get(dtype)) or element in (BOOL, INDEX):
        raise InputError(f"unknown dtype {dtype!r}; there are {', '.join(DTYPES)}")
    array = None
    if "input" in fields:
        array = inputs.from_file(folder / text(fields, "input"), element)
        fields = {"shape": list(array.shape), **fields}
    kind, window = _window(fields, None if array is None else array.size)

    base = Input("base", element, axes_of([window.size]))
    admit_axes(base.axes)
    view = View.of("X", base, window.shape, window.strides, window.offset)
    if max(base.size, view.size) > MOST_ELEMENTS:
        raise InputError(f"over the limit of {MOST_ELEMENTS:,} elements for a case")
    axis = None if fields.get("axis", -1) is None else _integer(fields, "axis", -1)
    kth = _integer(fields, "kth", 0)
    sorts = [Sort.of(name, view, each, axis, kth) for each, name in OUTPUTS.items()]
    if "output_shape" in fields and _integers(fields, "output_shape") != sorts[0].shape:
        raise InputError(
            f"output_shape is {fields['output_shape']}, but the sort gives {list(sorts[0].shape)}"
        )
    along = "flattened" if axis is None else f"along axis {axis}"
    return Case(
        dtype,
        None if fields.get("profile") is None else _integer(fields, "profile", 0),
        f"{dtype}{list(view.shape)}, {kind}, sorted {along}",
        Program((base, view, *sorts), tuple(OUTPUTS.values())).numbered(),
        partial(inputs.recipe, element, base.size) if array is None else array.ravel,
        assumed=array is None,
    )


def _window(fields: Fields, size: int | None) -> tuple[str, inputs.Window]:
    """`size` is that of the case's own input, if it has one."""
    shape, kind = _integers(fields, "shape"), text({"kind": "plain", **fields}, "kind")
    if not shape or min(shape) < 0:
        raise _expected(fields, "shape", "one length or more, none of them negative")
    if kind not in inputs.KINDS:
        raise InputError(f"unknown kind {kind!r}; there are {', '.join(inputs.KINDS)}")
    if "strides" in fields or "offset" in fields:
        strides = _integers({"strides": list(inputs.plain(shape).strides), **fields}, "strides")
        window = inputs.explicit(shape, strides, _integer(fields, "offset", 0))
        kind = f"strides {list(strides)} from {window.offset}"
        return kind, window if size is None else replace(window, size=size)
    window = inputs.KINDS[kind](shape)
    if size not in (None, window.size):
        raise InputError(
            f"the input has {size:,} elements, but a {kind} {list(shape)} needs {window.size:,}"
        )
    return kind, window


def digests(fields: Fields) -> tuple[str, ...]:
    match fields.get("sha256"):
        case [str(), str(), str(), str()] as found if all(
            re.fullmatch("[0-9a-fA-F]{64}", each) for each in found
        ):
            return tuple(each.lower() for each in found)
    raise _expected(fields, "sha256", "a list of four digests, each of 64 hex digits")


def text(fields: Fields, key: str) -> str:
    if not isinstance(value := fields.get(key), str) or not value:
        raise _expected(fields, key, "a name")
    return value


def _integer(fields: Fields, key: str, default: int) -> int:
    if type(value := fields.get(key, default)) is not int or abs(value) > limits.ELEMENTS:
        raise _expected(fields, key, "an integer within 48 bits")
    return value


def _integers(fields: Fields, key: str) -> tuple[int, ...]:
    if not isinstance(values := fields.get(key), list) or len(values) > limits.RANK:
        raise _expected(fields, key, f"a list of up to {limits.RANK} integers")
    return tuple(_integer({key: each}, key, 0) for each in values)


def _expected(fields: Fields, key: str, form: str) -> InputError:
    found = f"not {json.dumps(fields[key]):.60}" if key in fields else "but it is missing"
    return InputError(f"{key}: expected {form}, {found}")
