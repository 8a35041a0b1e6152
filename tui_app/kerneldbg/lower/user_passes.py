"""Users' own functions and passes, each wrapped as a pass whose result is verified."""

import dataclasses
import importlib
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kerneldbg import files
from kerneldbg.errors import CrashError, InputError, InvalidError
from kerneldbg.ir.loop_notation import kernel_listing
from kerneldbg.ir.loops import Kernel
from kerneldbg.ir.notation import program_listing
from kerneldbg.ir.program import Program
from kerneldbg.ir.steps import Step
from kerneldbg.ir.verify import verify_kernel, verify_program
from kerneldbg.lower.base import Pass

# What someone else's code may end in. An interrupt is the user's, and passes through.
_FAILURES = (Exception, SystemExit)
# An option cannot hide what every pass has.
_RESERVED = {*dir(Pass), "name"}


def is_users(name: str) -> bool:
    return ":" in name


def imported_pass(name: str, level: type) -> Pass:
    """The pass that `module:name` names, standing where the code is a `level`."""
    module, _, attribute = name.partition(":")
    # Last, so that a stray file there cannot stand in for a library.
    if (here := os.getcwd()) not in sys.path:
        sys.path.append(here)
    importlib.invalidate_caches()
    try:
        found = getattr(importlib.import_module(module), attribute)
    except _FAILURES as error:
        raise InputError(f"cannot import {name}: {_described(error)}") from error
    if file := getattr(sys.modules[module], "__file__", None):
        files.inputs.add(Path(file))
    return as_pass(found, name, level)


def as_pass(thing: Any, name: str, level: type) -> Pass:
    """A function or a Pass, class or instance. Its options become the wrapper's fields."""
    try:
        function, defaults = _function_and_options(thing)
    except _FAILURES as error:
        raise InputError(f"{name} is not a pass: {_described(error)}") from error

    def apply(self: Pass, code: Any) -> Any:
        options = {key: type(defaults[key])(value) for key, value in self.options.items()}
        try:
            result = function(code, **options)
        except _FAILURES as error:
            raise CrashError(f"{name} raised {_described(error)}") from error
        return verified(result, level, name)

    # A flag is written 0 or 1, since bool("0") is true.
    fields = [(k, Any, int(v) if isinstance(v, bool) else v) for k, v in defaults.items()]
    members = {
        "name": name,
        "takes": level,
        "gives": level,
        "bounds": (-sys.maxsize, sys.maxsize),
        "apply": apply,
        "summary": (thing.__doc__ or "").strip().partition("\n")[0],
    }
    wrapper: Pass = dataclasses.make_dataclass(
        "UserPass", fields, bases=(Pass,), namespace=members, frozen=True
    )()
    return wrapper


def verified(code: Any, level: type, name: str) -> Any:
    """`code`, if it is a well-formed `level` that can be printed."""
    if not isinstance(code, level):
        raise CrashError(f"{name} returned {type(code).__name__}, not {level.__name__}")
    try:
        if isinstance(code, Program):
            verify_program(code)
            program_listing(code)
        elif isinstance(code, Kernel):
            verify_kernel(code)
            kernel_listing(code)
        hash(code)
    except Exception as error:
        cause = error if isinstance(error, InvalidError) else _described(error)
        raise InvalidError(f"{name} gives ill-formed IR: {cause}") from error
    return code


def _function_and_options(thing: Any) -> tuple[Callable[..., Any], dict[str, Any]]:
    if isinstance(thing, type) and issubclass(thing, Step):
        thing = thing()
    if isinstance(thing, Step):

        def configured(code: Any, /, **options: Any) -> Any:
            return (dataclasses.replace(thing, **options) if options else thing).apply(code)

        return configured, _settable(thing.options)
    signature = inspect.signature(thing)
    signature.bind("code")
    later = list(signature.parameters.values())[1:]
    return thing, _settable({each.name: each.default for each in later})


def _settable(defaults: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in defaults.items()
        if type(value) in (bool, int, float, str) and name not in _RESERVED
    }


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
