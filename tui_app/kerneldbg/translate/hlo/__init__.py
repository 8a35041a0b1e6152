"""XLA's HLO as a graph. Its ops mean what StableHLO's do, so it only respells them."""

from kerneldbg.errors import NotRunnableError
from kerneldbg.hlo.model import Computation, Module
from kerneldbg.ir.graph import Graph
from kerneldbg.translate.faults import FAULTS
from kerneldbg.translate.hlo import arrays, control, custom_calls, spellings
from kerneldbg.translate.hlo.reader import Elided, Reader

AT_ONCE = spellings.RULES | arrays.RULES | control.RULES | custom_calls.RULES
RULES = control.asynchronous(AT_ONCE) | AT_ONCE


def graph_of(
    module: Module, computation: Computation | None = None, elided: Elided | None = None
) -> Graph:
    """Of the entry, unless told. Tuples among its parameters and results are flattened.

    An instruction that stops us is named with its line, in a NotRunnableError or an InvalidError.
    """
    reader, computation = Reader(module, RULES, elided), computation or module.entry
    try:
        graph = reader.graph(computation)
    except FAULTS as error:
        raise reader.located(error, computation) from error
    if not graph.outputs:
        raise NotRunnableError(f"line {computation.root.line}: it returns nothing")
    return graph
