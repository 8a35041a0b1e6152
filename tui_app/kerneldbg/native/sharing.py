"""Which buffers take turns in the same memory, since their lives do not overlap."""

from collections.abc import Collection
from dataclasses import dataclass

from kerneldbg.ir.module import Module

# Taking turns costs a little at each launch, which so few and so small buffers do not repay.
FEW_BUFFERS, FEW_BYTES = 64, 1 << 20
# That cost comes again with each call, whereas a region is made once. Mappings are limited, though.
MOST_UNSHARED = 4096


@dataclass(frozen=True)
class Sharing:
    """`hosts` gives each buffer the largest of those that share its memory, which may be itself.

    A buffer lives from the first launch that takes it to the last.
    """

    module: Module
    hosts: dict[str, str]
    lives: dict[str, range]

    @staticmethod
    def of(module: Module, apart: Collection[str] = (), calls: int = 1) -> "Sharing":
        """Largest first, each joins the first host that is free for all of its life."""
        lives = _lives(module)
        hosts = {each.name: each.name for each in module.buffers}
        private = [each for each in module.buffers if each.role in ("temporary", "local")]
        few = min(FEW_BUFFERS * calls, MOST_UNSHARED)
        if len(private) <= few and sum(each.bytes for each in private) <= FEW_BYTES:
            return Sharing(module, hosts, lives)
        # For each role, the launches during which each host is taken, as a set of bits.
        taken: dict[str, dict[str, int]] = {"temporary": {}, "local": {}}
        for buffer in sorted(private, key=lambda each: -each.bytes):
            if buffer.name in lives and buffer.name not in apart:
                life, busy = lives[buffer.name], taken[buffer.role]
                bits = (1 << life.stop) - (1 << life.start)
                host = next((name for name in busy if not busy[name] & bits), buffer.name)
                hosts[buffer.name], busy[host] = host, busy.get(host, 0) | bits
        return Sharing(module, hosts, lives)

    def bytes(self, threads: int) -> int:
        """All that a run allocates."""
        return sum(
            each.bytes * (threads if each.role == "local" else 1)
            for each in self.module.buffers
            if self.hosts[each.name] == each.name
        )


def _lives(module: Module) -> dict[str, range]:
    lives: dict[str, range] = {}
    for number, launch in enumerate(module.launches):
        for name, _ in map(module.place, launch.buffers):
            lives[name] = range(lives[name].start if name in lives else number, number + 1)
    return lives
