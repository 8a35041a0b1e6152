"""What the `arith` and `math` ops mean for one element.

MLIR's integers have no sign, and its ops do. Ours are signed, so an unsigned op converts first.
"""

import functools
import math
from collections.abc import Callable, Sequence

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.formats.mlir.attributes import keyword
from kerneldbg.formats.mlir.operation import Operation
from kerneldbg.formats.mlir.types import Type
from kerneldbg.ir.nodes import Const, Node, cast, op, select
from kerneldbg.ir.numbers import BOOL, INDEX, U64, Format, integer

Formula = Callable[..., Node]
# In the order of their numbers in generic form.
INTEGER_PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
FLOAT_PREDICATES = [
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord",
    "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true",
]  # fmt: skip
_OPPOSITES = {"ueq": "one", "ugt": "ole", "uge": "olt", "ult": "oge", "ule": "ogt", "uno": "ord"}
_ON_BITS = {"add": "xor", "sub": "xor", "mul": "and"}


def format_of(declared: Type) -> Format:
    if not declared.format:
        raise NotRunnableError(
            f"{declared.element or declared} is not a number format that we know"
        )
    return declared.format


def unsigned(value: Node) -> Node:
    if value.type == INDEX:
        return cast(value, U64)
    if value.type == BOOL:
        return convert(value, integer(8, False), signed=False)
    return cast(value, integer(value.type.bits, False), "bitcast")


def convert(value: Node, target: Format, signed: bool = True) -> Node:
    """Extends, truncates, or crosses between integers and floats."""
    if value.type == target:
        return value
    if value.type == BOOL:
        return select(value, Const(target, -1 if signed else 1), 0)
    if target == BOOL:
        return op("ne", value if value.type.is_float else value & 1, 0)
    if not signed and not value.type.is_float:
        value = unsigned(value)
    elif not signed and not target.is_float:
        value = cast(value, integer(target.bits, False))
    return cast(value, target)


def _plain(name: str) -> Formula:
    return lambda *args: op(_ON_BITS.get(name, name) if args[0].type == BOOL else name, *args)


def _unsigned(name: str) -> Formula:
    def formula(left: Node, right: Node) -> Node:
        if left.type == INDEX and name != "max" and name != "min":
            # A position is never negative, and this way it stays one that we can analyse.
            return op(name, left, right)
        return cast(op(name, unsigned(left), unsigned(right)), left.type)

    return formula


def _remainder(left: Node, right: Node) -> Node:
    magnitude = op("abs", left) % op("abs", right)
    if left.type == INDEX:
        return select(op("lt", left, 0), op("neg", magnitude), magnitude)
    return left - op("div", left, right) * right


def _quotient(left: Node, right: Node) -> Node:
    if left.type == INDEX:
        return (left - _remainder(left, right)) // right
    return op("div", left, right)


def _ceiling(left: Node, right: Node) -> Node:
    return left // right + select(op("ne", left % right, 0), Const(left.type, 1), 0)


def _rounded(left: Node, right: Node, way: int) -> Node:
    """A quotient rounded up or down, in MLIR's own steps, so that stages agree even on x / 0."""
    quotient = op("div", left, right)
    opposed = op("lt", left, 0) ^ op("lt", right, 0)
    moves = op("ne", quotient * right, left) & (opposed if way < 0 else opposed ^ True)
    return select(moves, quotient + way, quotient)


def _table(dialect: str, make: Callable[[str], Formula], **names: str) -> dict[str, Formula]:
    return {f"{dialect}.{theirs}": make(ours) for theirs, ours in names.items()}


