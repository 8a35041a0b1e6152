"""A value that has no partner, and yet is shown to be what makes a later one wrong."""

from collections.abc import Callable

import numpy as np

from kerneldbg.analyse.culprit.search import HORIZON, Fault
from kerneldbg.analyse.culprit.walking import Pair
from kerneldbg.check.twins import shares
from kerneldbg.evaluate.arrays import rounded
from kerneldbg.ir.numbers import Format
from kerneldbg.native.shared import Array
from kerneldbg.ops.elementwise import Convert

SECANT_STEPS = 8
# A mending may leave this share of the error, since a fitted number is itself rounded.
LEFT = 1 / 1024


def newcomer(pair: Pair, fault: Fault) -> str | None:
    """A new number that another would mend, or a new rounding without which all is well."""
    after, walk = pair.after, fault.walk
    expected = pair.expected(fault.partner, after.tensors[fault.name])
    behind = after.leading(fault.name, lambda n: n not in walk.sure or n not in after.varying)
    allowed = max(
        pair.tolerance, LEFT * shares(after.array(fault.name, walk.values), expected).max()
    )

    def giving(name: str) -> Callable[[Array], Array]:
        def outcome(values: Array) -> Array:
            own = after.stepwise(walk.values | {name: values})
            for tensor in (each for each in after.following({name}) if each.name in behind):
                own.step(tensor)
            return own.values[fault.name]

        return outcome

    for name in behind[:-1] if len(behind) <= HORIZON else ():
        node, tensor = after.graph.producers.get(name), after.tensors[name]
        if not (node and tensor.type.is_float and name in after.stated) or name in walk.partners:
            continue
        if isinstance(node.operator, Convert) and node.operands[0].name in after.tensors:
            values = after.array(node.operands[0].name, walk.values)
        elif not node.operands and len(np.unique(values := after.array(name, walk.values))) == 1:
            values = _fitted(giving(name), values, expected, tensor.type)
        else:
            continue
        if values.dtype.kind == "f" and shares(giving(name)(values), expected).max() <= allowed:
            return name
    return None


def _fitted(
    outcome: Callable[[Array], Array], start: Array, expected: Array, element: Format
) -> Array:
    """The number that mends the element which is farthest off, by the secant method."""

    def filled(number: float) -> Array:
        return rounded(np.full(start.shape, number), element)

    with np.errstate(all="ignore"):
        errors = outcome(start).astype(np.float64) - expected
        at = np.nan_to_num(abs(errors), posinf=0).argmax()
        old, old_error = float(start[0]), errors[at]
        new = old * 9 / 8 or 1.0
        for _ in range(SECANT_STEPS):
            error = np.float64(outcome(filled(new))[at]) - expected[at]
            if not np.isfinite(step := error * (new - old) / (error - old_error)) or not step:
                break
            old, old_error, new = new, error, new - step
    return filled(new)
