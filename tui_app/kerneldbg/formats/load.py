"""Finds the traces in a file or a folder. The content decides the format."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kerneldbg import samples
from kerneldbg.errors import InputError
from kerneldbg.formats.einnet import derivation
from kerneldbg.formats.kd import reader as kd
from kerneldbg.formats.llvm import reader as llvm
from kerneldbg.formats.logs import failure
from kerneldbg.formats.logs import reader as logs
from kerneldbg.formats.manifest import reader as manifest
from kerneldbg.formats.mlir import reader as mlir
from kerneldbg.formats.source import CHUNK_CHARACTERS, ReadOptions, Source
from kerneldbg.trace.trace import Trace

MOST_FILES = 10_000
# These may quote a kernel without being one. They are read only when named.
PASSED_OVER = (".md", ".rst", ".html", ".svg", ".py", "~")


@dataclass(frozen=True)
class Reader:
    """A file that no reader recognises goes to the one with its suffix, for a precise error."""

    description: str
    suffixes: tuple[str, ...]
    recognises: Callable[[str], bool]
    read: Callable[[Source, ReadOptions], list[Trace]]


EINNET = Reader("EinNet .expr", (".expr",), derivation.recognises, derivation.read_with_siblings)
LOGS = Reader("pass logs", (), logs.recognises, logs.read)
READERS = (
    LOGS,
    EINNET,
    Reader("sort manifests", (".jsonl",), manifest.recognises, manifest.read),
    Reader("failed-compile logs", (), failure.recognises, failure.read),
    Reader(".kd", (".kd",), kd.recognises, kd.read),
    Reader("MLIR", (".mlir",), mlir.recognises, mlir.read),
    Reader("LLVM IR", (".ll",), llvm.recognises, llvm.read),
)


def load(path: str, options: ReadOptions, lazily: bool = False) -> list[Trace]:
    """`lazily` leaves all but the first stages of a long log to `Trace.more`."""
    source = source_at(path)
    with _reading(path):
        folder = source.path if source.path and source.path.is_dir() else None
        traces = _read_folder(folder, options) if folder else read(source, options)
        if not lazily:
            for trace in traces:
                trace.drain()
        return traces


def source_at(path: str) -> Source:
    with _reading(path):
        if path == "-":
            return Source.piped("stdin", sys.stdin.buffer)
        return Source.at(samples.locate(path) if path.startswith(samples.PREFIX) else Path(path))


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None


def read(source: Source, options: ReadOptions) -> list[Trace]:
    if not source.head.strip():
        blank = "its first MiB is blank" if len(source.head) >= CHUNK_CHARACTERS else ""
        raise InputError(f"{source.name}: {blank or 'the file is empty'}")
    if reader := reader_for(source):
        return reader.read(source, options)
    if source.head.startswith("BC\N{REPLACEMENT CHARACTER}"):
        raise InputError(f"{source.name}: it is LLVM bitcode; `llvm-dis` turns it into text")
    known = ", ".join(reader.description for reader in READERS)
    raise InputError(f"{source.name}: line 1: not a format that kerneldbg reads ({known})")


def reader_for(source: Source) -> Reader | None:
    suffix = Path(source.name).suffix.lower()
    by_suffix = (reader for reader in READERS if suffix in reader.suffixes)
    return next(
        (reader for reader in READERS if reader.recognises(source.head)), next(by_suffix, None)
    )


def _read_folder(folder: Path, options: ReadOptions) -> list[Trace]:
    files = _files(folder)
    tree = logs.tree_files(files)
    traces = [logs.read_tree(folder, tree, options)] if tree else []
    stages = []
    for source in map(Source.at, sorted(set(files) - set(tree))):
        reader = reader_for(source)
        if reader is EINNET:
            stages.append(source)
        elif reader:
            traces += read(source, options)
    traces = [derivation.read(group, options) for group in derivation.group(stages)] + traces
    if not traces:
        raise InputError(f"{folder}: no file in this folder has a format that kerneldbg reads")
    return traces


def _files(folder: Path) -> list[Path]:
    files, folders = [], [folder]
    while folders:
        for entry in folders.pop().iterdir():
            if entry.name.startswith(".") or entry.name.lower().endswith(PASSED_OVER):
                continue
            if entry.is_file():
                files.append(entry)
            elif entry.is_dir() and not entry.is_symlink():
                folders.append(entry)
        if len(files) > MOST_FILES:
            raise InputError(
                f"{folder}: over the limit of {MOST_FILES:,} files; name a smaller folder"
            )
    return sorted(files)
