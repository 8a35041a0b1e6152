"""Pygments lexers for what the panes show. Each line is lexed on its own, when it is drawn."""

import functools
from collections.abc import Iterator
from typing import Any, ClassVar

from pygments.lexer import Lexer, RegexLexer, inherit, words
from pygments.lexers.asm import LlvmLexer
from pygments.lexers.special import TextLexer
from pygments.token import (
    Comment,
    Error,
    Keyword,
    Name,
    Number,
    Operator,
    Punctuation,
    String,
    Text,
    Token,
)

from kerneldbg.session.shown import FORMATS

# Lexing and word diffs stop here, so that one enormous line cannot stall the screen.
LONGEST_LINE = 2000
_TONES = {
    Token.Comment: "dim", Token.Punctuation: "dim", Token.Keyword.Type: "type",
    Token.Keyword: "keyword", Token.Number: "number", Token.String: "good",
    Token.Name.Class: "name", Token.Name.Variable.Global: "name", Token.Name.Label: "doubt",
    Token.Name.Function: "type", Token.Name.Attribute: "dim",
}  # fmt: skip

Rules = dict[str, list[Any]]
_KEYWORDS = ("for", "in", "if", "else", "while", "with", "return", "parallel", "serial", "range")


class KernelLexer(RegexLexer):
    tokens: ClassVar[Rules] = {
        "root": [
            (r"\s+", Text),
            (r"#[0-9a-f]{8}\b|#.*", Comment),
            (r'"(?:\\.|[^"\\])*"', String),
            (words(_KEYWORDS, suffix=r"\b"), Keyword),
            (words(tuple(FORMATS), suffix=r"(?:x\d+)?\b"), Keyword.Type),
            (r"[ΣΠ×÷→]", Keyword),
            (r"(?:…|/(?=[^\W\d]))[\w./…]*", Name),
            (r"0x[0-9A-F]+|\d[\d.]*(?:e[-+]?\d+)?", Number),
            (r"\w+(?=\[|\.pad| = \w+\(\w+,)", Name.Class),
            (r"\w+(?=\()", Name.Function),
            (r"\w+", Name),
            (r"[-+*/%&|^<>=!]+", Operator),
            (r".", Punctuation),
        ]
    }


class ModernLlvmLexer(LlvmLexer):
    """LLVM gains keywords faster than Pygments learns them, so any bare word counts as one."""

    tokens: ClassVar[Rules] = {
        "root": [
            (r"f0x[0-9A-Fa-f]+|0x[KLMHR][0-9A-Fa-f]+", Number),
            (r"(?:ptr|half|bfloat)\b", Keyword.Type),
            inherit,
        ]
    }

    def get_tokens_unprocessed(self, text: str, stack: Any = ("root",)) -> Iterator[Any]:
        for start, token, value in super().get_tokens_unprocessed(text, stack):
            if token is Error:
                token = Keyword if value[0].isalpha() else Punctuation
            yield start, token, value


class AssemblyLexer(RegexLexer):
    """The shape that every target's assembly shares. Pygments' GAS lexer knows only x86's."""

    tokens: ClassVar[Rules] = {
        "root": [
            (r"(?://|;|# ).*", Comment),
            (r"^\S+:", Name.Label),
            (r"^\s+\.\w+", Comment.Preproc),
            (r"^\s+[a-z][\w.]*", Keyword),
            (r"%\w+|\b[a-z]\d+\b", Name.Variable),
            (r"[$#]?-?(?:0x[0-9a-f]+|\d+)\b", Number),
            (r"[\w.]+|\s+", Text),
            (r".", Punctuation),
        ]
    }


