"""The stages of a failed compile: the source kernel, the function that failed, and its repair."""

import contextlib
from dataclasses import replace

from kerneldbg.compilers.iree.failure import dispatch, recovery
from kerneldbg.compilers.iree.failure.repair import explain, lost_format, repair, translation
from kerneldbg.errors import KerneldbgError, NotRunnableError
from kerneldbg.ir.listing import Line, Listing
from kerneldbg.ir.numbers import Format
from kerneldbg.mlir.diagnostics import Diagnostic
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.parser import parse
from kerneldbg.mlir.verifier import first_fault
from kerneldbg.trace.stage import Stage, failing
from kerneldbg.trace.trace import Trace
from kerneldbg.translate.llvm_dialect import typecheck
from kerneldbg.translate.llvm_dialect.model import Function
from kerneldbg.translate.llvm_dialect.reader import read_function
from kerneldbg.translate.llvm_dialect.typecheck import Fault
from kerneldbg.translate.mlir_function import to_program


class Failure:
    """One function, in the executable that `note` prints."""

    def __init__(
        self,
        found: list[Diagnostic],
        note: Diagnostic,
        executable: list[Operation],
        op: Operation,
    ) -> None:
        self._note = note
        self._executable = executable
        self._op = op
        self._found = found
        self.function: Function = read_function(op)
        self.faults: list[Fault] = typecheck.faults(self.function)

    def fill(self, trace: Trace) -> None:
        formats = dispatch.formats(self.function.name)
        kernel, assumption = self._kernel()
        if kernel and kernel.program:
            trace.add(kernel)
            formats = formats or [each.type for each in kernel.program.tensors]
        failed = trace.selected = trace.add(self._failed(), kernel)
        for finding in explain(self.function, self.faults, formats):
            trace.note(finding)
        for error in self._found:
            if error.severity == "error" and any(
                f"'llvm.{each.instruction.name}'" in error.message for each in self.faults
            ):
                trace.note(f"The compiler reports, at line {error.line}: {error.brief}")
                break
        trace.note(assumption)
        if any(lost_format(each.instruction, self.function) for each in self.faults):
            trace.add(self._repaired(trace, kernel, formats), failed)

    def _kernel(self) -> tuple[Stage | None, str]:
        """The source stage, and a sentence on where it came from."""
        location = self._note.location
        quotes = (each for each in self._found if each.location == location and each.excerpt)
        quote = next(quotes, self._note)
        candidates = {
            f"Assumed: the source kernel is the op quoted from {location}, starting from zero.": (
                recovery.around(quote.excerpt)
            ),
            "Assumed: the log quotes no whole source op, so the source kernel is the matmul that "
            "the dispatch's name implies, with any padding included.": (
                recovery.implied_by(self.function.name)
            ),
        }
        for assumption, text in candidates.items():
            with contextlib.suppress(KerneldbgError):
                if text:
                    note = "The source kernel, recovered from the log"
                    return Stage.of("source", to_program(parse(text)[0]), note), assumption
        return None, "The log does not quote enough of the source kernel to recover it."

    def _failed(self) -> Stage:
        first, start = self._op.line, self._note.operation_line
        lines = self._note.operation.split("\n")[first - start : self._op.last_line - start + 1]
        marked = {each.instruction.line: "ill-typed" for each in self.faults}
        listing = Listing(
            "mlir", [Line(t, note=marked.get(n, "")) for n, t in enumerate(lines, first)], first
        )
        error = typecheck.invalid(self.faults, first)
        return Stage("failed", "mlir", lambda: listing, failing(error), self.function.name)

    def _repaired(self, trace: Trace, kernel: Stage | None, formats: list[Format]) -> Stage:
        note = "The failed function as LLVM IR, with each conversion expanded"
        try:
            if not (kernel and kernel.program):
                raise NotRunnableError("there is no source kernel to compare it with")
            if fault := first_fault(self._op, self._op.line):
                raise NotRunnableError(f"it has a fault of another kind too: {fault}")
            mended = repair(self._executable, self.function, self.faults, kernel.program)
        except NotRunnableError as error:
            excuse = Listing.of("text", f"Not repaired: {error}")
            listing = translation(self.function, self.faults, formats) or excuse
            return Stage("repaired", "llvm", lambda: listing, failing(error), note)
        for assumption in mended.assumptions:
            trace.note(assumption)
        return replace(Stage.of("repaired", mended.module, note), foreign=True)
