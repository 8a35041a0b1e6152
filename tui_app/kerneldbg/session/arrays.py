"""Users' arrays as they meet a trace: the kernel that takes the inputs, and outputs as a stage."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from kerneldbg.check.inputs.given import fit, output_paths
from kerneldbg.check.settings import Settings
from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.formats import npz
from kerneldbg.formats.npy import load_array
from kerneldbg.ir.listing import Listing
from kerneldbg.ir.module import Module, Recording
from kerneldbg.ir.program import Tensor
from kerneldbg.lower.pipeline import legalise
from kerneldbg.phrases import listed
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace


def holds_arrays(path: Path) -> bool:
    return _starts_with(path, np.lib.format.MAGIC_PREFIX) or _starts_with(path, npz.MAGIC)


def _starts_with(path: Path, magic: bytes) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(magic)) == magic
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def module_of(stage: Stage) -> Module | None:
    """None if it has no code. Checking will then give that as its status."""
    try:
        return legalise(stage.build())
    except InputError:
        raise
    except KerneldbgError:
        return None


def kernels(trace: Trace) -> Iterator[tuple[Stage, Sequence[Tensor]]]:
    """The first stage that can run of each function, and its inputs."""
    for stage in trace.beginnings():
        if stage.program:
            yield stage, stage.program.inputs
        elif module := module_of(stage):
            yield stage, module.signature.inputs


def entry(trace: Trace, archive: npz.Archive | None) -> Stage:
    """That of the function which the inputs are for, or else of the first."""
    taking = (
        s for s, inputs in kernels(trace) if not archive or archive.fits(inputs, s.file_names)
    )
    return next(taking, None) or next(trace.beginnings(), trace.given[0])


def ordered_for(archive: npz.Archive, traces: Sequence[Trace]) -> npz.Archive:
    """In the order of the first kernel that it fits. If it fits none, the first one says why."""
    misfits = []
    for stage, inputs in (each for trace in traces for each in kernels(trace)):
        try:
            arrays = archive.fitted(inputs, names=stage.file_names)
        except InputError as error:
            misfits.append(error)
        else:
            return npz.Archive(archive.name, {f"arr_{n}": a for n, a in enumerate(arrays.values())})
    if misfits:
        raise misfits[0]
    return archive


def recorded(settings: Settings, trace: Trace, stage: Stage, path: Path, flag: str) -> Stage:
    """The outputs in `path`, as those of `stage` on the user's inputs.

    Those that are to be judged, and not taken as right, may be only some. `trace` is told so.
    """
    try:
        module = legalise(stage.build())
    except InputError:
        raise
    except KerneldbgError as error:
        raise InputError(
            f"{trace.path}: it cannot be run to compare with {path}: {error}"
        ) from None
    inputs, outputs = module.signature.inputs, module.signature.outputs
    names = {e.name: e.name for e in (*inputs, *outputs)} | {**stage.file_names}
    given = settings.given(inputs, names)
    if missing := [names[each.name] for each in inputs if each.name not in given]:
        wanted = " ".join(f"--input {name}=FILE.npy" for name in missing)
        raise InputError(
            f"{path}: judging it needs the inputs that it was made from: {wanted}, "
            "or --input FILE.npz"
        )
    if _starts_with(path, npz.MAGIC):
        paths = [path] * len(outputs)
        archive = npz.load_archive(path, settings.resources.memory)
        held = archive.chosen(outputs, names) if flag == "--against" else outputs
        arrays = [*map(archive.fitted(held, "output", names).get, (e.name for e in outputs))]
        if absent := listed([names[each.name] for each in outputs if each not in held]):
            trace.guess(
                f"Unchecked: {absent}, which {path.name} does not hold.",
                f"{path.name} holds only {len(held)} of the {len(outputs)} outputs",
            )
    else:
        paths = output_paths(path, len(outputs))
        arrays = [fit(load_array(at), each, flag) for at, each in zip(paths, outputs, strict=True)]
    recording = Recording("", tuple(module.outputs), (), arrays=tuple(arrays), kernel=module)
    text = "\n".join(
        f"{names[each.name]}: {each}  # {'not given' if array is None else at}"
        for each, at, array in zip(outputs, paths, arrays, strict=True)
    )
    return Stage(
        "outputs",
        "recorded",
        lambda: Listing.of("kd", text),
        lambda: recording,
        foreign=stage.foreign,
        with_poison=stage.with_poison,
    )
