"""What each op of `arith`, `math` and `index` means for one element, on every route."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.indexes import UNBOUNDED, Ranges, interval, is_static
from kerneldbg.ir.nodes import FLOAT_FUNCTIONS, Const, Node, cast, op, select
from kerneldbg.ir.numbers import BOOL, F8E8M0FNU, F32, F64, I64, INDEX, U32, Format, integer
from kerneldbg.mlir.attributes import keyword
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.types import Type
from kerneldbg.ops.functions import Formula as Formula
from kerneldbg.ops.functions import rsqrt
from kerneldbg.translate import fixed_point, formulas
from kerneldbg.translate.formulas import as_signed, as_unsigned, in_doubles, unsigned
from kerneldbg.translate.formulas import convert as convert

# In the order of their numbers in generic form.
INTEGER_PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
FLOAT_PREDICATES = [
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord",
    "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true",
]  # fmt: skip
# Whether an op is defined when its last operand is this number, whatever the others are.
Domain = Callable[[float, Format], bool]


@dataclass(frozen=True)
class Scalar:
    """`takes` has an `f` for each float operand, and an `i` for each integer.

    The formula gives a value even where MLIR gives none, so that all stages give the same.
    """

    takes: str
    formula: Formula
    # The LLVM instruction that means the same, flags and undefined cases included.
    instruction: str = ""
    domain: Domain | None = None
    # A formula for indexes that are not negative, whose range we can still work out.
    on_positions: Formula | None = None
    # What the formula takes before its operands.
    needs: Literal["", "type", "predicate", "operation"] = ""
    # The formula of a second result.
    second: Formula | None = None


def _own(name: str) -> Formula:
    return partial(op, name)


def _wrapping(name: str, on_bits: str) -> Scalar:
    return Scalar("ii", lambda a, b: op(on_bits if a.type == BOOL else name, a, b), name)


def _shift(name: str, sign: Callable[[Formula], Formula], instruction: str) -> Scalar:
    return Scalar("ii", sign(_own(name)), instruction, lambda n, t: 0 <= n < t.bits, _own(name))


def _signed_division(formula: Formula, instruction: str, on_positions: Formula) -> Scalar:
    """The least integer over -1 overflows."""
    return Scalar(
        "ii", as_signed(formula), instruction, lambda n, _: n not in (0, -1), on_positions
    )


def _unsigned_division(formula: Formula, instruction: str = "") -> Scalar:
    return Scalar("ii", as_unsigned(formula), instruction, lambda n, _: n != 0, formula)


def _conversion(takes: str, instruction: str = "", signed: bool = True) -> Scalar:
    # Whether a float is in range depends on the result's type, so none is taken to be.
    domain = (lambda *_: False) if instruction in ("fptosi", "fptoui") else None
    return Scalar(takes, lambda to, x: convert(x, to, signed), instruction, domain, needs="type")


def _bitcast(target: Format, value: Node) -> Node:
    if target.bits != value.type.bits:
        raise InvalidError(f"{value.type} and {target} differ in width")
    if isinstance(value, Const) and target != BOOL:
        return Const(target, target.decode(value.type.encode(value.value)))
    return cast(value, target, "bitcast")


def _truncated(target: Format, value: Node) -> Node:
    """To a bare exponent, MLIR keeps that of the f32. So it rounds down, and drops the sign."""
    if target.mantissa or not target.is_float:
        return convert(value, target)
    exponent = cast(convert(value, F32), U32, "bitcast") >> F32.mantissa
    return cast(cast(exponent, integer(target.bits, signed=False)), target, "bitcast")


def _scale(scale: Node, element: Format) -> Node:
    """Of a wide scale, only the exponent counts."""
    return convert(_truncated(F8E8M0FNU, scale) if scale.type.bits >= 16 else scale, element)


def _scaled_up(target: Format, value: Node, scale: Node) -> Node:
    return convert(value, target) * _scale(scale, target)


def _scaled_down(target: Format, value: Node, scale: Node) -> Node:
    return _truncated(target, op("div", value, _scale(scale, value.type)))


def _magnitude(test: str) -> Scalar:
    return Scalar("f", lambda x: op(test, op("abs", cast(x, F64)), math.inf))


_FLOAT_PAIRS = {
    "addf": "add", "subf": "sub", "mulf": "mul", "divf": "div", "remf": "fmod",
    "maximumf": "max", "minimumf": "min", "maxf": "max", "minf": "min",
    "maxnumf": "fmax", "minnumf": "fmin",
}  # fmt: skip
_ARITH = {
    **{name: Scalar("ff", _own(ours)) for name, ours in _FLOAT_PAIRS.items()},
    "negf": Scalar("f", _own("neg")),
    "addi": _wrapping("add", "xor"),
    "subi": _wrapping("sub", "xor"),
    "muli": _wrapping("mul", "and"),
    **{f"{name}i": _wrapping(name, name) for name in ("and", "or", "xor")},
    **{f"{end}si": Scalar("ii", as_signed(_own(end))) for end in ("min", "max")},
    **{f"{e}ui": Scalar("ii", as_unsigned(_own(e)), on_positions=_own(e)) for e in ("min", "max")},
    "shli": _shift("shl", as_signed, "shl"),
    "shrsi": _shift("shr", as_signed, "ashr"),
    "shrui": _shift("shr", as_unsigned, "lshr"),
    "divsi": _signed_division(formulas.quotient, "sdiv", _own("floordiv")),
    "remsi": _signed_division(formulas.remainder, "srem", _own("mod")),
    "floordivsi": _signed_division(_own("floordiv"), "", _own("floordiv")),
    "ceildivsi": _signed_division(formulas.ceiling, "", formulas.ceiling),
    "divui": _unsigned_division(_own("floordiv"), "udiv"),
    "remui": _unsigned_division(_own("mod"), "urem"),
    "ceildivui": _unsigned_division(formulas.ceiling),
    "addui_extended": Scalar(
        "ii",
        as_signed(_own("add")),
        second=lambda a, b: op("lt", unsigned(as_signed(_own("add"))(a, b)), unsigned(a)),
    ),
    **{
        f"mul{sign}i_extended": Scalar(
            "ii", as_signed(_own("mul")), second=partial(formulas.upper_product, signed=sign == "s")
        )
        for sign in "su"
    },
    "extf": _conversion("f"),
    "truncf": Scalar("f", _truncated, needs="type"),
    "scaling_extf": Scalar("fg", _scaled_up, needs="type"),
    "scaling_truncf": Scalar("fg", _scaled_down, needs="type"),
    "extsi": _conversion("i"),
    "extui": _conversion("i", "zext", signed=False),
    "trunci": _conversion("i", "trunc"),
    "index_cast": _conversion("i"),
    "index_castui": _conversion("i", signed=False),
    "sitofp": _conversion("i"),
    "uitofp": _conversion("i", "uitofp", signed=False),
    "fptosi": _conversion("f", "fptosi"),
    "fptoui": _conversion("f", "fptoui", signed=False),
    "bitcast": Scalar("?", _bitcast, needs="type"),
    "cmpi": Scalar("ii", formulas.compare_integers, needs="predicate"),
    "cmpf": Scalar("ff", formulas.compare_floats, needs="predicate"),
    "select": Scalar("c??", select),
}
_RENAMED = ("pow", "fmin", "fmax", "fmod", "prelu")
_MATH = {
    **{n: Scalar("f" * k, _own(n)) for n, k in FLOAT_FUNCTIONS.items() if n not in _RENAMED},
    "powf": Scalar("ff", _own("pow")),
    "fpowi": Scalar("fi", in_doubles(_own("pow"))),
    "rsqrt": Scalar("f", rsqrt),
    "clampf": Scalar("fff", lambda x, low, high: op("max", op("min", x, high), low)),
    "absf": Scalar("f", _own("abs")),
    "absi": Scalar("i", as_signed(_own("abs"))),
    "ctpop": Scalar("i", as_unsigned(formulas.ones)),
    "ctlz": Scalar("i", formulas.leading_zeros),
    "cttz": Scalar("i", formulas.trailing_zeros),
    "isnan": Scalar("f", lambda x: op("ne", x, x)),
    "isinf": _magnitude("eq"),
    "isfinite": _magnitude("lt"),
}
_INDEX = (
    "add sub mul and or xor shl shrs shru divs divu rems remu maxs maxu mins minu "
    "ceildivs ceildivu floordivs cmp"
)
OPS: dict[str, Scalar] = {
    **{f"arith.{name}": scalar for name, scalar in _ARITH.items()},
    **{f"math.{name}": scalar for name, scalar in _MATH.items()},
    **{f"index.{name}": _ARITH[f"{name}i"] for name in _INDEX.split()},
    "tosa.apply_scale": Scalar(
        "ijk", fixed_point.apply_scale, domain=lambda n, _: 0 <= n < 64, needs="operation"
    ),
    "index.casts": _ARITH["index_cast"],
    "index.castu": _ARITH["index_castui"],
}


def format_of(declared: Type) -> Format:
    if not declared.format:
        raise NotRunnableError(
            f"{declared.element or declared} is not a number format that we know"
        )
    return declared.format


def loses_nan(operation: Operation) -> bool:
    """Whether it rounds to a float with no NaN. MLIR does not say what a NaN then becomes."""
    if operation.name not in ("arith.truncf", "arith.scaling_truncf"):
        return False
    return any(each.format and not each.format.has_nan for each in operation.result_types)


def rounded_value(args: Sequence[Node]) -> Node:
    """What such an op rounds."""
    return _scaled_down(args[0].type, *args) if args[1:] else args[0]


def predicate(operation: Operation) -> str:
    is_float = operation.name in ("arith.cmpf", "llvm.fcmp")
    names = FLOAT_PREDICATES if is_float else INTEGER_PREDICATES
    attributes = operation.attributes
    value = attributes.get("predicate", attributes.get("pred", operation.pieces[0]))
    word = keyword(value).split()[-1].strip('"_')
    return names[value if isinstance(value, int) else names.index(word)]


def formula(name: str, *args: Node) -> Node:
    """Of an op that needs nothing but its operands."""
    _admit(OPS[name], args)
    return OPS[name].formula(*args)


def apply(operation: Operation, args: Sequence[Node], ranges: Ranges) -> list[Node]:
    """One element of each result. `ranges` bound the index variables."""
    scalar = OPS[operation.name]
    _admit(scalar, args)
    if scalar.needs == "predicate":
        return [scalar.formula(predicate(operation), *args)]
    if scalar.needs == "operation":
        return [scalar.formula(operation, *args)]
    if scalar.needs == "type":
        modes = ("downward", "upward", "toward_zero", "to_nearest_away")
        if any(e in modes for e in operation.pieces) or operation.attributes.get("roundingmode"):
            raise NotRunnableError("only rounding to nearest even is supported")
        return [scalar.formula(format_of(operation.result_types[0]), *args)]
    if scalar.on_positions and all(_is_position(each, ranges) for each in args):
        results = [scalar.on_positions(*args)]
    else:
        results = [each(*args) for each in (scalar.formula, scalar.second) if each]
    if args[-1].type != INDEX:
        return results
    if not all(is_static(each) and _fits(each, ranges) for each in (*args, *results)):
        # Indexes are simplified as if they never wrapped, so any that may is an i64 meanwhile.
        numbers = [cast(each, I64) if each.type == INDEX else each for each in args]
        wrapped = apply(operation, numbers, ranges)
        results = [cast(each, INDEX) if each.type == I64 else each for each in wrapped]
        if scalar.instruction == "urem" and isinstance(args[1], Const) and args[1].value > 0:
            # This changes no value, but it bounds a size that is a remainder.
            return [results[0] % args[1]]
    return results


def _fits(value: Node, ranges: Ranges) -> bool:
    low, high = interval(value, ranges)
    return bool(I64.lowest <= low and high <= I64.largest)


def _is_position(value: Node, ranges: Ranges) -> bool:
    if value.type != INDEX:
        return False
    low, high = interval(value, ranges)
    return bool(low >= 0 and high < UNBOUNDED[1])


def _admit(scalar: Scalar, args: Sequence[Node]) -> None:
    """Operands with one letter have one type."""
    if len(args) != len(scalar.takes):
        raise InvalidError(f"it cannot take {len(args)} operands")
    first: dict[str, Format] = {}
    for letter, arg in zip(scalar.takes, args, strict=True):
        if first.setdefault(letter, arg.type) != arg.type:
            raise InvalidError(f"its operands mix {first[letter]} and {arg.type}")
    for letter, element in first.items():
        if letter == "c" and element != BOOL:
            raise InvalidError(f"its condition is {element}")
        if letter in "fgijk" and element.is_float != (letter in "fg"):
            raise InvalidError(f"it cannot take {element}")


def by_type(floats: str, integers: str, booleans: str = "") -> Formula:
    """The op that a named linalg op or a vector reduction picks for its element type."""

    def picked(*args: Node) -> Node:
        on_integers = (args[0].type == BOOL and booleans) or integers
        return formula(floats if args[0].type.is_float else on_integers, *args)

    return picked
