"""A file as lines of plain text, however it was compressed, encoded, captured or pasted."""

import contextlib
import gzip
import io
import json
import lzma
import os
import re
import tempfile
import weakref
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, cast

from kerneldbg import files, limits
from kerneldbg.caches import cached_property
from kerneldbg.errors import InputError
from kerneldbg.formats import prefixes
from kerneldbg.formats.npz import Archive
from kerneldbg.ir.graph import Graph
from kerneldbg.ir.names import identifier
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.types import fits
from kerneldbg.native.shared import Array
from kerneldbg.translate.arguments import Argument

CHUNK_CHARACTERS = 1 << 20
# In a folder that `reduce` wrote, the options that size a function, one to a line.
ARGUMENTS_FILE = "arguments.txt"
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
# Web pages wrap a listing in a table, and chats put a fence round it.
_PASTED = re.compile(r"^\| (.*?) ?\|(?: \|)? *$|^\|$|^```\w* *$", re.M)


@dataclass(frozen=True)
class ReadOptions:
    """What a user tells us that the file does not."""

    layouts: dict[str, tuple[int, int]] = field(default_factory=dict)
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    arguments: tuple[Argument, ...] = ()
    archive: Archive | None = None
    # The inputs that were given one at a time, and the sizes of named dimensions.
    inputs: Mapping[str, Array] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    # What the file is to be compared with. An ONNX model takes its sizes and its order from that.
    like: Graph | None = None

    @property
    def saved(self) -> str:
        """The text of an `ARGUMENTS_FILE`."""
        shapes = (f"--shape {name}={'x'.join(map(str, e))}\n" for name, e in self.shapes.items())
        return "".join([*(f"--arg {each.text}\n" for each in self.arguments), *shapes])

    def with_saved(self, text: str) -> "ReadOptions":
        """The user's own come first. Other lines are passed over, as of another program's file."""
        arguments = tuple(map(Argument.parse, re.findall(r"^--arg (.*)", text, re.M)))
        found = re.findall(r"^--shape (\w+)=(\d{1,18}(?:x\d{1,18})*)$", text, re.M)
        shapes = {name: tuple(map(int, sizes.split("x"))) for name, sizes in found}
        return replace(self, arguments=self.arguments or arguments, shapes=shapes | self.shapes)

    def shapes_of(self, function: Operation, sole: bool = False) -> dict[str, tuple[int, ...]]:
        """The sizes of its dynamic arguments. The archive must fit a file's `sole` function."""
        declared = function.body.arguments if function.body else {}
        types = {identifier(name.removeprefix("%")): each for name, each in declared.items()}
        dynamic = [name for name, each in types.items() if None in each.shape]
        if not (self.archive and dynamic):
            return self.shapes
        arrays = self.archive.assigned(list(types))
        if arrays and all(fits(arrays[name].shape, types[name].shape) for name in dynamic):
            return {name: arrays[name].shape for name in dynamic} | self.shapes
        if sole:
            wanted = [f"{name}: {each}" for name, each in types.items()]
            raise self.archive.misfit(f"it does not fit @{function.symbol}", wanted)
        return self.shapes


