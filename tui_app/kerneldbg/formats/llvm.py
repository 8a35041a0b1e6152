"""A `.ll` file as traces, one for each function that it offers."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from kerneldbg.errors import InputError, InvalidError, NotRunnableError
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.ir.listing import Listing
from kerneldbg.ir.module import llvm_listing
from kerneldbg.llvm.entities import entities
from kerneldbg.llvm.excerpt import alone
from kerneldbg.llvm.model import Function
from kerneldbg.llvm.parser import parse
from kerneldbg.llvm.tokens import NAME, uncommented
from kerneldbg.trace.diff import Sectioned
from kerneldbg.trace.stage import Stage, failing
from kerneldbg.trace.trace import Trace
from kerneldbg.translate.llvm.binding import keys_of
from kerneldbg.translate.llvm.conventions import CONVENTIONS, convention_of
from kerneldbg.translate.llvm.wrapper import module_for

_OPENING = re.compile(
    r"\s*(?:source_filename\s*=|target\s+(?:triple|datalayout)|module\s+asm|attributes\s+#"
    rf"|(?:define|declare)\s[^@]*@|@{NAME}\s*=\s*\w|%{NAME}\s*=\s*type\b|\${NAME}\s*=\s*comdat)"
)
_LOG = re.compile(r"^(?:; )?\*\*\* IR (?:Dump|Pass) ", re.M)


def recognises(head: str) -> bool:
    return bool(_OPENING.match(uncommented(head))) and not _LOG.search(head)


def read(source: Source, options: ReadOptions) -> list[Trace]:
    text = source.text()
    if all(each.kind == "stray" for each in entities(text)):
        raise InputError(f"{source.name}: line 1: expected LLVM IR as text")
    try:
        functions = entry_points(text)
    except (InvalidError, NotRunnableError) as error:
        raise InputError(f"{source.name}: {error}") from None
    listing = cache(partial(listing_of, text))
    if not functions:
        trace = Trace(source.stem, source.name)
        trace.add(
            Stage("module", "llvm", listing, failing(NotRunnableError("it defines no function")))
        )
        return [trace]
    several = len(functions) > 1
    strays = [
        argument
        for argument in options.arguments
        if not any(_has_parameter(each, argument.key) for each in functions)
    ]
    traces = []
    for function in functions:
        trace = Trace(function.name if several else source.stem, source.name)
        traces.append(trace)
        render = partial(_about, listing, text, function.name) if several else listing
        build = partial(module_for, text, function.name, options.arguments)
        stage = Stage(function.name, "llvm", render, cache(build), foreign=True, adapt=build)
        trace.add(replace(stage, excerpt=partial(alone, text, function.name)))
        for argument in strays:
            trace.note(f"--arg {argument.text} names no parameter in {source.name}.")
    return traces


def entry_points(text: str) -> list[Function]:
    """A library's kernels, or else the functions that other modules can call, or else all."""
    functions = [*parse(text).definitions.values()]
    visible = [each for each in functions if each.is_visible]
    for convention in CONVENTIONS:
        if convention.directory and any(e.name.endswith(convention.directory) for e in visible):
            return [*filter(convention.governs, functions)] or visible
    return visible or functions


def _has_parameter(function: Function, key: str) -> bool:
    key = key.removeprefix(f"{function.name}.")
    with contextlib.suppress(InvalidError, NotRunnableError):
        # Its stage will say what is wrong with its body.
        if convention := convention_of(function):
            return bool(convention.keys.fullmatch(key))
    named = any(key in keys_of(each) for each in function.parameters)
    return named or bool(re.fullmatch(r"result\d*|return", key))


def listing_of(text: str) -> Listing:
    """Debug locations in a file are not origins of ours."""
    plain = llvm_listing(text)
    first_line = 1 + len(text) - len(text.lstrip("\n"))
    lines = [replace(line, origins=frozenset()) for line in plain.lines]
    return Listing("llvm", lines, first_line)


def _about(listing: Callable[[], Listing], text: str, function: str) -> Listing:
    """A diff of two files then keeps to that function."""
    whole, own = listing(), parse(text).functions[function]
    span = range(own.line - whole.first_line, own.last_line + 1 - whole.first_line)
    # Alike scopes would have the whole modules compared.
    return Sectioned("llvm", whole.lines, whole.first_line, {function: span}, function, text)
