"""How the open traces were asked for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kerneldbg.session.remedies import Reopened


@dataclass(frozen=True)
class Call:
    """The paths, and the words of each option by its name."""

    paths: Sequence[str] = ()
    options: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Opens what the words of another call ask for, in a session of its own.
    reopen: Callable[[Sequence[str]], Reopened] | None = None

    @property
    def words(self) -> list[str]:
        return [*(word for words in self.options.values() for word in words), "--", *self.paths]

    def values(self, option: str) -> Sequence[str]:
        return self.options.get(option, ())[1::2]

    def with_values(self, values: Mapping[str, Sequence[str]]) -> Call:
        """They take the place of those that each of these options had."""
        words = {name: [w for v in own for w in (f"--{name}", v)] for name, own in values.items()}
        return replace(self, options={n: w for n, w in {**self.options, **words}.items() if w})

    def of_another(self, path: str, flags: Sequence[str] = ()) -> Call:
        kept = {
            name: w
            for name, w in self.options.items()
            if name not in ("trace", "against", "source", "onnxruntime", "keep_models", "dim")
        }
        return Call([path], kept | {each: [f"--{each}"] for each in flags}, self.reopen)
