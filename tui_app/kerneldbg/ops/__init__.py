"""The one table of tensor operators, onto which every reader of a graph maps its spellings."""

from kerneldbg.ops.builder import GraphBuilder, scalar_region
from kerneldbg.ops.contractions import Convolution, DotGeneral
from kerneldbg.ops.control import Case, Compiled, While
from kerneldbg.ops.elementwise import Bitcast, Convert, Elementwise, ReducePrecision
from kerneldbg.ops.expansion import Operator, expand
from kerneldbg.ops.indexing import Gather, Indexing, Scatter
from kerneldbg.ops.movement import Broadcast, Concatenate, Reshape, Reverse, Tile, Transpose
from kerneldbg.ops.reductions import Reduce, ReduceWindow, SelectAndScatter
from kerneldbg.ops.slices import (
    DynamicSlice,
    DynamicUpdateSlice,
    InsertSlice,
    Pack,
    Pad,
    Slice,
    Unpack,
)
from kerneldbg.ops.sorting import Sort, TopK, total_order
from kerneldbg.ops.sources import Constant, Empty, Iota, Splat, admit_constant
from kerneldbg.ops.structured import Structured
from kerneldbg.ops.views import UNDEFINED, parameter
from kerneldbg.ops.windows import Window

__all__ = [
    "UNDEFINED",
    "Bitcast",
    "Broadcast",
    "Case",
    "Compiled",
    "Concatenate",
    "Constant",
    "Convert",
    "Convolution",
    "DotGeneral",
    "DynamicSlice",
    "DynamicUpdateSlice",
    "Elementwise",
    "Empty",
    "Gather",
    "GraphBuilder",
    "Indexing",
    "InsertSlice",
    "Iota",
    "Operator",
    "Pack",
    "Pad",
    "Reduce",
    "ReducePrecision",
    "ReduceWindow",
    "Reshape",
    "Reverse",
    "Scatter",
    "SelectAndScatter",
    "Slice",
    "Sort",
    "Splat",
    "Structured",
    "Tile",
    "TopK",
    "Transpose",
    "Unpack",
    "While",
    "Window",
    "admit_constant",
    "expand",
    "parameter",
    "scalar_region",
    "total_order",
]
