"""Each case becomes a trace: the kernel, its compiled code, and the recorded digests."""

import functools
import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

from kerneldbg.errors import InputError, KerneldbgError, NotRunnableError
from kerneldbg.formats import extremes
from kerneldbg.formats.manifest import cases
from kerneldbg.formats.manifest.inputs import RECIPE
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.ir.listing import Line, Listing
from kerneldbg.ir.module import Module
from kerneldbg.ir.program import Program
from kerneldbg.lower.pipeline import legalise
from kerneldbg.trace.case import Case
from kerneldbg.trace.stage import Stage, failing
from kerneldbg.trace.trace import Trace

_CASE = re.compile(r'^[ \t|]*\{(?=.*"kernel"\s*:)(?=.*"(?:sha256|dtype)"\s*:)', re.M)
# What a web page puts round a file that is copied from it.
_PAGE = re.compile(r"|\d+ lines|[\d.]+ ?[KMG]?i?B|JSONL?")


@dataclass(frozen=True)
class Entry:
    name: str
    fields: cases.Fields
    case: Case


def recognises(head: str) -> bool:
    return bool(_CASE.search(head))


def read(source: Source, _: ReadOptions) -> list[Trace]:
    found, unread = entries(source, recorded=True)
    siblings = [entry.case for entry in found]
    traces = [_trace(entry, source.name) for entry in found]
    for trace, case in zip(traces, siblings, strict=True):
        trace.unread, case.siblings = unread, siblings
    return traces


def entries(source: Source, recorded: bool) -> tuple[list[Entry], list[str]]:
    """The cases, and a message for each line that is not one. `recorded` demands digests."""
    found: dict[str, Entry] = {}
    unread = []
    for number, line in enumerate(source.text().split("\n"), 1):
        if _PAGE.fullmatch(line := line.strip(" \t\r|")):
            continue
        try:
            fields = _fields(line)
            name, case = cases.text(fields, "kernel"), cases.case_of(fields, folder_of(source))
            case.digests = cases.digests(fields) if recorded else ()
        except KerneldbgError as error:
            unread.append(f"{source.name}: line {number}: {error}")
        else:
            name = f"{name}@{number}" if name in found else name
            found[name] = Entry(name, fields, case)
    if not found:
        raise InputError("\n".join(unread[:20]) or f"{source.name}: it holds no case")
    return list(found.values()), unread


def folder_of(source: Source) -> Path:
    return source.path.parent if source.path else Path()


def _fields(line: str) -> cases.Fields:
    try:
        fields = json.loads(line)
    except json.JSONDecodeError as error:
        raise InputError(f"not JSON at column {error.colno}: {error.msg}") from None
    except (ValueError, RecursionError):
        raise InputError(extremes.in_json(line)[1]) from None
    if not isinstance(fields, dict):
        raise InputError("expected a JSON object, with one case")
    return fields


@functools.lru_cache(maxsize=256)
def compiled(program: Program) -> Module:
    """A manifest's partitions are full sorts, so the code of the first two outputs serves all."""
    return legalise(replace(program, outputs=program.outputs[:2]).pruned())


def _trace(entry: Entry, path: str) -> Trace:
    trace, case = Trace(entry.name, path), entry.case

    def code() -> Listing:
        try:
            return Stage.of("compiled", compiled(case.program)).listing
        except KerneldbgError as error:
            return Listing.of("text", str(error))

    def digests() -> Listing:
        pairs = zip(case.sorts, case.digests, strict=True)
        lines = [Line(f"{sort.kind:12} {each}", frozenset({sort.origin})) for sort, each in pairs]
        return Listing("text", lines)

    no_code = failing(NotRunnableError("digests are not code"))
    trace.case, trace.selected = case, Stage.of("kernel", case.program, case.description)
    trace.extend(
        [
            trace.selected,
            Stage("compiled", "llvm", code, lambda: compiled(case.program), "The kernel's code"),
            Stage("recorded", "recorded", digests, no_code, "The manifest's digests"),
        ]
    )
    if case.assumed:
        trace.note(RECIPE)
    return trace
