"""A stage under test: its compiled code, and what its runs show besides their outputs."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from kerneldbg.caches import cached_property
from kerneldbg.check.aims import Aims
from kerneldbg.check.definedness import Watched, newly_undefined
from kerneldbg.check.inputs.sets import Inputs
from kerneldbg.check.interface import pair
from kerneldbg.check.reference import Reference, is_small
from kerneldbg.check.result import Evidence, Unreached, Witness
from kerneldbg.check.running import Arrays, Executable, Positions, values_at
from kerneldbg.check.spread import Spread
from kerneldbg.evaluate.arithmetic import Arithmetic
from kerneldbg.evaluate.arrays import distance, encode
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.instrument.coverage import counted
from kerneldbg.instrument.undefined.watch import Observation
from kerneldbg.ir.module import Module
from kerneldbg.ir.program import Program
from kerneldbg.lower.pipeline import Pipeline, legalise
from kerneldbg.native.protocol import Tiling, Timing
from kerneldbg.native.runner import Watcher
from kerneldbg.native.shared import Array, SharedArray
from kerneldbg.native.tasks import Plan
from kerneldbg.trace.stage import Code, Stage

MOST_SHOWN = 4096


class Candidate:
    """With no pipeline, it is compiled plainly."""

    def __init__(
        self, stage: Stage, code: Code, reference: Reference, pipeline: Pipeline | None = None
    ) -> None:
        self.stage, self._code, self._reference = stage, code, reference
        self._pipeline = pipeline
        # Why another runtime would not take some of the inputs.
        self.refusal = ""
        self.spread = Spread(partial(legalise, code), reference)
        # Our own passes add no constant or comparison that is worth aiming at.
        own = code if isinstance(code, Program | Module) and not stage.source else None
        self.aims = Aims.of(own) if own else Aims()
        self._counted = counted(own) if isinstance(own, Module) and not own.program else None
        self._marks: dict[int, SharedArray] = {}
        self._reached = np.zeros(len(self._counted.blocks) if self._counted else 0, bool)

    @cached_property
    def executable(self) -> Executable:
        if self._pipeline and isinstance(self._code, Program):
            module = self._pipeline.compile(self._code)
            return Executable.of(module, self._reference, optimised=True)
        return Executable.of(legalise(self._code), self._reference)

    @property
    def code(self) -> Code:
        return self._code

    @property
    def is_foreign(self) -> bool:
        """Whether it is someone else's code, of which nothing is known but what it computes."""
        code, stage = self._code, self.stage
        return type(code) is Module and not (code.program or stage.program or stage.source)

    @property
    def names(self) -> Mapping[str, str]:
        """The reference's name for each of its inputs and outputs."""
        return self.executable.names

    @property
    def indivisible_seconds(self) -> float:
        """Its time, if it can only be run whole."""
        module = self.executable.module
        return 0 if module.program else module.seconds

    def run(
        self, inputs: Inputs, outputs: Arrays, plan: Plan | None, watcher: Watcher | None = None
    ) -> Timing:
        code = self.executable
        if self._counted:
            buffer = self._counted.buffer
            if (marks := self._marks.get(inputs.calls)) is None:
                marks = SharedArray(buffer.type, buffer.shape, inputs.calls)
                self._marks[inputs.calls] = marks
            # No tensor can have this name.
            code = Executable(self._counted.module, {**code.names, buffer.name: ""})
            outputs = {**outputs, "": marks}
        runner = self._reference.runner
        timing = code.run(runner, inputs.arrays, outputs, plan, watcher, reuse=not self._counted)
        if self._counted and plan and plan.tiling.hollow:
            # Nothing is compared, so what it reached is not tested.
            outputs[""].array.fill(0)
        elif self._counted:
            self._reached |= (outputs[""].array == 1).any(axis=0)
        return timing

    @property
    def unreached(self) -> Unreached | None:
        if not self._counted:
            return None
        lines, digest = self._counted.unreached(self._reached.tolist())
        return Unreached(tuple(map(self.stage.file_line, lines)), digest) if lines else None

    def evaluated(self, inputs: Inputs, output: str, positions: Array) -> Array | None:
        """What its own expression gives, whatever our compiling does to it."""
        # A stage of a log becomes an expression only when it is built.
        if not (program := self._code if isinstance(self._code, Program) else self.stage.program):
            return None
        if program == self._reference.program:
            return self._reference.expected(inputs, program[output], positions)
        own = next(name for name in program.outputs if self.names[name] == output)
        return self._evaluator(program, inputs).at(own, positions)

    def _evaluator(self, program: Program, inputs: Inputs) -> Evaluator:
        arrays = {each.name: inputs.arrays[self.names[each.name]] for each in program.inputs}
        # Recalling works on whole tensors, and of compiled code only a few elements are asked.
        in_order = self._reference.in_order
        plain = None if isinstance(self, Interpreted) else Arithmetic(in_order=in_order)
        return self._reference.evaluator(program, replace(inputs, arrays=arrays), plain)

    def acquittal(self, witness: Witness) -> object | None:
        """Its expression's value there, if that is right and so our compiled code is not."""
        value = self.evaluated(witness.inputs, witness.output, np.array([witness.position]))
        if value is None:
            return None
        expected, actual = (np.array([each]) for each in (witness.expected, witness.actual))
        return value[0] if 2 * distance(value, expected) < distance(actual, expected) else None

    @cached_property
    def _watched(self) -> Watched:
        return Watched(self.stage, self._code, self._reference, certain=True)

    def _observed(self, inputs: Inputs, tiling: Tiling | None = None) -> Observation | None:
        if inputs.kind == "extreme" and self._reference.aims.calls_library:
            # An approximation converts its argument to an integer, however huge or NaN it is.
            return None
        return self._watched.observe(inputs, tiling=tiling)

    def is_poisoned_in(self, inputs: Inputs, tiling: Tiling, positions: Positions) -> bool:
        """Whether a run of those tiles leaves an element at those positions of a call undefined."""
        seen = self._observed(inputs, tiling)
        return seen is not None and any(
            newly_undefined(seen, inputs, each)
            .reshape(inputs.calls, -1)[:, positions[each.name]]
            .any()
            for each in self._reference.outputs
        )

    def poisoned(self, inputs: Inputs, outputs: Arrays) -> tuple[Evidence, str] | None:
        """Elements that only happen to be right, since it leaves them undefined, and the cause."""
        if not (seen := self._observed(inputs)):
            return None
        for output in self._reference.outputs:
            at = np.flatnonzero(newly_undefined(seen, inputs, output))
            if len(at := at[:MOST_SHOWN]):
                values = self._reference.expected(inputs, output, at)
                actual = values_at(outputs[output.name], at)
                evidence = Evidence.of(output, at, values, actual, np.ones(len(at), bool))
                return evidence, f" by chance: it is undefined, by {self._watched.cause}"
        return None


class Interpreted(Candidate):
    """A small expression, which is evaluated as its reference is, and compiled only if need be."""

    _code: Program
    indivisible_seconds = 0

    @staticmethod
    def suits(program: Program) -> bool:
        """An output that is an input, or is listed twice, gets its own name only when compiled."""
        computed = {each.name for each in program.computes}.intersection(program.outputs)
        return len(computed) == len(program.outputs) and is_small(program)

    @cached_property
    def names(self) -> Mapping[str, str]:
        return pair(self._code, self._reference.inputs, self._reference.outputs)

    def outputs(self, inputs: Inputs) -> Arrays:
        own = self._evaluator(self._code, inputs)
        return {
            self.names[each.name]: SharedArray.holding(
                each.type, encode(own.whole(each.name, inputs.calls), each.type)
            )
            for each in self._code.results
        }
