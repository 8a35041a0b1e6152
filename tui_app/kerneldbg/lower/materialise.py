from dataclasses import dataclass, replace

import networkx as nx

from kerneldbg.ir.bounds import padding_reached
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.indexes import Linear, Ranges, ranges_of
from kerneldbg.ir.loops import Kernel, task_bounds
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import (
    Axis,
    Node,
    Op,
    Read,
    Reduce,
    reduced_axes,
    substitute,
)
from kerneldbg.ir.program import Compute, Constant, Input, Program, Tensor, axes_of
from kerneldbg.lower.base import Pass
from kerneldbg.lower.calls import Nests
from kerneldbg.lower.order_keys import OrderKeys


@dataclass(frozen=True)
class Materialise(Pass):
    """Puts the tensors in order and gives each a buffer that starts at zero.

    T[i:2:6] = A[i];  C[j:4] = T[j + 2]   ->   T[i:4] = A[i + 2];  C[j:4] = T[j]
    """

    name = "materialise"
    takes = Program
    required = True

    def apply(self, program: Program) -> Kernel:
        program = _prepared(program)
        made = Nests(Names(program.names), _prepared)
        for given in program.inputs:
            made.buffers[given.name] = Buffer(given.name, given.type, given.shape, "input")
        for each in program.results:
            made.buffers[each.name] = Buffer(each.name, each.type, each.shape, "output")
        made.add(program.definitions)
        return Kernel(tuple(made.buffers.values()), tuple(made.nests), program)


def _prepared(program: Program) -> Program:
    program = OrderKeys().apply(program)
    program = _own_outputs(program.map(lambda tensor: _clear_of_bounds(tensor.spelled())))
    ordered = [_rebased(program[name], program) for name in _order(program)]
    return Program((*program.inputs, *ordered), program.outputs)


def _clear_of_bounds(tensor: Tensor) -> Tensor:
    """Renames any axis called `i_lo` or `i_hi`, which would hide an end of the box along `i`."""
    if not isinstance(tensor, Compute):
        return tensor
    own = {axis.name for axis in (*tensor.axes, *reduced_axes(tensor.body))}
    bounds = {end.name for axis in tensor.axes for end in task_bounds(axis)}
    names = Names(own | bounds)
    fresh = {name: names.fresh(name) for name in sorted(own & bounds)}
    return tensor.with_variables_renamed(lambda name: fresh.get(name, name))


def _own_outputs(program: Program) -> Program:
    """An input or a constant that is returned, or a tensor returned twice, is copied."""
    names = Names(program.names)
    tensors, outputs = list(program.tensors), list[str]()
    for result in program.results:
        if isinstance(result, Input | Constant) or result.name in outputs:
            tensors.append(Compute(names.fresh("out"), result.type, result.axes, result.element))
            outputs.append(tensors[-1].name)
        else:
            outputs.append(result.name)
    return Program(tuple(tensors), tuple(outputs))


def _order(program: Program) -> list[str]:
    """Depth first from the outputs, so that a tensor is made just before it is used."""
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_edges_from(("", name) for name in program.outputs)
    graph.add_edges_from(
        (each.name, name) for each in program.definitions for name in each.operands
    )
    graph.add_node("")
    order = nx.dfs_postorder_nodes(graph, "")
    return [name for name in order if name and not isinstance(program[name], Input)]


def _rebased(tensor: Tensor, program: Program) -> Tensor:
    if not isinstance(tensor, Compute):
        return tensor
    axes = tuple(Axis(axis.name, 0, axis.extent) for axis in tensor.axes)
    shifts = {axis.name: axis.var + axis.start for axis in tensor.axes if axis.start}

    def visit(node: Node, ranges: Ranges, conditional: bool) -> Node:
        if isinstance(node, Read):
            # An index may itself be read from a tensor.
            inner = node.with_children(tuple(visit(e, ranges, conditional) for e in node.children))
            assert isinstance(inner, Read)
            read = _shifted(inner, program[node.tensor], bool(shifts))
            return _widened(read, program[node.tensor], ranges) if conditional else read
        if isinstance(node, Reduce):
            ranges = {**ranges, **ranges_of(node.axes)}
        conditional = conditional or (isinstance(node, Op) and node.name == "select")
        return node.with_children(tuple(visit(each, ranges, conditional) for each in node.children))

    body = visit(substitute(tensor.body, shifts), ranges_of(axes), False)
    return replace(tensor, axes=axes, body=body, routine=None)


def _shifted(read: Read, source: Tensor, tidy: bool) -> Read:
    indexes = (
        Linear.of(index - axis.start).node() if tidy or axis.start else index
        for index, axis in zip(read.indexes, source.axes, strict=True)
    )
    return replace(read, indexes=tuple(indexes))


def _widened(read: Read, source: Tensor, ranges: Ranges) -> Read:
    """Compiled code evaluates both sides of a condition, so the side not taken needs padding."""
    return replace(read, padding=padding_reached(read.indexes, axes_of(source.shape), ranges))
