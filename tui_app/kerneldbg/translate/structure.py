"""Any linalg op as what `linalg.generic` spells out: indexing maps, iterators and a body."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from kerneldbg.errors import InvalidError, NotRunnableError
from kerneldbg.ir.nodes import Node, Var, select, variables
from kerneldbg.ir.numbers import BOOL
from kerneldbg.mlir.affine import AffineMap, parse_map
from kerneldbg.mlir.attributes import keyword
from kerneldbg.mlir.operation import Operation
from kerneldbg.mlir.tokens import prefixed
from kerneldbg.mlir.types import Type
from kerneldbg.ops.functions import Formula, reciprocal
from kerneldbg.translate import scalars
from kerneldbg.translate.formulas import convert
from kerneldbg.translate.scalars import by_type
from kerneldbg.translate.windows import integers

# The inputs, then the output. A word is an operand and a letter is a loop.
CONTRACTIONS = {
    "dot": "k k -",
    "matvec": "mk k m",
    "vecmat": "k kn n",
    "matmul": "mk kn mn",
    "matmul_unsigned": "mk kn mn",
    "matmul_transpose_a": "km kn mn",
    "matmul_transpose_b": "mk nk mn",
    "batch_matvec": "bmk bk bm",
    "batch_vecmat": "bk bkn bn",
    "batch_matmul": "bmk bkn bmn",
    "batch_matmul_transpose_a": "bkm bkn bmn",
    "batch_matmul_transpose_b": "bmk bnk bmn",
    "batch_reduce_matmul": "bmk bkn mn",
    "mmt4d": "mkic nkjc mnij",
    "batch_mmt4d": "bmkic bnkjc bmnij",
}
# H is the row h of the output, moved by the row r of the window. W is the same for w and s,
# and D for d and t.
WINDOWS = {
    "conv_1d": "H r h",
    "conv_1d_nwc_wcf": "nHc rcf nhf",
    "conv_1d_ncw_fcw": "ncH fcr nfh",
    "conv_2d": "HW rs hw",
    "conv_2d_nhwc_hwcf": "nHWc rscf nhwf",
    "conv_2d_nhwc_fhwc": "nHWc frsc nhwf",
    "conv_2d_nchw_fchw": "ncHW fcrs nfhw",
    "conv_2d_ngchw_fgchw": "ngcHW fgcrs ngfhw",
    "conv_2d_ngchw_gfchw": "ngcHW gfcrs ngfhw",
    "conv_2d_nhwgc_gfhwc": "nHWgc gfrsc nhwgf",
    "conv_3d_ndhwc_dhwcf": "nDHWc trscf ndhwf",
    "depthwise_conv_2d_nhwc_hwc": "nHWc rsc nhwc",
    "depthwise_conv_2d_nchw_chw": "ncHW crs nchw",
    "depthwise_conv_2d_nhwc_hwcm": "nHWc rscm nhwcm",
    **{f"pooling_nhwc_{kind}": "nHWc rs nhwc" for kind in ("sum", "max", "min")},
    **{f"pooling_nchw_{kind}": "ncHW rs nchw" for kind in ("sum", "max")},
}
# Each is another op, but that its two inputs are followed by their zero points.
QUANTISED = {
    **{f"quantized_{name}": name for name in ("matmul", "batch_matmul")},
    **{
        f"{name}_q": name
        for name in (
            "conv_2d_nhwc_hwcf", "conv_2d_nhwc_fhwc", "conv_2d_nchw_fchw", "conv_2d_ngchw_gfchw",
            "conv_2d_nhwgc_gfhwc", "conv_3d_ndhwc_dhwcf", "depthwise_conv_2d_nhwc_hwc",
            "depthwise_conv_2d_nhwc_hwcm",
        )
    },
}  # fmt: skip
POINTWISE: dict[str, Formula] = {
    **{name: by_type(f"arith.{name}f", f"arith.{name}i") for name in ("sub", "mul")},
    "add": by_type("arith.addf", "arith.addi", booleans="arith.ori"),
    **{name: by_type(f"arith.{name}imumf", f"arith.{name}si") for name in ("max", "min")},
    **{
        name: functools.partial(scalars.formula, f"math.{name}")
        for name in ("exp", "log", "sqrt", "rsqrt", "tanh", "erf", "floor", "ceil", "round", "powf")
    },
    "div": by_type("arith.divf", "arith.divsi"),
    "div_unsigned": by_type("arith.divf", "arith.divui"),
    "abs": by_type("math.absf", "math.absi"),
    "negf": functools.partial(scalars.formula, "arith.negf"),
    "square": lambda x: x * x,
    "reciprocal": reciprocal,
    "select": select,
}
_MOVES = ("fill", "copy", "transpose", "broadcast")
_OTHERS = ("generic", "map", "reduce", "contract", "elementwise")
STRUCTURED = frozenset(
    f"linalg.{name}"
    for name in (*CONTRACTIONS, *WINDOWS, *QUANTISED, *POINTWISE, *_MOVES, *_OTHERS)
)
_ITERATION_ORDER = {"batch_reduce_matmul": "bmnk"}


@dataclass(frozen=True)
class Structure:
    """There is a map for each operand, inputs first.

    `body` takes an element of each operand, and gives the output's new one. Where it is None, the
    op's region is the body; that of `linalg.map` may have no argument for the output.
    """

    inputs: int
    maps: Sequence[AffineMap]
    body: Formula | None

    @property
    def loops(self) -> tuple[str, ...]:
        return self.maps[0].dimensions

    @property
    def reductions(self) -> list[int]:
        """The loops that the output does not follow."""
        output = self.maps[-1]
        kept = variables(*output.results)
        return [number for number, name in enumerate(output.dimensions) if name not in kept]

    def extents(self, shapes: Sequence[Sequence[int]]) -> list[int]:
        found: dict[int, int] = {}
        for number, (indexing, shape) in enumerate(zip(self.maps, shapes, strict=True)):
            if len(indexing.results) != len(shape):
                raise InvalidError(f"operand {number} should have rank {len(indexing.results)}")
            for result, size in zip(indexing.results, shape, strict=True):
                if isinstance(result, Var):
                    loop = indexing.dimensions.index(result.name)
                    if found.setdefault(loop, size) != size:
                        raise InvalidError(
                            f"its operands give {result.name} the sizes {found[loop]} and {size}"
                        )
        if len(found) != len(self.loops):
            raise InvalidError("its operands do not give every loop a size")
        return [found[loop] for loop in range(len(found))]


def input_count(operation: Operation) -> int:
    """How many operands come before the outputs."""
    count = len(operation.operands)
    if outs := operation.clause("outs"):
        return count - len(prefixed(outs.pieces))
    if operation.name not in ("linalg.generic", "linalg.reduce"):
        return count - 1
    older = integers(operation, "operand_segment_sizes", [count // 2])
    return integers(operation, "operandSegmentSizes", older)[0]


def ignores_output(operation: Operation) -> bool:
    """Whether a named op sets its output, and does not add to it."""
    return operation.name.removeprefix("linalg.") in (*POINTWISE, *_MOVES, "map", "elementwise")


def implied_op(operation: Operation, types: Sequence[Type]) -> str:
    """The op in a body that is not written out, if it is one that may be undefined."""
    floats = [bool(each.format and each.format.is_float) for each in types]
    if operation.name in ("linalg.generic", "linalg.map", "linalg.reduce"):
        return _payload(operation)
    if _kind(operation).startswith("div") and not any(floats):
        return "arith.divsi"
    return "arith.fptosi" if any(floats) and not floats[-1] else ""


def _payload(operation: Operation) -> str:
    return next((key for key in operation.attributes if key in scalars.OPS), "")


def _kind(operation: Operation) -> str:
    if operation.name != "linalg.elementwise":
        return operation.name.removeprefix("linalg.")
    kind = operation.attributes.get("kind") or operation.pieces[0]
    return keyword(kind).lstrip("<").removesuffix("_signed")


def structure(operation: Operation, ranks: Sequence[int]) -> Structure:
    """Of an op in `STRUCTURED`, whose operands have these ranks."""
    name, inputs = operation.name.removeprefix("linalg."), input_count(operation)
    maps = operation.attributes.get("indexing_maps") or _maps(name, operation, ranks, inputs)
    if len(maps) != len(ranks) or not all(isinstance(each, AffineMap) for each in maps):
        raise InvalidError("it needs an affine map for each operand")
    return Structure(inputs, maps, _body(name, operation))


def _maps(name: str, operation: Operation, ranks: Sequence[int], inputs: int) -> list[AffineMap]:
    if name in QUANTISED:
        left, right, out = _maps(QUANTISED[name], operation, ranks, inputs)
        scalar = parse_map(f"({', '.join(out.dimensions)}) -> ()")
        return [left, right, scalar, scalar, out]
    if name in CONTRACTIONS or name in WINDOWS:
        words = (CONTRACTIONS | WINDOWS)[name].replace("-", "").split(" ")
        loops = list(_ITERATION_ORDER.get(name) or dict.fromkeys(words[2] + words[1]))
        strides, dilations = (integers(operation, key, [1] * 3) for key in ("strides", "dilations"))
        space = ("DHW", "trs") if "D" in words[0] else ("HW", "rs")
        moved = {
            big: f"{big.lower()} * {stride} + {tap} * {dilation}"
            for big, tap, stride, dilation in zip(*space, strides, dilations, strict=False)
        }
        results = [[moved.get(letter, letter) for letter in word] for word in words]
    else:
        loops = [f"d{number}" for number in range(ranks[0 if name == "reduce" else -1])]
        dropped = integers(operation, "dimensions")
        fewer = [loop for number, loop in enumerate(loops) if number not in dropped]
        results = [loops if rank else [] for rank in ranks]
        if name == "reduce":
            results[inputs:] = [fewer] * (len(ranks) - inputs)
        elif name == "broadcast":
            results[0] = fewer
        elif name == "transpose":
            order = integers(operation, "permutation")
            results[0] = [loops[order.index(number)] for number in range(len(loops))]
    return [parse_map(f"({', '.join(loops)}) -> ({', '.join(each)})") for each in results]


def _body(name: str, operation: Operation) -> Formula | None:
    signed = "unsigned" not in name + keyword(operation.attributes.get("cast", ""))
    if name in ("generic", "map", "reduce"):
        return None if operation.body else _short_body(name, operation)
    if name == "elementwise":
        name = _kind(operation)
        if name not in POINTWISE:
            raise NotRunnableError(f"the kind {name} is not supported")
    if name in POINTWISE:
        return lambda *args: POINTWISE[name](*args[:-1])
    if name in _MOVES:
        return lambda value, out: convert(value, out.type, signed)
    if name.startswith("pooling"):
        combine = POINTWISE[name.rpartition("_")[2].replace("sum", "add")]
        return lambda value, _, out: combine(out, convert(value, out.type))

    def multiply_add(left: Node, right: Node, out: Node) -> Node:
        left, right = convert(left, out.type, signed), convert(right, out.type, signed)
        return out | (left & right) if out.type == BOOL else out + left * right

    def centred(left: Node, right: Node, left_zero: Node, right_zero: Node, out: Node) -> Node:
        a, b, a_zero, b_zero = (convert(e, out.type) for e in (left, right, left_zero, right_zero))
        return out + (a - a_zero) * (b - b_zero)

    return centred if name in QUANTISED else multiply_add


def _short_body(name: str, operation: Operation) -> Formula:
    """`linalg.reduce { arith.addf }`"""
    if not (payload := _payload(operation)) or scalars.OPS[payload].needs:
        raise NotRunnableError("its body is not an op that we can run")
    if name == "reduce":
        return lambda value, out: scalars.formula(payload, out, value)
    return lambda *args: scalars.formula(payload, *args[:-1])
