"""Parsing, optimising and linking LLVM IR. LLVM may abort, so only child processes call these."""

import itertools
from collections.abc import Iterable

import llvmlite.binding as llvm

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.native.target import Target, host


def parse(text: str, target: Target) -> llvm.ModuleRef:
    try:
        # A context of its own, or named types would collect suffixes from module to module.
        module = llvm.parse_assembly(text, llvm.create_context())
        module.verify()
    except RuntimeError as error:
        raise _invalid(str(error)) from None
    module.triple = target.triple
    module.data_layout = str(target.machine().target_data)
    return module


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


class Linker:
    """Compiles modules for the host. Unlike MCJIT, LLJIT reports a symbol that it cannot find."""

    def __init__(self) -> None:
        self._jit = llvm.create_lljit_compiler(host().machine(), suppress_errors=True)
        self._names = itertools.count()

    def link(
        self, text: str, symbols: Iterable[str], optimised: bool, quick: bool
    ) -> llvm.ResourceTracker:
        """The result maps symbols to addresses, which last as long as it does."""
        module = parse(text, host())
        if optimised:
            optimise(module, host())
        library = llvm.JITLibraryBuilder().add_object_img(host().machine(quick).emit_object(module))
        library.add_current_process()
        for symbol in symbols:
            library.export_symbol(symbol)
        try:
            return library.link(self._jit, f"stage{next(self._names)}")
        except RuntimeError as error:
            raise NotRunnableError(f"it does not link: {str(error).strip()}") from None
