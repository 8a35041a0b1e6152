"""Where a dispatch function reads and writes, found without running it.

Each op is evaluated once, as in the first iteration of every loop. For workgroup 0 the addresses
are where the operands start, and for its neighbours they show how the work is shared out.
"""

import contextlib
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from kerneldbg.compilers.iree import abi
from kerneldbg.mlir.operation import MALFORMED
from kerneldbg.translate.llvm_dialect import table
from kerneldbg.translate.llvm_dialect.model import Function, Instruction


@dataclass(frozen=True)
class Address:
    """`base` is a binding's number, or the name of one of the convention's own tables."""

    base: int | str
    offset: int = 0


@dataclass(frozen=True)
class Access:
    binding: int
    offset: int
    writes: bool
    # A masked access may start beyond its tensor.
    masked: bool


# A number, an address, a struct's fields, or the loads that some data was computed from.
Known = int | Address | dict[int, "Known"] | frozenset[Access]
NOTHING: frozenset[Access] = frozenset()

_SAME = ("zext", "sext", "trunc", "freeze")
_ARITHMETIC: dict[str, Callable[..., int]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul,
    "and": operator.and_, "or": operator.or_, "xor": operator.xor,
    "shl": lambda a, b: a << b % 64, "lshr": operator.rshift, "ashr": operator.rshift,
    "udiv": operator.floordiv, "urem": operator.mod,
    "sdiv": lambda a, b: int(a / b), "srem": lambda a, b: a - int(a / b) * b,
    "intr.smin": min, "intr.smax": max, "intr.umin": min, "intr.umax": max,
}  # fmt: skip


@dataclass
class Probe:
    function: Function
    counts: tuple[int, ...]
    workgroup: tuple[int, ...] = (0, 0, 0)
    constants: tuple[int, ...] = ()
    accesses: list[Access] = field(default_factory=list, init=False)
    _values: dict[str, Known] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        blocks = {block.label: block for block in self.function.ordered}
        tables = map(Address, ("environment", "dispatch", "workgroup"))
        self._values.update(zip(self.function.blocks[0].arguments, tables, strict=False))
        for op in (op for block in blocks.values() for op in block.instructions):
            args = [self._values.get(name, NOTHING) for name in op.operands]
            # What cannot be evaluated stays unknown.
            with contextlib.suppress(*MALFORMED):
                self._values[op.result] = self._evaluate(op, args)
            for edge in op.edges:
                for name, passed in zip(blocks[edge.block].arguments, edge.arguments, strict=True):
                    self._values.setdefault(name, self._values.get(passed, NOTHING))

    def sources(self, name: str) -> frozenset[Access]:
        """The loads that a value was computed from."""
        value = self._values.get(name)
        return value if isinstance(value, frozenset) else NOTHING

    def _evaluate(self, op: Instruction, args: list[Known]) -> Known:
        numbers = [each for each in args if isinstance(each, int)]
        if op.name == "mlir.constant" and op.type.kind == "integer":
            return int(op.values[0])
        if (position := (table.LOADS | table.STORES).get(op.name)) is not None:
            return self._access(args[position], op)
        if op.name == "getelementptr":
            return _advanced(op, args)
        if op.name == "extractvalue" and isinstance(args[0], dict):
            return args[0][op.numbers[0] or 0]
        if op.name == "insertvalue" and op.type.kind == "struct" and len(op.numbers) == 1:
            return (args[0] if isinstance(args[0], dict) else {}) | {op.numbers[0] or 0: args[1]}
        if op.name == "select" and isinstance(args[0], int):
            return args[1] if args[0] else args[2]
        if op.name in _SAME:
            return args[0]
        if len(numbers) == len(args) and op.name in _ARITHMETIC:
            return _ARITHMETIC[op.name](*numbers)
        if len(numbers) == len(args) and op.name == "icmp":
            return int(getattr(operator, op.word[-2:])(*numbers))
        return NOTHING.union(*(each for each in args if isinstance(each, frozenset)))

    def _access(self, address: Known, op: Instruction) -> Known:
        match address:
            case Address(base=int(binding), offset=offset):
                self.accesses.append(
                    Access(binding, offset, op.name in table.STORES, "masked" in op.name)
                )
                return frozenset(self.accesses[-1:])
            case Address(base="dispatch"):
                tables = {abi.CONSTANTS: Address("constants"), abi.BINDINGS: Address("bindings")}
                return {**dict(zip(abi.COUNTS, self.counts, strict=True)), **tables}
            case Address(base="workgroup"):
                return dict(enumerate(self.workgroup))
            case Address(base="bindings", offset=offset):
                return Address(offset // 8)
            case Address(base="constants", offset=offset):
                return self.constants[offset // 4]
        return NOTHING


def _advanced(op: Instruction, args: list[Known]) -> Known:
    base, *dynamic = args
    index = dynamic[0] if op.numbers[0] is None else op.numbers[0]
    if isinstance(base, Address) and isinstance(index, int) and len(op.numbers) == 1:
        return replace(base, offset=base.offset + index * op.element.size)
    return NOTHING
