"""Sorts the files of a dump folder by module, and sets aside what an earlier run left there."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kerneldbg.caches import cached_property
from kerneldbg.compilers.xla import names
from kerneldbg.compilers.xla.names import Dumped
from kerneldbg.errors import InputError
from kerneldbg.formats.source import Source

# No process starts sooner than this after another has ended.
BETWEEN_RUNS_SECONDS = 0.1
_OPTION = re.compile(r'^ *(\w+): *"?(.*?)"?[ \t]*$', re.M)


@dataclass
class Run:
    """The files that one compile of one module wrote. `dumps` are those in text, in order."""

    folder: Path
    prefix: str
    stamp: str = ""
    source: Path | None = None
    dumps: list[Dumped] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)
    # Known to be of an earlier run.
    stale: list[Path] = field(default_factory=list)

    @property
    def steps(self) -> list[Dumped]:
        return [each for each in self.dumps if not each.end]

    def named(self, *suffixes: str) -> list[Path]:
        return [each for each in self.others if names.plain_name(each).endswith(suffixes)]

    @cached_property
    def options(self) -> dict[str, str]:
        """The flags that were set, if XLA recorded them."""
        try:
            found = (_OPTION.findall(Source.at(e).head) for e in self.named(".debug_options"))
            return dict(next(found, []))
        except InputError:
            return {}

    @property
    def clash(self) -> list[Dumped]:
        """Two files that claim the same place, which one run never writes."""
        pairs = zip(self.dumps, self.dumps[1:], strict=False)
        return next(([one, other] for one, other in pairs if one.order == other.order), [])

    @cached_property
    def has_every_pass(self) -> bool:
        """Whether a pass with no file changed nothing, and was not just left out by a flag."""
        if self.options:
            narrowed = self.options.get("xla_dump_hlo_pipeline_re", ".*") != ".*"
            return self.options.get("xla_dump_hlo_pass_re") == ".*" and not narrowed
        # Any other pattern that dumps a pipeline's start dumps its first pass too.
        ran = {names.END, *(each.after for each in self.steps)}
        return any(each.after == names.START and each.before not in ran for each in self.steps)

    def follows(self, previous: Dumped | None, dump: Dumped) -> bool:
        """Whether no pass but its own can have changed the module since `previous`."""
        if dump.is_first or not previous:
            return dump.is_first
        if dump.is_last:
            return self.has_every_pass and not previous.end
        is_next = (previous.pipeline, previous.before) == (dump.pipeline, dump.after)
        return dump.number == previous.number + 1 and (self.has_every_pass or is_next)

    def set_aside_stale(self) -> None:
        """XLA overwrites the files whose names recur, and leaves the rest."""
        stale = self._outdated()
        if self.options and "xla_dump_hlo_pass_re" not in self.options:
            stale |= {each.path for each in self.steps}
        self.stale = sorted(stale)
        self.dumps = [each for each in self.dumps if each.path not in stale]
        self.others = [each for each in self.others if each not in stale]

    def _outdated(self) -> set[Path]:
        """Copying and editing change times too, so they count only if a whole run remains."""
        firsts = [*filter(None, [self.source]), *(e.path for e in self.dumps if e.is_first)]
        start = min((each.stat().st_mtime for each in firsts), default=0) - BETWEEN_RUNS_SECONDS
        paths = [*(each.path for each in self.dumps), *self.others]
        old = {each for each in paths if each.stat().st_mtime < start}
        closing = [*(e.path for e in self.dumps if e.is_last), *self.named(".debug_options")]
        numbers = [each.number for each in self.steps if each.path not in old]
        lacks_steps = not numbers and self.steps and self.has_every_pass
        is_whole = numbers == list(range(len(numbers))) and not lacks_steps
        return old if is_whole and (self.clash or old.isdisjoint(closing)) else set()


def runs_among(folder: Path, paths: Sequence[Path]) -> tuple[list[Run], list[Path]]:
    """The runs, and the files that belong to none."""
    dumps: dict[tuple[Path, str], list[Dumped]] = defaultdict(list)
    sources, unsorted = {}, []
    for path in paths:
        if dump := names.dumped(path):
            dumps[path.parent, dump.prefix].append(dump)
        elif names.is_source(path) and path.parent != folder:
            sources[path.parent.parent, path.parent.name] = path
        else:
            unsorted.append(path)
    runs, newest = [], {}
    for key in sorted({*dumps, *sources}):
        for stamp in sorted({each.stamp for each in dumps[key]} or {""}):
            texts = [each for each in dumps[key] if (each.stamp, each.form) == (stamp, "txt")]
            # A file may lie beside its compressed copy.
            single = {names.plain_name(each.path): each for each in texts}.values()
            newest[key] = Run(*key, stamp, dumps=sorted(single, key=lambda each: each.order))
            runs.append(newest[key])
        newest[key].source = sources.get(key)
    rest: list[Path] = []
    for path in unsorted:
        owner = next((newest[key] for key in _owners(path) if key in newest), None)
        (owner.others if owner else rest).append(path)
    for run in runs:
        run.set_aside_stale()
    return runs, rest


def _owners(path: Path) -> list[tuple[Path, str]]:
    """Each prefix that it may have, the longest first."""
    words = path.name.split(".")
    words = words[words[0].isdigit() :]
    prefixes = (".".join(words[:count]) for count in range(len(words), 0, -1))
    return [(path.parent.parent, path.parent.name), *((path.parent, e) for e in prefixes)]