class MlirLexer(RegexLexer):
    """Any dialect: a dotted word is an op, and the sigil tells what the rest are."""

    tokens: ClassVar[Rules] = {
        "root": [
            (r"\s+", Text),
            (r"//.*", Comment),
            (r'"\w+\.[\w.]+"(?=\()', Keyword),
            (r'"0x[0-9A-Fa-f]+…?"?', Number),
            # A long line is cut short, perhaps within a string.
            (r'"(?:\\.|[^"\\])*+"?', String),
            (r"loc\((?:#\w+|unknown|\"[^\"]*\")\)", Comment),
            (r"%[\w$.-]+(?:#\d+)?", Name.Variable),
            (r"\^[\w$.-]+", Name.Label),
            (r"@[\w$.]+", Name.Function),
            (r"#[\w$.]+", Name.Constant),
            (r"![\w$.]+|(?:tensor|vector|memref|complex|tuple)(?=<)", Keyword.Type),
            (r"(?:[su]?i\d+|b?f\d\w*|index)\b", Keyword.Type),
            (r"0x[0-9A-Fa-f]+\b|(?:(?:\d+|\?)x)+|\d+\.?\d*(?:[eE][-+]?\d+)?", Number),
            (r"[\w.]+(?= = )", Name.Attribute),
            (
                r"\w+\.[\w.]+|(?:module|return|call|ins|outs|to|into|step|applies|across|cond|do)\b",
                Keyword,
            ),
            (r"\w+", Name),
            (r"->|[-+*=]", Operator),
            (r".", Punctuation),
        ]
    }


class HloLexer(RegexLexer):
    """XLA's HLO, with or without `%`: a word before `[` is a type, and before `(` an op."""

    tokens: ClassVar[Rules] = {
        "root": [
            (r"\s+", Text),
            (r"//.*|/\*.*?\*/", Comment),
            (r'metadata=\{(?:"(?:\\.|[^"\\])*+"?|[^"}])*+\}?', Comment),
            (r'"(?:\\.|[^"\\])*+"?', String),
            (r"(?:HloModule|ENTRY|ROOT)\b", Keyword),
            (r"^(?:FileNames|FunctionNames|FileLocations|StackFrames)$", Name.Label),
            (r"^%[\w.-]+(?= [({])|(?<=ENTRY )%?[\w.-]+|(?<==)%[\w.-]+", Name.Function),
            (r"%[\w.-]+", Name.Variable),
            (r"(?:pred|token|[a-z]+\d\w*)(?=\[)", Keyword.Type),
            (r"[a-z][\w-]*(?=\()", Keyword),
            (r"[a-z][\w-]*(?==)", Name.Attribute),
            (r"-?(?:inf|nan)\b|-?\d[\d.x_]*(?:e[-+]?\d+)?(?!\w)", Number),
            (r"->|=", Operator),
            (r"\w(?:[\w.]|-(?!>))*", Name),
            (r".", Punctuation),
        ]
    }


class OnnxLexer(RegexLexer):
    """The text that `translate/onnx/text.py` gives a model."""

    tokens: ClassVar[Rules] = {
        "root": [
            (r"\s+", Text),
            (r"//.*|#\w+", Comment),
            (r'%(?:"[^"]*"?|[-\w$./…]+)', Name.Variable),
            (r'"[^"]*"?', String),
            (r"(?:graph|function|input|weight|return|none)\b(?!=)|[\w.]+(?=\()", Keyword),
            (r"\w+(?=\[)", Keyword.Type),
            (r"\w+(?==)", Name.Attribute),
            (r"-?(?:inf|nan|\d[\d.]*(?:e[-+]?\d+)?)\b", Number),
            (r"\w+", Name),
            (r"=", Operator),
            (r".", Punctuation),
        ]
    }


_LEXERS: dict[str, type[Lexer]] = {
    "mlir": MlirLexer,
    "hlo": HloLexer,
    "onnx": OnnxLexer,
    "kd": KernelLexer,
    "python": KernelLexer,
    "py": KernelLexer,
    "tree": KernelLexer,
    "llvm": ModernLlvmLexer,
    "asm": AssemblyLexer,
}


@functools.cache
def lexer(language: str) -> Lexer:
    return _LEXERS.get(language, TextLexer)()


@functools.lru_cache(1024)
def tokens(line: str, language: str) -> list[tuple[int, int, str]]:
    """The start, end and tone of each that has one. Neighbouring stages share most lines."""
    return [
        (start, min(start + len(value), len(line)), tone)
        for start, token, value in lexer(language).get_tokens_unprocessed(f"{line}\n")
        if (tone := _tone(token)) and start < len(line)
    ]


@functools.cache
def _tone(token: Any) -> str | None:
    return next((_TONES[each] for each in reversed(token.split()) if each in _TONES), None)
