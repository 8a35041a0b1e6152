"""Expression stages as the text or the files of either kernel format."""

from collections.abc import Sequence
from pathlib import Path

from kerneldbg.errors import InputError
from kerneldbg.formats.einnet import writer as einnet
from kerneldbg.formats.kd import writer as kd
from kerneldbg.ir.names import identifier
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace


def as_kd(trace: Trace, stages: Sequence[Stage]) -> str:
    _need_expressions(trace, stages)
    return kd.write(stages, trace.guesses)


def as_expr(trace: Trace, stage: Stage, depth: int) -> str:
    _need_expressions(trace, [stage])
    assert stage.program
    try:
        return einnet.write(stage.program, depth, stage.name, stage.note)
    except InputError as error:
        raise error.at(f"{trace.path}: stage {stage.name}") from None


def as_files(trace: Trace, stages: Sequence[Stage], target: Path, kind: str) -> dict[Path, str]:
    """One `.kd` file, one `.expr` file, or a folder of `<prefix>_<n>.expr`."""
    if kind == "kd":
        return {target: as_kd(trace, stages)}
    if target.suffix.lower() == ".expr":
        return {target: as_expr(trace, stages[-1], 0)}
    prefix = identifier(trace.name)
    if (stale := target / f"{prefix}_{len(stages)}.expr").exists():
        raise InputError(f"{stale}: it would be read as a further stage; choose another folder")
    return {
        target / f"{prefix}_{n}.expr": as_expr(trace, stage, n) for n, stage in enumerate(stages)
    }


def _need_expressions(trace: Trace, stages: Sequence[Stage]) -> None:
    for stage in stages:
        if not stage.program:
            raise InputError(
                f"{trace.path}: stage {stage.name} is {stage.level}, not an expression"
            )
