"""The code of each version of a function, and which earlier version it must agree with."""

import contextlib
import threading
from dataclasses import dataclass, replace
from functools import lru_cache

from kerneldbg.errors import InputError, InvalidError, KerneldbgError, NotRunnableError
from kerneldbg.formats.logs.dumps import Dump
from kerneldbg.formats.logs.history import Version
from kerneldbg.formats.logs.symbols import Symbol
from kerneldbg.formats.mlir.functions import dispatch_program, to_program
from kerneldbg.formats.mlir.operation import Operation, walk
from kerneldbg.formats.mlir.parser import parse
from kerneldbg.formats.source import ReadOptions
from kerneldbg.ir.module import Module
from kerneldbg.ir.program import Program

KEPT_PARSES, KEPT_CODE = 3, 16


@dataclass(frozen=True)
class Lineage:
    # The earliest runnable version with this interface, once there is one.
    reference: Version | None = None
    # That reference follows another, whose interface was different.
    restarts: bool = False


class Compiler:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._lineages: dict[Version, Lineage] = {}
        self._lock = threading.RLock()
        self._parse = lru_cache(KEPT_PARSES)(_parse)
        self._built = lru_cache(KEPT_CODE)(self._build)

    def lineage(self, version: Version) -> Lineage:
        with self._lock:
            chain: list[Version] = []
            each: Version | None = version
            while each and each not in self._lineages:
                chain.append(each)
                each = each.previous
            lineage = self._lineages[each] if each else Lineage()
            for each in reversed(chain):
                if not lineage.reference and not isinstance(self._built(each), KerneldbgError):
                    lineage = replace(lineage, reference=each)
                self._lineages[each] = lineage
            return lineage

    def code(self, version: Version) -> Program | Module:
        if isinstance(code := self._built(version), KerneldbgError):
            raise code.with_traceback(None)
        return code

    def _build(self, version: Version) -> Program | Module | KerneldbgError:
        try:
            if version.dump.header.language == "llvm" or version.symbol.kind == "host":
                raise NotRunnableError("it cannot be translated")
            function = self._definition(version.dump, version.symbol)
            with contextlib.suppress(KerneldbgError):
                return dispatch_program(function)
            return to_program(function, self._options.shapes)
        except (NotRunnableError, InvalidError, InputError) as error:
            return NotRunnableError(str(error))

    def _definition(self, dump: Dump, symbol: Symbol) -> Operation:
        return next(
            op
            for op in walk(self._parse(dump))
            if op.is_function and op.line == dump.line + symbol.lines.start
        )


def _parse(dump: Dump) -> list[Operation]:
    return parse(dump.text, dump.line)
