"""Notices that files have changed, and finds the user's place in what is read from them anew."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kerneldbg.formats.load import PASSED_OVER
from kerneldbg.session.session import Session
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace


class Watch:
    def __init__(self, paths: Sequence[str], read: Callable[[Session], Sequence[Trace]]) -> None:
        self._paths, self.read = list(map(Path, paths)), read
        self._seen = self._stamps()

    def changed(self) -> bool:
        before, self._seen = self._seen, self._stamps()
        return before != self._seen

    def _stamps(self) -> dict[Path, tuple[int, int, int]]:
        stamps = {}
        for file in (file for path in self._paths for file in _read_with(path)):
            # An editor may replace a file by removing it first.
            with contextlib.suppress(OSError):
                status = file.stat()
                stamps[file] = status.st_mtime_ns, status.st_size, status.st_ino
        return stamps


def _read_with(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        yield from path.parent.glob("*.expr*") if ".expr" in path.suffixes else ()
        yield from (path.with_name(path.name + each) for each in (".data", "_data"))
    for folder, folders, names in os.walk(path):
        folders[:] = [each for each in folders if not each.startswith(".")]
        for name in names:
            if not (name.startswith(".") or name.lower().endswith(PASSED_OVER)):
                yield Path(folder, name)


def successors(old: Sequence[Trace], new: Sequence[Trace]) -> dict[Trace, Trace]:
    """Pairs traces by their file and name, then by name. A lone trace may have been renamed."""
    if len(old) == len(new) == 1:
        return {old[0]: new[0]}
    placed = {(each.path, each.name): each for each in new}
    named = {each.name: each for each in new}
    return {
        each: placed.get((each.path, each.name), named[each.name])
        for each in old
        if each.name in named
    }


@dataclass(frozen=True)
class Bookmark:
    """A stage, described so that it can be found after others have come or gone."""

    trace: str
    name: str
    # How many of its peers have its name and come before it, and how many come before it at all.
    namesakes: int
    place: int
    branch: bool
    source: "Bookmark | None"

    @staticmethod
    def of(trace: Trace, stage: Stage) -> "Bookmark":
        branch = stage in trace.branches
        peers = _peers(trace, stage.source, branch)
        place = peers.index(stage)
        namesakes = sum(each.name == stage.name for each in peers[:place])
        source = Bookmark.of(trace, stage.source) if stage.source else None
        return Bookmark(trace.name, stage.name, namesakes, place, branch, source)

    def nearest(self, trace: Trace) -> Stage:
        source = self.source.nearest(trace) if self.source else None
        if not (peers := _peers(trace, source, self.branch)):
            return source or trace.given[-1]
        named = [each for each in peers if each.name == self.name][self.namesakes :]
        return named[0] if named else peers[min(self.place, len(peers) - 1)]


def _peers(trace: Trace, source: Stage | None, branch: bool) -> list[Stage]:
    if source:
        return trace.lowering(source)
    return list(trace.branches) if branch else trace.given
