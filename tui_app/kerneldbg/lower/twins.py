"""Nests that differ only in their buffers, as a model's layers do, are lowered once for a run."""

from collections.abc import Callable, Hashable
from dataclasses import replace

from kerneldbg.ir.loops import Kernel, Nest
from kerneldbg.ir.module import Launch, Module
from kerneldbg.ir.nodes import Read
from kerneldbg.lower.tuning.nests import map_accesses


def lowered_once(kernel: Kernel, lower: Callable[[Kernel], Module]) -> Module:
    """Each twin launches the code of the first, whose origins that code therefore has."""
    if len(kernel.nests) < 2:
        return lower(kernel)
    driven = kernel.driven
    firsts: dict[Hashable, list[str]] = {}
    # For each twin, the first one's tensor, and its own name for each buffer of that nest.
    twins: dict[str, tuple[str, dict[str, str]]] = {}
    spare: set[str] = set()
    for nest in kernel.nests:
        if nest.axes and nest.tensor not in driven:
            form, names = _anonymous(nest, kernel)
            if (first := firsts.setdefault(form, names)) is not names:
                own = {a: b for a, b in zip(first, names, strict=True) if kernel[a].role != "local"}
                twins[nest.tensor] = first[0], own
                spare.update(name for name in names if kernel[name].role == "local")
    nests = tuple(each for each in kernel.nests if each.tensor not in twins)
    buffers = tuple(each for each in kernel.buffers if each.name not in spare)
    module = lower(replace(kernel, nests=nests, buffers=buffers))
    made = {each.tensor: each for each in module.launches}

    def launch(tensor: str) -> Launch:
        if tensor not in twins:
            return made[tensor]
        first, own = twins[tensor]
        buffers = tuple(own.get(name, name) for name in made[first].buffers)
        return replace(made[first], tensor=tensor, buffers=buffers)

    launches = (launch(each.tensor) for each in kernel.nests if each.tensor not in driven)
    return replace(module, launches=tuple(launches))


def _anonymous(nest: Nest, kernel: Kernel) -> tuple[Hashable, list[str]]:
    """All that decides its code, and the names of its buffers, its own tensor first."""
    numbers = {nest.tensor: "0"}

    def numbered(access: Read) -> Read:
        return replace(access, tensor=numbers.setdefault(access.tensor, str(len(numbers))))

    form = replace(nest, tensor="0", body=map_accesses(nest.body, numbered))
    buffers = (kernel[name] for name in numbers)
    kinds = ((each.type, each.shape, each.role == "local", each.is_packed) for each in buffers)
    return (form, *kinds), list(numbers)
