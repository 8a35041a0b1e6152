"""The module round a model, put together from the dumps that last showed each of its parts."""

from collections.abc import Iterable, Mapping, Sequence

from kerneldbg.compilers import COMPILERS
from kerneldbg.formats.logs.dumps import Dump
from kerneldbg.formats.logs.symbols import Kind, Symbol
from kerneldbg.mlir.operation import INITIALISER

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
        self.models: list[Definition] = []
        self._definitions: dict[str, Definition] = {}
        self._called: dict[str, Definition] = {}
        # Its models have become host code, and so has all that serves them.
        self._is_host = False
        self._is_aside = False
        # For each dispatch that awaited a layout, its first form to have one.
        self._laid_out: dict[str, Definition] = {}

    def is_aside(self, dump: Dump, symbols: Sequence[Symbol]) -> bool:
        """Whether the dump is of another module, which a pass compiles in order to run it."""
        names = {each.name for each in symbols if each.kind in ("kernel", "host")}
        new = {name for name in names if name not in self._definitions}
        # It is nested in the model's, so a dump of the whole module shows both.
        if self.models and any(each.is_aside(name) for each in COMPILERS for name in new):
            self._is_aside = True
        elif new != names or any(each.compiles_aside(dump.header.name) for each in COMPILERS):
            self._is_aside = False
        return self._is_aside

    def ignores(self, symbols: Sequence[Symbol]) -> bool:
        """Whether they are all later forms of dispatches, which leave the models as they are."""
        held = (self._definitions.get(each.name) for each in symbols if not each.ends_as_host)
        apart = sum(1 for each in held if each and each[1].detached and not each[1].awaits_layout)
        return bool(self.models) and apart == len(symbols)

    def add(self, dump: Dump, symbols: Sequence[Symbol], is_module: bool) -> None:
        shows_host = any(each.ends_as_host for each in symbols)
        if not (shows_host or self.models):
            self._definitions |= {each.name: (dump, each) for each in symbols}
            return
        kept = {name: each for name, each in self._definitions.items() if each[1].detached}
        if is_module and shows_host:
            self._definitions = {}
        self._definitions |= {each.name: (dump, each) for each in symbols} | kept
        for each in symbols:
            # Executables may share a function's name, and running the wrong one would mislead.
            _, held = self._definitions.get(each.name, (dump, each))
            if held.digest != each.digest and held.kind == "kernel" and not held.detached:
                del self._definitions[each.name]
        self._lay_out(dump, symbols, {name for name, (_, e) in kept.items() if e.awaits_layout})
        self._find_models()

    def _lay_out(self, dump: Dump, symbols: Sequence[Symbol], awaiting: set[str]) -> None:
        for each in symbols:
            if each.name in awaiting and not each.awaits_layout:
                self._laid_out.setdefault(each.name, (dump, each))
        if awaiting and awaiting <= self._laid_out.keys():
            self._definitions |= self._laid_out

    @property
    def awaits_layouts(self) -> bool:
        return not self._is_host and any(e.awaits_layout for _, e in self._definitions.values())

    def _find_models(self) -> None:
        own = (each for each in self._definitions.values() if each[1].ends_as_host)
        entries = [each for each in own if not each[1].private and each[1].op != INITIALISER]
        self._called = needed((use for _, each in entries for use in each.uses), self._definitions)
        self._is_host = any(each.kind == "host" for _, each in (*entries, *self._called.values()))
        self.models = [e for e in entries if not self._is_host and e[1].name not in self._called]

    def kind_of(self, symbol: Symbol) -> Kind:
        if symbol.ends_as_host and self._is_host:
            return "host"
        return "helper" if symbol.ends_as_host and symbol.name in self._called else symbol.kind

    def needs(self, model: Symbol) -> tuple[Definition, ...]:
        """Its initialisers come in the order in which they run."""
        first = [name for name, (_, each) in self._definitions.items() if each.kind == "helper"]
        found = needed([*model.uses, *first], self._definitions)
        return tuple(each for name, each in self._definitions.items() if name in found)
