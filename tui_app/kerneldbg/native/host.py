"""A child process that holds someone else's runtime, and answers one question at a time."""

import threading
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.module import Calls, Hosted
from kerneldbg.native.child import Child, timed_out, with_second_try
from kerneldbg.native.protocol import Timing
from kerneldbg.native.shared import SharedArray, exact_dtype

# We cannot estimate the time of another runtime, and it has a model to load.
LIMIT_SECONDS = 300


class Host:
    """`module` is the child's program. The child starts when it is first needed."""

    def __init__(self, module: str, cancel: threading.Event, timeout: float | None) -> None:
        self._module, self._cancel, self._limit = module, cancel, timeout or LIMIT_SECONDS
        self._child: Child | None = None
        # What the child logged over the last question, even if it died of it.
        self.log = ""

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = None

    def run(self, module: Hosted, arrays: Mapping[str, SharedArray], repeat: int) -> Timing:
        """Fills the outputs among `arrays`."""
        count, names = max((each.calls for each in arrays.values()), default=1), module.spellings
        inputs = {
            names[e.name]: arrays[e.name].array.view(exact_dtype(e.type)) for e in module.inputs
        }
        inputs |= {name: np.stack([each] * count) for name, each in module.fixed.items()}
        wanted = [names[each.name] for each in module.outputs]
        started = time.perf_counter()
        outputs, seconds = self.ask(Calls(module.setting, inputs, wanted, count, repeat))
        for buffer, values in zip(module.outputs, outputs, strict=True):
            room = arrays[buffer.name].array
            if values.shape != room.shape or values.itemsize != room.itemsize:
                raise InvalidError(
                    f"its output {names[buffer.name]} is {values.dtype}{list(values.shape[1:])}, "
                    f"but should be {buffer.type}{list(buffer.shape)}"
                )
            room[...] = values.view(room.dtype)
        return Timing(max(time.perf_counter() - started - seconds * repeat, 0), seconds)

    @with_second_try
    def ask(self, question: object) -> Any:
        if not (self._child and self._child.alive):
            self.close()
            self._child = Child(self._module)
        child, is_sound = self._child, False
        logged = len(child.stderr)
        try:
            child.connection.send(question)
            answer = child.receive(time.monotonic() + self._limit, self._cancel)
            is_sound = True
        except (InvalidError, NotRunnableError):
            is_sound = True
            raise
        except ConnectionError:
            raise child.death() from None
        except TimeoutError:
            raise timed_out(self._limit) from None
        finally:
            self.log = child.stderr[logged:]
            if not is_sound:
                self.close()
        return answer
