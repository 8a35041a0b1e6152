"""`arith`, `math`, `index` and `ub`, on scalars and element by element."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.formats.mlir import scalars
from kerneldbg.formats.mlir.attributes import Attribute, Dense, keyword
from kerneldbg.formats.mlir.operation import Operation
from kerneldbg.formats.mlir.running import poison
from kerneldbg.formats.mlir.running.folding import fold
from kerneldbg.formats.mlir.running.machine import Machine, Results, translates, translations
from kerneldbg.formats.mlir.running.values import ZERO, Shaped, Value, scalar
from kerneldbg.formats.mlir.scalars import convert, format_of, unsigned
from kerneldbg.formats.mlir.types import Type
from kerneldbg.ir.nodes import Const, Node, cast, op, select
from kerneldbg.ir.numbers import BOOL, F64, I64, INDEX, integer

_INDEX_OPS = {
    **{name: f"{name}i" for name in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    **{name + sign: f"{name}{sign}i" for name in ("div", "rem", "max", "min") for sign in "su"},
    **{name: f"{name}i" for name in ("shrs", "shru", "ceildivs", "ceildivu", "floordivs")},
}
_UNSIGNED = ("arith.divui", "arith.remui", "arith.shrui")
# Bounds that reach further than this come from a value that has none.
_FARTHEST = 1 << 31


def _ceiling_unsigned(left: Node, right: Node) -> Node:
    top, bottom = unsigned(left), unsigned(right)
    return cast(select(op("eq", top, 0), top, (top - 1) // bottom + 1), left.type)


def _in_doubles(formula: scalars.Formula) -> scalars.Formula:
    return lambda *args: cast(formula(*(convert(each, F64) for each in args)), args[0].type)


def _ones(value: Node) -> Node:
    bits = unsigned(value)
    return cast(sum((bits >> n & 1 for n in range(1, bits.type.bits)), bits & 1), value.type)


def _leading_zeros(value: Node) -> Node:
    bits, count = unsigned(value), Const(value.type, 0)
    tests = (op("eq", bits >> n, 0) for n in range(bits.type.bits))
    return sum((convert(test, value.type, signed=False) for test in tests), count)


_FORMULAS: dict[str, scalars.Formula] = {
    "arith.ceildivui": _ceiling_unsigned,
    "math.ctpop": _ones,
    "math.ctlz": _leading_zeros,
    "math.cttz": lambda x: _ones((x ^ -1) & (x - 1)),
    "math.fpowi": _in_doubles(lambda x, n: op("pow", x, n)),
    "math.isnan": lambda x: op("ne", x, x),
    "math.isinf": lambda x: op("eq", op("abs", cast(x, F64)), math.inf),
    "math.isfinite": lambda x: op("lt", op("abs", cast(x, F64)), math.inf),
}
# Op -> the routine of the C library that computes it, in doubles.
_LIBRARY = {"arith.remf": "fmod"} | {
    f"math.{name}": name
    for name in ("expm1", "log1p", "cbrt", "asin", "acos", "atan", "atan2", "sinh", "cosh", "erfc")
}


def elementwise(machine: Machine, args: Sequence[Value], formula: Callable[..., Node]) -> Value:
    views = [each for each in args if isinstance(each, Shaped)]
    if not views:
        return formula(*args)
    if any(view.mutable for view in views):
        raise NotRunnableError("its operands are memrefs")
    sizes = views[0].sizes

    def element(at: Sequence[Node]) -> Node:
        return formula(*(machine.let(e[at]) if isinstance(e, Shaped) else e for e in args))

    if all(stride == ZERO for view in views for stride in view.strides):
        return machine.splat(element([ZERO] * len(sizes)), sizes)
    with machine.loops(sizes) as at:
        value = element(at)
        result = machine.allocate(value.type, sizes)
        machine.store(result[at], value)
    return result


def _applied(machine: Machine, operation: Operation, args: Sequence[Node]) -> Node:
    """The formulas take an index to be a position, which is never negative. Here it may be data."""
    if operation.name not in _UNSIGNED or args[0].type != INDEX:
        return scalars.apply(operation, args)
    position = scalars.apply(operation, args)
    low, high = machine.bounds(args[0])
    if low >= 0 or (low > -_FARTHEST and high >= 0):
        return position
    exact = cast(scalars.apply(operation, [cast(each, I64) for each in args]), INDEX)
    if operation.name != "arith.remui" or isinstance(fold(exact), Const):
        return exact
    return machine.named(machine.emit(exact), INDEX, machine.bounds(position))


def _kept(machine: Machine, operation: Operation, args: list[Value]) -> Node | None:
    values = [each for each in args if isinstance(each, Node)]
    keeps = machine.scope.keeps_poison and len(values) == len(args)
    return poison.as_instruction(machine, operation, values) if keeps else None


@translates(*scalars.ELEMENTWISE)
def _elementwise(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    kept = _kept(machine, operation, args)
    return kept or elementwise(machine, args, lambda *each: _applied(machine, operation, each))


@translates(*_FORMULAS)
def _formula(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    return elementwise(machine, args, _FORMULAS[operation.name])


@translates(*_LIBRARY)
def _library(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    def call(*doubles: Node) -> Node:
        name = _LIBRARY[operation.name]
        return machine.named(machine.builder.call("double", name, *map(machine.emit, doubles)), F64)

    return elementwise(machine, args, _in_doubles(call))


def _upper_half(machine: Machine, left: Node, right: Node, widen: str) -> Node:
    """Of a product of 128 bits, for which we have no format."""
    make = machine.builder.make
    first, second = (
        make("i128", f"{widen} {machine.emit(each)} to i128") for each in (left, right)
    )
    upper = make("i128", f"lshr {make('i128', f'mul {first}, {second.name}')}, 64")
    return machine.named(make("i64", f"trunc {upper} to i64"), left.type)


@translates("arith.mulsi_extended", "arith.mului_extended")
def _wide_product(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    narrow, signed = args[0].type, operation.name == "arith.mulsi_extended"

    def upper(left: Node, right: Node) -> Node:
        if narrow.bits > 32:
            return _upper_half(machine, left, right, "sext" if signed else "zext")
        whole = convert(left, integer(64), signed) * convert(right, integer(64), signed)
        return convert(whole >> narrow.bits, narrow)

    return [elementwise(machine, args, each) for each in (Node.__mul__, upper)]


@translates("arith.addui_extended")
def _wide_sum(machine: Machine, _: Operation, args: list[Value]) -> Results:
    def carry(left: Node, right: Node) -> Node:
        return op("lt", unsigned(left + right), unsigned(left))

    return [elementwise(machine, args, each) for each in (Node.__add__, carry)]


def literal(machine: Machine, value: Attribute, declared: Type) -> Value:
    element = format_of(declared)
    if not isinstance(value, Dense | int | float):
        raise NotRunnableError("its elements are not written in it")
    numbers = Dense(value.text, declared).values() if isinstance(value, Dense) else [value]
    if not declared.element:
        return Const(element, bool(numbers[0]) if element == BOOL else element.round(numbers[0]))
    shape = [size or 0 for size in declared.shape]
    if len(numbers) not in (1, math.prod(shape)):
        raise InvalidError(f"it lists {len(numbers)} elements of {math.prod(shape)}")
    return machine.constant(element, numbers, shape)


@translates("arith.constant")
def _constant(machine: Machine, operation: Operation, _: list[Value]) -> Results:
    return literal(machine, operation.attributes["value"], operation.result_types[0])


@translates("ub.poison")
def _poison(machine: Machine, operation: Operation, _: list[Value]) -> Results:
    """Any value will do."""
    return _kept(machine, operation, []) or literal(machine, 0, operation.result_types[0])


@translates("index.constant", "index.bool.constant")
def _index_constant(_: Machine, operation: Operation, __: list[Value]) -> Results:
    return Const(BOOL if "bool" in operation.name else INDEX, operation.attributes["value"])


@translates(*(f"index.{name}" for name in _INDEX_OPS))
def _index(machine: Machine, operation: Operation, args: list[Value]) -> Results:
    name = f"arith.{_INDEX_OPS[operation.name.removeprefix('index.')]}"
    return translations()[name](machine, replace(operation, name=name), args)


@translates("index.cmp")
def _index_comparison(_: Machine, operation: Operation, args: list[Value]) -> Results:
    name = keyword(operation.attributes.get("pred", operation.pieces[0])).split()[-1]
    return scalars.compare_integers(name, *map(scalar, args))


@translates("index.casts", "index.castu")
def _index_cast(_: Machine, operation: Operation, args: list[Value]) -> Results:
    target = format_of(operation.result_types[0])
    return convert(scalar(args[0]), target, operation.name == "index.casts")
