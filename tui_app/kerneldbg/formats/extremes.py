"""Finds the place at which Python's parsers gave up, since they do not say."""

import contextlib
import io
import re
import sys
import tokenize

from kerneldbg import limits
from kerneldbg.ir.admission import TOO_DEEP

TOO_LONG = f"a number is over the limit of {sys.get_int_max_str_digits():,} digits"
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]|\d+')


def in_json(text: str) -> tuple[int, str]:
    """The line and the cause, for text that is well formed as far as that."""
    depth = 0
    for token in _JSON_TOKEN.finditer(text):
        depth += (token[0] in "[{") - (token[0] in "]}")
        long = token[0].isdigit() and len(token[0]) > sys.get_int_max_str_digits()
        if long or depth > limits.NESTING:
            return text.count("\n", 0, token.start()) + 1, TOO_LONG if long else TOO_DEEP
    return 1, TOO_DEEP


def longest_statement(text: str) -> int:
    """Its first line. It takes thousands of tokens to nest too deeply for Python's parser."""
    lengths: dict[int, int] = {}
    line = 0
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.NEWLINE:
                line = 0
            elif token.type not in (tokenize.NL, tokenize.COMMENT):
                line = line or token.start[0]
                lengths[line] = lengths.get(line, 0) + 1
    return max(lengths, key=lengths.__getitem__, default=1)
