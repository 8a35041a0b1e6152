"""A log's functions, their versions, and what each dump shows of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from kerneldbg.compilers.compiler import Counts
from kerneldbg.formats.logs.dumps import Dump
from kerneldbg.formats.logs.linking import Definition
from kerneldbg.formats.logs.symbols import Symbol


@dataclass(eq=False)
class Function:
    """One function, under whichever names."""

    name: str
    latest: Version | None = None
    # The last dump that showed it.
    shown: Sighting | None = None
    # It was inlined or merged into another, so its last form is not what the compiler emits.
    dropped: bool = False
    # Its workgroup counts, by the place of the first dump that gave them.
    counts: dict[int, Counts] = field(default_factory=dict)

    def counts_at(self, dump: Dump) -> Counts | None:
        """Those last printed or, since a function printed alone leaves them out, the next."""
        earlier = [counts for place, counts in [*self.counts.items()] if place <= dump.place.start]
        return earlier[-1] if earlier else next(iter(self.counts.values()), None)


@dataclass(frozen=True, slots=True, eq=False)
class Version:
    """A function, from the dump that changed it until the next that does."""

    function: Function
    symbol: Symbol
    dump: Dump
    previous: Version | None
    # Covers all that it calls and reads, too.
    digest: bytes
    # The latest definitions of those.
    needs: tuple[Definition, ...] = ()
    # The last dump before it of a whole module.
    module: Dump | None = None
    # The dump shows one of its loops and no more.
    partial: bool = False
    # The earlier dump that has its text, if this one shows only something that it needs.
    printed: Dump | None = None

    @property
    def definition(self) -> Definition:
        return self.printed or self.dump, self.symbol

    def history(self) -> Iterator[Version]:
        """Itself, and then each earlier version."""
        each: Version | None = self
        while each:
            yield each
            each = each.previous


@dataclass(slots=True, eq=False)
class Sighting:
    """What one dump adds to the history."""

    dump: Dump
    # The op that encloses the rest. Empty where that is a function.
    scope: str
    functions: dict[Function, range] = field(default_factory=dict)
    # Kernels come before host code.
    changed: list[Version] = field(default_factory=list)
    # The version that the dump is about, and the last dump that showed its function.
    subject: Version | None = None
    parent: Sighting | None = None
    # Not even the text round its functions has changed.
    unchanged: bool = False
    # The function to show, which for a model may be one of its helpers.
    focus: Function | None = None
    # It is of a module that a pass compiles for its own use.
    aside: bool = False
