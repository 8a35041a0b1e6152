"""Names that are safe to print as `.kd`, whatever a file called them."""

import functools
import keyword
import unicodedata
from collections.abc import Iterable

RESERVED = frozenset({"inf", "nan"})


@functools.lru_cache(maxsize=1024)
def identifier(text: str) -> str:
    name = "".join(
        c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", text)
    )
    if not name.isidentifier():
        name = f"v{name}"
    return f"{name}_" if keyword.iskeyword(name) or name in RESERVED else name


class Names:
    """Hands out each name once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    def reserve(self, names: Iterable[str]) -> None:
        self._taken.update(names)

    def fresh(self, wanted: str) -> str:
        name = identifier(wanted)
        if name in self._taken:
            return self.numbered(f"{name}_" if name[-1].isdigit() else name)
        self._taken.add(name)
        return name

    def numbered(self, stem: str) -> str:
        while True:
            count = self._counts[stem] = self._counts.get(stem, 0) + 1
            if (name := f"{stem}{count}") not in self._taken:
                self._taken.add(name)
                return name
