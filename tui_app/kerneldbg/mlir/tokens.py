"""MLIR text as tokens. A word takes its `<...>` with it, so a type is a single token."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from kerneldbg import limits
from kerneldbg.errors import InputError

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
ANGLE_DEPTH = 24
KEPT_SHAPES = 4096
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
# The next line that is not blank. The second group is missing if it is too long to keep.
_LINE = re.compile(r"\s*+([^\n]{1,2000}+)(?:(?![^\n])())?")
# That of a value, or of an op's location.
_NAME = re.compile(r"(%[\w$.-]++(?:\#\d+)?|\#loc(?<= loc\(\#loc)\d*+(?=\)))")
_IRREGULAR = re.compile(rf'//|\{{-\#|(?!{STRING})"|.*<$')
# The definition of an alias. One that opens a list goes on to the line that closes it.
ALIAS = re.compile(r"\n([#!][\w$.]+) = (.*(?:(?<=\[)(?:\n[^\]\n].*)*+\n\].*)?)")
ALIAS_WORD = re.compile(r"[#!][\w$.]++(?!<)")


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


@dataclass(frozen=True, slots=True, eq=False)
class Shape:
    """The tokens of all lines that differ only in their names. Those are `%0`, `%1` and so on."""

    tokens: list[str]
    # Where the names go, and the words that may be aliases.
    holes: list[int]
    aliases: list[str]


# By the position of its first token, each line that has a shape, with its names.
Shaped = dict[int, tuple[Shape, list[str]]]


@functools.lru_cache(maxsize=KEPT_SHAPES)
def _shape(*between: str) -> Shape | None:
    """None if a name lies within a token, or a token may go on in the next line."""
    text = "".join(f"{each}%{n}" for n, each in enumerate(between[:-1])) + between[-1]
    tokens = _TOKEN.findall(text.rstrip())
    holes = [at for at, each in enumerate(tokens) if each[0] == "%"]
    if [tokens[at] for at in holes] != [f"%{n}" for n in range(len(between) - 1)]:
        return None
    if tokens[-1] == "=" or any(map(_IRREGULAR.match, tokens)):
        return None
    return Shape(tokens, holes, ALIAS_WORD.findall(text))


def tokenize(
    text: str, first_line: int = 1, metadata: list[str] | None = None, shaped: Shaped | None = None
) -> tuple[list[str], list[int]]:
    """The tokens without comments, and the line of each. Any `{-# ... #-}` goes to `metadata`."""
    tokens: list[str] = []
    lines: list[int] = []
    # Spaces that no token follows would be scanned again from each of them.
    text, line, at = text.rstrip(), first_line, 0
    while short := _LINE.match(text, at):
        line += text.count("\n", at, short.start(1))
        at = short.start(1)
        parts = _NAME.split(short[1]) if shaped is not None and short[2] is not None else None
        if parts and shaped is not None and (shape := _shape(*parts[::2])):
            start, names, at = len(tokens), parts[1::2], short.end()
            shaped[start] = shape, names
            tokens += shape.tokens
            lines += [line] * len(shape.tokens)
            for hole, name in zip(shape.holes, names, strict=True):
                tokens[start + hole] = name
            _limit(tokens, line)
            continue
        for found in _TOKEN.finditer(text, at):
            if (token := found[1]) == "\n":
                break
            at = found.end()
            if token[0] == '"' and not _STRING.fullmatch(token):
                # An unclosed string took the rest of its line, so that no later quote scans it.
                token = '"'
            if not token.startswith(("//", "{-#")):
                tokens.append(token)
                lines.append(line)
                _limit(tokens, line)
            elif metadata is not None and token[0] == "{":
                metadata.append(token)
            line += token.count("\n")
    return tokens, lines


def _limit(tokens: list[str], line: int) -> None:
    if len(tokens) > limits.TOKENS:
        raise InputError(f"line {line}: over the limit of {limits.TOKENS:,} tokens")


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
