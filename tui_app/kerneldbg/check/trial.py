"""One run of one module on one set of inputs, compared with the oracle."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from kerneldbg.check import compare, interface
from kerneldbg.check.arithmetic import Value
from kerneldbg.check.arrays import decode, is_poison, poison, poison_like, same
from kerneldbg.check.compare import Tolerance
from kerneldbg.check.inputs import LABELS, Inputs
from kerneldbg.check.oracle import Oracle
from kerneldbg.check.partitions import canonicalise
from kerneldbg.check.reference import coordinates
from kerneldbg.check.result import RIGHT, WRONG, Evidence, Result, Witness
from kerneldbg.check.speed import Speed
from kerneldbg.check.suspects import Suspects
from kerneldbg.ir.module import Launch, Module
from kerneldbg.ir.numbers import Format
from kerneldbg.ir.ordering import Sort
from kerneldbg.ir.program import Program, Tensor
from kerneldbg.lower.pipeline import Pipeline, legalise
from kerneldbg.native import tasks
from kerneldbg.native.protocol import Box
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array, SharedArray

PARTIAL_SECONDS = 0.04
FEWEST_POSITIONS = 16
INCONCLUSIVE = (
    "its error is far beyond the reference's, but this kernel magnifies rounding too much to tell "
    "why; --rtol or --atol decides"
)

# Told the share of the run that is done, and what has been compared so far.
Observer = Callable[[float, Evidence | None], None]
# By the oracle's name for each.
Outputs = Mapping[str, SharedArray]


@dataclass(frozen=True)
class Executable:
    """A module, whether O3 is to be applied, and the oracle's name for each of its buffers."""

    module: Module
    optimised: bool
    names: Mapping[str, str]

    @staticmethod
    def of(
        code: Program | Module, oracle: Oracle, pipeline: Pipeline | None = None
    ) -> "Executable":
        """With no pipeline, it is compiled plainly."""
        module = (
            pipeline.compile(code) if pipeline and isinstance(code, Program) else legalise(code)
        )
        names = interface.pair(module, oracle.inputs, oracle.outputs)
        return Executable(module, pipeline is not None, names)


