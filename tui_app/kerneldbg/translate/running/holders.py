"""Finds a function's results again, after a pass has moved them into its arguments."""

from dataclasses import replace

from kerneldbg.translate.running.interface import Interface, Port


def with_holders(earlier: Interface, own: Interface) -> Interface | None:
    """`earlier`, with the argument of `own` that holds each result. None if that is in doubt.

    A result may have become an out-parameter, or been dropped for an argument updated in place.
    """
    (inputs, results), (arguments, returned) = _halves(earlier), _halves(own)
    pairs = [*zip(arguments, inputs, strict=False)]
    if len(pairs) < len(inputs) or not all(ours.continues(theirs) for ours, theirs in pairs):
        return None
    added = [*enumerate(arguments)][len(inputs) :]
    if own.is_dispatch or earlier.is_dispatch or not all(each.lent for _, each in added):
        return None
    updated = [(n, ours) for n, (ours, was) in enumerate(pairs) if ours.access != was.access]
    is_dropped = len(returned) + len(added) < len(results)
    # Results and out-parameters keep their order. Arguments that were there have none to keep.
    queues: list[list[tuple[int | None, Port]]] = [[(None, each) for each in returned], [*added]]
    queues += [[each] for each in updated if is_dropped]
    holders = []
    for result in results:
        fitting = [each for each in queues if each and each[0][1].continues(result)]
        if len(fitting) != 1:
            return None
        holders.append(fitting[0].pop(0)[0])
    return None if any(queues[:2]) else replace(earlier, holders=tuple(holders))


def _halves(interface: Interface) -> tuple[list[Port], list[Port]]:
    arguments = [each for each in interface.ports if each.access != "write"]
    return arguments, [each for each in interface.ports if each.access == "write"]
