"""Lets the work that a user is waiting for have the interpreter to itself.

Python's threads have no priorities, so a key press beside two busy threads takes three times as
long. Long computations call `give_way` often, and stand still there while a claim lasts.
"""

import contextlib
import enum
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


class Urgency(enum.IntEnum):
    BACKGROUND = 0
    # Finding the rest of a file's stages.
    INDEXING = 1
    # Preparing what the next key will probably ask for.
    AHEAD = 2
    # Answering the key in hand.
    NOW = 3


# For each thread that has a claim, its urgency and when it lapses. A thread that stands still may
# hold a lock that the claimant needs, so no claim lasts for ever.
_claims: dict[int, tuple[Urgency, float]] = {}
_changed = threading.Condition()


def claim(urgency: Urgency, seconds: float) -> None:
    """Replaces this thread's last claim."""
    if urgency > Urgency.BACKGROUND:
        with _changed:
            _claims[threading.get_ident()] = urgency, time.monotonic() + seconds
            _changed.notify_all()


@contextlib.contextmanager
def claimed(urgency: Urgency, seconds: float) -> Iterator[None]:
    claim(urgency, seconds)
    try:
        yield
    finally:
        with _changed:
            _claims.pop(threading.get_ident(), None)
            _changed.notify_all()


def give_way() -> None:
    """Waits until no other thread has more urgent work. The main thread never waits."""
    if _claims and threading.current_thread() is not threading.main_thread():
        with _changed:
            while (seconds := _seconds_to_wait()) > 0:
                _changed.wait(seconds)


def giving_way(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        give_way()
        yield item


def _seconds_to_wait() -> float:
    now = time.monotonic()
    for lapsed in [thread for thread, (_, end) in _claims.items() if end <= now]:
        del _claims[lapsed]
    own, _ = _claims.get(threading.get_ident(), (Urgency.BACKGROUND, 0))
    return max((end for urgency, end in _claims.values() if urgency > own), default=now) - now