@dataclass
class Trial:
    oracle: Oracle
    runner: Runner
    tolerance: Tolerance
    inputs: Inputs
    # Whether only equality will do.
    exact: bool
    outputs: Outputs

    @property
    def leads(self) -> bool:
        """Coverage counts on the user's own inputs, and on the first of ours."""
        first = "exact" if self.oracle.limit else "realistic"
        return self.inputs.kind in ("given", first)

    @property
    def is_sampled(self) -> bool:
        """Whether the oracle leaves some elements out."""
        return any(
            len(self.oracle.positions(self.inputs, each)) < each.size * self.inputs.calls
            for each in self.oracle.outputs
        )

    def run_part(self, executable: Executable) -> Result:
        """Runs only the boxes that the oracle's positions need, for as many as time allows."""
        positions = {
            each.name: self.oracle.positions(self.inputs, each) for each in self.oracle.outputs
        }
        plan = self._plan(executable, positions)
        while plan.seconds * self.inputs.calls > PARTIAL_SECONDS and not self.inputs.focus:
            fewer = {
                name: at[: max(len(at) // 2, FEWEST_POSITIONS)] for name, at in positions.items()
            }
            cheaper = self._plan(executable, fewer)
            if cheaper.seconds > 0.9 * plan.seconds:
                break
            positions, plan = fewer, cheaper
        for name, at in positions.items():
            flat = self.outputs[name].array.reshape(-1)
            flat[at] = poison_like(flat)
        self.runner.run(
            executable.module, self._arrays(executable), plan, optimised=executable.optimised
        )
        self._settle_partitions(positions)
        return self._result(
            [self._sampled(each, len(positions[each.name])) for each in self.oracle.outputs]
        )

    def run_whole(
        self,
        executable: Executable,
        baseline: Outputs | None,
        observer: Observer | None,
    ) -> Result:
        """`baseline` is the compiled reference's output, with which every element is compared."""
        for shared in self.outputs.values():
            poison(shared.array)
        first = self.oracle.outputs[0]
        live = self._sampled(first, 0)
        if observer and baseline and self.exact:
            live = replace(live, everywhere=np.zeros(first.shape, np.uint8))

        def watch(launch: Launch, box: Box, done: float) -> None:
            nonlocal live
            assert observer
            if executable.names.get(launch.tensor) == first.name and launch.shape == first.shape:
                live = self._compare_box(live, box, baseline)
            observer(done, live)

        timing = self.runner.run(
            executable.module,
            self._arrays(executable),
            optimised=executable.optimised,
            reuse=True,
            watcher=observer and watch,
        )
        return replace(self.judge(baseline), speed=Speed(timing.kernel_seconds / self.inputs.calls))

    def judge(self, baseline: Outputs | None) -> Result:
        """Takes the outputs as they stand, which must be whole."""
        self._settle_partitions({})
        evidence = [self._sampled(each) for each in self.oracle.outputs]
        if baseline:
            evidence = [self._everywhere(each, baseline[each.output]) for each in evidence]
        return self._result(evidence)

    def _settle_partitions(self, positions: Mapping[str, Array]) -> None:
        for output in self.oracle.outputs:
            if isinstance(output, Sort) and output.partitions:
                shared = self.outputs[output.name]
                reference = self.oracle.reference(self.oracle.program, self.inputs, exact=True)
                written = positions.get(output.name, np.arange(shared.array.size))
                canonicalise(reference, output, shared, written)

    def _arrays(self, executable: Executable) -> dict[str, SharedArray]:
        module, names = executable.module, executable.names
        arrays = {each.name: self.inputs.arrays[names[each.name]] for each in module.inputs}
        return arrays | {each.name: self.outputs[names[each.name]] for each in module.outputs}

    def _plan(self, executable: Executable, positions: Mapping[str, Array]) -> tasks.Plan:
        wanted = {}
        for buffer in executable.module.outputs:
            at = positions[executable.names[buffer.name]]
            points = np.stack(coordinates(at, buffer.shape), axis=-1)[:, 1:]
            wanted[buffer.name] = np.stack([points, points], axis=-1)
        return tasks.needed(executable.module, wanted)

    def _actual(self, output: str, positions: Array) -> Array:
        shared = self.outputs[output]
        return decode(shared.array.reshape(-1)[positions], shared.type)

    def wrong(self, actual: Array, expected: Value, output: Tensor) -> Array:
        signed_zeros = self.inputs.kind != "exact" and self.oracle.fixes_bits
        return compare.wrong(actual, expected, output.type, self.tolerance, signed_zeros)

    def _evidence(self, output: Tensor, positions: Array, expected: Value) -> Evidence:
        actual = self._actual(output.name, positions)
        axes = tuple(axis.name for axis in output.axes)
        wrong = self.wrong(actual, expected, output)
        return Evidence(
            output.name, output.type, axes, output.shape, positions, expected[0], actual, wrong
        )

    def _sampled(self, output: Tensor, count: int | None = None) -> Evidence:
        expected = self.oracle.expected(self.inputs, output, self.exact)
        positions = self.oracle.positions(self.inputs, output)[:count]
        return self._evidence(output, positions, tuple(part[:count] for part in expected))

    def _compare_box(self, live: Evidence, box: Box, baseline: Outputs | None) -> Evidence:
        """Adds a finished box to what the observer sees."""
        output = self.oracle.program[live.output]
        sample = self._sampled(output)
        done = np.isin(sample.positions, live.positions)
        inside = np.ones(len(done), bool)
        for number, offset in enumerate(coordinates(sample.positions, output.shape)[1:]):
            inside &= (box[2 * number] <= offset) & (offset < box[2 * number + 1])
        if baseline and live.everywhere is not None:
            window = tuple(map(slice, box[::2], box[1::2]))
            pair = (
                decode(each[output.name].array[0][window], each[output.name].type)
                for each in (self.outputs, baseline)
            )
            live.everywhere[window] = np.where(same(*pair), RIGHT, WRONG)
        return replace(sample.where(done | inside), everywhere=live.everywhere)

    def _everywhere(self, sampled: Evidence, baseline: SharedArray) -> Evidence:
        """Compiled code names the suspects, and the reference judges the worst of them."""
        output = self.oracle.program[sampled.output]
        suspects = Suspects.between(self.outputs[output.name], baseline)
        worst = suspects.worst()
        expected = self.oracle.expected(self.inputs, output, self.exact, worst)
        evidence = sampled.joined(self._evidence(output, worst, expected))

        wrong = np.zeros((self.inputs.calls, output.size), bool)
        if evidence.wrong.any():
            if not self.exact or self.tolerance:
                suspects = suspects.beyond(evidence.positions[~evidence.wrong])
            wrong.put(suspects.positions, True)
            wrong.put(evidence.positions, evidence.wrong)
        marks = np.where(wrong.any(axis=0), np.uint8(WRONG), np.uint8(RIGHT))
        return replace(evidence, everywhere=marks.reshape(output.shape))

    def _result(self, evidence: list[Evidence]) -> Result:
        checked, mismatches = map(sum, zip(*(each.counts for each in evidence), strict=True))
        result = Result("match", "", checked, self.oracle.total, mismatches)
        result = replace(result, evidence=evidence[0], error=self._error(evidence))
        guilty = next((each for each in evidence if each.wrong.any()), None)
        if guilty is None:
            return self._unless_inconclusive(result, evidence)
        witness = Witness.of(guilty, self.inputs)
        stored = self.outputs[guilty.output].array[witness.call, *witness.index]
        cause = f"for {witness.probed}" if witness.probed else f"on {LABELS[self.inputs.kind]}"
        reason = f"{witness}{_unwritten(stored, guilty.type)}, {cause}"
        return replace(result, status="differs", reason=reason, witness=witness, evidence=guilty)

    def _unless_inconclusive(self, match: Result, evidence: list[Evidence]) -> Result:
        if self.tolerance or not match.error:
            return match
        for each in evidence:
            expected = self.oracle.expected(self.inputs, self.oracle.program[each.output], False)
            count = min(len(each.actual), len(expected[0]))
            if compare.is_inconclusive(each.actual[:count], tuple(p[:count] for p in expected)):
                return replace(match, status="not_run", reason=INCONCLUSIVE)
        return match

    def _error(self, evidence: list[Evidence]) -> tuple[float, float] | None:
        if self.inputs.kind not in ("realistic", "given") or not self.oracle.program.computes:
            return None
        errors = []
        for each in evidence:
            output = self.oracle.program[each.output]
            declared, ideal, _ = self.oracle.expected(self.inputs, output, exact=False)
            actual = each.actual[: len(ideal)]
            own = compare.largest_error(actual, ideal[: len(actual)])
            errors.append((own, compare.largest_error(declared, ideal)))
        return max(errors)


def _unwritten(stored: Array, element: Format) -> str:
    if stored.itemsize == 1 or not is_poison(stored):
        return ""
    # No arithmetic gives that NaN, but any may give that integer.
    return " (never written)" if element.is_float else " (or never written)"