_SAME_NAME = "exp exp2 log log2 sqrt sin cos tanh erf floor ceil trunc round roundeven copysign fma"
# Ops whose operands and result have one type.
FORMULAS: dict[str, Formula] = {
    **_table("arith", _plain, addf="add", subf="sub", mulf="mul", divf="div", negf="neg"),
    **_table("arith", _plain, addi="add", subi="sub", muli="mul"),
    **_table("arith", _plain, andi="and", ori="or", xori="xor", shli="shl", shrsi="shr"),
    **_table("arith", _plain, maximumf="max", minimumf="min", maxnumf="fmax", minnumf="fmin"),
    **_table("arith", _plain, maxf="max", minf="min", maxsi="max", minsi="min"),
    **_table("arith", _unsigned, divui="floordiv", remui="mod", shrui="shr"),
    **_table("arith", _unsigned, maxui="max", minui="min"),
    **_table("math", _plain, absf="abs", absi="abs", powf="pow"),
    **_table("math", _plain, **{name: name for name in _SAME_NAME.split()}),
    "arith.divsi": _quotient,
    "arith.remsi": _remainder,
    "arith.floordivsi": lambda a, b: a // b if a.type == INDEX else _rounded(a, b, -1),
    "arith.ceildivsi": lambda a, b: _ceiling(a, b) if a.type == INDEX else _rounded(a, b, 1),
    "math.rsqrt": lambda x: op("div", 1, op("sqrt", x)),
    "math.tan": lambda x: op("div", op("sin", x), op("cos", x)),
    "math.log10": lambda x: op("log2", x) * math.log10(2),
    "math.clampf": lambda x, low, high: op("max", op("min", x, high), low),
}
_UNARY = "negf absf absi exp exp2 log log2 log10 sqrt rsqrt sin cos tan tanh erf floor ceil trunc"
_ARITY = dict.fromkeys([*_UNARY.split(), "round", "roundeven"], 1) | {"fma": 3, "clampf": 3}
# Conversion -> whether it takes its integers as signed.
CASTS = {
    **{f"arith.{name}": True for name in ("extf", "truncf", "extsi", "trunci")},
    **{f"arith.{name}": True for name in ("sitofp", "fptosi", "index_cast")},
    **{f"arith.{name}": False for name in ("extui", "uitofp", "fptoui", "index_castui")},
}
ELEMENTWISE = frozenset(
    {*FORMULAS, *CASTS, "arith.bitcast", "arith.select", "arith.cmpi", "arith.cmpf"}
)


def predicate(operation: Operation) -> str:
    names = (
        FLOAT_PREDICATES if operation.name in ("arith.cmpf", "llvm.fcmp") else INTEGER_PREDICATES
    )
    value = operation.attributes.get("predicate", operation.pieces[0])
    return names[value if isinstance(value, int) else names.index(keyword(value).strip('"'))]


def compare_integers(name: str, left: Node, right: Node) -> Node:
    if name[0] == "u":
        left, right = unsigned(left), unsigned(right)
    elif name[0] == "s" and left.type == BOOL:
        left, right = convert(left, integer(8)), convert(right, integer(8))
    return op(name[-2:], left, right)


def compare_floats(name: str, left: Node, right: Node) -> Node:
    """Our comparisons are false on NaN, but for `ne`. The unordered ones negate an ordered one."""
    if name in ("true", "false"):
        return Const(BOOL, name == "true")
    if name == "une":
        return op("ne", left, right)
    if name[0] == "u":
        return compare_floats(_OPPOSITES[name], left, right) ^ True
    if name == "ord":
        return op("eq", left, left) & op("eq", right, right)
    if name == "one":
        return op("lt", left, right) | op("gt", left, right)
    return op(name[1:], left, right)


def formula(name: str, *args: Node) -> Node:
    if len(args) != _ARITY.get(name.partition(".")[2], 2):
        raise InvalidError(f"it cannot take {len(args)} operands")
    _agree(args)
    wants_float = name.endswith("f") or (name.startswith("math.") and name != "math.absi")
    if wants_float != args[0].type.is_float:
        raise InvalidError(f"it cannot take {args[0].type}")
    return FORMULAS[name](*args)


def apply(operation: Operation, args: Sequence[Node]) -> Node:
    """One element of the result of an op in `ELEMENTWISE`."""
    name = operation.name
    if name in FORMULAS:
        return formula(name, *args)
    if name == "arith.select":
        if args[0].type != BOOL:
            raise InvalidError(f"its condition is {args[0].type}")
        return select(args[0], *_agree(args[1:]))
    if name in ("arith.cmpi", "arith.cmpf"):
        compare = compare_floats if name == "arith.cmpf" else compare_integers
        return compare(predicate(operation), *_agree(args))
    (value,) = args
    target = format_of(operation.result_types[0])
    if name == "arith.bitcast":
        if target.bits != value.type.bits:
            raise InvalidError(f"{value.type} and {target} differ in width")
        return cast(value, target, "bitcast")
    words = {*map(str, operation.pieces)} & {"downward", "upward", "toward_zero", "to_nearest_away"}
    if words or operation.attributes.get("roundingmode"):
        raise NotRunnableError("only rounding to nearest even is supported")
    return convert(value, target, CASTS[name])


def _agree(args: Sequence[Node]) -> Sequence[Node]:
    if len(types := dict.fromkeys(arg.type.name for arg in args)) > 1:
        raise InvalidError(f"its operands mix {' and '.join(types)}")
    return args


def by_type(floats: str, integers: str) -> Formula:
    """The op that a named linalg op picks for its element type."""
    return lambda *args: formula(floats if args[0].type.is_float else integers, *args)


def every(conditions: Sequence[Node]) -> Node:
    return functools.reduce(Node.__and__, conditions)
