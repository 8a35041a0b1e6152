"""Runs a pipeline and records a stage for each pass, LLVM's own included."""

from collections.abc import Iterator
from dataclasses import replace

from kerneldbg.errors import KerneldbgError, NotRunnableError
from kerneldbg.ir.listing import Listing
from kerneldbg.ir.loops import Kernel
from kerneldbg.ir.module import Module, assembly_listing
from kerneldbg.ir.program import Program
from kerneldbg.lower.pipeline import Pipeline, apply_pass
from kerneldbg.native.optimiser import trace_o3
from kerneldbg.native.target import Target
from kerneldbg.trace.stage import Code, Level, Stage, failing

_LEVELS: dict[type, Level] = {Program: "expr", Kernel: "loops", Module: "llvm"}


def lower(source: Stage, pipeline: Pipeline, target: Target) -> Iterator[Stage]:
    """A pass that fails is the last stage, and leaves those before it intact."""
    assert source.program
    code: Code = source.program
    for each in pipeline.passes:
        try:
            before, code = code, apply_pass(each, code)
        except KerneldbgError as error:
            yield _failed(each.name, _LEVELS[each.gives], error, source)
            return
        stage = Stage.of(each.name, code, each.summary, source)
        stage.unchanged = code == before
        yield stage
    assert isinstance(code, Module)
    yield from _optimise(code, target, source)


def _optimise(module: Module, target: Target, source: Stage) -> Iterator[Stage]:
    try:
        changes, assembly = trace_o3(module.text, target)
    except KerneldbgError as error:
        yield _failed("O3", "llvm", error, source)
        return
    for change in changes:
        yield Stage.of(
            change.name, replace(module, text=change.text), f"LLVM O3, on {change.unit}", source
        )
    yield Stage(
        "asm",
        "asm",
        lambda: assembly_listing(assembly, module.notes),
        failing(NotRunnableError("assembly is for reading; the stage before it ran as this code")),
        f"Assembly for {target.cpu}",
        source=source,
    )


def _failed(name: str, level: Level, error: KerneldbgError, source: Stage) -> Stage:
    return Stage(name, level, lambda: Listing.of("text", str(error)), failing(error), source=source)
