"""Why a pass failed, and the lines of its dump that the compiler's diagnostics are about."""

import contextlib
import re
from collections.abc import Sequence

from kerneldbg.errors import InvalidError, KerneldbgError
from kerneldbg.formats.logs.dumps import Dump
from kerneldbg.mlir.diagnostics import Diagnostic
from kerneldbg.mlir.operation import walk
from kerneldbg.mlir.parser import parse
from kerneldbg.translate.llvm_dialect import typecheck
from kerneldbg.translate.llvm_dialect.reader import read_function

_VALUE = re.compile(r"%[\w$.#-]+")


def reported(diagnostic: Diagnostic) -> str:
    return f"the compiler reports, at line {diagnostic.line}: {diagnostic.brief}"


def invalid(dump: Dump, error: Diagnostic | None) -> InvalidError:
    """Our own type check comes first, since it finds every fault and a verifier stops at one."""
    text, found = dump.text, []
    with contextlib.suppress(KerneldbgError):
        for op in walk(parse(text, dump.line) if "llvm.func" in text else ()):
            if op.name == "llvm.func" and op.body:
                with contextlib.suppress(KerneldbgError):
                    found += typecheck.faults(read_function(op))
    if found:
        return typecheck.invalid(found, dump.line)
    reason = f"the pass failed; {reported(error)}" if error else "the pass failed"
    return InvalidError(reason, tuple(margin_notes(dump, text.split("\n"))))


def margin_notes(dump: Dump, lines: Sequence[str]) -> dict[int, str]:
    """A diagnostic's location is in the source file, so the op that it prints is looked for."""
    notes: dict[int, str] = {}
    leading = None
    for each in dump.diagnostics:
        leading = leading if each.severity == "note" else each
        if leading and each.operation and (number := _line_of(each.operation, lines)) is not None:
            notes.setdefault(number, f"{leading.severity}: {leading.brief}")
    return notes


def _line_of(operation: str, lines: Sequence[str]) -> int | None:
    """The same text or, since an op printed alone is numbered afresh, the only op like it."""
    wanted, stripped = operation.strip(), [line.strip() for line in lines]
    if wanted in stripped:
        return stripped.index(wanted)
    shape = _VALUE.sub("%", wanted)
    alike = [number for number, line in enumerate(stripped) if _VALUE.sub("%", line) == shape]
    if not alike and (name := re.search(r'"([\w.]+)"\(', wanted)):
        op = re.compile(rf'(?:^|= )"?{re.escape(name[1])}(?![\w.])')
        alike = [number for number, line in enumerate(stripped) if op.search(line)]
    return alike[0] if len(alike) == 1 else None
