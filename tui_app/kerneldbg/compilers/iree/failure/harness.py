"""A module with the source kernel's interface, in which a dispatch function does the real work."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from kerneldbg.compilers.iree.abi import Call, emit_wrapper
from kerneldbg.compilers.iree.failure.bindings import Bindings, Place
from kerneldbg.compilers.iree.failure.packing import Packing
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.loops import Define, Nest
from kerneldbg.ir.module import Launch, Module, View
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Const
from kerneldbg.ir.numbers import Format, integer
from kerneldbg.ir.program import Compute
from kerneldbg.llvm.entities import entities
from kerneldbg.llvm.origins import without_origins
from kerneldbg.lower.llvm.builder import FunctionBuilder, ModuleBuilder
from kerneldbg.lower.materialise import Materialise
from kerneldbg.lower.pipeline import legalise
from kerneldbg.translate.llvm_dialect.model import Instruction
from kerneldbg.translate.llvm_dialect.translate import translate

# For one term of a sum, in vector code. It only sizes tasks and samples.
TERM_SECONDS = 0.1e-9


def harness(packing: Packing, bindings: Bindings, narrow: Mapping[Instruction, Format]) -> Module:
    result = packing.result
    assert isinstance(result, Compute)
    host = _host(packing, result)
    buffers, views, table = _shared_out(host, bindings)
    module = ModuleBuilder()
    symbol = translate(bindings.probe.function, module, narrow)
    call = Call(symbol, bindings.grid, table, bindings.probe.constants)
    fill = next(each for each in host.launches if each.tensor == result.name)
    prologue = (fill.symbol, result.name) if bindings.accumulates else None
    emit_wrapper(FunctionBuilder(module, "workgroups"), call, len(result.shape), prologue)
    _adopt(module, host, without="" if prologue else fill.symbol)
    grain = call.grain(result.shape)
    seconds = result.size * result.terms * TERM_SECONDS
    launch = Launch("workgroups", result.name, call.buffers, result.shape, grain, grain, seconds)
    launches = tuple(launch if each is fill else each for each in host.launches)
    return Module(module.text(), buffers, launches, host.program, tuple(module.notes), views)


def _host(packing: Packing, result: Compute) -> Module:
    """Our own code for all but the dispatch, whose nest only clears the result."""
    cleared = Define(replace(result, body=Const(result.type, 0)))

    def clear(nest: Nest) -> Nest:
        return replace(nest, body=(cleared,)) if nest.tensor == result.name else nest

    return legalise(Materialise().apply(packing.program).map(clear))


def _shared_out(
    host: Module, bindings: Bindings
) -> tuple[tuple[Buffer, ...], tuple[View, ...], dict[int, tuple[str, int]]]:
    """Tensors that share a binding become views of one buffer. The others keep their own."""
    groups: defaultdict[int, list[Place]] = defaultdict(list)
    for place in (*bindings.operands, bindings.result):
        groups[place.binding].append(place)
    buffers = {each.name: each for each in host.buffers}
    views, table = [], {}
    names = Names(buffers)
    for number, places in groups.items():
        start = min(each.offset for each in places)
        name = places[0].tensor.name
        if len(places) > 1:
            name = names.fresh(f"binding{number}")
            size = max(each.end for each in places) - start
            buffers[name] = Buffer(name, integer(8), (size,), "temporary")
            views += [View(buffers.pop(p.tensor.name).name, name, p.offset - start) for p in places]
        table[number] = name, start
    return tuple(buffers.values()), tuple(views), table


def _adopt(module: ModuleBuilder, host: Module, without: str) -> None:
    """Copies the host's functions. Their debug locations belong to another module, and go."""
    for each in entities(without_origins(host.text)):
        if each.kind == "define" and each.name != without:
            module.functions.append(f"{each.text}\n")
        elif each.kind in ("declare", "global"):
            module.declarations[each.text] = None
