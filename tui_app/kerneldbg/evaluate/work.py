"""How much work an expression is, counted in terms."""

from kerneldbg.ir.callees import Compiled, While
from kerneldbg.ir.nodes import Read
from kerneldbg.ir.ordering import Sort
from kerneldbg.ir.program import Call, Compute, Constant, Program

# How many terms the evaluator takes for one set of inputs.
EVALUATED_TERMS = 3_000_000
# Code that is run does about this many terms in a second.
TERMS_A_SECOND = 1e8


def work(program: Program, elements: int | None = None) -> int:
    """At most how many terms it takes to evaluate so many elements of each output, or all."""
    demand = {
        tensor.name: tensor.size if elements is None else elements for tensor in program.results
    }
    total, sites = 0, set()
    for tensor in reversed(program.definitions):
        count = demand.get(tensor.name, 0)
        if isinstance(tensor, Call) and count and tensor.site not in sites:
            sites.add(tensor.site)
            trips = tensor.callee.trips if isinstance(tensor.callee, While) else 1
            total += trips * sum(map(work, tensor.callee.programs.values()))
            if isinstance(tensor.callee, Compiled):
                total += int(tensor.callee.module.seconds * TERMS_A_SECOND)
            demand |= {name: demand.get(name, 0) + program[name].size for name in tensor.operands}
        if isinstance(tensor, Call | Constant):
            continue
        if isinstance(tensor, Compute) and not isinstance(tensor.body, Read):
            count = min(count, tensor.size) * tensor.terms
        elif isinstance(tensor, Sort):
            count = min(count * tensor.shape[tensor.axis or 0], tensor.size)
        total += count
        for name in tensor.operands:
            demand[name] = demand.get(name, 0) + count
    return total
