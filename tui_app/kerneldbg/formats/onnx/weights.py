"""A model's tensors as arrays, wherever they are stored. Equal ones are held once."""

import hashlib
import math
import os
import re
import stat
import weakref
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper

from kerneldbg import files, limits
from kerneldbg.errors import InputError
from kerneldbg.formats.onnx.model import messages
from kerneldbg.formats.source import LFS_POINTER, refuse_pointer
from kerneldbg.ir.indexes import ceil_div
from kerneldbg.native.shared import Array
from kerneldbg.translate.onnx.tensors import array_of

# By their contents, so that the stages of a trace share what an optimiser left alone. They are
# read and not mapped, since an exporter may write over a file while we have it open.
_held: weakref.WeakValueDictionary[object, Array] = weakref.WeakValueDictionary()


class UnreadableError(InputError):
    """A fault of the file, and not of the node that asked for the tensor."""


class Weights:
    """`path` is the model's file, if it has one."""

    def __init__(self, model: ModelProto, path: Path | None) -> None:
        self._path = path
        self._files: dict[str, Path] = {}
        tensors = (each for each in messages(model) if isinstance(each, TensorProto))
        places = [self._place(e) for e in tensors if e.data_location == TensorProto.EXTERNAL]
        if sum(length for _, _, length in set(places)) > limits.MEMORY_BYTES:
            raise InputError(f"its weights are over the limit of {limits.MEMORY_BYTES >> 30} GiB")

    def __call__(self, tensor: TensorProto) -> Array:
        try:
            array = array_of(self.with_data(tensor))
        except OSError as error:
            raise UnreadableError(f"{error.filename}: {error.strerror}") from None
        except (ValueError, TypeError, KeyError, OverflowError):
            raise _damaged(tensor) from None
        if array.shape != (*tensor.dims,):
            raise _damaged(tensor)
        if array.dtype.kind in "OUS":
            return array
        array.flags.writeable = False
        digest = hashlib.sha256(np.ravel(array).view(np.uint8).data).digest()
        return _held.setdefault((tensor.data_type, array.shape, digest), array)

    def with_data(self, tensor: TensorProto) -> TensorProto:
        if tensor.data_location != TensorProto.EXTERNAL:
            return tensor
        path, offset, length = self._place(tensor)
        with path.open("rb") as file:
            file.seek(offset)
            data = file.read(length)
        return TensorProto(
            name=tensor.name, dims=tensor.dims, data_type=tensor.data_type, raw_data=data
        )

    def _place(self, tensor: TensorProto) -> tuple[Path, int, int]:
        """The file, the offset and the length of its bytes."""
        entries = {each.key: each.value for each in tensor.external_data}
        location = entries.get("location", "")
        try:
            path = self._files[location] = self._files.get(location) or self._find(location)
            size = path.stat().st_size
        except InputError as error:
            raise error.at(f"the weights file {location!r}, which holds {tensor.name}") from None
        try:
            offset, length = int(entries.get("offset", 0)), _byte_count(tensor)
            if min(offset, length) < 0 or int(entries.get("length", 0)) not in (0, length):
                raise ValueError
        except (ValueError, KeyError):
            raise _damaged(tensor) from None
        if (end := offset + length) > size:
            raise InputError(
                f"the weights file {location!r} is cut short: it has {size:,} bytes, "
                f"and {tensor.name} needs {end:,}"
            )
        return path, offset, length

    def _find(self, location: str) -> Path:
        if not self._path:
            raise InputError("a model that comes through a pipe has no folder to look in")
        if "\0" in location or Path(os.path.normpath(location)).parts[:1] in (("..",), ("/",)):
            raise InputError("it is outside the model's folder, so it is not read")
        homes = _homes(self._path)
        # Beside the name that the user gave, or else beside the file that this links to.
        named = (Path(os.path.realpath(folder / location)) for folder in homes[:2])
        path = next((each for each in named if os.path.lexists(each)), None)
        if not path:
            raise InputError(f"it is missing from {self._path.parent.absolute()}")
        if not any(map(path.is_relative_to, homes)):
            raise InputError("it links to a file outside the model's folder, so it is not read")
        try:
            if not stat.S_ISREG(path.stat().st_mode):
                raise InputError("it is not a plain file")
            with path.open("rb") as file:
                refuse_pointer(file.read(len(LFS_POINTER)))
        except OSError as error:
            raise InputError(str(error.strerror)) from None
        files.inputs.add(path)
        return path


def _damaged(tensor: TensorProto) -> UnreadableError:
    cause = f"its data does not fit its type and its shape, {list(tensor.dims)}"
    return UnreadableError(f"the tensor {tensor.name} is damaged: {cause}")


def _byte_count(tensor: TensorProto) -> int:
    """Types of fewer than eight bits are packed. Each but `bool` has its width in its name."""
    width = re.search("[0-9]+", helper.tensor_dtype_to_np_dtype(tensor.data_type).name)
    return ceil_div(math.prod(tensor.dims) * (int(width[0]) if width else 8), 8)


def _homes(model: Path) -> list[Path]:
    """The folders that may hold its weights, once every link is followed.

    In Hugging Face's cache, each file of CACHE/REPO/snapshots links into CACHE/REPO/blobs, and a
    large one links on into CACHE/blobs.
    """
    homes = [model.parent.resolve(), model.resolve().parent]
    for above in homes[0].parents:
        if above.name == "snapshots" and model.is_symlink():
            homes += [above.parent / "blobs", above.parent.parent / "blobs"]
    return homes
