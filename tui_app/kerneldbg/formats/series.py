"""Files that each hold a form of one graph, as the stages of one trace."""

import contextlib
import dataclasses
import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kerneldbg import limits
from kerneldbg.errors import InputError, KerneldbgError, NotRunnableError
from kerneldbg.formats import hlo
from kerneldbg.formats.npz import Archive
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.ir.graph import Graph, TensorType, Value
from kerneldbg.ir.listing import Listing
from kerneldbg.ir.loops import Kernel
from kerneldbg.ir.program import Input, Program
from kerneldbg.ops.expansion import Operator
from kerneldbg.trace.stage import Level, Stage, failing
from kerneldbg.trace.trace import Trace

Read = Callable[[Source, ReadOptions], list[Trace]]
Types = tuple[tuple[TensorType, ...], tuple[TensorType, ...]]
# `conv2d` has none.
_NUMBER = re.compile(r"(?<![0-9])[0-9]{1,18}(?![0-9A-Za-z])")


def numbered(paths: Sequence[Path]) -> Iterator[tuple[str, list[Path]]]:
    """Files whose names agree up to a number that differs, in that order, with a name for them."""
    groups: dict[tuple[Path, str], list[tuple[int, Path]]] = defaultdict(list)
    for path in paths:
        for found in _NUMBER.finditer(path.name):
            groups[path.parent, path.name[: found.start()]].append((int(found[0]), path))
    taken: set[Path] = set()
    for (folder, stem), members in sorted(groups.items()):
        group = [path for _, path in sorted(members)]
        if 1 < len(group) == len(dict(members)) and taken.isdisjoint(group):
            taken.update(group)
            yield stem.rstrip("._- ") or folder.resolve().name, group


class Series(Trace):
    """Each stage is held to the first that has code and the same signature."""

    def __init__(self, name: str, path: str, options: ReadOptions) -> None:
        super().__init__(name, path)
        self.options = options
        # The inputs that were saved with a reduced step. They are tried unless the user gives any.
        self.inputs: Archive | None = None
        # The first stage with each signature.
        self.references: dict[Types, Stage] = {}
        # Whether a file held several functions, of which its stage shows one.
        self.leaves_out = False
        self._by_meaning: dict[Hashable, Stage] = {}
        self._last_read: tuple[str, Stage] | None = None
        self._tail: Stage | None = None

    def read(self, path: Path, read: Read, level: Level, name: str) -> Stage:
        """The stage of one file. If that is broken, the stage says so and the rest go on."""
        source, text = Source(path.name, path), ""
        try:
            # Two ONNX files may have the same bytes, and other weights beside them.
            if level != "onnx":
                text = source.text(limits.MODEL_FILE_BYTES)
                if not text.strip():
                    raise InputError(f"{path.name}: line 1: the file is empty")
                if self._last_read and self._last_read[0] == text:
                    return replace(self._last_read[1], name=name, file=path.name, unchanged=True)
            traces = read(source, self.options)
        except InputError as error:
            self._last_read = None
            self.guess(f"A file could not be read: {error}.", f"{path.name} cannot be read")
            build = failing(NotRunnableError(f"it cannot be read: {error}"))
            return Stage(name, level, lambda: Listing.of(level, text), build, file=path.name)
        self.leaves_out |= len(traces) > 1
        main = next((each for each in traces if each.name == "main"), traces[0])
        self.take_findings(main)
        self.options = replace(self.options, like=self.options.like or main.given[0].graph)
        self._last_read = text, replace(main.given[0], name=name, level=level, file=path.name)
        return self._last_read[1]

    def append(self, stage: Stage) -> Stage:
        tail, reference = self._tail, None
        if stage.unchanged and tail and not (stage.graph or tail in self.references.values()):
            stage, reference = replace(stage, same_as=tail.same_as or tail), self.reference(tail)
        elif types := _types(stage):
            stage, reference = self._placed(stage, types)
        else:
            # What follows has to be compared afresh, so that a comparison spans this step.
            self._by_meaning.clear()
            reference = tail and self.reference(tail)
        self._tail = self.add(stage, tail, reference or stage)
        if reference is stage and len(self.references) > 1:
            self.misfit(stage)
        return stage

    @property
    def is_mixed(self) -> bool:
        """Whether it holds several programs. ONNX models are one if their inputs' names are."""
        programs = {
            frozenset(e.name for e in s.graph.inputs) if s.graph and s.level == "onnx" else s
            for s in self.references.values()
        }
        return len(programs) > 1

    def misfit(self, stage: Stage) -> None:
        """Called on a stage whose signature is new, which is then a reference too."""

    def _placed(self, stage: Stage, types: Types) -> tuple[Stage, Stage]:
        """The stage as it is to be added, and its reference."""
        if not (reference := self.references.get(types)):
            for known, reference in self.references.items():
                if stage.level == "onnx" and _has_ports_of(stage, reference):
                    break
                if known[1] == types[1] and (padded := _with_dropped_inputs(stage, reference)):
                    stage = padded
                    break
            else:
                return stage, self.references.setdefault(types, stage)
        if stage.level == "hlo":
            stage = _by_position(stage, reference)
        if not stage.graph:
            return stage, reference
        # Inputs may pair by their names, so an order that the reference does not have counts.
        theirs = reference.graph.values if reference.graph else ()
        shared = tuple(each.name * (each.name in theirs) for each in stage.graph.inputs)
        original = self._by_meaning.setdefault((shared, _meaning(stage.graph)), stage)
        return stage if original is stage else replace(stage, same_as=original), reference


