"""Any value of a graph, or any tensor of an expression, as an output."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from kerneldbg.errors import InputError
from kerneldbg.ir.names import identifier
from kerneldbg.ops.expansion import expand
from kerneldbg.phrases import listed
from kerneldbg.trace.stage import Stage


def giving(stage: Stage, keys: Sequence[str]) -> Stage:
    """The same computation, with these values as its outputs."""
    if graph := stage.graph:
        names = {own.removeprefix("%"): name for name, own in graph.spellings.items()}
        keys = [names.get(key.removeprefix("%"), key) for key in keys]
        return Stage.of(stage.name, expand(graph.with_outputs(_named(keys, graph.values))))
    if program := stage.program:
        return Stage.of(stage.name, replace(program, outputs=_named(keys, program.names)).pruned())
    stage.build()
    raise InputError("it is neither a graph nor an expression, so it has no named values")


def _named(keys: Sequence[str], known: Collection[str]) -> tuple[str, ...]:
    """A key may be spelled as the file does."""
    names = {key if key in known else identifier(key.removeprefix("%")): key for key in keys}
    for name, key in names.items():
        if name not in known:
            raise InputError(f"it has no value {key!r}; there are {listed([*known], 12)}")
    return tuple(names)
