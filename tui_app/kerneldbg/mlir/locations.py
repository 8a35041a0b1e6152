"""What `loc(...)` says of the user's source."""

from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote

from kerneldbg.mlir.tokens import Group, Piece

_LIBRARIES = ("site-packages", "dist-packages")


def place(location: Sequence[Piece], aliases: Mapping[str, str]) -> str:
    """`path:line` of the innermost frame, and if possible of one outside any installed library."""
    found = (each for each in _places(location, aliases) if each)
    return min(found, key=lambda each: any(name in each for name in _LIBRARIES), default="")


def _places(pieces: Sequence[Piece], aliases: Mapping[str, str]) -> Iterator[str]:
    """Named, fused and call-site locations all hold others in brackets, the innermost first."""
    for at, piece in enumerate(pieces):
        match pieces[at : at + 3]:
            case [Group() as group, *_]:
                yield from _places(group.pieces, aliases)
            case [str(path), ":", str(line)] if path[0] == '"' and line.isdecimal():
                yield f"{_unescaped(path[1:-1])}:{line}"
            case _:
                yield aliases.get(str(piece), "")


def _unescaped(text: str) -> str:
    """MLIR writes a byte that is not printable ASCII as a backslash and two hexadecimal digits."""
    quoted = text.replace("%", "%25").replace("\\\\", "%5C").replace("\\", "%")
    return unquote(quoted)
