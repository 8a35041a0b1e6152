"""Writes users' files whole or not at all, and over an existing one only when told to."""

import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

from kerneldbg.errors import InputError, KerneldbgError

# Text, or a function that writes bytes.
Content = str | Callable[[IO[bytes]], object]


class ExistsError(InputError):
    """A file is in the way, and the user has not said to overwrite it."""


def _write(path: Path, content: Content) -> None:
    with path.open("wb") as file:
        if isinstance(content, str):
            file.write(content.encode())
        else:
            content(file)


def save(files: Mapping[Path, Content], overwrite: bool) -> None:
    """Nothing is replaced until every file has been written beside its place."""
    for path in files:
        if path.is_file() and not overwrite:
            raise ExistsError(f"{path}: it exists already; --force overwrites it")
    drafts: dict[Path, Path] = {}
    try:
        for path, content in files.items():
            if path.exists() and not path.is_file():
                # A device or a pipe is written to, never replaced.
                _write(path, content)
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            drafts[path] = path.resolve().with_name(f".{secrets.token_hex(6)}.part")
            _write(drafts[path], content)
            if path.is_file():
                shutil.copymode(path, drafts[path])
        for path, draft in drafts.items():
            os.replace(draft, path.resolve())
    except OSError as error:
        raise KerneldbgError(f"{path}: cannot write it: {error.strerror or error}") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
