"""Parsing, optimising and linking LLVM IR. LLVM may abort, so only child processes call these."""

import functools
import itertools
import mmap
from collections.abc import Collection
from dataclasses import dataclass

import llvmlite.binding as llvm

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.llvm.origins import without_origins
from kerneldbg.native.protocol import TILES
from kerneldbg.native.target import Target, host

# Code, constants and data each start a page of their own.
SECTION_PAGES = 3


def parse(text: str, target: Target) -> llvm.ModuleRef:
    try:
        # A context of its own, or named types would collect suffixes from module to module.
        module = llvm.parse_assembly(text, llvm.create_context())
        module.verify()
    except RuntimeError as error:
        raise _invalid(str(error)) from None
    module.triple = target.triple
    module.data_layout = str(_machine(target).target_data)
    return module


@functools.cache
def _machine(target: Target, quick: bool = False) -> llvm.TargetMachine:
    """For all but the JIT, which takes its own. A machine keeps the tables that it has built."""
    return target.machine(quick)


def _invalid(message: str) -> InvalidError:
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    for line in lines:
        if line.startswith("<string>:"):
            _, number, _, cause = line.split(":", 3)
            cause = cause.removeprefix(" error: ")
            return InvalidError(f"LLVM rejects line {number}: {cause}", (int(number) - 1,))
    return InvalidError(f"LLVM's verifier rejects it: {' '.join(lines[:2])}")


def optimise(module: llvm.ModuleRef, target: Target) -> None:
    builder = llvm.create_pass_builder(target.machine(), llvm.create_pipeline_tuning_options(3))
    builder.getModulePassManager().run(module, builder)


def merge_functions(module: llvm.ModuleRef, symbols: Collection[str]) -> dict[str, str]:
    """The function that serves for each of `symbols`. A model's repeated layers need just one."""

    def branching() -> set[str]:
        return {name for name in symbols if len(list(module.get_function(name).blocks)) > 1}

    before = branching()
    passes = llvm.create_new_module_pass_manager()
    passes.add_merge_functions_pass()
    tuning = llvm.create_pipeline_tuning_options(0)
    passes.run(module, llvm.create_pass_builder(host().machine(), tuning))
    serving = {name: name for name in symbols}
    # LLVM leaves each twin as a call of the first, which O3 would inline and compile again.
    for name in before - branching():
        twin = module.get_function(name)
        call = next(each for each in next(twin.blocks).instructions if each.opcode == "call")
        *_, callee = call.operands
        if callee.name in serving:
            serving[name], twin.linkage = callee.name, "internal"
    return serving


@dataclass(frozen=True)
class Library:
    """The addresses of its symbols last as long as it does."""

    tracker: llvm.ResourceTracker
    addresses: dict[str, int]
    # Roughly the bytes that keeping it takes, its text included.
    size: int


class Linker:
    """Compiles modules for the host. Unlike MCJIT, LLJIT reports a symbol that it cannot find."""

    def __init__(self) -> None:
        # JITLink maps a module in one piece. The older linker may put its data too far to address.
        self._jit = llvm.create_lljit_compiler(
            host().machine(), use_jit_link=True, suppress_errors=True
        )
        self._names = itertools.count()

    def link(self, text: str, symbols: Collection[str], optimised: bool, quick: bool) -> Library:
        # Origins are for reading. Compiling them takes a fifth of the time, and much memory.
        module = parse(without_origins(text), host())
        serving = {name: name for name in symbols}
        if optimised:
            defined = {each.name for each in module.functions}
            serving |= merge_functions(module, defined.intersection(symbols))
            optimise(module, host())
        if any(e.name == TILES and e.linkage.name == "external" for e in module.global_variables):
            serving[TILES] = TILES
        code = _machine(host(), quick).emit_object(module)
        library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for symbol in set(serving.values()):
            library.export_symbol(symbol)
        try:
            tracker = library.link(self._jit, f"stage{next(self._names)}")
        except RuntimeError as error:
            raise NotRunnableError(f"it does not link: {str(error).strip()}") from None
        addresses = {name: tracker[served] for name, served in serving.items()}
        return Library(tracker, addresses, len(text) + len(code) + SECTION_PAGES * mmap.PAGESIZE)
