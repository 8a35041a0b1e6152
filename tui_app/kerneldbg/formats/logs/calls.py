"""Which versions of other functions run when a version does."""

from collections.abc import Iterable, Mapping

from kerneldbg.formats.logs.symbols import Symbol
from kerneldbg.formats.logs.versions import Function, Version

# What LLVM adds once it sees a whole module. They say how functions are linked, and no more.
_LINKING = {"fastcc", "unnamed_addr", "local_unnamed_addr"}


class Calls:
    def __init__(self) -> None:
        self._callees: dict[Function, set[Function]] = {}
        self._included: dict[Version, list[Version]] = {}
        self._completing: set[Version] = set()
        self._called: set[Function] = set()

    def add(self, changed: Iterable[Version], functions: Mapping[str, Function]) -> None:
        """Takes the versions that one dump made, while `functions` are as that dump left them."""
        for version in changed:
            callees = {functions[each.name] for _, each in version.needs if each.name in functions}
            # A callee that it has just lost was inlined or merged, in the form that it then had.
            reached = callees | self._callees.get(version.function, set())
            held = {each.name: each for _, each in version.needs if each.detached}
            forms = (_form(each.latest, held.get(each.name)) for each in reached)
            self._included[version] = [*filter(None, forms)]
            self._callees[version.function] = callees
            self._called |= callees
            if _only_completes(version):
                self._completing.add(version)

    def included(self, version: Version) -> list[Version]:
        return self._included.get(version, [])

    def is_step(self, version: Version) -> bool:
        """A function that an earlier dump of the whole module lacked was made by this pass."""
        made = bool(version.previous or version.module)
        return made and version not in self._completing and not self._is_dead(version)

    def _is_dead(self, version: Version) -> bool:
        """Whether nothing ever calls its function, and nothing outside the module will."""
        function = version.function
        # Host code exports an entry function in other ways, and may mark it private.
        forms = (each.symbol for each in (function.latest or version).history())
        private = version.module and next((e.private for e in forms if e.kind != "host"), False)
        return function not in self._called and bool(function.dropped or private)


def _form(version: Version | None, held: Symbol | None) -> Version | None:
    """The last that has a stage, or else the one that a model holds a dispatch at."""
    while version and (
        version.symbol.digest != held.digest if held else version.symbol.kind == "helper"
    ):
        version = version.previous
    return version


def _only_completes(version: Version) -> bool:
    """Whether it is as it was, and the log now shows what it calls for the first time."""
    before = version.previous
    if not before or version.module or before.needs or not version.needs:
        return False
    return before.symbol.digest == version.symbol.digest or _words(before) == _words(version)


def _words(version: Version) -> list[str]:
    dump, symbol = version.definition
    lines = dump.lines(symbol.lines)
    return [word for line in lines for word in line.split() if word not in _LINKING]
