"""LLVM prints only the function or the loop that a pass ran on. This puts it back in its module."""

import re

from kerneldbg.errors import InvalidError
from kerneldbg.formats.llvm.syntax import (
    NAME,
    Entity,
    definitions,
    entities,
    names,
    signature,
    uncommented,
    unquoted,
)

_LABEL = re.compile(rf"^({NAME}):", re.M)
_DEFINED = re.compile(rf"^\s*%({NAME}) = (\w+)", re.M)
Blocks = dict[str, str]


def whole(unit_text: str, earlier: str | None, function: str | None = None) -> str | None:
    """The module after the pass, which can be `earlier` for the next dump; or None if in doubt.

    A function keeps the line numbers of its dump. `function` is that of a loop, if it is known.
    """
    if re.search(r"^; (Preheader|Loop)\b", unit_text, re.M) and not definitions(unit_text):
        return _with_loop(unit_text, earlier, function) if earlier else None
    shown = entities(unit_text)
    if not any(each.kind in ("define", "declare", "global") for each in shown):
        return None
    if not earlier or re.search(r"^(; ModuleID|source_filename)\b", unit_text, re.M):
        return unit_text
    replaced = {each.name for each in shown if each.kind in ("define", "declare")}
    rest = [
        each.text
        for each in entities(earlier)
        if each.kind not in ("metadata", "attributes", "source_filename")
        and (each.kind == "type" or each.name not in replaced)
    ]
    return "\n".join([unit_text.rstrip("\n"), *rest, ""])


def _with_loop(unit_text: str, earlier: str, function: str | None) -> str | None:
    blocks = _blocks(uncommented(unit_text))
    candidates = (each for name, each in definitions(earlier).items() if function in (None, name))
    try:
        fitting = [text for each in candidates if (text := _spliced(blocks, each, earlier))]
    except InvalidError:
        return None
    return whole(fitting[0], earlier) if blocks and len(fitting) == 1 else None


def _spliced(new: Blocks, entity: Entity, module: str) -> str | None:
    """A pass may also change blocks that it does not print. Any sign of that rules a splice out."""
    function = signature(entity)
    body = function.body[1:].removesuffix("}")
    old = _blocks(body)
    for label, block in new.items():
        if label not in old or _outline(block) != _outline(old[label]):
            return None
    entry = _LABEL.split(body, maxsplit=1)[0]
    body = entry + "".join((old | new).values())
    defined = [unquoted(name) for name, _ in _DEFINED.findall(body)]
    known = {*defined, *old, *(each.name for each in function.parameters)}
    known |= {each.name for each in entities(module) if each.kind == "type"}
    # An entry block with no label has the number after those of the parameters.
    known.add(str(sum(each.name.isdigit() for each in function.parameters)))
    if len(set(defined)) < len(defined) or not known.issuperset(names(body, "%")):
        return None
    return f"{entity.text.removesuffix(function.body)}{{{body}}}"


def _blocks(text: str) -> Blocks:
    _, *parts = _LABEL.split(text)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {unquoted(label): f"{label}:{block.rstrip()}\n" for label, block in pairs}


def _outline(block: str) -> tuple[set[str], list[tuple[str, str]]]:
    """What other blocks rely on: where it leads, and what its numbered values are."""
    numbered = [each for each in _DEFINED.findall(block) if each[0].isdigit()]
    return set(re.findall(rf"label %({NAME})", block)), numbered
