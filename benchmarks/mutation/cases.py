"""What is put before kerneldbg, and what it ought to say."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Files:
    """A file to check and, unless that is a log, another to check against it."""

    suffix: str
    texts: tuple[str, ...]
    # Each is the value of one `--arg`.
    arguments: tuple[str, ...] = ()

    def write(self, folder: Path, stem: str) -> list[str]:
        paths = [folder / f"{stem}.{side}{self.suffix}" for side in "ab"[: len(self.texts)]]
        for path, text in zip(paths, self.texts, strict=True):
            path.write_text(text)
        return list(map(str, paths))


@dataclass(frozen=True)
class Case:
    kernel: str
    change: str
    # A fault should fail, and any other change should pass.
    is_fault: bool
    # Gives None if the change does not apply, is not valid, or changes nothing.
    make: Callable[[], Files | None]
    # The lines of the second file that hold the fault, if it was planted.
    planted: Sequence[int] = ()

    @property
    def name(self) -> str:
        return f"{self.kernel} {self.change}"
