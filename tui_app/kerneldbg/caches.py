"""Bounds on what is kept. They go by size: one function of a log may be lines or megabytes."""

import ctypes
import threading
from collections.abc import Callable, MutableMapping
from typing import Any, ParamSpec, TypeVar

import cachetools

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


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


def release_freed() -> None:
    """glibc holds on to freed memory, which over a long log comes to more than all that is live."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
