"""Sequences of passes, and the strings that name them."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import cast

from kerneldbg.errors import CrashError, InputError, KerneldbgError, OwnPassError
from kerneldbg.ir.loops import Kernel
from kerneldbg.ir.module import Module
from kerneldbg.ir.program import Program
from kerneldbg.ir.steps import parse_steps
from kerneldbg.lower.base import Pass, TargetPass
from kerneldbg.lower.emit_llvm import EmitLlvm
from kerneldbg.lower.expand_conversions import ExpandConversions
from kerneldbg.lower.expand_sorts import ExpandSorts
from kerneldbg.lower.fuse_elementwise import FuseElementwise
from kerneldbg.lower.fuse_epilogues import FuseEpilogues
from kerneldbg.lower.generate_loops import GenerateLoops
from kerneldbg.lower.guard_padding import GuardPadding
from kerneldbg.lower.materialise import Materialise
from kerneldbg.lower.merge_reindexing import MergeReindexing
from kerneldbg.lower.order_keys import OrderKeys
from kerneldbg.lower.parallelise import Parallelise
from kerneldbg.lower.resolve_views import ResolveViews
from kerneldbg.lower.simplify_indexes import SimplifyIndexes
from kerneldbg.lower.spell_layouts import SpellLayouts
from kerneldbg.lower.split_reductions import SplitReductions
from kerneldbg.lower.tuning.expand_functions import ExpandFunctions
from kerneldbg.lower.tuning.fuse_multiply_add import FuseMultiplyAdd
from kerneldbg.lower.tuning.pack_constants import PackConstants
from kerneldbg.lower.tuning.pack_operands import PackOperands
from kerneldbg.lower.tuning.reorder_loops import ReorderLoops
from kerneldbg.lower.tuning.split_borders import SplitBorders
from kerneldbg.lower.tuning.tile_cache import TileCache
from kerneldbg.lower.tuning.tile_registers import TileRegisters
from kerneldbg.lower.tuning.unroll import Unroll
from kerneldbg.lower.tuning.vectorise import Vectorise
from kerneldbg.lower.twins import lowered_once
from kerneldbg.lower.user_passes import imported_pass, is_users
from kerneldbg.native.target import Target
from kerneldbg.trace.stage import Code

DEFAULT: tuple[Pass, ...] = (
    SpellLayouts(),
    ResolveViews(),
    OrderKeys(),
    MergeReindexing(),
    SplitReductions(),
    FuseElementwise(),
    FuseEpilogues(),
    Materialise(),
    GenerateLoops(),
    ExpandSorts(),
    GuardPadding(),
    SimplifyIndexes(),
    ReorderLoops(),
    TileRegisters(),
    PackConstants(),
    TileCache(),
    PackOperands(),
    Vectorise(),
    SplitBorders(),
    Unroll(),
    FuseMultiplyAdd(),
    Parallelise(),
    ExpandConversions(),
    ExpandFunctions(),
    EmitLlvm(),
)
# What it takes to run a stage of any level, and no more. Each leaves alone what it has done before.
PLAIN: tuple[Pass, ...] = (
    Materialise(),
    GenerateLoops(),
    ExpandSorts(),
    GuardPadding(),
    Parallelise(),
    ExpandConversions(),
    EmitLlvm(),
)

_BY_NAME = {each.name: each for each in DEFAULT}
# These look at one nest at a time, and at neither the names nor the contents of its buffers.
_NEST_BY_NEST = {type(each) for each in DEFAULT[DEFAULT.index(TileCache()) :]}
_LEVELS = {Program: "expressions", Kernel: "loops", Module: "LLVM IR"}
_WHOLE_DEFAULT = re.compile(r"(?<![^,])\s*default\s*(?![^,])")


@dataclass(frozen=True)
class Pipeline:
    passes: tuple[Pass, ...] = DEFAULT

    def __post_init__(self) -> None:
        level: type = Program
        for each in self.passes:
            if each.takes is not level:
                raise InputError(
                    f"--pipeline: {each.name} works on {_LEVELS[each.takes]}, "
                    f"but stands where there are {_LEVELS[level]}"
                )
            level = each.gives
        if missing := [e.name for e in DEFAULT if e.required and e.name not in self.names]:
            raise InputError(f"--pipeline: it cannot do without {', '.join(missing)}")

    def __str__(self) -> str:
        return ",".join(map(str, self.passes))

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.passes]

    @staticmethod
    def parse(text: str) -> Pipeline:
        """`name,name{option=value option=value},module:name,...`. `default` is all of ours."""
        level: type = Program

        def placed(name: str) -> Pass:
            nonlocal level
            found = imported_pass(name, level) if is_users(name) else _named(name)
            level = found.gives
            return found

        try:
            passes = parse_steps(_WHOLE_DEFAULT.sub(",".join(_BY_NAME), text), placed)
        except InputError as error:
            raise error.at("--pipeline") from None
        return Pipeline(tuple(passes))

    def without(self, names: Iterable[str]) -> Pipeline:
        skipped = set(names)
        own = {each.name: each for each in self.passes}
        for name in skipped:
            try:
                if (own.get(name) or _named(name)).required:
                    raise InputError(f"the passes after {name} cannot do without it")
            except InputError as error:
                raise error.at("--skip-pass") from None
        return Pipeline(tuple(each for each in self.passes if each.name not in skipped))

    def for_target(self, target: Target) -> Pipeline:
        return Pipeline(
            tuple(
                dataclasses.replace(e, target=target) if isinstance(e, TargetPass) else e
                for e in self.passes
            )
        )

    def compile(self, program: Program, shared: bool = True) -> Module:
        """Unless `shared`, each nest has a function of its own, with its own origins."""
        code: Code = program
        for number, each in enumerate(self.passes):
            rest = self.passes[number:]
            if shared and isinstance(code, Kernel) and all(type(e) in _NEST_BY_NEST for e in rest):
                return lowered_once(code, partial(_apply_all, rest))
            code = apply_pass(each, code)
        assert isinstance(code, Module)
        return code


def legalise(code: Code) -> Module:
    """The fixed, plain way to run a stage, so that no later pass's fault is laid at its door."""
    try:
        return _apply_all(PLAIN, code)
    except OwnPassError as error:
        # As a CrashError, it would become the status of the user's stage.
        raise RuntimeError(error) from error


def apply_pass(each: Pass, code: Code) -> Code:
    if isinstance(code, Program) and code.calls and each.gives is Program:
        code = code.map_callees(lambda callee: cast(Program, apply_pass(each, callee)))
    try:
        result: Code = each.apply(code)
    except KerneldbgError:
        raise
    except Exception as error:
        raise OwnPassError(f"{each.name} raised {type(error).__name__}: {error}") from error
    if not isinstance(result, each.gives):
        raise CrashError(f"{each.name} returned {type(result).__name__}, not {each.gives.__name__}")
    return result


def _apply_all(passes: Iterable[Pass], code: Code) -> Module:
    for each in passes:
        if isinstance(code, each.takes):
            code = apply_pass(each, code)
    assert isinstance(code, Module)
    return code


def _named(name: str) -> Pass:
    if name not in _BY_NAME:
        raise InputError(f"no pass {name!r}; there are {', '.join(_BY_NAME)}")
    return _BY_NAME[name]