@dataclass
class Source:
    """`name` is what messages call it. A pipe has a `copy`, and text in memory has `data`."""

    name: str
    path: Path | None = None
    data: bytes = b""
    copy: IO[bytes] | None = None
    # What every line starts with, and is no part of the text.
    prefix: prefixes.Prefix | None = None
    # Its compressed data was found to end early.
    is_cut: bool = False

    @staticmethod
    def at(path: Path) -> "Source":
        if not path.is_fifo():
            return Source(str(path), path)
        with path.open("rb") as pipe:
            return Source.piped(str(path), pipe)

    @staticmethod
    def piped(name: str, pipe: IO[bytes]) -> "Source":
        """A pipe can be read only once, and may bring more than memory should hold."""
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        source = Source(name, copy=copy)
        weakref.finalize(source, copy.close)
        while block := pipe.read(CHUNK_CHARACTERS):
            if copy.tell() > limits.FILE_BYTES:
                raise _too_large(name)
            copy.write(block)
        copy.flush()
        return source

    def _open(self) -> IO[bytes]:
        if self.copy:
            os.lseek(self.copy.fileno(), 0, os.SEEK_SET)
            return open(self.copy.fileno(), "rb", closefd=False)
        return self.path.open("rb") if self.path else io.BytesIO(self.data)

    @property
    def stem(self) -> str:
        name = re.sub(r"\.(gz|xz)$", "", Path(self.name).name, flags=re.I)
        return Path(name).stem

    @contextlib.contextmanager
    def _stream(self, may_be_cut: bool = False) -> Iterator[io.BufferedReader]:
        try:
            with self._open() as raw:
                salvage = _Salvage(_decompressed(raw))
                yield io.BufferedReader(salvage, CHUNK_CHARACTERS)
            self.is_cut = salvage.error is not None
            if salvage.error and not may_be_cut:
                raise salvage.error
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            raise InputError(f"{self.name}: {getattr(error, 'strerror', None) or error}") from None

    def chunks(self, may_be_cut: bool = False) -> Iterator[str]:
        """The text, in pieces that end with a line. Lines keep their numbers."""
        with self._stream(may_be_cut) as stream:
            encoding = json.detect_encoding(stream.peek(4)[:4])
            yield from self._cut(io.TextIOWrapper(stream, encoding, errors="replace"))

    @cached_property
    def start(self) -> bytes:
        """Enough to tell a binary format by."""
        with self._stream(may_be_cut=True) as stream:
            return stream.read(64)

    def binary(self) -> bytes:
        self.claim()
        with self._stream() as stream:
            data = bytearray()
            while block := stream.read(16 * CHUNK_CHARACTERS):
                data += block
                if len(data) > limits.FILE_BYTES:
                    raise InputError(
                        f"{self.name}: over the limit of {limits.FILE_BYTES >> 30} GiB"
                    )
        return bytes(data)

    def _cut(self, text: IO[str]) -> Iterator[str]:
        size = 0
        while chunk := text.read(CHUNK_CHARACTERS):
            rest = text.readline(limits.LINE_BYTES)
            if len(rest) == limits.LINE_BYTES:
                raise InputError(f"{self.name}: a line is over the limit of {len(rest) >> 20} MiB")
            size += len(chunk) + len(rest)
            if size > limits.FILE_BYTES:
                raise _too_large(self.name)
            yield _plain(chunk + rest, self.prefix)

    @cached_property
    def head(self) -> str:
        """Enough to tell a format by. A line of weights would take long to search."""
        return next(self.chunks(), "")[: 2 * CHUNK_CHARACTERS]

    def claim(self) -> None:
        """Says that it is an input, which a glance at its head does not."""
        if self.path:
            files.inputs.add(self.path)

    def text(self, limit: int = limits.KERNEL_FILE_BYTES) -> str:
        self.claim()
        chunks, size = [], 0
        for chunk in self.chunks():
            if (size := size + len(chunk)) > limit:
                raise InputError(
                    f"{self.name}: over the limit of {limit >> 20} MiB for a file of this format"
                )
            chunks.append(chunk)
        return "".join(chunks)


class _Salvage(io.RawIOBase):
    """Gives all that a compressed stream holds, and keeps the error if it ends early."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = cast(io.BufferedIOBase, stream)
        self.error: EOFError | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto1(buffer)
        except EOFError as error:
            self.error = error
            return 0


def refuse_pointer(start: bytes) -> None:
    if start.startswith(LFS_POINTER):
        raise InputError(
            "it is a Git LFS pointer, not the file itself; `git lfs pull` fetches that"
        )


def _too_large(name: str) -> InputError:
    return InputError(f"{name}: over the limit of {limits.FILE_BYTES >> 30} GiB of text")


def _decompressed(raw: IO[bytes]) -> IO[bytes]:
    magic = raw.read(6)
    raw.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], gzip.open(raw))
    return cast(IO[bytes], lzma.open(raw)) if magic == b"\xfd7zXZ\0" else raw


def _plain(text: str, prefix: prefixes.Prefix | None) -> str:
    # One character is found far faster than a pattern, or than two.
    text = _ESCAPE.sub("", text) if "\x1b" in text else text
    text = prefixes.removed(prefix, text.replace("\N{NO-BREAK SPACE}", " "))
    pasted = text.startswith("|") or any(e[-1] in text and e in text for e in ("\n|", "```"))
    return _PASTED.sub(r"\1", text) if pasted else text
