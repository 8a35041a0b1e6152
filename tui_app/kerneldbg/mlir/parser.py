"""A parser for MLIR that needs no dialect: it finds where each op ends, and what it holds.

Unknown ops, types and attributes pass through. Only brackets that do not pair are an error.
"""

import re

from kerneldbg import limits
from kerneldbg.errors import InputError
from kerneldbg.ir.admission import TOO_DEEP
from kerneldbg.ir.location import Location
from kerneldbg.mlir import constants, forms, locations, templates
from kerneldbg.mlir.attributes import Attribute, attribute
from kerneldbg.mlir.operation import Block, Operation, Region
from kerneldbg.mlir.tokens import CLOSERS, Group, Piece, Shape, Shaped, tokenize
from kerneldbg.mlir.types import Type

_END = "\0"
_CLOSING = frozenset({")", "]", "}", "}>", _END})
# An op cannot end with one of these, even at the end of a line.
_CONNECTORS = frozenset({",", ":", "=", "->", "=>", "to", "into", "from"})
_SHORT_NAMES = {"module": "builtin.module", "func": "func.func"} | {
    name: f"func.{name}" for name in ("return", "call", "call_indirect")
}
_OP_NAME = re.compile(r"[A-Za-z_]\w*\.[\w$.]+")
_MOST_RESULTS = 1 << 16


def parse(text: str, first_line: int = 1) -> list[Operation]:
    """The top-level operations. Aliases are replaced by what they stand for."""
    metadata: list[str] = []
    shaped: Shaped = {}
    tokens, lines = tokenize(text.replace(_END, " "), first_line, metadata, shaped)
    return _Parser(tokens, lines or [first_line], constants.blobs("".join(metadata)), shaped).file()


