"""What is known of each op. The reader, the type check and the translation all go by this."""

from kerneldbg.translate.scalars import FLOAT_PREDICATES, INTEGER_PREDICATES


def _each(names: str, value: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), value)


# Op -> the kind of scalar in the one type that its operands and its result share.
BINARY = {
    **_each("add sub mul sdiv udiv srem urem and or xor shl lshr ashr", "integer"),
    **_each("fadd fsub fmul fdiv frem", "float"),
}
UNIFORM = {
    **BINARY,
    "fneg": "float",
    **_each("intr.smin intr.smax intr.umin intr.umax intr.ctpop intr.fshl intr.fshr", "integer"),
    **_each("intr.fmuladd intr.fma intr.fabs intr.sqrt intr.copysign intr.pow", "float"),
    **_each("intr.exp intr.exp2 intr.log intr.log2 intr.log10 intr.sin intr.cos", "float"),
    **_each("intr.floor intr.ceil intr.trunc intr.round intr.roundeven intr.rint", "float"),
    **_each("intr.minimum intr.maximum intr.minnum intr.maxnum intr.tanh", "float"),
    **_each("intr.tan intr.asin intr.acos intr.atan intr.atan2 intr.sinh intr.cosh", "float"),
    **_each("intr.sadd.sat intr.uadd.sat intr.ssub.sat intr.usub.sat", "integer"),
    **_each("intr.bitreverse intr.bswap", "integer"),
}
# Op -> the kinds of scalar that it takes and gives.
CASTS = {
    **dict.fromkeys(("zext", "sext", "trunc"), ("integer", "integer")),
    **dict.fromkeys(("fpext", "fptrunc"), ("float", "float")),
    **dict.fromkeys(("sitofp", "uitofp"), ("integer", "float")),
    **dict.fromkeys(("fptosi", "fptoui"), ("float", "integer")),
    "ptrtoint": ("pointer", "integer"),
    "inttoptr": ("integer", "pointer"),
}
PREDICATES = {"icmp": INTEGER_PREDICATES, "fcmp": FLOAT_PREDICATES}
# In the order of their numbers in the generic form.
UPDATES = (
    "xchg", "add", "sub", "and", "nand", "or", "xor", "max", "min", "umax", "umin",
    "fadd", "fsub", "fmax", "fmin",
)  # fmt: skip
_PAIRS = (
    "add:addi sub:subi mul:muli sdiv:divsi udiv:divui srem:remsi urem:remui and:andi or:ori "
    "xor:xori shl:shli lshr:shrui ashr:shrsi fadd:addf fsub:subf fmul:mulf fdiv:divf frem:remf "
    "fneg:negf icmp:cmpi fcmp:cmpf select:select zext:extui sext:extsi trunc:trunci fpext:extf "
    "fptrunc:truncf sitofp:sitofp uitofp:uitofp fptosi:fptosi fptoui:fptoui mlir.constant:constant "
    "intr.smin:minsi intr.smax:maxsi intr.umin:minui intr.umax:maxui intr.minimum:minimumf "
    "intr.maximum:maximumf intr.minnum:minnumf intr.maxnum:maxnumf"
)
_MATH = (
    "exp exp2 log log2 log10 sqrt sin cos tan asin acos atan atan2 sinh cosh tanh "
    "floor ceil round roundeven trunc copysign fma"
)
# Op -> the one of another dialect that means the same.
LOWERED_FROM = {
    **{pair.split(":")[0]: f"arith.{pair.split(':')[1]}" for pair in _PAIRS.split()},
    **{f"intr.{name}": f"math.{name}" for name in _MATH.split()},
    "intr.fabs": "math.absf",
    "intr.pow": "math.powf",
    "intr.powi": "math.fpowi",
    "intr.fmuladd": "math.fma",
}
BRANCHES = ("br", "cond_br", "switch")
CONSTANTS = {
    "mlir.undef": "undef",
    "mlir.poison": "poison",
    **_each("mlir.zero mlir.null", "zeroinitializer"),
}
# Promises to the optimiser, which mean nothing to code that runs as it stands.
HINTS = ("intr.assume", "intr.prefetch", "intr.lifetime.", "intr.dbg.")

_REDUCTIONS = "add mul and or xor smin smax umin umax fadd fmul fmin fmax fminimum fmaximum"
# Intrinsic -> the operands whose types are part of its name, with None for its result.
OVERLOADS: dict[str, tuple[int | None, ...]] = {
    **{name: (None,) for name in UNIFORM if name.startswith("intr.")},
    **{f"intr.vector.reduce.{name}": (-1,) for name in _REDUCTIONS.split()},
    **{f"intr.vp.reduce.{name}": (1,) for name in _REDUCTIONS.split()},
    **dict.fromkeys(("intr.abs", "intr.ctlz", "intr.cttz", "intr.stacksave"), (None,)),
    **dict.fromkeys(("intr.masked.load", "intr.masked.gather"), (None, 0)),
    **dict.fromkeys(("intr.masked.store", "intr.masked.scatter"), (0, 1)),
    **dict.fromkeys(("intr.memcpy", "intr.memmove"), (0, 1, 2)),
    **{f"intr.{sign}{name}.with.overflow": (0,) for sign in "su" for name in ("add", "sub", "mul")},
    "intr.masked.compressstore": (0,),
    "intr.masked.expandload": (None,),
    "intr.powi": (0, 1),
    "intr.memset": (0, 2),
    "intr.stackrestore": (0,),
}
# These take a last `i1` that MLIR keeps as an attribute. False is always safe.
FLAGGED = ("intr.abs", "intr.ctlz", "intr.cttz", "intr.memcpy", "intr.memmove", "intr.memset")
# Op -> which operand is the address.
LOADS = {"load": 0, "intr.masked.load": 0}
STORES = {"store": 1, "intr.masked.store": 1}

_ROUTINES = (
    "exp exp2 expm1 log log2 log10 log1p pow sqrt cbrt sin cos tan asin acos atan atan2 sinh cosh "
    "tanh erf erfc fma fmod fabs fmin fmax floor ceil trunc round roundeven rint ldexp "
    "asinh acosh atanh"
)
MATHS = frozenset(name + suffix for name in _ROUTINES.split() for suffix in ("", "f"))
_MEMORY = ("memcpy", "memmove", "memset", "malloc", "aligned_alloc", "free")
# All that someone else's code may call.
EXTERNALS = frozenset({*MATHS, *_MEMORY, "puts", "printf"})
