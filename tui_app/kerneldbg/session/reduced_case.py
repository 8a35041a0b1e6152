"""Reduces a wrong stage of any kind into a folder."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from kerneldbg import files
from kerneldbg.errors import InputError
from kerneldbg.ir.names import identifier
from kerneldbg.session import extracts, reduction
from kerneldbg.session.session import Session
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# An expression reduces to one file.
KD_FILE = "reduced.kd"


def unused_folder(trace: Trace) -> str:
    names = (f"{identifier(trace.name)}-reduced" + f"-{n}" * (n > 1) for n in itertools.count(1))
    return next(each for each in names if not os.path.lexists(each))


def admit(stage: Stage, folder: Path, overwrite: bool) -> None:
    if extracts.applies(stage):
        extracts.admit(folder, overwrite)
    else:
        files.admit(folder / KD_FILE, overwrite)


def write(
    session: Session,
    trace: Trace,
    stage: Stage,
    options: Mapping[str, Sequence[str]],
    folder: Path,
    overwrite: bool,
) -> str:
    """Says what it wrote. `options` has the words of each option that is in force."""
    flags = [word for name in ("full", *reduction.REPLAYED) for word in options.get(name, ())]
    if extracts.applies(stage):
        made = extracts.extract(session, trace, stage, flags=flags)
        made.save(folder, overwrite)
        return f"Wrote {folder}: {made.summary}. {made.account.privacy}"
    if "input" in options:
        raise InputError("a reduced file stands alone, so it cannot rest on your --input")
    small = reduction.reduce(session, trace, stage, flags)
    files.save({folder / KD_FILE: small.text}, overwrite)
    sizes = f"{small.outputs_before:,} output elements to {small.outputs_after:,}"
    return f"Wrote {folder / KD_FILE}: from {sizes}."
