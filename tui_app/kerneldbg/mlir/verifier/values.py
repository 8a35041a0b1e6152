"""Follows a function's values: each is defined once, before its uses, and keeps its type."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kerneldbg.mlir.operation import Block, Operation, Region, unprinted_arguments
from kerneldbg.mlir.tokens import KEPT_SHAPES, Piece, prefixed
from kerneldbg.mlir.types import UNKNOWN, Type
from kerneldbg.mlir.verifier import signatures, spelling

# Those whose custom forms the parser reads exactly.
UPSTREAM = ("affine.", "arith.", "cf.", "func.", "linalg.", "llvm.", "math.", "memref.", "scf.",
            "tensor.", "vector.")  # fmt: skip

# A line, and what is wrong there.
Fault = tuple[int, str]


@dataclass(slots=True)
class Definition:
    line: int
    type: Type = UNKNOWN
    constant: object = None


@dataclass
class Scope:
    defined: dict[str, Definition]
    # Values that may be used here, but whose definitions are not in `defined`.
    elsewhere: frozenset[str] = frozenset()
    labels: frozenset[str] = frozenset()

    def define(self, name: str, definition: Definition) -> Iterator[Fault]:
        if earlier := self.defined.get(name := _bare(name)):
            yield definition.line, f"{name} is defined twice, first at line {earlier.line}"
        self.defined[name] = definition

    def lacks(self, name: str) -> bool:
        return _bare(name) not in self.defined and _bare(name) not in self.elsewhere


def _bare(name: str) -> str:
    return name.removesuffix("#0")


@dataclass(frozen=True)
class _Plain:
    """All that is left to ask of an op whose own text has no fault, by the operands' positions."""

    operand_types: list[tuple[int, Type]]
    result_type: Type | None
    constant: object

    def admits(self, op: Operation, scope: Scope) -> bool:
        """Defines its result, unless something about it takes a closer look."""
        defined = scope.defined
        for name in op.operands:
            if name not in defined and scope.lacks(name):
                return False
        for position, wanted in self.operand_types:
            found = defined.get(_bare(op.operands[position]))
            if found and found.type is not wanted and signatures.clash(found.type, wanted):
                return False
        if self.result_type:
            if (name := _bare(op.results[0])) in defined:
                return False
            defined[name] = Definition(op.line, self.result_type, self.constant)
        return True


@functools.lru_cache(maxsize=KEPT_SHAPES)
def _plain(template: Operation) -> _Plain | None:
    if template.results[1:] or signatures.steps(template) or template.clause("ins"):
        return None
    known = template.name.startswith(UPSTREAM)
    if template.clause("outs") or (known and any(_causes(template, Scope({})))):
        return None
    typed = signatures.operand_types(template) if known else []
    wanted = [(template.operands.index(name), each) for name, each in typed]
    result = next(iter(signatures.result_types(template)), UNKNOWN) if template.results else None
    return _Plain(wanted, result, _constant(template))


def _constant(op: Operation) -> object:
    return op.attributes.get("value") if op.name == "arith.constant" else None


def faults(function: Operation) -> Iterator[Fault]:
    return _operation(function, Scope({}))


def _operation(op: Operation, scope: Scope) -> Iterator[Fault]:
    if op.template and (plain := _plain(op.template)) and plain.admits(op, scope):
        return
    known = op.is_function or op.name.startswith(UPSTREAM)
    missing = [name for name in op.operands if scope.lacks(name)]
    # A custom form that we do not know may name the arguments of its region anywhere.
    if missing and (known or op.generic or not op.regions):
        yield op.line, f"{op.name}: {missing[0]} is not defined"
    if known:
        yield from ((op.line, f"{op.name}: {cause}") for cause in _causes(op, scope))
    for region in op.regions:
        if known:
            yield from _region(op, region, scope)
        else:
            # It may be isolated, and so reuse names, or a graph, in which order does not count.
            names = [
                *scope.defined,
                *prefixed(op.pieces),
                *_names(region),
                *unprinted_arguments(op),
            ]
            unordered = frozenset(map(_bare, names))
            yield from _region(op, region, Scope({}, scope.elsewhere | unordered))
    types = signatures.result_types(op)
    for number, name in enumerate(op.results):
        declared = types[number] if number < len(types) else UNKNOWN
        yield from scope.define(name, Definition(op.line, declared, _constant(op)))


def _causes(op: Operation, scope: Scope) -> Iterator[str]:
    yield from spelling.faults(op)
    yield from signatures.faults(op)
    yield from (f"there is no block {each}" for each in op.successors if each not in scope.labels)
    for name, wanted in signatures.operand_types(op):
        if (found := scope.defined.get(_bare(name))) and signatures.clash(found.type, wanted):
            yield f"{name} is {found.type}, not {wanted}"
    for step in signatures.steps(op):
        if isinstance(step, str) and (found := scope.defined.get(_bare(step))):
            step = found.constant
        if isinstance(step, int) and (step == 0 or (step < 0 and signatures.is_signed_loop(op))):
            yield f"its step is {step}, and must be positive"


def _region(op: Operation, region: Region, outer: Scope) -> Iterator[Fault]:
    """A later block may define what an earlier one uses. Dominance is left to LLVM's verifier."""
    depth, labels = len(outer.defined), [block.label for block in region]
    scope = Scope(outer.defined, outer.elsewhere, frozenset(labels))
    if region[1:]:
        scope.elsewhere |= frozenset(map(_bare, _names(region[1:])))
    if len(scope.labels) < len(labels):
        twice = next(each for each in reversed(region) if labels.count(each.label) > 1)
        yield twice.line, f"the block {twice.label} is defined twice"
    for block in region:
        yield from _arguments(op, block, scope)
        for each in block.operations:
            yield from _operation(each, scope)
        yield from signatures.misplaced_ends(op, block)
    while len(outer.defined) > depth:
        outer.defined.popitem()


def _arguments(op: Operation, block: Block, scope: Scope) -> Iterator[Fault]:
    header: Sequence[Piece] = op.groups("(")[:1] if op.is_function else ()
    header = block.header if block.label else header
    line = block.line or op.line
    yield from ((line, cause) for cause in spelling.malformed_types(block.header))
    # The header lists a name as often as it is written, and states its type.
    for name in prefixed(header) or block.arguments:
        declared = block.arguments.get(name, UNKNOWN) if header else UNKNOWN
        yield from scope.define(name, Definition(line, declared))


def _names(blocks: Sequence[Block]) -> Iterator[str]:
    for block in blocks:
        yield from block.arguments
        yield from (name for each in block.operations for name in each.results)
