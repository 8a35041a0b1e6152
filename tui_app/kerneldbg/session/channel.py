"""Messages between a process and its fork. What both of them hold travels by key."""

import io
import pickle
from collections.abc import Iterable
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any

from kerneldbg.check.result import Evidence, Result, Witness
from kerneldbg.native.shared import SharedArray

# Unpickling holds the interpreter, so an array of this size is sent apart from its pickle.
LARGE_BYTES = 1 << 20
# Many results share one of these, so a second copy would waste memory.
_REPEATED = (Result, Witness, Evidence, SharedArray)


class Channel:
    """Both ends are made before the fork, with the objects that are `common` to them."""

    def __init__(self, connection: Connection, common: Iterable[object]) -> None:
        self.connection = connection
        self._objects = {id(each): each for each in common}
        self._keys = {key: key for key in self._objects}

    def send(self, message: object, keep: bool = False) -> None:
        """With `keep`, the results in it become common too. Only one end may ask for that."""
        stream, large = io.BytesIO(), list[pickle.PickleBuffer]()
        met: dict[int, object] = {}
        arrays: dict[int, SharedArray] = {}

        def key_of(value: object) -> int | None:
            if (key := self._keys.get(id(value))) is not None:
                return key
            if keep and isinstance(value, _REPEATED):
                met[id(value)] = value
            if isinstance(value, SharedArray):
                arrays[id(value)] = value
                return -id(value)
            return None

        def is_small(buffer: pickle.PickleBuffer) -> bool:
            if not (small := buffer.raw().nbytes < LARGE_BYTES):
                large.append(buffer)
            return small

        class Pickler(pickle.Pickler):
            persistent_id = staticmethod(key_of)

        pickler = Pickler(stream, 5, buffer_callback=is_small)
        pickler.dump(message)
        pickler.dump(dict(met))
        layouts = {-key: (each.type, each.shape, each.calls) for key, each in arrays.items()}
        self.connection.send((layouts, len(large), stream.getvalue()))
        for array in arrays.values():
            send_handle(self.connection, array.file, 0)
        for buffer in large:
            self.connection.send_bytes(buffer.raw())
        self._keep(met)

    def receive(self) -> Any:
        layouts, count, pickled = self.connection.recv()
        arrays = {
            key: SharedArray(element, shape, calls, dense=False, file=recv_handle(self.connection))
            for key, (element, shape, calls) in layouts.items()
        }
        large = [self.connection.recv_bytes() for _ in range(count)]

        class Unpickler(pickle.Unpickler):
            persistent_load = staticmethod(lambda key: arrays.get(key) or self._objects[key])

        unpickler = Unpickler(io.BytesIO(pickled), buffers=large)
        message = unpickler.load()
        self._keep(unpickler.load())
        return message

    def _keep(self, objects: dict[int, object]) -> None:
        self._objects |= objects
        self._keys |= {id(each): key for key, each in objects.items()}
