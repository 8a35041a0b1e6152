"""Each operation as a function of Python numbers, ten times quicker than NumPy on one value.

A narrow float is held as its code, as it is in compiled code.
"""

import functools
import math
import operator
import struct
from collections.abc import Callable
from ctypes import c_float
from typing import Any

import numpy as np

from kerneldbg.evaluate.arithmetic import Arithmetic, fma
from kerneldbg.evaluate.arrays import decode, encode
from kerneldbg.ir.nodes import COMPARISONS, Op
from kerneldbg.ir.numbers import BOOL, F32, F64, INDEX, Format
from kerneldbg.native.shared import storage_dtype

Function = Callable[..., Any]
_ARITHMETIC = {name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")}
_CLOSED: dict[str, Function] = {
    "and": operator.and_, "or": operator.or_, "xor": operator.xor, "min": min, "max": max,
}  # fmt: skip


def function(node: Op) -> Function:
    name, result, source = node.name, node.type, node.args[-1].type
    if name == "select":
        return lambda condition, chosen, otherwise: chosen if condition else otherwise
    if name == "bitcast":
        return _bitcast(source, result)
    if source.is_narrow or result.is_narrow:
        return functools.lru_cache(1 << 16)(_general(node)) if source.is_narrow else _general(node)
    if name in COMPARISONS:
        return getattr(operator, name)  # type: ignore[no-any-return]
    return (_on_floats(node) if source.is_float else _on_integers(node)) or _general(node)


def _on_floats(node: Op) -> Function | None:
    if node.name == "fma":
        return _fma32 if node.type == F32 else fma
    if not (exact := _ARITHMETIC.get(node.name)):
        return None
    return exact if node.type == F64 else lambda *args: c_float(exact(*args)).value


def _on_integers(node: Op) -> Function | None:
    name, result = node.name, node.type
    if name in _CLOSED:
        return _CLOSED[name]
    if result.is_float or result == BOOL:
        small = name == "cast" and result == F32 and F64.holds(node.args[0].type)
        return (lambda value: c_float(value).value) if small else None
    wrap, bits = _wrap(result), result.bits
    if exact := _ARITHMETIC.get(name):
        return exact if result == INDEX else lambda *args: wrap(exact(*args))
    others: dict[str, Function] = {
        "cast": wrap,
        "shl": lambda value, amount: wrap(value << amount % (1 << bits) % bits),
        "shr": lambda value, amount: value >> amount % (1 << bits) % bits,
        "floordiv": lambda left, right: wrap(left // right) if right else 0,
        "mod": lambda left, right: left % right if right else 0,
    }
    return others.get(name)


def _wrap(element: Format) -> Function:
    low, mask = 0 if element.is_narrow else int(element.lowest), (1 << element.bits) - 1
    return lambda value: (value - low & mask) + low


def _bitcast(source: Format, target: Format) -> Function:
    if not {source, target} & {F32, F64}:
        return _wrap(target)
    packed, unpacked = (struct.Struct(storage_dtype(each).char) for each in (source, target))
    return lambda value: unpacked.unpack(packed.pack(value))[0]


def _fma32(left: float, right: float, addend: float) -> float:
    """The product is exact in f64. Rounding the sum to odd there makes the two roundings one."""
    product = left * right
    total = product + addend
    part = total - product
    lost = (product - (total - part)) + (addend - part)
    if lost and math.isfinite(total) and not total / math.ulp(total) % 2:
        total = math.nextafter(total, math.copysign(math.inf, lost))
    return c_float(total).value


def _general(node: Op) -> Function:
    arithmetic, types = Arithmetic(), [arg.type for arg in node.args]

    def apply(*args: Any) -> Any:
        pairs = zip(args, types, strict=True)
        values = [decode(np.array([arg], storage_dtype(own)), own) for arg, own in pairs]
        with np.errstate(all="ignore"):
            return encode(arithmetic.apply(node, values), node.type).item()

    return apply
