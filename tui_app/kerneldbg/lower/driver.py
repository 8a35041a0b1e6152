"""Runs a pipeline and records a stage for each pass, LLVM's own included."""

from collections.abc import Iterator
from dataclasses import replace

from kerneldbg.errors import InvalidError, KerneldbgError, NotRunnableError
from kerneldbg.ir.listing import Listing
from kerneldbg.ir.loops import Kernel
from kerneldbg.ir.module import Module, assembly_listing
from kerneldbg.ir.program import Program
from kerneldbg.lower.pipeline import Pipeline, apply_pass
from kerneldbg.native.optimiser import trace_o3
from kerneldbg.native.target import Target
from kerneldbg.trace.stage import Code, Level, Stage, failing

_LEVELS: dict[type, Level] = {Program: "expr", Kernel: "loops", Module: "llvm"}
# O3 takes one function at a time through dozens of passes, and each stage is the whole module.
# So with more than a few functions, whose number times its length is large, O3 is one stage.
FEW_FUNCTIONS, TRACED_CHARACTERS = 3, 100_000


def run_passes(source: Stage, pipeline: Pipeline, target: Target) -> list[Stage]:
    """A pass that fails is the last stage, and leaves those before it intact."""
    assert source.program
    code: Code = source.program
    stages: list[Stage] = []
    for each in pipeline.for_target(target).passes:
        try:
            result = apply_pass(each, code)
        except KerneldbgError as error:
            return [*stages, _failed(each.name, _LEVELS[each.gives], error, source)]
        stage = Stage.of(each.name, result, each.summary, source)
        stages.append(replace(stage, unchanged=result == code))
        code = result
    return stages


def lower(source: Stage, pipeline: Pipeline, target: Target) -> list[Stage]:
    """The pipeline's stages and, if it got to the end, those of O3 and the assembly."""
    stages = run_passes(source, pipeline, target)
    try:
        code = stages[-1].build()
    except KerneldbgError:
        return stages
    assert isinstance(code, Module)
    try:
        stages += _optimise(code, target, source)
    except InvalidError as error:
        # LLVM refused what it was given, so the fault is that of the stage that wrote it.
        stages[-1] = replace(stages[-1], build=failing(error))
    except KerneldbgError as error:
        unsupported = NotRunnableError(f"LLVM cannot compile it for {target.cpu}: {error}")
        stages.append(_failed("O3", "llvm", error if target.is_host else unsupported, source))
    return stages


def _optimise(module: Module, target: Target, source: Stage) -> Iterator[Stage]:
    functions = sum(line.startswith("define ") for line in module.text.splitlines())
    by_pass = functions <= FEW_FUNCTIONS or functions * len(module.text) <= TRACED_CHARACTERS
    changes, assembly = trace_o3(module.text, target, by_pass)
    view_only = NotRunnableError(f"it is compiled for {target.cpu}, and --cpu is view only")
    for change in changes:
        stage = Stage.of(
            change.name, replace(module, text=change.text), f"LLVM O3, on {change.unit}", source
        )
        yield stage if target.is_host else replace(stage, build=failing(view_only))
    ran_before = NotRunnableError("assembly is for reading; the stage before it ran as this code")
    yield Stage(
        "asm",
        "asm",
        lambda: assembly_listing(assembly, module.notes),
        failing(ran_before if target.is_host else view_only),
        f"Assembly for {target.cpu}",
        source=source,
    )


def _failed(name: str, level: Level, error: KerneldbgError, source: Stage) -> Stage:
    return Stage(name, level, lambda: Listing.of("text", str(error)), failing(error), source=source)
