"""MLIR text as tokens. A word takes its `<...>` with it, so a type is a single token."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from kerneldbg import limits
from kerneldbg.errors import InputError
from kerneldbg.turns import give_way

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
ANGLE_DEPTH = 24
CLOSERS = {"(": ")", "[": "]", "{": "}", "<{": "}>"}


def _angles(depth: int) -> str:
    inner = f"|{_angles(depth - 1)}" if depth else ""
    return rf'<(?:[^<>"-]++|->?|{STRING}|[<>]=(?=\s*-?\w){inner})*+>'


_TOKEN = re.compile(
    r"[^\S\n]*+("
    r"%[\w$.-]++(?:\#\d+)?|=>|[\n,=()\[\]]|//[^\n]*+|->|::?|<\{|\}>|\{-\#(?:[^#]++|\#(?!-\}))*+(?:\#-\})?"
    r"|-?0x[0-9a-fA-F]++|-?\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?"
    rf"|\^[\w$.-]++|@?{STRING}|(?:[#!@]?[\w$.]++|(?=<))(?:{_angles(ANGLE_DEPTH)}|(?<=[\w$.])(?!<)|<)"
    r'|"[^\n]*+|\S)'
)
_STRING = re.compile(STRING)


@dataclass(slots=True)
class Group:
    """What stands between a pair of brackets."""

    bracket: str
    pieces: list["Piece"]

    def __str__(self) -> str:
        return f"{self.bracket}{spell(self.pieces)}{CLOSERS.get(self.bracket, '>')}"

    @property
    def items(self) -> list[list["Piece"]]:
        return split(self.pieces)


Piece = str | Group


def tokenize(
    text: str, first_line: int = 1, metadata: list[str] | None = None
) -> tuple[list[str], list[int]]:
    """The tokens without comments, and the line of each. Any `{-# ... #-}` goes to `metadata`."""
    tokens, lines, line = [], [], first_line
    # Spaces that no token follows would be scanned again from each of them.
    for found in _TOKEN.finditer(text.rstrip()):
        token = found[1]
        if token == "\n":
            line += 1
            give_way()
            continue
        if token[0] == '"' and not _STRING.fullmatch(token):
            # An unclosed string took the rest of its line, so that no later quote scans it again.
            token = '"'
        if not token.startswith(("//", "{-#")):
            tokens.append(token)
            lines.append(line)
            if len(tokens) > limits.TOKENS:
                raise InputError(f"line {line}: over the limit of {limits.TOKENS:,} tokens")
        elif metadata is not None and token[0] == "{":
            metadata.append(token)
        if "\n" in token:
            line += token.count("\n")
    return tokens, lines


def split(pieces: Sequence[Piece], separator: str = ",") -> list[list[Piece]]:
    parts: list[list[Piece]] = [[]]
    for piece in pieces:
        if piece == separator:
            parts.append([])
        else:
            parts[-1].append(piece)
    return parts if pieces else []


def spell(pieces: Iterable[Piece]) -> str:
    return " ".join(map(str, pieces)).replace(" ,", ",")


def prefixed(pieces: Iterable[Piece], sigil: str = "%") -> list[str]:
    """The values, or the blocks or symbols, that are named at any depth."""
    found = []
    for piece in pieces:
        if isinstance(piece, Group):
            found += prefixed(piece.pieces, sigil)
        elif piece[0] == sigil:
            found.append(piece)
    return found


def parameters(text: str) -> list[str]:
    """Splits at the commas that no bracket encloses."""
    parts, depth, start = [], 0, 0
    for found in re.finditer(rf"{STRING}|->|[<(\[{{}}\])>,]", text):
        if found[0] == "," and not depth:
            parts.append(text[start : found.start()].strip())
            start = found.end()
        depth += (found[0] in ("<", "(", "[", "{")) - (found[0] in (">", ")", "]", "}"))
    return [*parts, text[start:].strip()] if text.strip() else []


def respelled(text: str, respell: Callable[[str], str]) -> str:
    """With another spelling for each token. The spaces between them stay."""
    return _TOKEN.sub(lambda m: m[0].removesuffix(m[1]) + respell(m[1]), text.rstrip())


def bare(text: str) -> str:
    """Without its locations and comments. Everything else stays on its line."""
    kept: list[str] = []
    depth = 0
    for found in _TOKEN.finditer(text := text.rstrip()):
        token = found[1]
        if depth or (token == "loc" and text.startswith("(", found.end())):
            depth += (token == "(") - (token == ")") if depth else 1
            # The word itself counted as a bracket.
            depth -= depth == 1 and token == ")"
            kept.append("\n" * token.count("\n"))
        elif not token.startswith("//"):
            kept.append(found[0])
    return "".join(kept)