class _Parser:
    def __init__(
        self, tokens: list[str], lines: list[int], aliases: dict[str, Attribute], shaped: Shaped
    ) -> None:
        self.tokens, self.lines, self.aliases, self.shaped = tokens, lines, aliases, shaped
        self.tokens += [_END] * 4
        self.lines += self.lines[-1:] * 4
        self.at = self.depth = 0
        # For each alias, a digest of its text and that of the aliases in it.
        self.meanings: dict[str, bytes] = {}
        # An alias of a location may be defined after its use, so these wait for the end.
        self.located: dict[Operation, list[Piece]] = {}
        self.scope: dict[str, Type] = {}

    def file(self) -> list[Operation]:
        operations = []
        places: dict[str, str] = {}
        while (token := self.tokens[self.at]) != _END:
            if self._defines_alias(self.at):
                self.at += 2
                alias = Operation(token, [], 0)
                self.aliases[token] = attribute(self._pieces(alias), self.aliases)
                self.meanings[token] = templates.meaning(alias.pieces, self.meanings)
                places[token] = locations.place(self.located.pop(alias, []), places)
            else:
                operations.append(self._operation())
        for op, location in self.located.items():
            op.location = Location.of(locations.place(location, places))
        return operations

    def _error(self, cause: str, at: int) -> InputError:
        return InputError(f"line {self.lines[at]}: {cause}")

    def _defines_alias(self, at: int) -> bool:
        """Within an op, `!type = value` gives a constant."""
        return not self.depth and self.tokens[at][0] in "#!" and self.tokens[at + 1] == "="

    def _results(self, at: int) -> tuple[list[str], int]:
        """The names in `%a, %b:2 =` and the position after it, if that is what stands here."""
        tokens, names, start = self.tokens, [], at
        while tokens[at][0] == "%":
            name, count = tokens[at], tokens[at + 2]
            if tokens[at + 1] == ":" and count.isdecimal() and len(count) < 5:
                names += [f"{name}#{n}" for n in range(int(count))] if count != "1" else [name]
                at += 2
            else:
                names.append(name)
            if tokens[at + 1] == "=":
                return names, at + 2
            if tokens[at + 1] != "," or len(names) > _MOST_RESULTS:
                break
            at += 2
        return [], start

    def _starts_operation(self, at: int) -> bool:
        at = self._results(at)[1]
        token = self.tokens[at]
        if token[0] == '"':
            return self.tokens[at + 1] == "("
        named = token in _SHORT_NAMES or _OP_NAME.match(token)
        return bool(named) and self.tokens[at + 1] not in ("=", ",")

    def _operation(self) -> Operation:
        op = (self.depth and self._repeated()) or self._written()
        self.scope.update(zip(op.results, op.result_types, strict=False))
        return op

    def _repeated(self) -> Operation | None:
        """An op that has a line to itself is parsed once for all lines of its shape."""
        if not (found := self.shaped.get(self.at)):
            return None
        shape, names = found
        end = self.at + len(shape.tokens)
        if not (template := templates.of(shape, self.meanings, self._template)):
            return None
        if not (self.tokens[end] in _CLOSING or self._starts_line(end)):
            return None
        op = template.filled(names, self.lines[self.at], self.aliases, self.scope)
        if template.location:
            self.located[op] = templates.named(template.location, names)
        self.at = end
        return op

    def _template(self, shape: Shape) -> templates.Template | None:
        alone = _Parser([*shape.tokens], [0] * len(shape.tokens), self.aliases, {})
        alone.depth = 1
        if shape.tokens[-1] in (*_CONNECTORS, *CLOSERS):
            return None
        try:
            op = alone._written()
        except InputError:
            return None
        is_whole = alone.at == len(shape.tokens)
        return templates.made(op, alone.located.get(op, []), self.aliases) if is_whole else None

    def _starts_line(self, at: int) -> bool:
        return self.tokens[at][0] == "^" or self._starts_operation(at)

    def _written(self) -> Operation:
        line = self.lines[self.at]
        results, self.at = self._results(self.at)
        token = self.tokens[self.at]
        if not (token[0].isalpha() or token[0] in '"_'):
            found = "the end of the text" if token == _END else repr(token[:40])
            raise self._error(f"expected an operation, not {found}", self.at)
        self.at += 1
        name, angle, rest = token.strip('"').partition("<")
        op = Operation(_SHORT_NAMES.get(name, name), results, line, generic=token[0] == '"')
        if angle:
            op.pieces += [Group("<", [*tokenize(rest[:-1])[0]])] if "%" in rest else [angle + rest]
        self._pieces(op)
        op.last_line = self.lines[self.at - 1]
        forms.complete(op, self.aliases, self.scope)
        return op

    def _pieces(self, op: Operation) -> list[Piece]:
        tokens, lines, typed = self.tokens, self.lines, False
        while (token := tokens[self.at]) not in _CLOSING:
            at = self.at
            new_line = lines[at] != lines[at - 1]
            if (new_line or typed) and tokens[at - 1] not in _CONNECTORS:
                label = token[0] == "^" and new_line
                if label or self._defines_alias(at) or self._starts_operation(at):
                    break
            typed = typed or token == ":"
            self._piece(op, op.pieces)
        return op.pieces

    def _piece(self, op: Operation, pieces: list[Piece], opener: str = "") -> None:
        start, token = self.at, self.tokens[self.at]
        self.at += 1
        if token not in CLOSERS:
            if token == "loc" and self.tokens[self.at] == "(":
                self._piece(op, self.located.setdefault(op, []) if pieces is op.pieces else [])
            else:
                pieces.append(token)
            return
        self.depth += 1
        if self.depth > limits.NESTING:
            raise self._error(TOO_DEEP, start)
        if token == "{" and self._opens_region(op, pieces, opener):
            op.regions.append(self._region(op))
        else:
            group = Group(token, [])
            while (inner := self.tokens[self.at]) not in _CLOSING:
                if inner in CLOSERS or inner == "loc":
                    self._piece(op, group.pieces, token)
                else:
                    group.pieces.append(inner)
                    self.at += 1
            pieces.append(group)
        if self.tokens[self.at] != CLOSERS[token]:
            raise self._error(f"this {token!r} is never closed", start)
        self.at += 1
        self.depth -= 1

    def _opens_region(self, op: Operation, pieces: list[Piece], opener: str) -> bool:
        """A brace may also open a dictionary, or the sizes of a type."""
        first, second = self.tokens[self.at : self.at + 2]
        own_line = self.lines[self.at] != self.lines[self.at - 1]
        if first == "}":
            listed = op.generic and opener == "(" and pieces[-1:] in ([], [","])
            return own_line or listed
        if second == "}":
            return first.endswith(("return", "yield")) or (
                own_line and pieces[-1:] != ["attributes"] and self._starts_operation(self.at)
            )
        return first[0] == "^" or self._starts_operation(self.at)

    def _region(self, op: Operation) -> Region:
        blocks: Region = []
        while (token := self.tokens[self.at]) not in _CLOSING:
            if token[0] == "^":
                blocks.append(self._block(op))
                continue
            if not blocks:
                first = not op.generic and not op.regions
                blocks.append(
                    Block("", forms.arguments(op, self.aliases, self.scope) if first else {})
                )
                self.scope |= blocks[0].arguments
            blocks[-1].operations.append(self._operation())
        return blocks

    def _block(self, op: Operation) -> Block:
        block = Block(self.tokens[self.at], line=self.lines[self.at])
        self.at += 1
        header = block.header
        if self.tokens[self.at] == "(":
            self._piece(op, header)
        if self.tokens[self.at] != ":":
            raise self._error(f"expected ':' after the label {block.label}", self.at - 1)
        self.at += 1
        if header and isinstance(header[0], Group):
            block.arguments = forms.typed_names(header[0], self.aliases)
            self.scope |= block.arguments
        return block
