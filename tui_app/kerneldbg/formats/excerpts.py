"""A function of MLIR as a module that stands alone, with all that it calls, reads and names."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from kerneldbg.caches import cached_property
from kerneldbg.mlir.constants import blobs
from kerneldbg.mlir.operation import INITIALISER, Operation, walk
from kerneldbg.mlir.parser import parse
from kerneldbg.mlir.tokens import ALIAS, ALIAS_WORD, bare, respelled

# In the header of a reduced case's first file, it stands for the name of a pass.
REDUCED_STEP = "the step"
# The rest of `@executable::@function` lies within what the first name defines.
_OUTER_SYMBOL = re.compile(r'(?<!::)@("[^"\n]*"|[\w$.-]+)')


class Printed:
    """A file or a dump. Its locations are left out, since they name the user's files."""

    def __init__(self, text: str) -> None:
        self._text, held = text, blobs(text.partition("{-#")[2])
        text = respelled(text, lambda t: f"dense<{held[t]}>" if t in held else t) if held else text
        self.lines = bare(text).split("\n")
        self.aliases = dict(ALIAS.findall("\n".join(["", *self.lines])))

    @cached_property
    def operations(self) -> list[Operation]:
        return parse(self._text)

    def text(self, operation: Operation) -> str:
        return textwrap.dedent("\n".join(self.lines[operation.line - 1 : operation.last_line]))

    def definition(self, name: str) -> Operation | None:
        return next((each for each in _definitions(self.operations) if each.symbol == name), None)


# Some lines of a text, counted from 0.
Part = tuple[Printed, range]


def part_of(printed: Printed, operation: Operation) -> Part:
    return printed, range(operation.line - 1, operation.last_line)


def _definitions(operations: Iterable[Operation]) -> Iterator[Operation]:
    """Within a function, an op that names a symbol only uses it."""
    for each in operations:
        yield each
        if each.body and not (each.is_function or each.name == INITIALISER):
            yield from _definitions(each.body.operations)


class Excerpt:
    """Gathers parts of several texts, which may each mean something else by one alias."""

    def __init__(self) -> None:
        # The name that we give to each definition.
        self._aliases: dict[str, str] = {}

    def adopt(self, text: str, aliases: Mapping[str, str]) -> str:
        def own(use: re.Match[str]) -> str:
            if (name := use[0]) not in aliases:
                return name
            meaning = self.adopt(aliases[name], {k: v for k, v in aliases.items() if k != name})
            while meaning not in self._aliases and name in self._aliases.values():
                name += "_"
            return self._aliases.setdefault(meaning, name)

        return ALIAS_WORD.sub(own, text)

    def take(self, part: Part) -> str:
        printed, span = part
        text = textwrap.dedent("\n".join(printed.lines[span.start : span.stop]))
        return self.adopt(text, printed.aliases)

    def needed(
        self,
        own: str,
        name: str,
        known: Mapping[str, Part],
        shown: Callable[[str], Iterable[Printed]],
    ) -> list[str]:
        """What the function `own` needs. `known` is newer than what `shown` has of a name."""
        texts = {key: self.take(each) for key, each in known.items()}
        found: list[str] = []
        seen, waiting = {name, *known}, [own, *texts.values()]
        while waiting:
            for used in _OUTER_SYMBOL.findall("\n".join([waiting.pop(), *self._aliases])):
                if (used := used.strip('"')) in seen:
                    continue
                seen.add(used)
                for printed in shown(used):
                    if operation := printed.definition(used):
                        seen.update(each.symbol for each in _definitions([operation]))
                        found.append(self._refreshed(printed, operation, texts))
                        waiting.append(found[-1])
                        break
        return [*found, *texts.values()]

    def _refreshed(self, printed: Printed, outer: Operation, texts: dict[str, str]) -> str:
        """An executable takes its functions out of `texts`."""
        lines = self.take(part_of(printed, outer)).split("\n")
        for each in reversed([*walk([outer])]):
            if each.is_function and each.symbol in texts:
                first, end = each.line - outer.line, each.last_line - outer.line + 1
                indent = lines[first].removesuffix(lines[first].lstrip())
                lines[first:end] = [textwrap.indent(texts.pop(each.symbol), indent)]
        return "\n".join(lines)

    def module(self, parts: Sequence[str]) -> str:
        aliases = "".join(f"{name} = {meaning}\n" for meaning, name in self._aliases.items())
        body = textwrap.indent("\n".join(parts), "  ")
        return f"{aliases}module {{\n{body}\n}}\n"


def alone(text: str, function: Operation) -> str:
    """`function` was parsed from `text`."""
    printed, excerpt = Printed(text), Excerpt()
    own = excerpt.take(part_of(printed, function))
    return excerpt.module([*excerpt.needed(own, function.symbol, {}, lambda _: [printed]), own])
