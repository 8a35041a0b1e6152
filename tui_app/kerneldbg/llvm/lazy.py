"""Collections whose items are parsed when they are first asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from kerneldbg.caches import cached_property

Item = TypeVar("Item")


class LazyMapping(Mapping[str, Item]):
    """It has the keys of `sources`, and what `read` makes of their values."""

    def __init__(self, sources: Mapping[str, Any], read: Callable[[Any], Item]) -> None:
        self._sources, self._read = sources, read
        self._items: dict[str, Item] = {}

    def __getitem__(self, name: str) -> Item:
        if name not in self._items:
            self._items[name] = self._read(self._sources[name])
        return self._items[name]

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)


class LazySequence(Sequence[Item]):
    """It equals the tuple of its items."""

    def __init__(self, read: Callable[[], tuple[Item, ...]]) -> None:
        self._read = read

    @cached_property
    def _items(self) -> tuple[Item, ...]:
        return self._read()

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._items == tuple(other)

    def __hash__(self) -> int:
        return hash(self._items)
