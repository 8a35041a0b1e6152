"""What is kept. Bounds go by size: one function of a log may be lines or megabytes."""

import ctypes
import functools
import threading
from collections.abc import Callable, MutableMapping
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import cachetools

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
# What is parsed takes some twenty times the room of its text.
KEPT_TEXTS, KEPT_CHARACTERS = 8, 512 << 10

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Takes no lock. Python 3.11's has one for all instances, held while it computes.

        Two threads that walk trees take those of different classes in any order, and deadlock.
        """

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))


def recent(size: Callable[[Value], int], budget: int) -> MutableMapping[Any, Value]:
    """Keeps the latest values whose sizes fit in `budget`. One of any size is kept for a time."""
    # It leaves a little room, for the small things that are used along with it.
    most = budget * 3 // 4
    return cachetools.LRUCache(budget, lambda value: min(size(value), most))


def remembering(
    function: Callable[Arguments, Value], size: Callable[[Value], int], budget: int
) -> Callable[Arguments, Value]:
    """`function`, with its `recent` results kept. Any thread may call it."""
    return cachetools.cached(recent(size, budget), lock=threading.Lock())(function)


def by_text(read: Callable[[str], Value]) -> Callable[[str], Value]:
    """`read`, with its results kept for the last few texts, or for fewer if they are long."""
    least = KEPT_CHARACTERS // KEPT_TEXTS
    kept = remembering(
        lambda text: (max(len(text), least), read(text)), lambda each: each[0], KEPT_CHARACTERS
    )
    return functools.wraps(read)(lambda text: kept(text)[1])


def release_freed() -> None:
    """glibc holds on to freed memory, which over a long log comes to more than all that is live."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
