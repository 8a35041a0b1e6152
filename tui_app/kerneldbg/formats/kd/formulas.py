"""Reads and types the right-hand side of a `.kd` statement."""

import ast
import functools
import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any

from kerneldbg.formats.kd import blocks, syntax
from kerneldbg.formats.kd.syntax import error, quote
from kerneldbg.ir import nodes
from kerneldbg.ir.admission import admit_axes, admit_size
from kerneldbg.ir.indexes import is_static
from kerneldbg.ir.nodes import Axis, Const, Node, Op, Operand, Read, Reduce, op
from kerneldbg.ir.numbers import BOOL, F32, FORMATS, INDEX, Format
from kerneldbg.ir.program import Tensor

_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.LShift: "shl", ast.RShift: "shr", ast.And: "and", ast.Or: "or", ast.Lt: "lt",
    ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip
_FOLDED: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod", "neg")},
    "div": operator.truediv,
}
_ARITIES = {**nodes.FUNCTIONS, "rsqrt": 1}
_INTEGER_ONLY = ("floordiv", "mod", "and", "or", "xor", "shl", "shr")
_ON_BOOLS = ("and", "or", "xor", "eq", "ne", "select")


class FormulaReader:
    """A plain number takes the type of the value beside it. Other types never mix unasked."""

    def __init__(self, tensors: Mapping[str, Tensor], axes: tuple[Axis, ...]) -> None:
        self._tensors = tensors
        self._scope = {axis.name: axis for axis in axes}
        self._depth = 0

    def typed(self, tree: ast.expr, default: Format = F32) -> Node:
        value = self._value(tree)
        return value if isinstance(value, Node) else _constant(tree, value, default)

    def _value(self, tree: ast.expr) -> Operand:
        self._depth += 1
        admit_size(depth=self._depth)
        value = self._dispatch(tree)
        self._depth -= 1
        return value

    def _dispatch(self, tree: ast.expr) -> Operand:
        match tree:
            case ast.Constant(value=bool(truth)):
                return Const(BOOL, truth)
            case ast.Constant(value=int(number) | float(number)):
                return number
            case ast.Name(id=name) if name in self._scope:
                return self._scope[name].var
            case ast.Name(id="inf" | "nan" as name):
                return float(name)
            case ast.Name(id=name) if name not in self._tensors:
                raise error(
                    tree,
                    f"{name} is neither a tensor nor one of the axes: {', '.join(self._scope)}",
                )
            case ast.Name():
                return self._read(tree, [])
            case ast.Subscript():
                return self._read(tree.value, syntax.items(tree.slice))
            case ast.UnaryOp(op=ast.USub()):
                return _apply(tree, "neg", self._value(tree.operand))
            case ast.UnaryOp(op=ast.Not()):
                return op("eq", self._condition(tree.operand), False)
            case ast.BinOp() if type(tree.op) in _OPERATORS:
                return _apply(
                    tree, _OPERATORS[type(tree.op)], self._value(tree.left), self._value(tree.right)
                )
            case ast.BoolOp():
                admit_size(depth=self._depth + len(tree.values))
                join = functools.partial(op, _OPERATORS[type(tree.op)])
                return functools.reduce(join, map(self._condition, tree.values))
            case ast.Compare(ops=[_] | [_, _] as ops) if all(type(e) in _OPERATORS for e in ops):
                return self._comparison(tree)
            case ast.IfExp():
                pair = _apply(tree, "select", self._value(tree.body), self._value(tree.orelse))
                assert isinstance(pair, Node)
                return nodes.select(self._condition(tree.test), *pair.children)
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self._call(tree, name)
        raise error(tree, f"{quote(tree)} is not part of the kernel notation")

    def _comparison(self, tree: ast.Compare) -> Operand:
        """a < b <= c   ->   (a < b) & (b <= c)"""
        sides = [self._value(each) for each in (tree.left, *tree.comparators)]
        tests = [
            _apply(tree, _OPERATORS[type(relation)], left, right)
            for relation, (left, right) in zip(tree.ops, itertools.pairwise(sides), strict=True)
        ]
        return functools.reduce(operator.and_, tests)

    def _condition(self, tree: ast.expr) -> Node:
        value = self.typed(tree)
        if value.type != BOOL:
            raise error(tree, f"{quote(tree)} is {value.type}, where a comparison is needed")
        return value

    def _call(self, tree: ast.Call, name: str) -> Operand:
        match tree.args:
            case [ast.GeneratorExp() as terms] if name in nodes.REDUCTIONS:
                return self._reduction(name, terms)
            case [argument] if name in FORMATS:
                return nodes.cast(self.typed(argument, FORMATS[name]), FORMATS[name])
            case [kind, argument] if name in ("saturate", "bitcast"):
                target, value = syntax.number_format(kind), self.typed(argument)
                if name == "bitcast" and value.type.bits != target.bits:
                    raise error(tree, f"bitcast needs equal widths, not {value.type} and {target}")
                if name == "saturate" and not (value.type.is_float and target.is_narrow):
                    raise error(tree, "saturate goes from a float to a float of 16 bits or fewer")
                return Op(target, name, (value,))
            case [argument] if name == "rsqrt":
                return _apply(tree, "div", 1, _apply(tree, "sqrt", self._value(argument)))
        if name in blocks.STATEMENTS:
            raise error(tree, f"{name} makes a whole tensor, as in T = {name}(...)")
        if name not in _ARITIES:
            known = ", ".join([*nodes.REDUCTIONS, *_ARITIES, "saturate", "bitcast"])
            cause = (
                "needs the form f(... for k in range(n))"
                if name in nodes.REDUCTIONS
                else f"is not a type or one of {known}"
            )
            raise error(tree, f"{name} {cause}")
        if len(tree.args) != _ARITIES[name]:
            raise error(tree, f"{name} takes {_ARITIES[name]} arguments, not {len(tree.args)}")
        return _apply(tree, name, *map(self._value, tree.args))

    def _reduction(self, kind: str, tree: ast.GeneratorExp) -> Node:
        outer = dict(self._scope)
        axes = []
        for clause in tree.generators:
            axis = _reduced_axis(clause)
            if axis.name in self._scope:
                raise error(clause.target, f"the axis {axis.name} is already in use")
            self._scope[axis.name] = axis
            axes.append(axis)
        admit_axes(axes)
        body = self.typed(tree.elt)
        self._scope = outer
        if body.type == BOOL:
            raise error(
                tree, f"{kind} needs numbers; convert the comparison with a type, as in i32(...)"
            )
        return Reduce(body.type, kind, tuple(axes), body)

    def _read(self, tree: ast.expr, subscripts: list[ast.expr]) -> Read:
        padding: tuple[int, ...] | None = None
        if (
            isinstance(tree, ast.Call)
            and isinstance(tree.func, ast.Attribute)
            and tree.func.attr == "pad"
        ):
            padding, tree = tuple(map(syntax.integer, tree.args)), tree.func.value
        if (name := syntax.name(tree)) not in self._tensors:
            raise error(tree, f"no tensor {name} is declared or defined")
        tensor = self._tensors[name]
        rank = len(tensor.axes)
        if len(subscripts) != rank:
            raise error(tree, f"{name} has {rank} axes, but gets {len(subscripts)} indexes")
        if padding is not None and (len(padding) != rank or min(padding, default=0) < 0):
            raise error(tree, f"{name}.pad needs {rank} numbers, none negative")
        indexes = tuple(self.typed(each, INDEX) for each in subscripts)
        for each, index in zip(subscripts, indexes, strict=True):
            if index.type != INDEX or not is_static(index):
                raise error(
                    each, f"the index {quote(each)} must be integer arithmetic on axes (// divides)"
                )
        return Read(tensor.type, name, indexes, padding or ())


