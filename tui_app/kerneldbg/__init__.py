"""A terminal debugger for tensor compilers. `__all__` is its Python API: see docs/python.md."""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "Axis",
    "Compute",
    "Const",
    "InputError",
    "Kernel",
    "KerneldbgError",
    "Node",
    "Op",
    "Pass",
    "Program",
    "Read",
    "Reduce",
    "Report",
    "Stage",
    "Trace",
    "Var",
    "assert_equivalent",
    "load",
    "parse",
    "transform",
]

if TYPE_CHECKING:
    from kerneldbg.api import Report, Stage, Trace, assert_equivalent, load, parse
    from kerneldbg.errors import InputError, KerneldbgError
    from kerneldbg.ir.loops import Kernel
    from kerneldbg.ir.nodes import Axis, Const, Node, Op, Read, Reduce, Var, transform
    from kerneldbg.ir.program import Compute, Program
    from kerneldbg.lower.base import Pass
else:
    # Every command imports this package, and most need little of it, so names load on first use.
    _HOMES = ("errors", "ir.nodes", "ir.program", "ir.loops", "lower.base", "api")

    def __getattr__(name):
        if name in __all__:
            for home in _HOMES:
                if found := getattr(importlib.import_module(f"{__name__}.{home}"), name, None):
                    return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
