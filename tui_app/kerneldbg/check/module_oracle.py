"""A reference that has no formula: what to expect is found by running it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kerneldbg.check.arithmetic import Value
from kerneldbg.check.arrays import decode, is_poison, poison
from kerneldbg.check.compare import ANY_VALUE
from kerneldbg.check.definedness import Definedness
from kerneldbg.check.inputs import Inputs
from kerneldbg.check.interface import as_tensors
from kerneldbg.check.leeway import Leeway
from kerneldbg.check.module_inputs import Candidates
from kerneldbg.check.oracle import Oracle
from kerneldbg.check.settings import Settings
from kerneldbg.errors import CrashError, NotRunnableError, TimedOutError
from kerneldbg.ir.module import Module
from kerneldbg.ir.nodes import Op
from kerneldbg.ir.program import Compute, Program, Tensor, axes_of
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import Array, SharedArray


@dataclass(frozen=True)
class Opaque(Tensor):
    """An output of the module."""


def conversions_like(module: Module) -> Iterator[Program]:
    """The conversions to or from a narrow float that have its signature."""
    if not len(module.inputs) == len(module.outputs) == 1:
        return
    (source,), (result,) = as_tensors(module.inputs), module.outputs
    narrow = source.type.is_narrow or result.type.is_narrow
    if source.shape != result.shape or source.type == result.type or not narrow:
        return
    may_saturate = result.type.is_narrow and source.type.is_float
    for how in ("cast", "saturate") if may_saturate else ("cast",):
        body = Op(result.type, how, (source[(axis.var for axis in source.axes)],))
        yield Program(
            (source, Compute(result.name, result.type, source.axes, body)), (result.name,)
        )


class ModuleOracle(Oracle):
    """What is undefined in the reference is left out. So is a crash, unless it comes first."""

    def __init__(self, module: Module, settings: Settings, runner: Runner) -> None:
        outputs = [Opaque(each.name, each.type, axes_of(each.shape)) for each in module.outputs]
        program = Program(
            (*as_tensors(module.inputs), *outputs), tuple(each.name for each in outputs)
        )
        super().__init__(program, [], settings, runner)
        self.limit = 0
        self._module = module
        self._leeway = Leeway.of(module.text, bool(settings.tolerance))
        self._candidates = Candidates(self, module.text, self._leeway, settings.seed)
        self._definedness = Definedness.of(module, runner, self._candidates.small)
        self._values: dict[Inputs, dict[str, Array]] = {}
        self._poison: dict[Inputs, dict[str, Array]] = {}
        if not (first := next(self.all_inputs(), None)):
            # A crash says more.
            self._run(self._candidates.plain)
            raise NotRunnableError(
                "its result is poison, or its behaviour undefined, on every input that was tried; "
                "--arg or --input can give it others"
            )
        if all(map(is_poison, self._values[first].values())):
            raise NotRunnableError("it returns, writes and prints nothing that could be compared")

    @property
    def fixes_bits(self) -> bool:
        return self._leeway.fixes_bits

    def _make(self) -> Iterator[Inputs]:
        given = [self._given_inputs()] if self._given else []
        generated = self._candidates.all(watched=bool(self._definedness))
        for number, inputs in enumerate(itertools.chain(given, generated)):
            try:
                if self._definedness:
                    if not (sifted := self._definedness.sifted(inputs)):
                        if inputs.kind == "given":
                            raise NotRunnableError("its result is undefined on your inputs")
                        continue
                    inputs, undefined = sifted
                    self._poison[inputs] = undefined
                self._values[inputs] = self._run(inputs)
            except CrashError as crash:
                if not number:
                    raise
                if isinstance(crash, TimedOutError):
                    return
            else:
                yield inputs

    def _run(self, inputs: Inputs) -> dict[str, Array]:
        outputs = {
            each.name: SharedArray(each.type, each.shape, inputs.calls) for each in self.outputs
        }
        for shared in outputs.values():
            poison(shared.array)
        self._runner.run(self._module, inputs.arrays | outputs)
        return {name: shared.array for name, shared in outputs.items()}

    def positions(self, inputs: Inputs, output: Tensor) -> Array:
        return np.arange(output.size * inputs.calls)

    def expected(
        self, inputs: Inputs, output: Tensor, exact: bool, positions: Array | None = None
    ) -> Value:
        element = output.type
        values = decode(self._values[inputs][output.name], element).reshape(-1)
        with np.errstate(all="ignore"):
            ideal = values.astype(np.float64) if element.is_float else values
            slack = self._leeway.slack(ideal, output)
        if (undefined := self._poison.get(inputs, {}).get(output.name)) is not None:
            slack = np.where(undefined, ANY_VALUE, slack)
        return tuple(
            part if positions is None else part[positions] for part in (values, ideal, slack)
        )
