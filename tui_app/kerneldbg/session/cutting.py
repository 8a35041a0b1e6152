"""The search for the smallest cut of two graphs that still fails."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from kerneldbg.analyse.culprit.borders import Ends
from kerneldbg.analyse.culprit.found import Culprit
from kerneldbg.analyse.reduce.graphs.region import Region, Side, region_of
from kerneldbg.analyse.reduce.graphs.sizes import Shrinker
from kerneldbg.analyse.reduce.graphs.weights import Plan, cuts, plans
from kerneldbg.evaluate.arrays import encode
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.formats.cutting.cut import Cut, UnwritableError, Writer
from kerneldbg.formats.load import STEP_STEMS
from kerneldbg.ir.graph import Graph, Value
from kerneldbg.ir.signature import input_names
from kerneldbg.native.shared import Array, exact_dtype
from kerneldbg.ops import expand
from kerneldbg.session.reduction import SEARCH_SECONDS
from kerneldbg.session.trials import Trial, Trials, archived

# So many values are tried as the end of a cut, before the graph's own outputs are.
MOST_ENDS = 4
# Smaller sizes that make the error this much larger, and above the floor, have broken something.
GROWTH, FLOOR = 8, 1e-3


@dataclass(frozen=True)
class Found:
    region: Region
    plan: Plan
    cuts: tuple[Cut, Cut]
    trial: Trial


def written(writers: tuple[Writer, ...], parts: tuple[Cut, ...]) -> dict[str, bytes]:
    named = zip(STEP_STEMS, writers, parts, strict=True)
    return {stem + writer.suffix: writer.write(cut) for stem, writer, cut in named}


@dataclass
class Search:
    """`partners` gives the value before that each value after stands for, right or wrong."""

    trials: Trials
    graphs: tuple[Graph, Graph]
    writers: tuple[Writer, ...]
    culprit: Culprit
    partners: Callable[[], Mapping[str, str]]
    ends: Ends
    progress: Callable[[str], None]

    def smallest(self) -> Found | None:
        before, after = map(Side, self.graphs, (each.boundaries for each in self.writers))
        inputs = input_names(after.graph.inputs, before.graph.inputs)
        for ends in self._ends(before, after):
            if not self.ends.correspond(*ends):
                continue
            region = region_of(before, after, ends, {**self.culprit.same, **inputs})
            self.progress(f"cutting at {after.graph.spellings[ends[1]]}")
            fed = _Feeder(region, self.culprit, self.trials)
            for plan in plans(region):
                if found := self._try(region, plan, fed):
                    return self._shrunk(found, fed)
        return None

    def _ends(self, before: Side, after: Side) -> Iterator[tuple[str, str]]:
        """The culprit's may lie inside an op of the file. The values that follow it come next."""

        def is_usable(theirs: str, own: str) -> bool:
            if theirs not in before.boundaries or own not in after.boundaries:
                return False
            # Two constants that differ show nothing of how the difference came about.
            is_bare = before.is_leaf(theirs) and after.is_leaf(own)
            types = before.graph.values[theirs].tensor_type, after.graph.values[own].tensor_type
            return types[0] == types[1] and not is_bare

        assert self.culprit.witness
        first = self.culprit.expected_from, self.culprit.witness.output
        if is_usable(*first):
            yield first
        partners, later = self.partners(), after.graph.following({self.culprit.name, first[1]})
        wrong = (own for own in after.graph.values if own in later and own not in self.culprit.same)
        pairs = ((partners.get(own, ""), own) for own in wrong)
        tried = [first, *itertools.islice((e for e in pairs if is_usable(*e)), MOST_ENDS)]
        outputs = zip(before.graph.outputs, after.graph.outputs, strict=False)
        tried += [(theirs.name, own.name) for theirs, own in outputs if own.name in later]
        yield from [*dict.fromkeys(tried)][1:]

    def _try(self, region: Region, plan: Plan, fed: "_Feeder") -> Found | None:
        parts = cuts(region, plan, self.trials.settings.seed)
        try:
            files = written(self.writers, parts)
        except UnwritableError:
            return None
        trial = self.trials.tried(files | (archived(fed.arrays(parts[0])) if plan.is_fed else {}))
        is_alike = trial and trial.result.status == "differs"
        return Found(region, plan, parts, trial) if trial and is_alike else None

    def _shrunk(self, found: Found, fed: "_Feeder") -> Found:
        shrinker, error = Shrinker(found.region), self.trials.error(found.trial)
        end = time.monotonic() + SEARCH_SECONDS

        def attempt(sizes: Mapping[int, int]) -> Found | None:
            if not sizes or time.monotonic() > end:
                return None
            self.progress(f"shrinking {', '.join(f'{a} to {b}' for a, b in sizes.items())}")
            smaller = self._try(found.region, replace(found.plan, sizes=sizes), fed)
            if smaller and error is not None:
                grown = self.trials.error(smaller.trial)
                return None if grown is None or grown > max(GROWTH * error, FLOOR) else smaller
            return smaller

        if smaller := attempt(shrinker.at_once()):
            return smaller
        for size in shrinker.free:
            if size not in found.plan.sizes:
                tries = map(attempt, shrinker.smaller(found.plan.sizes, size))
                found = next(filter(None, tries), found)
        return found


class _Feeder:
    """The values that reach a region when the whole graph runs on the witness's inputs."""

    def __init__(self, region: Region, culprit: Culprit, trials: Trials) -> None:
        assert culprit.witness
        self._region, self._witness, self._runner = region, culprit.witness, trials.checker.runner
        self._values: dict[str, Array] = {}

    def arrays(self, cut: Cut) -> dict[str, Array]:
        """An axis that shrinks is first turned round, so that the wrong element stays in it."""
        starts = dict(zip(self._region.after.end.shape, self._witness.index, strict=False))
        names, arrays = iter(self._region.data), {}
        for port in cut.inputs:
            array = self._value(next(names, "") or port.values[0])
            for axis, size in enumerate(array.shape):
                if size in cut.sizes:
                    array = np.roll(array, -starts.get(size, 0), axis)
            arrays[port.name] = np.array(cut.cropped(array)).view(exact_dtype(port.type.type))
        return arrays

    def _value(self, name: str) -> Array:
        if name not in self._values:
            graph, given = self._region.before.side.graph, self._witness.inputs.bits
            arrays = self._witness.inputs.arrays.items()
            pairs = input_names(graph.inputs, [Value(a.type, a.shape, n) for n, a in arrays])
            bits = {own: given[theirs][self._witness.call :][:1] for own, theirs in pairs.items()}
            program = expand(graph.with_outputs([name]))
            evaluator = Evaluator(program, bits, None, self._runner.cancel, runner=self._runner)
            values = evaluator.whole(program.outputs[0])[0]
            self._values[name] = encode(values, graph.values[name].type)
        return self._values[name]
