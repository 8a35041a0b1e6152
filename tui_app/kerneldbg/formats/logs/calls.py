"""Which versions of other functions run when a version does."""

from collections.abc import Iterable, Mapping

from kerneldbg.formats.logs.history import Function, Version


class Calls:
    def __init__(self) -> None:
        self._callees: dict[Function, set[Function]] = {}
        self._included: dict[Version, list[Version]] = {}
        self._called: set[Function] = set()

    def add(self, changed: Iterable[Version], functions: Mapping[str, Function]) -> None:
        """Takes the versions that one dump made, while `functions` are as that dump left them."""
        for version in changed:
            callees = {functions[each.name] for _, each in version.needs if each.name in functions}
            # A callee that it has just lost was inlined or merged, in the form that it then had.
            reached = callees | self._callees.get(version.function, set())
            self._included[version] = [each.latest for each in reached if each.latest]
            self._callees[version.function] = callees
            self._called |= callees

    def included(self, version: Version) -> list[Version]:
        return self._included.get(version, [])

    def is_dead(self, version: Version) -> bool:
        """Whether nothing ever calls its function, and nothing outside the module will."""
        function = version.function
        private = version.module and function.latest and function.latest.symbol.private
        return function not in self._called and bool(function.dropped or private)
