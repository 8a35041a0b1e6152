"""LLVM's keywords, by the part that they play."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


BINARY = words("add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv frem")
CASTS = words(
    "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint ptrtoaddr inttoptr bitcast "
    "addrspacecast"
)
COMPARISONS = words("icmp fcmp")
CALLS = words("call invoke callbr")
ACCESSES = words("load store atomicrmw cmpxchg fence")
TERMINATORS = words("ret br switch indirectbr invoke callbr resume unreachable")
# Windows' exception handling, which we do not read.
FUNCLETS = words("catchswitch catchpad catchret cleanuppad cleanupret")
# How many typed operands each has, for those that have nothing else.
ARITIES = {
    "unreachable": 0,
    "fneg": 1,
    "freeze": 1,
    "resume": 1,
    "extractelement": 2,
    "insertelement": 3,
    "shufflevector": 3,
    "select": 3,
}
OPCODES = frozenset[str]().union(
    BINARY,
    CASTS,
    COMPARISONS,
    CALLS,
    ACCESSES,
    TERMINATORS,
    FUNCLETS,
    ARITIES,
    words("alloca getelementptr phi extractvalue insertvalue va_arg landingpad"),
)

TAILS = words("tail musttail notail")
FAST_MATH = words("fast reassoc nnan ninf nsz arcp contract afn")
# In the order in which they must be written.
FLAGS = (
    *("inbounds", "nusw", "nuw", "nsw", "exact", "disjoint", "nneg", "samesign"),
    *sorted(FAST_MATH),
    *("atomic", "weak", "volatile", "inalloca", "swifterror"),
)
ORDERINGS = words("syncscope unordered monotonic acquire release acq_rel seq_cst")

PLAIN_CONSTANTS = words("undef poison null none zeroinitializer")
VARIABLE_KINDS = words("global constant alias ifunc")
FUNCTION_CONSTANTS = words("prefix prologue personality")
LINKAGES = words(
    "private internal available_externally linkonce weak common appending extern_weak "
    "linkonce_odr weak_odr external"
)
VISIBILITIES = words("dso_local dso_preemptable default hidden protected dllimport dllexport")
# The words that end a run of attributes, besides types and numbers.
NO_ATTRIBUTE = frozenset[str]().union(
    OPCODES,
    TAILS,
    PLAIN_CONSTANTS,
    VARIABLE_KINDS,
    FUNCTION_CONSTANTS,
    words("true false c splat asm blockaddress dso_local_equivalent no_cfi to uselistorder"),
)


def is_convention(word: str) -> bool:
    return word.endswith("cc") or word.startswith(
        ("cc", "ptx_", "spir_", "amdgpu_", "aarch64_", "riscv_")
    )
