"""All of a kernel's inputs or outputs at once, as `.npz` holds them."""

from __future__ import annotations

import contextlib
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from kerneldbg.errors import InputError
from kerneldbg.formats.npy import Header, as_stored, reading
from kerneldbg.ir.names import identifier
from kerneldbg.ir.program import Tensor
from kerneldbg.native.shared import Array
from kerneldbg.phrases import listed

MAGIC = b"PK\x03\x04"
MOST_LISTED = 24
# What a model's file calls each tensor, where that is not our name for it.
FileNames = Mapping[str, str]
NO_NAMES: FileNames = {}


@dataclass(frozen=True, eq=False)
class Archive:
    """`name` is what messages call it."""

    name: str
    arrays: Mapping[str, Array]

    def assigned(self, names: Sequence[str]) -> dict[str, Array] | None:
        """An array for each name: by name, or else in order. None if there is no telling."""
        if self.arrays.keys() == {*names}:
            return {name: self.arrays[name] for name in names}
        own, wanted = [*map(identifier, self.arrays)], [*map(identifier, names)]
        if len(own) != len(wanted):
            return None
        arrays = list(self.arrays.values())
        # `np.savez` numbers the arrays that have no name.
        for keys in (wanted, [f"arr_{n}" for n in range(len(own))]):
            if set(keys) == set(own):
                return {name: arrays[own.index(key)] for name, key in zip(names, keys, strict=True)}
        if any(key != name and key in wanted for key, name in zip(own, wanted, strict=True)):
            return None
        return dict(zip(names, arrays, strict=True))

    def fitted(
        self, tensors: Sequence[Tensor], role: str = "input", names: FileNames = NO_NAMES
    ) -> dict[str, Array]:
        """The stored bits of each tensor."""
        named = {names.get(each.name, each.name): each for each in tensors}
        wanted = [f"{name}: {each.type}{list(each.shape)}" for name, each in named.items()]
        if (arrays := self.assigned([*named])) is None:
            counted = len(self.arrays) == len(tensors)
            cause = "their names and their order disagree" if counted else "the count is wrong"
            raise self.misfit(cause, wanted, role)
        stored = {}
        for name, each in named.items():
            if arrays[name].shape == each.shape:
                with contextlib.suppress(InputError):
                    stored[each.name] = as_stored(arrays[name], each.type, self.name)
        if wrong := [name for name, each in named.items() if each.name not in stored]:
            raise self.misfit(f"the shape or type is wrong for {listed(wrong)}", wanted, role)
        return stored

    def chosen(self, tensors: Sequence[Tensor], names: FileNames) -> Sequence[Tensor]:
        """Those that it holds, if it holds only some and says which. Otherwise all."""
        by_key = {key: e for e in tensors for key in (e.name, names.get(e.name, e.name))}
        found = {by_key.get(key) or by_key.get(identifier(key)) for key in self.arrays}
        if not found or None in found or len(found) < len(self.arrays):
            return tensors
        return [each for each in tensors if each in found]

    def fits(self, tensors: Sequence[Tensor], names: FileNames = NO_NAMES) -> bool:
        with contextlib.suppress(InputError):
            self.fitted(tensors, names=names)
            return True
        return False

    def misfit(self, cause: str, wanted: Sequence[str], role: str = "input") -> InputError:
        found = [f"{name}: {each.dtype}{list(each.shape)}" for name, each in self.arrays.items()]
        dropped = "; JAX drops unused arguments unless it is given keep_unused=True"
        return InputError(
            f"{self.name}: {cause}; expected {_counted(wanted, role)}, by name or in order, "
            f"but it holds {_counted(found, 'array')}"
            + dropped
            * (role == "input" and len(found) > len(wanted))
        )


def _counted(items: Sequence[str], noun: str) -> str:
    count = f"{len(items)} {noun}{'s' * (len(items) != 1)}"
    return f"{count} ({listed(items, MOST_LISTED)})" if items else count


def load_archive(path: Path, room: int) -> Archive:
    """`room` is the most bytes that its arrays may take together."""
    arrays = {}
    with reading(path, "an .npz of arrays of numbers"), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                header = Header.of(file)
                if (room := room - header.bytes) < 0:
                    raise InputError(
                        f"{path}: {member.filename} takes {header.bytes / 2**30:,.3g} GiB, "
                        "which brings it over the limit (--max-memory)"
                    )
                arrays[member.filename.removesuffix(".npy")] = header.read(file)
    return Archive(str(path), arrays)


def save_archive(arrays: Mapping[str, Array], file: IO[bytes]) -> None:
    """`np.savez` takes names as keywords, so it could not save a tensor called `file`."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
