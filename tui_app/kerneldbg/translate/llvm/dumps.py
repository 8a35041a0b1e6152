"""LLVM prints only the function or the loop that a pass ran on. This puts it back in its module."""

import contextlib
import re
from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import replace
from typing import TypeVar, cast

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.llvm.entities import entities
from kerneldbg.llvm.lazy import LazyMapping
from kerneldbg.llvm.model import Block, Function, Module
from kerneldbg.llvm.parser import parse, parse_blocks
from kerneldbg.llvm.tokens import is_number
from kerneldbg.llvm.values import Attributes, Local
from kerneldbg.translate.llvm.upgrade import upgraded

Item = TypeVar("Item")
# LLVM's printer marks a loop and a whole module with comments, and with nothing else.
_LOOP = re.compile(r"^; (Preheader|Loop)\b", re.M)
_MODULE = re.compile(r"^(; ModuleID|source_filename)\b", re.M)


def signature(dump: str, function: str) -> str:
    """The type of a function, or nothing if the dump does not show it."""
    found = parse(dump).functions.get(function)
    return str(found.type) if found else ""


def whole(dump: str, earlier: Module | None, function: str | None = None) -> Module | None:
    """The module after the pass, which can be `earlier` for the next dump; or None if in doubt.

    Only what the dump shows keeps its lines. `function` is that of a loop, if it is known.
    """
    kinds = {each.kind for each in entities(dump)}
    if "define" not in kinds and _LOOP.search(dump):
        return earlier and _with_loop(dump, earlier, function)
    if kinds.isdisjoint(("define", "declare", "global")):
        return None
    shown = parse(dump)
    if not earlier or _MODULE.search(dump):
        return shown
    if "attributes" not in kinds:
        functions = LazyMapping(shown.functions, lambda each: _with_attributes(each, earlier))
        shown = replace(shown, functions=functions)
    return _merged(shown, earlier)


def _with_attributes(function: Function, earlier: Module) -> Function:
    """A dump gives only the number of a function's attribute group, and numbers shift."""
    if not (before := earlier.functions.get(function.name)):
        return function
    return replace(function, attributes=Attributes((*before.attributes, *function.attributes)))


def _merged(shown: Module, earlier: Module) -> Module:
    """Each dump numbers its metadata afresh, so what is inherited must do without."""
    functions = LazyMapping(earlier.functions, lambda f: replace(upgraded(f, earlier), line=0))
    variables = LazyMapping(earlier.globals, lambda each: replace(each, line=0))
    return Module(
        _over(shown.functions, functions),
        _over(shown.globals, variables),
        _over(shown.types, earlier.types),
        shown.metadata,
        properties=_over(shown.properties, earlier.properties),
    )


def _over(new: Mapping[str, Item], old: Mapping[str, Item]) -> Mapping[str, Item]:
    return ChainMap(*cast(list[MutableMapping[str, Item]], [new, old]))


def _with_loop(dump: str, earlier: Module, function: str | None) -> Module | None:
    with contextlib.suppress(InvalidError, NotRunnableError):
        blocks = parse_blocks(dump)
        candidates = (
            each for name, each in earlier.definitions.items() if function in (None, name)
        )
        fitting = [new for each in candidates if (new := _spliced(blocks, upgraded(each, earlier)))]
        if blocks and len(fitting) == 1:
            return _merged(Module().adding(*fitting), earlier)
    return None


def _spliced(shown: Sequence[Block], function: Function) -> Function | None:
    """A pass may also change blocks that it does not print. Any sign of that rules a splice out."""
    unplaced = function.rewritten(lambda each: [replace(each, line=0)])
    blocks = {each.label: replace(each, line=0) for each in unplaced.blocks}
    for block in shown:
        # Only the entry block is printed with no label.
        label = block.label or function.blocks[0].label
        if label not in blocks or _outline(block) != _outline(blocks[label]):
            return None
        blocks[label] = replace(block, label=label)
    function = replace(function, blocks=tuple(blocks.values()), line=1, last_line=0)
    defined = [each.result for each in function.instructions if each.result is not None]
    known = {*defined, *(each.name for each in function.parameters)}
    values = (operand.value for each in function.instructions for operand in each.operands)
    used = {each.name for each in values if isinstance(each, Local)}
    labels = {label for each in function.instructions for label in each.labels}
    fits = len(set(defined)) == len(defined) and used <= known and labels <= blocks.keys()
    return function if fits else None


def _outline(block: Block) -> tuple[set[str], list[tuple[str, str]]]:
    """What other blocks rely on: where it leads, and what its numbered values are."""
    named = ((each.result or "", each.opcode) for each in block.instructions)
    return set(block.instructions[-1].labels), [each for each in named if is_number(each[0])]
