"""Where error enters a graph: how far each value is from its partner, and the first NaN."""

import numpy as np

from kerneldbg.analyse.culprit.computed import Computed
from kerneldbg.analyse.culprit.found import ValueReport
from kerneldbg.analyse.culprit.search import Fault, together, tolerances
from kerneldbg.analyse.culprit.walking import Pair, Partner
from kerneldbg.check.twins import NEAR, differs, mean_error
from kerneldbg.trace.pairing import NAMES_AND_PLACES, paired


def value_reports(
    after: Computed, pair: Pair | None, fault: Fault | None
) -> dict[str, ValueReport]:
    """The errors are those of the graph as it runs, so each includes what reaches it."""
    partners, (first, makes) = _partners(pair, fault) if pair else {}, _first_not_finite(after)
    reports = {}
    for name in (each for each in after.stated if each in after.tensors):
        partner, error = partners.get(name), None
        if pair and partner:
            error = 0.0
            if name in after.values or (fault and fault.name == name):
                actual, expected = after.array(name), pair.expected(partner, after.tensors[name])
                error = mean_error(actual, expected) if differs(actual, expected) else 0.0
        is_stated = pair and partner and partner.name in pair.before.stated
        theirs = partner.name if partner and is_stated else None
        axes = partner.axes if partner else ()
        reports[name] = ValueReport(theirs, error, makes if name == first else "", axes)
    return reports


def _partners(pair: Pair, fault: Fault | None) -> dict[str, Partner]:
    """With the fault mended, the values after it show which they stand for."""
    pair.tolerance, after = next(tolerances(pair)), pair.after
    pinned = together(pair, fault.name, fault.partner) if fault else {}
    walk = pair.walked(pinned)
    partners, hints = walk.partners, paired(after.graph, pair.before.graph, NAMES_AND_PLACES)
    for name in after.values.keys() & after.stated.keys():
        tensor, values = after.tensors[name], walk.values[name]
        hinted = [hints[name]] if hints.get(name) in pair.before.tensors else []
        hint = next(pair.fitting(tensor, hinted), None)
        if hint and (name not in partners or pair.agrees(values, pair.expected(hint, tensor))):
            partners[name] = hint
        elif name not in partners and name in after.varying:
            nearest, error = next(pair.ranked(tensor, values), (None, 1))
            if nearest and error <= NEAR:
                partners[name] = nearest
    return partners


def _first_not_finite(graph: Computed) -> tuple[str, str]:
    """A constant infinity, as a mask has, is meant. A NaN that is made from it is not."""
    for name, operands in graph.stated.items():
        values = graph.values.get(name)
        if values is None or not operands or values.dtype.kind != "f" or np.isfinite(values).all():
            continue
        given = [graph.array(each) for each in operands if each in graph.tensors]
        if np.isnan(values).any() and not any(np.isnan(each).any() for each in given):
            return name, "NaN"
        if all(np.isfinite(each).all() for each in given):
            return name, "infinity"
    return "", ""
