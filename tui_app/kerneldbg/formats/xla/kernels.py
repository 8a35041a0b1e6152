"""The `.ll` files of a dump as stages, each under the instruction that it was made from."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from kerneldbg.compilers.xla import kernels, names, sharing
from kerneldbg.compilers.xla.links import linked
from kerneldbg.errors import InputError, InvalidError, KerneldbgError, NotRunnableError
from kerneldbg.formats import hlo, llvm
from kerneldbg.formats.source import Source
from kerneldbg.formats.xla.runs import Run
from kerneldbg.hlo import parser
from kerneldbg.hlo.model import Module
from kerneldbg.ir import module as ir
from kerneldbg.ir.listing import Listing
from kerneldbg.llvm import model
from kerneldbg.llvm.parser import parse
from kerneldbg.trace.stage import Stage, failing
from kerneldbg.trace.trace import Trace

FORMS = ("ir-no-opt", "ir-with-opt")
_FORM = re.compile(rf"(.*)\.({'|'.join(FORMS)})\.ll")


@dataclass(frozen=True)
class File:
    name: str
    form: str
    text: str = ""
    functions: tuple[str, ...] = ()
    # Why it offers none.
    fault: str = ""


def add_kernels(trace: Trace, optimised: Path, run: Run) -> Iterator[Stage]:
    """Adds a kernel at a time, in the order of the optimised HLO."""
    last = trace.stages[-1]
    try:
        module: Module | None = parser.parse(text := Source.at(optimised).text())
    except InputError:
        module, text = None, ""
    slices = {}
    for path in run.named("-buffer-assignment.txt"):
        with contextlib.suppress(InputError):
            slices = sharing.assigned(Source.at(path).text())
    forms: dict[str, list[File]] = defaultdict(list)
    orphans = []
    for files in _by_module(run.named(".ll")):
        # A file that is broken or cut short is a form of what its twin defines.
        functions = dict.fromkeys(name for each in files for name in each.functions)
        for name in functions:
            forms[name] += files
        orphans += [(each, each.fault) for each in files if each.fault and not functions]
    sources = {name: module and kernels.source_of(module, name, slices) for name in forms}
    for name, source in sorted(sources.items(), key=lambda e: e[1].line if e[1] else 0):
        if not source:
            reason = f"{optimised.name} has nothing that @{name} could have been made from"
            orphans += [(each, reason) for each in forms[name]]
            continue
        first, end = source.lines
        shown = replace(source.computation, line=first, last_line=end)
        fusion = hlo.module_stage(source.name, source.module, text, shown)
        parent = fusion = trace.add(replace(fusion, function=source.name, file=optimised.name))
        for each in forms[name]:
            parent = trace.add(_stage(each, forms[name][0], name, source, fusion), parent)
        yield parent
    for each, reason in orphans:
        build = failing(NotRunnableError(reason))
        yield trace.add(Stage(each.form, "llvm", _plain(each), build, file=each.name), last)


def _by_module(paths: Sequence[Path]) -> Iterator[list[File]]:
    """The forms of each module of LLVM IR, the unoptimised one first."""
    found = defaultdict(list)
    for path in sorted(paths):
        if parts := _FORM.fullmatch(names.plain_name(path)):
            found[parts[1]].append(_read(path, parts[2]))
    yield from found.values()


def _read(path: Path, form: str) -> File:
    file = File(path.name, form)
    try:
        file = replace(file, text=Source.at(path).text())
        code = parse(file.text)
        offered = tuple(name for name, each in code.definitions.items() if each.is_visible)
    except (InputError, InvalidError, NotRunnableError) as error:
        return replace(file, fault=str(error))
    # XLA writes a module for its constants too, or for nothing but its own name.
    is_whole = offered or "source_filename" in code.properties
    return replace(file, functions=offered, fault="" if is_whole else "it holds no LLVM IR")


def _plain(file: File) -> Callable[[], Listing]:
    return lambda: llvm.listing_of(file.text)


def _stage(file: File, plain: File, name: str, source: kernels.Source, fusion: Stage) -> Stage:
    def build() -> ir.Module:
        if name not in file.functions:
            raise NotRunnableError(file.fault or f"it does not define @{name}")
        try:
            fusion.build()
        except KerneldbgError as error:
            raise NotRunnableError(f"its HLO cannot run: {error}") from None
        assert fusion.graph
        code = parse(file.text)
        return source.module_for(fusion.graph, name, code, _readable(plain, name) or code)

    def render() -> Listing:
        listing = llvm.listing_of(file.text)
        if code := _readable(file, name):
            return linked(listing, code, name, source, fusion.listing)
        return listing

    return Stage(
        file.form, "llvm", render, cache(build), foreign=True, function=source.name, file=file.name
    )


def _readable(file: File, name: str) -> model.Module | None:
    """Bodies are parsed when they are first read, and a fault in one is its own file's alone."""
    try:
        code = parse(file.text)
        for each in code.definitions.values():
            len(each.blocks)
    except KerneldbgError:
        return None
    return code if name in code.definitions else None
