"""Cases made from XLA's dumps of tiny JAX programs, each of which is compared with the first.

Faults are planted in the optimised HLO. The correct transformations are XLA's own passes.
"""

import functools
import importlib.util
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.mutation import faults
from benchmarks.mutation.cases import Case, Files

SUFFIX = ".hlo"
# What says where code came from, so that no line's number depends on this file's.
_PLACES = re.compile(r", metadata=\{.*?\}|^FileNames$.*?(?=^(?:%|ENTRY))", re.M | re.S)


@functools.cache
def _dumps(name: str) -> dict[str, str]:
    """The texts by the step that made them, first to last."""
    import jax

    from benchmarks.mutation.hlo_programs import PROGRAMS

    function, arguments = PROGRAMS[name]
    with tempfile.TemporaryDirectory() as folder:
        options = {"xla_dump_to": folder, "xla_dump_hlo_pass_re": ".*"}
        jax.jit(function).lower(*arguments).compile(options)
        paths = sorted(Path(folder).glob("*.after_*.txt"))
        steps = {re.sub(r".*\.(\d+)\..*\.after_([^.]*).*", r"\1 \2", p.name): p for p in paths}
        return {step: _PLACES.sub("", path.read_text()) for step, path in steps.items()}


def _files(before: str, after: str) -> Files | None:
    """None if XLA's parser refuses the text."""
    from jax.errors import JaxRuntimeError
    from jaxlib.xla_client import hlo

    try:
        hlo.hlo_module_from_text(after)
    except JaxRuntimeError:
        return None
    return Files(SUFFIX, (before, after))


def cases(wanted: Callable[[str], bool]) -> Iterator[Case]:
    if not importlib.util.find_spec("jax"):
        return
    from benchmarks.mutation.hlo_programs import PROGRAMS

    for name in (each for each in PROGRAMS if wanted(each + SUFFIX)):
        dumps, kernel = _dumps(name), name + SUFFIX
        first, *_, last = dumps.values()
        for change, mutant in faults.mutants(last, faults.HLO):
            make = functools.partial(_files, first, mutant)
            yield Case(kernel, change, True, make, faults.planted(last, mutant))
        seen = {first}
        for step, text in dumps.items():
            if text not in seen:
                seen.add(text)
                yield Case(kernel, step, False, functools.partial(_files, first, text))
