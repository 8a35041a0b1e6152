"""Writes users' files whole or not at all, and never over one that they would miss."""

import contextlib
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO

from kerneldbg.errors import InputError

# Text, or a function that writes bytes.
Content = str | Callable[[IO[bytes]], object]
_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH

# What this command has read. Only the readers know: a path may stand for a folder's files, a
# derivation's siblings or a manifest's arrays.
inputs: set[Path] = set()


class ExistsError(InputError):
    """A file is in the way, and the user has not said to overwrite it."""


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from None


def admit(path: Path, overwrite: bool) -> None:
    """Raises what `save` would, so that a command can refuse before it does its work."""
    with _writing(path):
        try:
            # Resolved, since `missing/../kernel.kd` is written as `kernel.kd`.
            mode = os.stat(path if path.exists() else os.path.realpath(path)).st_mode
        except FileNotFoundError:
            mode = 0
        if stat.S_ISDIR(mode):
            raise InputError(f"{path}: cannot write it: it is a folder")
        if stat.S_ISREG(mode):
            _admit_replacing(path, mode, overwrite)
        if not mode or stat.S_ISREG(mode):
            folder = next(each for each in path.resolve().parents if each.exists())
            tempfile.TemporaryFile(dir=folder).close()


def _admit_replacing(path: Path, mode: int, overwrite: bool) -> None:
    if any(each.exists() and each.samefile(path.resolve()) for each in [*inputs]):
        raise InputError(f"{path}: it is an input of this command; name another file to write")
    # Replacing a file asks only its folder's leave, and root needs none.
    if not (mode & _WRITE_BITS and os.access(path.resolve(), os.W_OK)):
        raise InputError(f"{path}: cannot write it: it is read-only")
    if not overwrite:
        raise ExistsError(f"{path}: it exists already; --force overwrites it")


def _write(path: Path, content: Content) -> None:
    with path.open("wb") as file:
        if isinstance(content, str):
            file.write(content.encode())
        else:
            content(file)


def save(files: Mapping[Path, Content], overwrite: bool) -> None:
    """Nothing is replaced until every file has been written beside its place."""
    for path in files:
        admit(path, overwrite)
    drafts: dict[Path, Path] = {}
    try:
        for path, content in files.items():
            with _writing(path):
                if path.exists() and not path.is_file():
                    # A device or a pipe is written to, never replaced.
                    _write(path, content)
                    continue
                path.resolve().parent.mkdir(parents=True, exist_ok=True)
                drafts[path] = path.resolve().with_name(f".{secrets.token_hex(6)}.part")
                _write(drafts[path], content)
                if path.is_file():
                    shutil.copymode(path, drafts[path])
        for path, draft in drafts.items():
            with _writing(path):
                os.replace(draft, path.resolve())
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
