"""The `.ll` files of a dump as stages, each under the instruction that it was made from."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from kerneldbg.compilers.xla import kernels, names, sharing
from kerneldbg.compilers.xla.links import linked
from kerneldbg.compilers.xla.paths import has_one_path
from kerneldbg.errors import InputError, InvalidError, KerneldbgError, NotRunnableError
from kerneldbg.formats import hlo, llvm
from kerneldbg.formats.source import Source
from kerneldbg.formats.xla.runs import Run
from kerneldbg.hlo import parser
from kerneldbg.hlo.model import Module
from kerneldbg.ir import module as ir
from kerneldbg.ir.listing import Listing
from kerneldbg.llvm import model
from kerneldbg.llvm.excerpt import alone
from kerneldbg.llvm.parser import parse
from kerneldbg.phrases import listed
from kerneldbg.trace.stage import Stage, failing
from kerneldbg.trace.trace import Trace

FORMS = ("ir-no-opt", "ir-with-opt")
_FORM = re.compile(rf"(.*)\.({'|'.join(FORMS)})\.ll")
_NO_MEANING = ("metadata", "backend_config", "frontend_attributes", "to_apply", "calls")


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
        fusion = replace(fusion, function=source.name, file=optimised.name, excerpt=source.text)
        parent = trace.add(fusion)
        for each in forms[name]:
            parent = trace.add(_stage(each, forms[name][0], name, source, fusion), parent)
        yield parent
    # Its HLO's own stage says so if a fusion calls what is not there, or calls itself.
    with contextlib.suppress(LookupError, RecursionError):
        found = [each for each in sources.values() if isinstance(each, kernels.Source)]
        if module and forms and (missing := listed(_without_files(module, found))):
            trace.note(f"The dump has no .ll file for {missing}, so only the HLO was checked.")
    for each, reason in orphans:
        build = failing(NotRunnableError(reason))
        yield trace.add(Stage(each.form, "llvm", _plain(each), build, file=each.name), last)


def _without_files(module: Module, sources: Sequence[kernels.Source]) -> list[str]:
    """A custom fusion is a library's, and XLA compiles one kernel for fusions that are alike."""
    every = [each for owner in module.computations.values() for each in owner.instructions]
    fusions = [each for each in every if each.opcode == "fusion"]
    inside = {e.name for f in fusions for e in module.computations[f.callees[0]].instructions}
    bodies = {each.name: _body(module, each.callees[0]) for each in fusions}
    compiled = {bodies.get(each.name) for each in sources}
    return [
        f"@{each.name}"
        for each in fusions
        if each.attributes.get("kind") != "kCustom" and each.name not in inside
        if bodies[each.name] not in compiled
    ]


def _body(module: Module, name: str) -> Hashable:
    """What a computation does, whatever its values are called."""
    instructions = module.computations[name].instructions
    numbers = {each.name: number for number, each in enumerate(instructions)}
    return tuple(
        (
            (each.opcode, str(each.shape), each.literal, *map(numbers.get, each.operands)),
            *(_body(module, callee) for callee in each.callees),
            *(e for e in each.attributes.items() if e[0] not in _NO_MEANING),
        )
        for each in instructions
    )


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
        made = source.module_for(fusion.graph, name, code, _readable(plain, name) or code)
        is_kernel = not source.is_comparator and _readable(file, name) is not None
        return replace(made, has_one_path=is_kernel and has_one_path(code, name))

    def render() -> Listing:
        listing = llvm.listing_of(file.text)
        if code := _readable(file, name):
            return linked(listing, code, name, source, fusion.listing)
        return listing

    stage = Stage(file.form, "llvm", render, cache(build), foreign=True, function=source.name)
    return replace(stage, file=file.name, excerpt=partial(alone, file.text, name))


def _readable(file: File, name: str) -> model.Module | None:
    """Bodies are parsed when they are first read, and a fault in one is its own file's alone."""
    try:
        code = parse(file.text)
        for each in code.definitions.values():
            len(each.blocks)
    except KerneldbgError:
        return None
    return code if name in code.definitions else None
