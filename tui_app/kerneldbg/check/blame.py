"""Tells a fault of the user's stage from a fault in our own lowering of it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kerneldbg.check.result import Witness
from kerneldbg.check.trial import Trial
from kerneldbg.errors import CrashError, InvalidError, NotRunnableError
from kerneldbg.ir.program import Program


class OwnFaultError(NotRunnableError):
    """Our compiled code disagrees with the reference evaluation of the very same expression."""


# How a sound expression fails when the pipeline that compiled it is at fault.
PIPELINE_FAULTS = (OwnFaultError, CrashError, InvalidError)


def confirm(witness: Witness, trial: Trial, program: Program, names: Mapping[str, str]) -> None:
    """The stage is blamed only if the reference evaluator, given its expression, is wrong too."""
    oracle = trial.oracle
    arrays = {each.name: trial.inputs.arrays[names[each.name]] for each in program.inputs}
    evaluator = oracle.reference(program, replace(trial.inputs, arrays=arrays), trial.exact)
    output = program.outputs[oracle.program.outputs.index(witness.output)]
    value = evaluator.at(output, np.array([witness.position]))
    compiled = np.array([witness.actual], value[0].dtype)
    if trial.wrong(compiled, value, oracle.program[witness.output]).any():
        raise OwnFaultError(
            f"kerneldbg miscompiled this stage, whose expression gives {value[0][0]} at {witness}"
        )
