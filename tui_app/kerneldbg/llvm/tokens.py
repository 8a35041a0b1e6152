"""LLVM's tokens, and a cursor over them. A token is its text: its first character is its kind."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import NoReturn, TypeVar

from kerneldbg import limits
from kerneldbg.errors import InvalidError, NotRunnableError

Item = TypeVar("Item")

STRING = r'"[^"]*"'
NAME = rf"(?:{STRING}|[-\w$.]+)"
_COMMENT = r";[^\n\r]*|/\*.*?(?:\*/|\Z)"
_TOKEN = re.compile(
    rf"[%@$]{NAME}|[-+\w.$]+|{STRING}|![-a-zA-Z$._\\][-\w$.\\]*|#\w+|{_COMMENT}|\S|\n", re.S
)
_STRING_OR_COMMENT = re.compile(rf"({STRING})|{_COMMENT}", re.S)
_SYMBOL = re.compile(rf"@({NAME})|{STRING}")
_ESCAPE = re.compile(r"\\(?:\\|([0-9a-fA-F]{2}))")
_UNPRINTABLE = re.compile(r'["\\\x00-\x1f\x7f-\xff]')
# The name `"0"` is not the number `0`, so it keeps its quotes.
_QUOTED_NUMBER = re.compile(r'"[0-9]+"')
_BARE = re.compile(r'[-a-zA-Z$._][-a-zA-Z0-9$._]*|[0-9]+|"[0-9]+"')
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
END = "the end"


def unescaped(string: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "\\", string[1:-1])


def escaped(text: str) -> str:
    return '"' + _UNPRINTABLE.sub(lambda found: f"\\{ord(found[0]):02X}", text) + '"'


def unquoted(name: str) -> str:
    """What follows a sigil, as the model holds it."""
    return unescaped(name) if name[:1] == '"' and not _QUOTED_NUMBER.fullmatch(name) else name


@functools.lru_cache(maxsize=4096)
def quoted(name: str) -> str:
    return name if _BARE.fullmatch(name) else escaped(name)


def is_number(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) < 20


def uncommented(text: str) -> str:
    """Every line keeps its number."""
    return _STRING_OR_COMMENT.sub(
        lambda found: found[1] or "\n" * found[0].count("\n") or " ", text
    )


def symbols(text: str) -> Iterator[str]:
    """Each `@name` in a text that has no comments."""
    return (unquoted(found[1]) for found in _SYMBOL.finditer(text) if found[1])


def renamed(text: str, rename: Callable[[str], str]) -> str:
    """A text that has no comments, with another name for each `@name`."""
    return _SYMBOL.sub(lambda m: f"@{quoted(rename(unquoted(m[1])))}" if m[1] else m[0], text)


def invalid(line: int, reason: str) -> InvalidError:
    return InvalidError(f"line {line}: {reason}", (line - 1,))


class Cursor:
    """`token` is the next one to be taken. The text begins on `line`."""

    def __init__(self, text: str, line: int = 1) -> None:
        self._tokens: list[str] = []
        self._lines: list[int] = []
        for token in _TOKEN.findall(text):
            if token == "\n":
                line += 1
                continue
            if token[0] != ";" and token[:2] != "/*":
                self._tokens.append(token)
                self._lines.append(line)
            if "\n" in token:
                line += token.count("\n")
        self._tokens += [END, END]
        self._lines += [self._lines[-1] if self._lines else line] * 2
        self._at = self._depth = 0
        self.token = self._tokens[0]

    @property
    def line(self) -> int:
        return self._lines[self._at]

    @property
    def following(self) -> str:
        return self._tokens[self._at + 1]

    def take(self) -> str:
        if (token := self.token) is END:
            self.fail("more")
        self._at += 1
        self.token = self._tokens[self._at]
        return token

    def accept(self, token: str) -> bool:
        return self.token == token and bool(self.take())

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if self.token != token:
                self.fail(f"`{token}`")
            self.take()

    def finish(self) -> None:
        if self.token is not END:
            self.fail("nothing more")

    def fail(self, wanted: str) -> NoReturn:
        found = END if self.token is END else f"`{ascii(self.token[:40])[1:-1]}`"
        raise invalid(self.line, f"expected {wanted}, found {found}")

    def name(self, sigil: str) -> str:
        if self.token[0] != sigil or self.token == sigil:
            self.fail(f"a name that begins with {sigil}")
        return unquoted(self.take()[1:])

    def count(self) -> int:
        if not is_number(self.token):
            self.fail("a number")
        return int(self.take())

    def string(self) -> str:
        if self.token[0] != '"' or self.token == '"':
            self.fail("a string")
        return unescaped(self.take())

    def nested(self, read: Callable[[], Item]) -> Item:
        if self._depth >= limits.NESTING:
            raise NotRunnableError(f"line {self.line}: it nests more than {limits.NESTING} deep")
        self._depth += 1
        item = read()
        self._depth -= 1
        return item

    def listed(self, opener: str, read: Callable[[], Item]) -> tuple[Item, ...]:
        """Items between brackets, with commas between them."""
        self.expect(opener)
        items = [] if self.token == _CLOSERS[opener] else [self.nested(read)]
        while self.accept(","):
            items.append(self.nested(read))
        self.expect(_CLOSERS[opener])
        return tuple(items)

    def enclosed(self) -> tuple[str, ...]:
        """The tokens between a parenthesis and its mate."""
        self.expect("(")
        start, depth = self._at, 1
        while depth:
            token = self.take()
            depth += (token == "(") - (token == ")")
        return tuple(self._tokens[start : self._at - 1])