def _types(stage: Stage) -> Types | None:
    """Of its inputs and its outputs, if it has code."""
    if graph := stage.graph:
        return _of(graph.inputs), _of(graph.outputs)
    with contextlib.suppress(KerneldbgError):
        if not isinstance(code := stage.build(), Kernel | Program):
            return _of(code.signature.inputs), _of(code.signature.outputs)
    return None


def _of(tensors: Sequence[TensorType] | Sequence[Input]) -> tuple[TensorType, ...]:
    return tuple(TensorType(each.type, each.shape) for each in tensors)


def _has_ports_of(stage: Stage, reference: Stage) -> bool:
    """It is then a form of the same model, and an output of another shape is a fault."""
    if not (stage.graph and reference.graph):
        return False
    own, theirs = ([each.name for each in g.outputs] for g in (stage.graph, reference.graph))
    return stage.graph.inputs == reference.graph.inputs and set(own) <= set(theirs)


def _by_position(stage: Stage, reference: Stage) -> Stage:
    """Inputs that have the reference's names in another order are renamed, lest they pair so."""
    if not (graph := stage.graph) or not reference.graph:
        return stage
    own, theirs = ([each.name for each in g.inputs] for g in (graph, reference.graph))
    if own == theirs or sorted(own) != sorted(theirs):
        return stage
    names = {name: f"{name}_at_{place}" for place, name in enumerate(own)}

    def renamed(values: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(replace(each, name=names.get(each.name, each.name)) for each in values)

    nodes = tuple(replace(each, operands=renamed(each.operands)) for each in graph.nodes)
    graph = replace(
        graph, inputs=renamed(graph.inputs), nodes=nodes, outputs=renamed(graph.outputs)
    )
    fresh = hlo.expanded_stage(stage.name, graph, hlo.listing_of(stage.listing.text))
    return replace(fresh, file=stage.file, group=stage.group, unchanged=stage.unchanged)


def _with_dropped_inputs(stage: Stage, reference: Stage) -> Stage | None:
    """`stage` with the inputs that `reference` never uses, if those are just what it lacks."""
    if not (stage.program and reference.program and reference.graph):
        return None
    used = reference.graph.needed
    if _of([e for e in reference.graph.inputs if e.name in used]) != _of(stage.program.inputs):
        return None
    own = iter(stage.program.inputs)
    inputs = [
        next(own) if value.name in used else replace(each, name=f"{each.name}_dropped")
        for value, each in zip(reference.graph.inputs, reference.program.inputs, strict=True)
    ]
    program = replace(stage.program, tensors=(*inputs, *stage.program.definitions))
    return replace(stage, program=program, build=lambda: program, with_poison=None)


def _meaning(part: object) -> Hashable:
    """Equal for two graphs that differ only in their names, lines and source locations."""
    if isinstance(part, Graph):
        places = {name: place for place, name in enumerate(part.values)}
        nodes = tuple(
            (_meaning(node.operator), _of(node.results), *(places[e.name] for e in node.operands))
            for node in part.nodes
        )
        outputs = tuple(places[each.name] for each in part.outputs)
        return _of(part.inputs), nodes, outputs, part.fast_maths
    if isinstance(part, Operator) and dataclasses.is_dataclass(part):
        return type(part), *(_meaning(getattr(part, e.name)) for e in dataclasses.fields(part))
    if isinstance(part, tuple | list):
        return tuple(map(_meaning, part))
    if isinstance(part, np.ndarray):
        # A broadcast array is far smaller than its shape says.
        held = part[tuple(slice(None if stride else 1) for stride in part.strides)]
        return part.dtype, part.shape, held.shape, hashlib.blake2b(held.tobytes()).digest()
    if isinstance(part, float):
        return part.hex()
    return part if isinstance(part, Hashable) else object()
