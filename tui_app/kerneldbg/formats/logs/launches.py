"""The calls that a log's model makes of its dispatches, each with its tensors and constants."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.evaluate.work import work
from kerneldbg.formats.logs.lineage import Lineage, Lineages
from kerneldbg.formats.logs.versions import Function, Version
from kerneldbg.ir.module import Module
from kerneldbg.ir.program import Program
from kerneldbg.ir.storage import storage_dtype, unpacked
from kerneldbg.mlir.operation import Operation
from kerneldbg.native.shared import Array
from kerneldbg.ops import GraphBuilder
from kerneldbg.trace.launches import Calls, Record
from kerneldbg.trace.stage import Stage
from kerneldbg.translate.mlir_function import expanded
from kerneldbg.translate.running.conventions import convention_of
from kerneldbg.translate.running.function import module_for
from kerneldbg.translate.running.interface import WHICH_CALL, Interface, Port
from kerneldbg.translate.running.journal import MOST_BYTES, Journal, TracedJournal
from kerneldbg.translate.running.scope import Scope

LARGE_TERMS = 3_000_000


@dataclass(frozen=True)
class _Call:
    """The ports of `interface` are in their `order`, and `tensors` has the bytes of each."""

    title: str
    interface: Interface
    tensors: Mapping[Port, Array]

    @property
    def form(self) -> tuple[Port, ...]:
        """What the calls that one module serves have in common."""
        return tuple(replace(each, name="", offset=0) for each in self.interface.ports)


class ModelLauncher:
    """`included` are the versions that `version` of the model runs."""

    def __init__(
        self,
        version: Version,
        included: Sequence[Version],
        lineages: Lineages,
        stages: Mapping[Version, Stage],
        versions: Mapping[Stage, Version],
        note: Callable[[str], None],
    ) -> None:
        self.model, self._version = stages[version], version
        launched = {each.name for _, each in version.needs if each.detached}
        self._dispatches = {e.function: e for e in included if e.symbol.name in launched}
        self._lineages, self._stages, self._versions, self._note = lineages, stages, versions, note
        self._entrances: dict[str, Sequence[Operation]] = {}
        self._journal: Journal | TracedJournal = Journal(())
        self._seen: dict[Function, list[_Call]] = {}
        # Grouping a dispatch's calls takes building it, so it waits until they are asked for.
        self._calls: dict[Function, list[Calls]] = {}

    def serves(self, version: Version) -> bool:
        """Whether it is a later form of one of its dispatches, with the same buffers."""
        launched, of = self._dispatches.get(version.function), self._lineages.of
        if not launched or version.dump.place.start <= launched.dump.place.start:
            return False
        return of(version).interface == of(launched).interface or not self._runs_alone(launched)

    def sole_reference(self, version: Version) -> Stage | None:
        """That of a dispatch which runs only in the calls that were seen."""
        if self.serves(version) and any(each.sole for each in self._of(version.function)):
            return self._stages[self._dispatches[version.function]]
        return None

    def _runs_alone(self, version: Version) -> bool:
        try:
            self._stages[version].build()
        except (NotRunnableError, InvalidError):
            return False
        return True

    def journalled(self) -> tuple[Module, str]:
        self.model.build()
        interface = self._lineages.of(self._version).interface
        assert interface
        function, scope = self._lineages.translator.function(self._version)
        self._journal = Journal(self._watched(scope))
        return module_for(function, scope, interface, self._journal), Journal.buffer.name

    def traced(self) -> Program | None:
        function, scope = self._lineages.translator.function(self._version)
        convention = convention_of(function)
        if not (convention and convention.observed and isinstance(self.model.build(), Program)):
            return None
        self._journal = TracedJournal(self._watched(scope))
        try:
            return expanded(convention.observed(function, scope.symbols, self._journal), function)
        except NotRunnableError:
            return None

    def _watched(self, scope: Scope) -> list[Operation]:
        self._entrances = {name: _entrances(each) for name, each in self._launched(scope).items()}
        return [op for each in self._entrances.values() for op in each]

    def _launched(self, scope: Scope) -> dict[str, Operation]:
        functions = {each.symbol: each for each in scope.symbols}
        return {e.symbol.name: functions[e.symbol.name] for e in self._dispatches.values()}

    def read(self, outputs: Sequence[Array]) -> Record:
        noted, is_whole = self._journal.read(outputs)
        entered = {n: [noted.get(op, []) for op in ops] for n, ops in self._entrances.items()}
        return Record(entered, is_whole)

    def take(self, record: Record) -> None:
        functions = self._launched(self._lineages.translator.function(self._version)[1])
        if not record.is_whole:
            self._note(
                f"Only the first {MOST_BYTES >> 20} MiB that @{self.model.function} passes to its "
                "dispatches were kept, so they were not tried in their later calls."
            )
        for function, version in self._dispatches.items():
            name = version.symbol.name
            self._seen[function] = _distinct(functions[name], record.entered[name])

    def calls(self, stage: Stage) -> Sequence[Calls]:
        return self._of(self._versions[stage].function)

    def _of(self, function: Function) -> Sequence[Calls]:
        if seen := self._seen.get(function):
            self._calls[function] = [*self._grouped(self._dispatches[function], seen)]
            self._seen.pop(function, None)
        return self._calls.get(function, ())

    def _grouped(self, version: Version, calls: Sequence[_Call]) -> Iterator[Calls]:
        sole = not self._runs_alone(version)
        lineage = Lineage() if sole else self._lineages.of(version)
        usual = [each for each in calls if _is_served(each, lineage)]
        if usual and lineage.interface:
            inputs = partial(_inputs, lineage.interface, usual, _same_place)
            yield Calls(inputs, [e.title for e in usual])
        groups: defaultdict[object, list[_Call]] = defaultdict(list)
        for call in calls:
            # Layouts leave padding out of a comparison, but the next dispatch may rely on it.
            if lineage.is_padded or not _is_served(call, lineage):
                groups[call.form].append(call)
        for group in groups.values():
            interface = _serving(group)
            inputs = partial(_numbered_inputs, interface, group)
            fitted = partial(self._fitted, interface)
            titles = [each.title for each in group]
            reference = fitted(self._stages[version])
            if not (sole or lineage.layouts) and (program := self._expression(version, interface)):
                reference = replace(reference, build=partial(lambda own: own, program))
            yield Calls(inputs, titles, reference, fitted, sole)

    def _expression(self, version: Version, interface: Interface) -> Program | None:
        """For calls that only move its tensors, where running it op by op would take long."""
        translator = self._lineages.translator
        own = translator.interface(version)
        if not own or any(each.operands for each in (own, *interface.calls)):
            return None
        forms = [{(p.order, p.type, p.sizes, p.access) for p in e.ports} for e in (own, interface)]
        program = translator.program(version, own) if forms[0] == forms[1] else None
        if not program or work(program) < LARGE_TERMS:
            return None
        (builder := GraphBuilder()).begin(0)
        inputs = {
            each.order: builder.input(each.name, each.type, each.shape)
            for each in interface.ports
            if each.access != "write"
        }
        builder.input(WHICH_CALL.name, WHICH_CALL.type, ())
        arguments = (inputs[each.order] for each in own.ports if each.access != "write")
        results = builder.inline(translator.graph(version, own), *arguments)
        written = (each.order for each in own.ports if each.access != "read")
        outputs = [result for _, result in sorted(zip(written, results, strict=True))]
        built = expanded(builder.finish(outputs), translator.function(version)[0])
        return replace(built, fast_maths=program.fast_maths)

    def _fitted(self, interface: Interface, stage: Stage) -> Stage:
        translator, version = self._lineages.translator, self._versions[stage]
        return replace(
            stage,
            build=partial(translator.mlir_module, version, interface),
            with_poison=partial(translator.with_poison, version, interface),
        )


def _entrances(function: Operation) -> Sequence[Operation]:
    convention = convention_of(function)
    return convention.entrances(function) if convention else ()


def _distinct(
    function: Operation, noted: Sequence[Sequence[Mapping[str, int | Array]]]
) -> list[_Call]:
    """The first and the last call with each set of constants."""
    convention, entrances = convention_of(function), _entrances(function)
    assert convention
    assert convention.called
    # A journal that filled up may end in the middle of a call.
    runs = list(zip(*noted, strict=False))
    alike: defaultdict[tuple[tuple[str, int], ...], list[int]] = defaultdict(list)
    for number, run in enumerate(runs):
        integers = ((name, n) for each in run for name, n in each.items() if isinstance(n, int))
        alike[*integers,].append(number)
    calls = {}
    for passed, numbers in alike.items():
        own = convention.called(function, dict(passed))
        ports = tuple(sorted(own.ports, key=lambda port: port.order))
        pushed = ", ".join(str(value) for _, value in sorted(own.constants.items()))
        for n in {numbers[0], numbers[-1]}:
            tensors = {
                p: np.asarray(runs[n][p.order][entrances[p.order].results[0]]) for p in ports
            }
            title = f"call {n + 1} of {len(runs)}" + f", with constants {pushed}" * bool(pushed)
            calls[n] = _Call(title, replace(own, ports=ports, convention=convention.name), tensors)
    return [calls[n] for n in sorted(calls)]


def _is_served(call: _Call, lineage: Lineage) -> bool:
    own = lineage.interface
    if not (own and lineage.reference and call.interface.continues(own)):
        return False
    return all(any(_same_place(port, each) for each in call.tensors) for port in own.ports)


def _same_place(ours: Port, theirs: Port) -> bool:
    return (ours.binding, ours.offset or 0, ours.bytes) == (
        theirs.binding,
        theirs.offset,
        theirs.bytes,
    )


def _serving(calls: Sequence[_Call]) -> Interface:
    first = calls[0].interface

    def named(call: _Call) -> Interface:
        pairs = zip(first.ports, call.interface.ports, strict=True)
        return replace(call.interface, ports=tuple(replace(p, name=f.name) for f, p in pairs))

    return replace(first, calls=tuple(map(named, calls)))


def _numbered_inputs(interface: Interface, calls: Sequence[_Call]) -> dict[str, Array]:
    inputs = _inputs(interface, calls, lambda ours, theirs: ours.order == theirs.order)
    return inputs | {WHICH_CALL.name: np.arange(len(calls), dtype=storage_dtype(WHICH_CALL.type))}


def _inputs(
    interface: Interface, calls: Sequence[_Call], same: Callable[[Port, Port], bool]
) -> dict[str, Array]:
    inputs = {}
    for port in (each for each in interface.ports if each.access != "write"):
        stored = [next(data for p, data in call.tensors.items() if same(port, p)) for call in calls]
        data = np.stack(stored)
        if port.packing:
            data = unpacked(data, port.packing, port.type, math.prod(port.shape))
        inputs[port.name] = data.view(storage_dtype(port.type)).reshape(-1, *port.shape)
    return inputs
