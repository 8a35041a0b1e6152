"""Finds the traces in a file or a folder. The content decides the format."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kerneldbg import files, limits, samples
from kerneldbg.compilers.xla import names as xla_names
from kerneldbg.errors import InputError
from kerneldbg.formats import hlo, llvm, mlir, onnx, prefixes
from kerneldbg.formats.einnet import derivation
from kerneldbg.formats.kd import reader as kd
from kerneldbg.formats.logs import failure
from kerneldbg.formats.logs import reader as logs
from kerneldbg.formats.manifest import reader as manifest
from kerneldbg.formats.npz import Archive, load_archive
from kerneldbg.formats.series import Read, Series, numbered
from kerneldbg.formats.source import (
    ARGUMENTS_FILE,
    CHUNK_CHARACTERS,
    ReadOptions,
    Source,
    refuse_pointer,
)
from kerneldbg.formats.xla import reader as xla
from kerneldbg.trace.stage import Level
from kerneldbg.trace.trace import Trace

MOST_FILES = 10_000
# The usual names of an ONNX model's weights, which hold no program and may hold no line break.
WEIGHTS = (".data", ".onnx_data")
# What `reduce` calls the two files of a step, and the inputs that it saves beside them.
STEP_STEMS, SAVED_INPUTS = ("0-before", "1-after"), "inputs.npz"
# These may quote a kernel without being one. They are read only when named.
PASSED_OVER = (".md", ".rst", ".html", ".svg", ".py", "~")
# How each starts, once it is decoded as text.
BINARY = {
    "BC\N{REPLACEMENT CHARACTER}": "LLVM bitcode; `llvm-dis`",
    "ML\N{REPLACEMENT CHARACTER}R": "MLIR bytecode; `mlir-opt FILE -o FILE.mlir`, or the like,",
}


@dataclass(frozen=True)
class Reader:
    """A file that no reader recognises goes to the one with its suffix, for a precise error."""

    description: str
    suffixes: tuple[str, ...]
    recognises: Callable[[str], bool]
    read: Read
    # The level of its stages, if numbered files of it may be the forms of one graph.
    graphs: Level | None = None


EINNET = Reader("EinNet .expr", (".expr",), derivation.recognises, derivation.read_with_siblings)
LOGS = Reader("pass logs", (), logs.recognises, logs.read)
# It is told by its bytes, before any are decoded.
ONNX = Reader("ONNX", (".onnx",), lambda _: False, onnx.read, "onnx")
READERS = (
    LOGS,
    EINNET,
    Reader("sort manifests", (".jsonl",), manifest.recognises, manifest.read),
    Reader("failed-compile logs", (), failure.recognises, failure.read),
    Reader(".kd", (".kd",), kd.recognises, kd.read),
    Reader("HLO", (".hlo",), hlo.recognises, hlo.read, "hlo"),
    Reader("MLIR", (".mlir",), mlir.recognises, mlir.read, "mlir"),
    Reader("LLVM IR", (".ll",), llvm.recognises, llvm.read),
    ONNX,
)


def load(path: str, options: ReadOptions, lazily: bool = False) -> list[Trace]:
    """`lazily` leaves all but the first stages of a long log to `Trace.more`."""
    source = source_at(path)
    with _reading(path):
        folder = source.path if source.path and source.path.is_dir() else None
        traces = _read_folder(folder, options) if folder else read(source, options)
        if source.path and not folder and xla.is_one_file(source.path):
            traces[0].note(xla.ONE_FILE)
        if not lazily:
            for trace in traces:
                trace.drain()
        return traces


def source_at(path: str) -> Source:
    with _reading(path):
        if path == "-":
            if not sys.stdin:
                raise InputError("stdin: it is closed")
            files.inputs.add(Path("/dev/stdin"))
            return Source.piped("stdin", sys.stdin.buffer)
        return Source.at(samples.locate(path) if path.startswith(samples.PREFIX) else Path(path))


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None


def read(source: Source, options: ReadOptions) -> list[Trace]:
    if xla_names.is_protobuf(Path(source.name)):
        raise InputError(f"{source.name}: {xla.NOT_TEXT}")
    try:
        refuse_pointer(source.start)
    except InputError as error:
        raise error.at(source.name) from None
    if source.start[4:8] == b"ORTM":
        raise InputError(f"{source.name}: it is in ONNX Runtime's own format; save it as .onnx")
    if onnx.recognises(source.start):
        return ONNX.read(source, options)
    if not source.head.strip():
        blank = "its first MiB is blank" if len(source.head) >= CHUNK_CHARACTERS else ""
        raise InputError(f"{source.name}: {blank or 'the file is empty'}")
    for magic, remedy in BINARY.items():
        if source.head.startswith(magic):
            raise InputError(f"{source.name}: it is {remedy} turns it into text")
    plain = _unprefixed(source)
    if reader := reader_for(plain):
        return reader.read(plain, options)
    if xla_names.is_of_a_module(Path(source.name).name):
        raise InputError(f"{source.name}: this file of an XLA dump is no program; name its folder")
    known = ", ".join(reader.description for reader in READERS)
    raise InputError(f"{source.name}: line 1: not a format that kerneldbg reads ({known})")


def _unprefixed(source: Source) -> Source:
    """A file that reads as it stands is left so: the lines of a manifest all start alike."""
    if onnx.recognises(source.start) or any(reader.recognises(source.head) for reader in READERS):
        return source
    plain = replace(source, prefix=prefixes.of_every_line(source.head))
    return plain if any(reader.recognises(plain.head) for reader in READERS) else source


def reader_for(source: Source) -> Reader | None:
    if onnx.recognises(source.start):
        return ONNX
    suffix = Path(source.name).suffix.lower()
    by_suffix = (reader for reader in READERS if suffix in reader.suffixes)
    return next(
        (reader for reader in READERS if reader.recognises(source.head)), next(by_suffix, None)
    )


def _read_folder(folder: Path, options: ReadOptions) -> list[Trace]:
    if (saved := folder / ARGUMENTS_FILE).is_file():
        try:
            options = options.with_saved(Source.at(saved).text())
        except InputError as error:
            raise error.at(str(saved)) from None
    traces, paths = xla.read_dumps(folder, _files(folder), options)
    tree = logs.tree_files(paths)
    files.inputs.update(tree)
    if tree:
        traces.append(log := logs.read_tree(folder, tree, options))
        log.inputs = _saved_inputs(tree)
    others = (path for path in sorted(set(paths) - set(tree)) if path.suffix not in WEIGHTS)
    sources = {path: Source.at(path) for path in others}
    readers = {path: reader_for(_unprefixed(source)) for path, source in sources.items()}
    graphs = {path: reader for path, reader in readers.items() if reader and reader.graphs}
    for name, group in numbered([*graphs]):
        if _fill(series := Series(name, str(folder), options), {e: graphs[e] for e in group}):
            traces.append(series)
            series.inputs = _saved_inputs(group)
            sources = {path: each for path, each in sources.items() if path not in group}
    stages = []
    for path, source in sources.items():
        reader = readers[path]
        if reader is EINNET:
            stages.append(source)
        elif reader:
            for trace in read(source, options):
                trace.file = Path(source.name).name
                traces.append(trace)
    traces = [derivation.read(group, options, True) for group in derivation.group(stages)] + traces
    if not traces:
        raise InputError(f"{folder}: no file in this folder has a format that kerneldbg reads")
    return traces


def _saved_inputs(stages: Sequence[Path]) -> Archive | None:
    """Those that `reduce` put beside these files."""
    saved = stages[0].with_name(SAVED_INPUTS)
    roles = [each.stem.partition("-")[2] for each in stages[-2:]]
    if roles != ["before", "after"] or not saved.is_file():
        return None
    files.inputs.add(saved)
    return load_archive(saved, limits.MEMORY_BYTES)


def _fill(series: Series, group: Mapping[Path, Reader]) -> bool:
    """Whether they are one trace: each holds one function, and all with code share a signature."""
    for path, reader in group.items():
        assert reader.graphs
        series.append(series.read(path, read, reader.graphs, Source.at(path).stem))
        if series.leaves_out or series.is_mixed:
            return False
    all_read = {*group.values()} == {ONNX} and not series.guesses
    return all_read or any(each.graph for each in series.stages)


def _files(folder: Path) -> list[Path]:
    found, folders = [], [folder]
    while folders:
        for entry in folders.pop().iterdir():
            if entry.name.startswith(".") or entry.name.lower().endswith(PASSED_OVER):
                continue
            if entry.is_file():
                found.append(entry)
            elif entry.is_dir() and not entry.is_symlink():
                folders.append(entry)
        if len(found) > MOST_FILES:
            raise InputError(
                f"{folder}: over the limit of {MOST_FILES:,} files; name a smaller folder"
            )
    return sorted(found)
