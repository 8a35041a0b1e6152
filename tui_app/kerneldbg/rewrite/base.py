"""What a rule is, and the edits that rules share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from kerneldbg.errors import InputError, InvalidError
from kerneldbg.ir.admission import admit_axes
from kerneldbg.ir.bounds import check_bounds, padding_reached
from kerneldbg.ir.indexes import Ranges, ranges_of, simplify
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Axis, Node, Op, Read, Reduce, reduced_axes, substitute
from kerneldbg.ir.program import Compute, Program, Tensor
from kerneldbg.ir.steps import Step


class RefusedError(InputError):
    """A side condition of a rule does not hold."""


@dataclass(frozen=True)
class Rule(Step):
    """Rewrites one tensor's formula: `tensor`, or by default the one with the most work."""

    tensor: str = ""
    bounds = (0, 1 << 48)

    def apply(self, program: Program) -> Program:
        try:
            result = self.rewrite(program, chosen(program, self.tensor)).pruned()
            for each in result.computes:
                admit_axes(each.axes)
            check_bounds(result)
        except InvalidError as error:
            raise RefusedError(f"{self.name}: in the result, {error}") from None
        except InputError as error:
            raise RefusedError(f"{self.name}: {error}") from None
        return result

    def rewrite(self, program: Program, tensor: Compute) -> Program:
        raise NotImplementedError

    @classmethod
    def candidates(cls, program: Program, tensor: Compute) -> Iterator[Self]:
        """Options worth trying. Any of them may still be refused."""
        yield cls(tensor.name)


def require(condition: object, reason: str) -> None:
    if not condition:
        raise RefusedError(reason)


def chosen(program: Program, name: str = "") -> Compute:
    formulas = [each for each in program.computes if name in ("", each.name)]
    known = ", ".join(each.name for each in program.computes) or "none"
    require(formulas, f"no formula {name!r}; the formulas are {known}")
    return max(formulas, key=lambda each: (each.terms > 1, each.size * each.terms))


def summed_axes(tensor: Compute) -> tuple[Axis, ...]:
    return tensor.body.axes if isinstance(tensor.body, Reduce) else ()


def term_of(tensor: Compute) -> Node:
    return tensor.body.body if isinstance(tensor.body, Reduce) else tensor.body


def all_ranges(tensor: Compute) -> Ranges:
    return ranges_of([*tensor.axes, *summed_axes(tensor)])


def axis_named(axes: Sequence[Axis], name: str, kind: str = "variable") -> Axis:
    found = [axis for axis in axes if axis.name == name]
    require(
        found, f"{name!r} is no {kind} of it; they are {', '.join(a.name for a in axes) or 'none'}"
    )
    return found[0]


def axis_names(tensor: Compute) -> Names:
    return Names(axis.name for axis in (*tensor.axes, *reduced_axes(tensor.body)))


def factors(term: Node) -> list[Read]:
    """The reads that make `term` zero wherever they are zero."""
    if isinstance(term, Op) and term.name in ("mul", "cast", "neg"):
        return [read for arg in term.args for read in factors(arg)]
    return [term] if isinstance(term, Read) else []


def map_reads(node: Node, ranges: Ranges, change: Callable[[Read, Ranges], Node]) -> Node:
    if isinstance(node, Read):
        return change(node, ranges)
    if isinstance(node, Reduce):
        ranges = {**ranges, **ranges_of(node.axes)}
    return node.with_children(tuple(map_reads(child, ranges, change) for child in node.children))


def with_reads_changed(tensor: Compute, change: Callable[[Read, Ranges], Node]) -> Compute:
    return replace(tensor, body=map_reads(tensor.body, ranges_of(tensor.axes), change))


def tidied(read: Read, ranges: Ranges) -> Read:
    return replace(read, indexes=tuple(simplify(each, ranges) for each in read.indexes))


def padded_to_fit(read: Read, source: Tensor, ranges: Ranges) -> Read:
    """With just the padding that it reaches. Only for a read that is meant to give zero there."""
    return replace(read, padding=padding_reached(read.indexes, source.axes, ranges))


def formula(
    name: str, axes: Iterable[Axis], body: Node, values: Mapping[str, Node] | None = None
) -> Compute:
    """A new tensor, with `values` put for variables and its indexes simplified."""
    axes = tuple(axes)
    return Compute(
        name, body.type, axes, map_reads(substitute(body, values or {}), ranges_of(axes), tidied)
    )


def replaced(program: Program, old: Tensor, *new: Tensor) -> Program:
    """The last of `new` takes the name and the place of `old`, and the others come before it."""
    tensors = list(program.tensors)
    place = program.names.index(old.name)
    tensors[place : place + 1] = new
    return replace(program, tensors=tuple(tensors))


def wrapped(
    program: Program, old: Compute, inner: Compute, indexes: Iterable[Node], *before: Tensor
) -> Program:
    """`old` keeps its axes, and now only reads `inner`."""
    read = padded_to_fit(inner[indexes], inner, ranges_of(old.axes))
    return replaced(program, old, *before, inner, formula(old.name, old.axes, read))


def stage_name(program: Program) -> str:
    return Names(program.names).numbered("S")
