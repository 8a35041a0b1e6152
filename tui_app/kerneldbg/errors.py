"""The failures that a user is meant to read. Any other exception is a fault of ours."""

import copy
from typing import NamedTuple, Self


class Suggestion(NamedTuple):
    """An option that may close a gap, such as `arg`, with our best guess at its value, if any."""

    option: str
    value: str = ""


OTHER_INPUTS = (Suggestion("input"),)


class KerneldbgError(Exception):
    """Its text is a complete message."""

    suggestions: tuple[Suggestion, ...] = ()

    def suggesting(self, *suggestions: Suggestion) -> Self:
        self.suggestions = suggestions
        return self

    def detached(self) -> Self:
        """A copy to keep or to raise again, which holds none of the frames that led to it."""
        return copy.copy(self)


class InputError(KerneldbgError):
    """A file or a call that cannot be used."""

    def at(self, place: object) -> "InputError":
        """The same error, with an enclosing place in front: a node, a line, a file."""
        return InputError(f"{place}: {self}")


class InvalidError(KerneldbgError):
    """A stage that is ill-typed or reads out of bounds. `lines` count from 0 in its text."""

    def __init__(self, reason: str, lines: tuple[int, ...] = ()) -> None:
        super().__init__(reason)
        self.lines = lines


class NotRunnableError(KerneldbgError):
    """A stage that may well be right, but that we cannot run."""

    @staticmethod
    def because(lead: str, cause: Exception) -> "NotRunnableError":
        """Whatever would cure the cause cures this too."""
        cures = cause.suggestions if isinstance(cause, KerneldbgError) else ()
        return NotRunnableError(f"{lead}: {cause}").suggesting(*cures)


class KilledError(NotRunnableError):
    """Something outside stopped a worker, which says nothing about the code that it ran."""


class RefusedError(NotRunnableError):
    """Another runtime would not take a model, or its inputs."""


class TooSlowError(NotRunnableError):
    """The evaluator was still at work at its time limit."""


class CrashError(KerneldbgError):
    """Native code or a pass died."""


class OwnPassError(CrashError):
    """One of our own passes raised. The stages before it still stand."""


class TimedOutError(CrashError):
    """Native code was still running at its time limit. Trying it another way would only wait."""


class CancelledError(KerneldbgError):
    """The user stopped the work."""
