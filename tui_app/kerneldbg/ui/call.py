"""How the open traces were asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Call:
    """The paths, and the words of each option by its name."""

    paths: Sequence[str] = ()
    options: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def of_another(self, path: str, flags: Sequence[str] = ()) -> Call:
        kept = {
            name: w
            for name, w in self.options.items()
            if name not in ("trace", "against", "source", "onnxruntime", "keep_models", "dim")
        }
        return Call([path], kept | {each: [f"--{each}"] for each in flags})
