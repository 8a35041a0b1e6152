"""The module round a model, put together from the dumps that last showed each of its parts."""

from collections.abc import Iterable, Mapping, Sequence

from kerneldbg.compilers import COMPILERS
from kerneldbg.formats.logs.dumps import Dump
from kerneldbg.formats.logs.symbols import Kind, Symbol

Definition = tuple[Dump, Symbol]


def needed(names: Iterable[str], known: Mapping[str, Definition]) -> dict[str, Definition]:
    """The definitions of these names, and of all that they use in turn."""
    found: dict[str, Definition] = {}
    waiting = list(names)
    while waiting:
        if (name := waiting.pop()) in known and name not in found:
            found[name] = known[name]
            waiting += found[name][1].uses
    return found


class Linker:
    """A model is an entry function that runs with its helpers, globals and dispatches.

    A dispatch stays as the model last had to do with it: its later forms are checked alone.
    Those that get new layouts join the model again, together, since only together do they fit.
    """

    def __init__(self) -> None:
        self._definitions: dict[str, Definition] = {}
        # Its models have become host code, and so has all that serves them.
        self._is_host = False
        self._is_aside = False
        # For each dispatch that awaited a layout, its first form to have one.
        self._laid_out: dict[str, Definition] = {}

    def is_aside(self, dump: Dump, symbols: Sequence[Symbol]) -> bool:
        """Whether the dump is of another module, which a pass compiles in order to run it."""
        names = {each.name for each in symbols if each.kind in ("kernel", "host")}
        if names & self._definitions.keys() or any(
            each.compiles_aside(dump.header.name) for each in COMPILERS
        ):
            self._is_aside = False
        elif self._models() and any(each.is_aside(name) for each in COMPILERS for name in names):
            self._is_aside = True
        return self._is_aside

    def add(self, dump: Dump, symbols: Sequence[Symbol], is_module: bool) -> None:
        kept = {name: each for name, each in self._definitions.items() if each[1].detached}
        if is_module and any(each.ends_as_host for each in symbols):
            self._definitions = {}
        self._definitions |= {each.name: (dump, each) for each in symbols} | kept
        self._is_host |= any(each.ends_as_host and each.kind == "host" for each in symbols)
        awaiting = {name for name, (_, each) in kept.items() if each.awaits_layout}
        for each in symbols:
            if each.name in awaiting and not each.awaits_layout:
                self._laid_out.setdefault(each.name, (dump, each))
        if awaiting and awaiting <= self._laid_out.keys():
            self._definitions |= self._laid_out

    @property
    def awaits_layouts(self) -> bool:
        return not self._is_host and any(e.awaits_layout for _, e in self._definitions.values())

    def roles(self, symbols: Sequence[Symbol]) -> dict[str, Kind]:
        """The kinds of those that serve a model, or did."""
        own = [each for each in symbols if each.ends_as_host]
        if self._is_host:
            return {each.name: "host" for each in own}
        called = needed(
            (use for _, each in self._entries() for use in each.uses), self._definitions
        )
        return {each.name: "helper" for each in own if each.name in called}

    def models(self) -> list[Definition]:
        return [] if self._is_host else self._models()

    def needs(self, model: Symbol) -> tuple[Definition, ...]:
        """Its initialisers come in the order in which they run."""
        first = [name for name, (_, each) in self._definitions.items() if each.kind == "helper"]
        found = needed([*model.uses, *first], self._definitions)
        return tuple(each for name, each in self._definitions.items() if name in found)

    def _entries(self) -> list[Definition]:
        public = (each for each in self._definitions.values() if not each[1].private)
        return [each for each in public if each[1].ends_as_host and each[1].kind != "helper"]

    def _models(self) -> list[Definition]:
        entries = self._entries()
        called = {name for _, each in entries for name in each.uses}
        return [each for each in entries if each[1].name not in called]
