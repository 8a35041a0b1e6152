"""Joins the files `<prefix>_<n>.expr` into a trace."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from kerneldbg.errors import InputError, Suggestion
from kerneldbg.formats.einnet import layouts, schema
from kerneldbg.formats.einnet.reader import StageReader
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.ir.indexes import interval, ranges_of, scoped
from kerneldbg.ir.nodes import Op
from kerneldbg.ir.notation import spell
from kerneldbg.ir.program import Layout, Program, Tensor
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

_FILE_NAME = re.compile(r"(.*)_([0-9]{1,9})((?:\.\w+)?)(?:\.gz|\.xz)?", re.I | re.S)
_MESSAGE = re.compile(r"=== Depth ([0-9]{1,9}) (.+?)(?::\s+(.*)|:)?\s*", re.S)


def recognises(head: str) -> bool:
    return head.lstrip().startswith("{") and bool(
        re.search(r'"(Version|summand)"\s*:|"0"\s*:\s*\{', head)
    )


def _place(name: str) -> tuple[tuple[Path, str, str], int | None]:
    """What a file shares with its siblings, and its number among them."""
    path = Path(name)
    if found := _FILE_NAME.fullmatch(path.name):
        return (path.parent, found[1].casefold(), found[3].casefold()), int(found[2])
    return (path, "", ""), None


def group(sources: list[Source]) -> list[list[Source]]:
    families = defaultdict(list)
    for source in sources:
        families[_place(source.name)[0]].append(source)
    return [
        sorted(family, key=lambda each: _place(each.name)[1] or 0) for family in families.values()
    ]


def read_with_siblings(source: Source, options: ReadOptions) -> list[Trace]:
    family, number = _place(source.name)
    if source.path is None or number is None:
        return [read([source], options)]
    others = (path for path in source.path.parent.iterdir() if path.name != source.path.name)
    siblings = [
        Source.at(path) for path in others if _place(str(path))[0] == family and path.is_file()
    ]
    (sources,) = group([source, *siblings])
    trace = read(sources, options)
    trace.selected = trace.stages[sources.index(source)]
    return [trace]


def read(sources: list[Source], options: ReadOptions, in_folder: bool = False) -> Trace:
    named = _FILE_NAME.fullmatch(Path(sources[0].name).name)
    folder = str(Path(sources[0].name).parent)
    trace = Trace(
        named[1] if named else sources[0].stem, folder if sources[1:] else sources[0].name
    )
    derivation = _Derivation(trace, options)
    for source in sources:
        text = source.text()
        try:
            if not text.strip():
                raise InputError("the file is empty")
            derivation.add(text, _place(source.name)[1], Path(source.name).name * in_folder)
        except InputError as error:
            raise error.at(source.name) from None
    return trace


class _Derivation:
    def __init__(self, trace: Trace, options: ReadOptions) -> None:
        self._trace, self._options = trace, options
        self._layouts: dict[tuple[str, str, tuple[int, ...]], Layout] = {}
        self._previous: Stage | None = None
        self._next_number = 0

    def add(self, text: str, number: int | None, file: str) -> None:
        document = schema.parse(text)
        message = _MESSAGE.fullmatch(str(document.get("Msg", "")))
        if number is None:
            number = int(message[1]) if message else 0
        if message:
            name, note = message[2], message[3] or ""
        else:
            name, note = f"step{number}", document.get("Msg", "")
        self._note_gap(number)
        reader = StageReader(document)
        raw = reader.read()
        program = raw.map(lambda tensor: self._settled(tensor, raw))
        for finding in [*reader.findings, *_negative_dividends(program)]:
            self._trace.note(finding)
        stage = replace(Stage.of(name, program, str(note).strip()), file=file)
        self._previous = self._trace.add(stage, self._previous)
        self._next_number = number + 1

    def _note_gap(self, number: int) -> None:
        if number and not self._previous:
            self._trace.note(
                f"This is step {number} of a derivation whose earlier steps are absent, "
                "so nothing here shows that it equals the original kernel."
            )
        elif number > self._next_number:
            absent = (
                f"Steps {self._next_number} to {number - 1} are"
                if number > self._next_number + 1
                else f"Step {number - 1} is"
            )
            self._trace.note(
                f"{absent} absent, so stage {len(self._trace.stages)}, which is step {number}, "
                "shows the work of more than one rule."
            )
        elif number < self._next_number:
            raise InputError(f"another file is step {number} of {self._trace.name} too")

    def _settled(self, tensor: Tensor, program: Program) -> Tensor:
        if not isinstance(tensor, Layout):
            return tensor
        key = tensor.name, tensor.source, tensor.shape
        if key not in self._layouts:
            self._layouts[key] = self._recover(tensor, program)
            if warning := layouts.seam_warning(self._layouts[key], program):
                self._trace.note(warning)
        return self._layouts[key]

    def _recover(self, layout: Layout, program: Program) -> Layout:
        if layout.name in self._options.layouts:
            layout = layouts.stated(layout, *self._options.layouts[layout.name])
            self._trace.note(f"{_describe(layout)}, as --layout says.")
            return layout
        previous = self._previous and self._previous.program
        found = layouts.infer(layout, program, previous) if previous else []
        if len(found) == 1:
            self._trace.note(f"{_describe(found[0])}, inferred from the stage before it.")
            return found[0]
        if found:
            layout = found[0]
            basis = f"among {len(found)} layouts that fit the stage before it"
        else:
            layout, hint = layouts.guess(layout, program)
            basis = f"from the index {spell(hint)}" if hint else "with no index to hint at it"
        self._trace.guess(
            f"Assumed: {_describe(layout)}, guessed {basis}. "
            f"--layout {layout.name}=AXIS:FACTOR states it."
        )
        guessed = f"{layout.name}={layout.axis}:{layout.factor}"
        self._trace.suggestions.append(Suggestion("layout", guessed))
        return layout


def _describe(layout: Layout) -> str:
    return (
        f"{layout.name} is {layout.source} with the layout of axis {layout.axis}, "
        f"factor {layout.factor}"
    )


def _negative_dividends(program: Program) -> Iterator[str]:
    for tensor in program.computes:
        for node, ranges in scoped(tensor.body, ranges_of(tensor.axes)):
            divides = isinstance(node, Op) and node.name in ("floordiv", "mod")
            if divides and interval(node.children[0], ranges)[0] < 0:
                yield (
                    f"Assumed: {spell(node)}, whose dividend can be negative, rounds down as "
                    "EinNet's generated code does. Its interpreter rounds towards zero."
                )
