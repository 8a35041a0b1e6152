"""The log of a failed compile, with a trace for each function that a compiler can explain."""

from kerneldbg.compilers import COMPILERS
from kerneldbg.errors import InputError, InvalidError, KerneldbgError
from kerneldbg.formats.prefixes import without_prefixes
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.ir.listing import Listing
from kerneldbg.mlir import diagnostics
from kerneldbg.mlir.diagnostics import Diagnostic
from kerneldbg.mlir.operation import walk
from kerneldbg.mlir.parser import parse
from kerneldbg.trace.stage import Stage, failing
from kerneldbg.trace.trace import Trace


def recognises(head: str) -> bool:
    return "IR Dump" not in head and diagnostics.has_error(head)


def read(source: Source, _: ReadOptions) -> list[Trace]:
    """One trace for each function that failed, or one for a log that shows none."""
    text = "".join(without_prefixes([source.text()], diagnostics.OPENING))
    found = diagnostics.scan(text)
    errors = [each for each in found if each.severity == "error"]
    if not errors:
        raise InputError(f"{source.name}: line 1: there is no error from MLIR in this log")
    traces: dict[str, Trace] = {}
    obstacle = ""
    for note in (each for each in found if "llvm.func" in each.operation):
        try:
            executable = parse(note.operation, note.operation_line)
            for op in walk(executable):
                if op.name == "llvm.func" and op.body and op.symbol not in traces:
                    trace = Trace(source.stem, source.name)
                    if any(
                        c.explain_failure(trace, op, executable, note, found) for c in COMPILERS
                    ):
                        traces[op.symbol] = trace
        except KerneldbgError as error:
            obstacle = f"The function in the log could not be read: {error}."
    if len(traces) > 1:
        for name, trace in traces.items():
            trace.name = name
    return list(traces.values()) or [_unexplained(source, text, errors, obstacle)]


def _unexplained(source: Source, text: str, errors: list[Diagnostic], obstacle: str) -> Trace:
    """The log itself, open at its first error."""
    trace = Trace(source.stem, source.name)
    reason = f"line {errors[0].line}: the compiler reports: {errors[0].brief}"
    error = InvalidError(reason, tuple(each.line - 1 for each in errors))
    trace.selected = trace.add(
        Stage("failed", "mlir", lambda: Listing.of("mlir", text), failing(error))
    )
    trace.note(
        obstacle or "The log shows no ill-typed LLVM-dialect function, so none was repaired."
    )
    return trace
