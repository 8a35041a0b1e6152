"""Tuples, calls, loops, branches, and the ops that only hand values on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from kerneldbg.errors import NotRunnableError
from kerneldbg.hlo import attributes
from kerneldbg.ir.graph import Value
from kerneldbg.ir.numbers import BOOL, I32
from kerneldbg.ops import GraphBuilder
from kerneldbg.ops.shape_rules import require
from kerneldbg.translate.graph.stablehlo.control import unchanged
from kerneldbg.translate.hlo.reader import HloOp, HloRule

_COLLECTIVES = (
    "all-reduce", "all-reduce-start", "all-gather", "all-to-all", "reduce-scatter",
    "collective-broadcast",
)  # fmt: skip


def _member(own: HloOp, number: int) -> Sequence[Value]:
    members = own.sources[0].shape.members
    require(0 <= number < len(members), f"its operand has no element {number}")
    start = sum(len(each.leaves) for each in members[:number])
    return own.operands[start : start + len(members[number].leaves)]


def call(own: HloOp) -> list[Value]:
    return own.reader.call(own.builder, own.callee(), own.operands)


def _conditional(own: HloOp) -> list[Value]:
    """Each branch has an operand of its own. A pred chooses the first when it is true."""
    [chooser], count = own.operand(0), len(own.instruction.callees)
    require(chooser.type in (BOOL, I32) and not chooser.shape, f"it cannot choose by {chooser}")
    require(len(own.sources) == count + 1, "it needs an operand for each branch")

    def branch(number: int, builder: GraphBuilder) -> list[Value]:
        return own.reader.call(builder, own.callee(number), own.operand(number + 1))

    branches = [own.reader.region(partial(branch, number)) for number in range(count)]
    return own.builder.case(chooser, branches[:: -1 if chooser.type == BOOL else 1])


def _start(opcode: str, rule: HloRule, own: HloOp) -> list[Value]:
    """What is in flight is (operands, results, context), so the work is done as it starts."""
    proper = replace(own.instruction, opcode=opcode, shape=own.instruction.shape.members[1])
    made = rule(replace(own, instruction=proper))
    return own.padded([*own.operands, *([made] if isinstance(made, Value) else made)])


def asynchronous(rules: Mapping[str, HloRule]) -> dict[str, HloRule]:
    """Any op may be split, as in `dot-start` and `dot-done`."""
    return {
        f"{name}-{step}": each
        for name, rule in {**rules, "async": call}.items()
        for step, each in (
            ("start", partial(_start, name, rule)),
            ("update", unchanged),
            ("done", partial(_member, number=1)),
        )
    }


def _require_one_device(own: HloOp) -> None:
    stated = own.reader.module.attributes
    counts = [int(stated.get(name, "1")) for name in ("replica_count", "num_partitions")]
    groups = attributes.words(own.written("replica_groups", ""))
    if max(counts) > 1 or groups not in ([], ["0"], ["[1", "1]<=[1]"]):
        raise NotRunnableError("it needs several devices")


def _collective(own: HloOp) -> list[Value]:
    _require_one_device(own)
    return unchanged(own)


def _device_number(own: HloOp) -> Value:
    _require_one_device(own)
    return own.builder.splat(own.element, 0)


RULES: dict[str, HloRule] = {
    **dict.fromkeys(("call", "fusion"), call),
    **dict.fromkeys(("tuple", "copy", "opt-barrier", "domain", "add-dependency"), unchanged),
    "after-all": unchanged,
    "get-tuple-element": lambda own: _member(own, int(own.written("index"))),
    "while": lambda own: own.builder.loop(own.formula(0), own.formula(1), *own.operands),
    "conditional": _conditional,
    "copy-start": lambda own: own.padded([*own.operands, *own.operands]),
    "copy-done": lambda own: _member(own, 0),
    **dict.fromkeys(_COLLECTIVES, _collective),
    "all-reduce-done": unchanged,
    **dict.fromkeys(("replica-id", "partition-id"), _device_number),
}
