"""Writes an output as a sum of terms, each a product of reads of the inputs alone."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from kerneldbg.analyse.proof.questions import Scale, Term, UndecidedError
from kerneldbg.ir.indexes import Linear, is_static
from kerneldbg.ir.nodes import Axis, Const, Node, Op, Read, Reduce, Var, variables
from kerneldbg.ir.notation import spell
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.program import Call, Compute, Constant, Input, Program, Tensor

MOST_TERMS, MOST_FACTORS, MOST_STEPS = 200, 4, 5000
_RELATIONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=", "ne": "!="}
_UNSCALED, _NEGATED = Scale(), Scale(-1)
_ARITHMETIC = ("add", "sub", "mul", "div", "fma")

# A variable's name in isl.
Scope = Mapping[str, str]


def affine(node: Node, scope: Scope) -> str:
    form = Linear.of(node)
    return " + ".join(
        [str(form.constant), *(f"{s} * ({_atom(a, scope)})" for a, s in form.strides.items())]
    )


def _atom(node: Node, scope: Scope) -> str:
    match node:
        case Var():
            return scope[node.name]
        case Op(name="floordiv" | "mod", args=(value, Const(value=divisor))) if divisor:
            dividend = affine(value, scope)
            sign = "-" if divisor < 0 else ""
            quotient = f"floor(({sign}({dividend})) / {abs(divisor)})"
            return quotient if node.name == "floordiv" else f"{dividend} + {-divisor} * {quotient}"
        case Op(name="min" | "max", args=(left, right)):
            return f"{node.name}({affine(left, scope)}, {affine(right, scope)})"
        case Op(name="abs", args=(value,)):
            return f"max({affine(value, scope)}, -({affine(value, scope)}))"
    raise UndecidedError(f"the index {spell(node)} is not affine")


def condition(node: Node, scope: Scope) -> str:
    match node:
        case Const():
            return "true" if node.value else "false"
        case Op(name="and" | "or", args=(left, right)) if node.type.kind == "bool":
            return f"({condition(left, scope)} {node.name} {condition(right, scope)})"
        case Op(name="eq", args=(test, Const(value=0))) if test.type.kind == "bool":
            return f"(not {condition(test, scope)})"
        case Op(args=(left, right)) if node.name in _RELATIONS and left.type.kind != "bool":
            return f"({affine(left, scope)} {_RELATIONS[node.name]} {affine(right, scope)})"
    raise UndecidedError(f"the condition {spell(node)} is not affine")


def within(name: str, axis: Axis) -> str:
    return f"{axis.start} <= {name} < {axis.stop}"


@dataclass(frozen=True)
class _Product:
    scale: Scale = _UNSCALED
    count: int = 1
    # Summed variables, and those that stand for an index and so follow from the others.
    variables: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    factors: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def __mul__(self, other: _Product) -> _Product:
        return _Product(
            self.scale * other.scale,
            self.count * other.count,
            self.variables + other.variables,
            self.constraints + other.constraints,
            self.factors + other.factors,
        )


def terms(program: Program, output: Tensor, names: Mapping[str, str], sign: int) -> Iterator[Term]:
    """`names` gives the reference's name for each input.

    Reads of one tensor commute, so a product appears once for each order of them.
    """
    position = [f"p{number}" for number in range(len(output.axes))]
    at = [f"{name} + {axis.start}" for name, axis in zip(position, output.axes, strict=True)]
    for product in _Expansion(program, output.type).element(output, at):
        if len(product.factors) > MOST_FACTORS:
            raise UndecidedError(f"a term multiplies more than {MOST_FACTORS} reads")
        tensors = tuple(sorted(names[name] for name, _ in product.factors))
        for order in itertools.permutations(product.factors):
            if tuple(names[name] for name, _ in order) == tensors:
                read = [each for _, indexes in order for each in indexes]
                source, target = (
                    ", ".join([*position, *rest]) for rest in (product.variables, read)
                )
                constraints = " and ".join(product.constraints) or "true"
                relation = f"{{ [{source}] -> [{target}] : {constraints} }}"
                yield Term(sign * product.count, product.scale, tensors, relation)


class _Expansion:
    def __init__(self, program: Program, result: Format) -> None:
        self._program, self._result = program, result
        self._fresh = (f"v{number}" for number in itertools.count())
        self._steps = 0

    def element(self, tensor: Tensor, at: list[str]) -> list[_Product]:
        """Outside its ranges a tensor is zero, which is to say that it has no terms."""
        names = [next(self._fresh) for _ in at]
        constraints = [f"{name} = {index}" for name, index in zip(names, at, strict=True)]
        place = _Product(
            variables=tuple(names), constraints=(*constraints, *map(within, names, tensor.axes))
        )
        if isinstance(tensor, Input | Constant):
            return [replace(place, factors=((tensor.name, tuple(names)),))]
        formula = tensor.spelled()
        if not isinstance(formula, Compute):
            raise UndecidedError(
                f"{tensor.name} is a {'call' if isinstance(tensor, Call) else 'sort'}"
            )
        scope = {axis.name: name for axis, name in zip(formula.axes, names, strict=True)}
        return [place * each for each in self._value(formula.body, scope)]

    def _value(self, node: Node, scope: Scope) -> list[_Product]:
        self._steps += 1
        if self._steps > MOST_STEPS or len(products := self._expand(node, scope)) > MOST_TERMS:
            raise UndecidedError(f"it expands to more than {MOST_TERMS} terms")
        computes = isinstance(node, Reduce) or (isinstance(node, Op) and node.name in _ARITHMETIC)
        if computes and node.type != self._result:
            rounding = _Product(Scale(roundings=frozenset([str(node.type)])))
            return [rounding * each for each in products]
        return products

    def _factor(self, node: Node, scope: Scope) -> list[_Product]:
        """Unlike padding, a written zero leaves a term: times infinity it is NaN."""
        if isinstance(node, Const) and not node.value:
            return [_Product(Scale.of(Fraction(0)))]
        return self._value(node, scope)

    def _expand(self, node: Node, scope: Scope) -> list[_Product]:
        def scaled(value: Node, factor: _Product) -> list[_Product]:
            return [factor * each for each in self._value(value, scope)]

        match node:
            case Const() if math.isfinite(value := node.type.round(node.value)):
                return [_Product(Scale.of(Fraction(value)))] if value else []
            case Read():
                return self.element(
                    self._program[node.tensor], [affine(each, scope) for each in node.indexes]
                )
            case Reduce(kind="sum"):
                used = {
                    axis: next(self._fresh)
                    for axis in node.axes
                    if axis.name in variables(node.body)
                }
                repeats = math.prod(axis.extent for axis in node.axes if axis not in used)
                summed = _Product(
                    count=repeats,
                    variables=tuple(used.values()),
                    constraints=tuple(map(within, used.values(), used)),
                )
                scope = {**scope, **{axis.name: name for axis, name in used.items()}}
                return scaled(node.body, summed)
            case Op(name="add" | "sub", args=(left, right)):
                sign = _UNSCALED if node.name == "add" else _NEGATED
                return self._value(left, scope) + scaled(right, _Product(sign))
            case Op(name="neg", args=(operand,)):
                return scaled(operand, _Product(_NEGATED))
            case Op(name="mul", args=(left, right)):
                pairs = itertools.product(self._factor(left, scope), self._factor(right, scope))
                return [a * b for a, b in pairs]
            case Op(name="fma", args=(left, right, addend)):
                return self._value(left * right + addend, scope)
            case Op(name="div", args=(left, Const() as right)) if (
                node.type.is_float and 0 < abs(right.type.round(right.value)) < math.inf
            ):
                return scaled(left, _Product(Scale.of(1 / Fraction(right.type.round(right.value)))))
            case Op(name="select", args=(test, chosen, otherwise)) if is_static(test):
                holds = condition(test, scope)
                arms = (chosen, holds), (otherwise, f"(not {holds})")
                return [p for arm, when in arms for p in scaled(arm, _Product(constraints=(when,)))]
            case Op(name="cast", args=(operand,)) if self._keeps_value(node, operand):
                return self._value(operand, scope)
        raise UndecidedError(f"{_described(node)} is not a sum or a product of reads")

    def _keeps_value(self, cast: Op, operand: Node) -> bool:
        """An integer that was computed may have wrapped, and widening it would show that."""
        while isinstance(operand, Read) and isinstance(
            formula := self._program[operand.tensor].spelled(), Compute
        ):
            operand = formula.body
        return cast.type.holds(operand.type) and (
            operand.type.is_float or isinstance(operand, Read)
        )


def _described(node: Node) -> str:
    match node:
        case Op(name="cast"):
            return "a rounding conversion"
        case Op(name=name) | Reduce(kind=name):
            return name
    return spell(node)
