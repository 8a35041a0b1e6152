"""What a function needs to know of its surroundings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from kerneldbg.caches import cached_property
from kerneldbg.errors import NotRunnableError
from kerneldbg.mlir.operation import INITIALISER, Operation, walk


@dataclass(frozen=True)
class Scope:
    """`symbols` are the functions and globals beside it. `workgroups` counts along x, y and z."""

    symbols: Sequence[Operation] = ()
    workgroups: tuple[int, ...] | None = None
    # The sizes that the user gave for dynamic arguments, by name.
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    # The lines whose ops are undefined where MLIR says that they are, and do not give some value.
    watched: frozenset[int] = frozenset()

    def find(self, symbol: object) -> Operation | None:
        name = str(symbol).strip('@"')
        return self._named[name][0] if name and name in self._named else None

    @cached_property
    def _named(self) -> dict[str, list[Operation]]:
        named: dict[str, list[Operation]] = {}
        for each in self.symbols:
            named.setdefault(each.symbol, []).append(each)
        return named

    @property
    def initialisers(self) -> list[Operation]:
        return [each for each in self.symbols if each.name == INITIALISER]

    def launched(self, dispatch: Operation) -> Operation:
        """Its export has the same name."""
        named = self._named.get(dispatch.launched, ())
        if not (function := next((each for each in named if each.is_function), None)):
            raise NotRunnableError(f"its module has no @{dispatch.launched}, or has several")
        return function

    def reached(self, function: Operation) -> Iterator[Operation]:
        """The ops of a function, and of all that it calls or launches."""
        functions = [function, *self.initialisers]
        for each in functions:
            for op in walk([each]):
                yield op
                callee = self.find(op.callee or op.launched)
                if callee and callee.body and callee not in functions:
                    functions.append(callee)
