"""Most passes change no bit of a kernel's outputs, so those that matched once are known again."""

import hashlib
from collections.abc import Callable, Iterable, MutableMapping
from dataclasses import replace
from weakref import WeakKeyDictionary

from kerneldbg.caches import recent
from kerneldbg.check.bound import Bound
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.result import Result
from kerneldbg.native.shared import Array

# For each set of inputs.
KEPT_BYTES, LEAST_BYTES = 512 << 10, 32 << 10


class Repeats:
    def __init__(self) -> None:
        self._known: WeakKeyDictionary[Inputs, MutableMapping[object, Result | None]]
        self._known = WeakKeyDictionary()

    def match(
        self,
        inputs: Inputs,
        outputs: Iterable[Array],
        bound: Bound,
        compare: Callable[[Bound], Result | None],
    ) -> Result | None:
        """What `compare` gives, if that is a match. `outputs` are all that it looks at.

        The bound leaves out the stage's own roundings, so that any stage would get this answer.
        """
        digest = hashlib.sha1(usedforsecurity=False)
        for each in outputs:
            digest.update(f"{each.dtype}{each.shape}".encode())
            digest.update(each.data)
        if inputs not in self._known:
            self._known[inputs] = recent(
                lambda e: max(e.bytes if e else 0, LEAST_BYTES), KEPT_BYTES
            )
        known, key = self._known[inputs], (digest.digest(), replace(bound.aims, constants=()))
        if key not in known:
            result = compare(replace(bound, stage=None))
            known[key] = result if result and result.status == "match" else None
        return known[key]
