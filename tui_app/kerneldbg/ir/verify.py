"""Finds what is ill-formed in IR that neither a reader nor a pass of ours has made."""

from collections.abc import Mapping, Sequence, Set

from kerneldbg.errors import InvalidError
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.callees import Case, Compiled, While
from kerneldbg.ir.loops import Kernel, Store, bound_names, statements
from kerneldbg.ir.nodes import (
    COMPARISONS,
    CONVERSIONS,
    FUNCTIONS,
    REDUCTIONS,
    Node,
    Op,
    Read,
    Reduce,
    Var,
)
from kerneldbg.ir.numbers import BOOL, INDEX
from kerneldbg.ir.program import Call, Compute, Constant, Program, Tensor

Readable = Mapping[str, Tensor | Buffer]
_ARITHMETIC = ("add", "sub", "mul", "div", "floordiv", "mod", "and", "or", "xor", "shl", "shr")
_OPERANDS = {
    **dict.fromkeys(CONVERSIONS, 1),
    **dict.fromkeys((*_ARITHMETIC, *COMPARISONS), 2),
    **FUNCTIONS,
    "select": 3,
}


def verify_program(program: Program) -> None:
    defined: dict[str, Tensor] = {}
    for tensor in program.tensors:
        _require(tensor.name not in defined, f"{tensor.name} is defined twice")
        if isinstance(tensor, Compute):
            _verify(tensor.body, defined, {axis.name for axis in tensor.axes})
            _require(
                tensor.body.type == tensor.type,
                f"{tensor.name} is {tensor.type.name}, but its formula is {tensor.body.type.name}",
            )
        for name in tensor.operands:
            _require(name in defined, f"{name} is read where it is not defined")
        if isinstance(tensor, Constant):
            fits = tensor.array.size == tensor.size and tensor.array.itemsize == tensor.type.size
            _require(fits, f"the bits of {tensor.name} do not fit its type")
        if isinstance(tensor, Call):
            _verify_call(tensor, [defined[name] for name in tensor.arguments])
        defined[tensor.name] = tensor
    _require(program.outputs, "there is no output")
    for name in program.outputs:
        _require(name in defined, f"the output {name} is not defined")


def _verify_call(call: Call, arguments: Sequence[Tensor]) -> None:
    def fit(these: Sequence[Tensor | Buffer], those: Sequence[Tensor | Buffer], what: str) -> None:
        ours, theirs = ([(each.type, each.shape) for each in side] for side in (these, those))
        _require(ours == theirs, f"the {what} of {call.name} do not fit what it calls")

    results: Sequence[Tensor | Buffer]
    if isinstance(callee := call.callee, While):
        results = callee.body.results
        fit(results, arguments[: len(results)], "carried values")
        verdicts = [(each.type, each.size) for each in callee.condition.results]
        _require(verdicts == [(BOOL, 1)], f"the condition of {call.name} is not one bool")
    elif isinstance(callee, Case):
        results, arguments = callee.branches[0].results, arguments[1:]
        for branch in callee.branches:
            fit(branch.results, results, "results")
    else:
        assert isinstance(callee, Compiled)
        results = callee.module.outputs
        fit(arguments, callee.module.inputs, "arguments")
    fit([call], results[call.result : call.result + 1], "results")
    for program in callee.programs.values():
        verify_program(program)
        fit(arguments, program.inputs, "arguments")


def verify_kernel(kernel: Kernel) -> None:
    buffers = {buffer.name: buffer for buffer in kernel.buffers}
    for nest in kernel.nests:
        names = bound_names(nest)
        for statement in statements(nest.body):
            target = (statement.target,) if isinstance(statement, Store) else ()
            for value in (*statement.values, *target):
                _verify(value, buffers, names)


def _verify(node: Node, tensors: Readable, names: Set[str]) -> None:
    _require(isinstance(node, Node), f"a {type(node).__name__} stands where a node should")
    if isinstance(node, Reduce):
        names = {*names, *(axis.name for axis in node.axes)}
    for child in node.children:
        _verify(child, tensors, names)
    match node:
        case Var():
            _require(node.name in names, f"the variable {node.name} is not bound")
        case Reduce():
            _require(node.kind in REDUCTIONS, f"there is no reduction {node.kind!r}")
            _require(node.type == node.body.type, f"a {node.kind} differs in type from its terms")
        case Read():
            _verify_read(node, tensors)
        case Op():
            _verify_op(node)


def _verify_read(read: Read, tensors: Readable) -> None:
    name = read.tensor
    _require(name in tensors, f"{name} is read where it is not defined")
    rank = len(tensors[name].shape)
    _require(
        len(read.indexes) == len(read.margins) == rank,
        f"a read of {name} needs an index, and any padding, for each of its {rank} axes",
    )
    _require(all(each.type == INDEX for each in read.indexes), f"{name} is indexed by a value")
    _require(
        read.type == tensors[name].type, f"{name} is read as {read.type.name}, which it is not"
    )


def _verify_op(node: Op) -> None:
    _require(node.name in _OPERANDS, f"there is no operation {node.name!r}")
    count = _OPERANDS[node.name]
    _require(len(node.args) == count, f"{node.name} takes {count} operands, not {len(node.args)}")
    if node.name in CONVERSIONS:
        return
    types = [each.type for each in (node.args[1:] if node.name == "select" else node.args)]
    _require(
        len(set(types)) == 1 and node.type == (BOOL if node.name in COMPARISONS else types[0]),
        f"{node.name} of {' and '.join(each.name for each in types)} cannot give {node.type.name}",
    )


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise InvalidError(reason)
