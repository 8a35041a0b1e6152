"""ONNX Runtime's own run of a model, as code that the judge can launch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from kerneldbg.compilers.onnxruntime.setting import WORKER, Setting
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.graph import Graph, GraphNode
from kerneldbg.ir.module import FLUSHES, Hosted
from kerneldbg.ir.nodes import Const, Node, Op
from kerneldbg.ir.program import Program
from kerneldbg.native.shared import Array
from kerneldbg.ops import Elementwise, expand

# ONNX says little of NaN, infinity or the sign of zero, and the kernels take that freedom.
FLAGS = frozenset({"nnan", "ninf", "nsz", "arcp", "afn", "reassoc", FLUSHES})


def hosted(
    setting: Setting,
    program: Program,
    names: Sequence[str],
    fixed: Mapping[str, Array],
    graph: Graph,
) -> Hosted:
    """It has the signature of `program`, whose inputs and then outputs the model calls `names`.

    `graph` is the form of the model that it must equal.
    """
    nodes = tuple(map(_coarsened, graph.nodes))
    coarse = None if nodes == graph.nodes else replace(graph, nodes=nodes)
    inputs = (Buffer(e.name, e.type, e.shape, "input") for e in program.inputs)
    outputs = (Buffer(e.name, e.type, e.shape, "output") for e in program.results)
    buffers = (*inputs, *outputs)
    return Hosted(
        "",
        buffers,
        (),
        fast_maths=FLAGS,
        host=WORKER,
        setting=setting,
        spellings={each.name: name for each, name in zip(buffers, names, strict=True)},
        fixed=fixed,
        likeness=(lambda _: _likeness(expand(coarse))) if coarse else _likeness,
    )


def _coarsened(node: GraphNode) -> GraphNode:
    if isinstance(node.operator, Elementwise) and node.operator.coarse:
        return replace(node, operator=Elementwise(node.operator.coarse))
    return node


def _likeness(program: Program) -> Program:
    """Some functions are computed as a difference from a number near 1, and err as that would."""

    def coarsened(each: Program) -> Program:
        return each.map_callees(coarsened).transform(lambda n: n + 1 - 1 if _is_coarse(n) else n)

    is_affected = any(_is_coarse(node) for each in program.nested() for node in each.nodes())
    return coarsened(program) if is_affected else program


def _is_coarse(node: Node) -> bool:
    match node:
        case Op(name="div", args=(Const(value=1), Op(name="add", args=terms))):
            return any(isinstance(each, Op) and each.name == "exp" for each in terms)
        case Op(name="expm1" | "log1p"):
            return True
    return False