def _reduced_axis(clause: ast.comprehension) -> Axis:
    match clause.iter:
        case ast.Call(func=ast.Name(id="range"), args=ends, keywords=[]) if not clause.ifs:
            if len(ends) == 1:
                return Axis(syntax.name(clause.target), 0, syntax.integer(ends[0]))
            if len(ends) == 2:
                return Axis(syntax.name(clause.target), *map(syntax.integer, ends))
    raise error(clause.iter, "expected `for k in range(stop)` or `range(start, stop)`")


def _constant(tree: ast.expr, number: float, element: Format) -> Const:
    whole = isinstance(number, int) or number.is_integer()
    if not element.is_float and not (whole and element.lowest <= number <= element.largest):
        raise error(tree, f"{number} is not a value of {element}")
    if isinstance(number, int) and abs(number) >= 1 << 1023:
        raise error(tree, "the number is too large")
    # Their values lie so far apart that rounding unasked would give quite another number.
    is_coarse = element.is_sub_byte or not element.has_zero
    if is_coarse and element.round(number) != number and not (number != number and element.has_nan):
        raise error(
            tree, f"{number} is not a value of {element}; {element}(f32({number})) converts it"
        )
    return Const(element, number)


def _apply(tree: ast.expr, name: str, *operands: Operand) -> Operand:
    types = list(dict.fromkeys(each.type for each in operands if isinstance(each, Node)))
    if not types and name in _FOLDED:
        try:
            folded: float = _FOLDED[name](*operands)
            # An integer that has outgrown every float overflows here.
            float(folded)
        except ArithmeticError as cause:
            raise error(tree, f"{quote(tree)}: {cause}") from None
        return folded
    if len(types) > 1:
        raise error(
            tree,
            f"{quote(tree)} mixes {types[0]} and {types[1]}; convert one, as in {types[0]}(...)",
        )
    common = types[0] if types else F32
    fits = name not in (_INTEGER_ONLY if common.is_float else nodes.FLOAT_FUNCTIONS)
    if not fits or (common == BOOL and name not in _ON_BOOLS):
        raise error(tree, f"{quote(tree)}: {name} does not apply to {common}")
    args = [each if isinstance(each, Node) else _constant(tree, each, common) for each in operands]
    if common == INDEX and name in ("floordiv", "mod") and args[1] == Const(INDEX, 0):
        raise error(tree, f"{quote(tree)} divides by zero")
    return op(name, *args)
