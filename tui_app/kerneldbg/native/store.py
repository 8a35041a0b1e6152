"""Memory that the worker keeps between runs: finished intermediates, and spare mappings."""

from dataclasses import dataclass

from kerneldbg.native.regions import Region

BUDGET_BYTES = 512 << 20
MOST_REGIONS = 128


@dataclass(frozen=True, eq=False)
class Kept:
    """With a `fingerprint`, the region holds that intermediate, which took `seconds` to compute."""

    region: Region
    fingerprint: bytes | None = None
    seconds: float = 0


class Store:
    """The budget covers the run in hand too, so keeping things never adds to a large run's peak."""

    def __init__(self, budget: int = BUDGET_BYTES) -> None:
        self.budget = budget
        # Oldest first.
        self._idle: list[Kept] = []

    def recall(self, fingerprint: bytes) -> Kept | None:
        found = next((each for each in self._idle if each.fingerprint == fingerprint), None)
        if found:
            self._idle.remove(found)
        return found

    def recycle(self, sizes: list[int], in_use: int) -> list[Region | None]:
        """For each size a region of stale contents, or None after making room for a new one."""
        regions = [self._take(size, spare=True) for size in sizes]
        room = self.budget - in_use - sum(sizes)
        for number, size in enumerate(sizes):
            if not regions[number] and self._bytes > room:
                regions[number] = self._take(size, spare=False)
        self._trim(room)
        return regions

    def keep(self, kept: list[Kept]) -> None:
        self._idle += kept
        self._trim(self.budget)

    @property
    def _bytes(self) -> int:
        return sum(each.region.size for each in self._idle)

    def _take(self, size: int, spare: bool) -> Region | None:
        for each in self._idle:
            if each.region.size == size and not (spare and each.fingerprint):
                self._idle.remove(each)
                return each.region
        return None

    def _trim(self, room: int) -> None:
        while self._idle and (self._bytes > room or len(self._idle) > MOST_REGIONS):
            del self._idle[0]
