"""The HLO that a function of a dump was made from, and how XLA's runtime calls the function."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kerneldbg.compilers.xla import abi, convention, loops, sharing, workgroups
from kerneldbg.errors import NotRunnableError
from kerneldbg.hlo.model import Computation, Instruction, Module, Shape
from kerneldbg.ir import module as ir
from kerneldbg.ir.buffer import Buffer
from kerneldbg.ir.graph import Graph
from kerneldbg.ir.signature import Packing, Port, Storage
from kerneldbg.ir.storage import packed
from kerneldbg.llvm import model as llvm
from kerneldbg.translate.hlo.arrays import is_elided, literal_bits
from kerneldbg.translate.hlo.reader import tensor_type


@dataclass(frozen=True)
class Source:
    """`computation` is an instruction by itself, or else a sort's comparator."""

    module: Module
    computation: Computation
    # The arrays that the function is given, in order. Each is a parameter or a constant.
    operands: tuple[Instruction, ...]
    # Where each operand and then each result lies.
    slices: tuple[sharing.Slice | None, ...] = ()
    is_comparator: bool = False

    @property
    def name(self) -> str:
        return self.computation.name

    @property
    def line(self) -> int:
        return self.computation.root.line

    @property
    def body(self) -> Computation:
        """That of a fusion or a call. Any other instruction is its own."""
        root = self.computation.root
        if self.is_comparator or root.opcode not in ("fusion", "call"):
            return self.computation
        return self.module.computations.get(next(iter(root.callees), ""), self.computation)

    @property
    def lines(self) -> tuple[int, int]:
        """The first and the last that show it."""
        if not self.body.line:
            return self.line, self.line
        is_loop = self.computation.root.opcode == "call"
        shown = self.module.reached(self.body) if is_loop else [self.body]
        return shown[0].line, shown[-1].last_line

    def text(self) -> str:
        """A module that does this alone."""
        name = self.name if self.is_comparator else f"{self.name}.alone"
        return str(self.module.rooted(replace(self.computation, name=name)))

    def module_for(
        self, graph: Graph, name: str, code: llvm.Module, plain: llvm.Module
    ) -> ir.Module:
        """`plain` is `code` before it was optimised, which tells more of how it is called."""
        root, parameters = self.computation.root, self.computation.parameters
        inputs = [Buffer(f"in{n}", e.type, e.shape, "input") for n, e in enumerate(graph.inputs)]
        outputs = [
            Buffer(f"out{n}", e.type, e.shape, "output") for n, e in enumerate(graph.outputs)
        ]
        if len(inputs) != len(parameters) or (self.is_comparator and any(e.shape for e in inputs)):
            raise NotRunnableError(f"the dump does not say where the operands of %{self.name} lie")
        passed = {each.name: buffer for each, buffer in zip(parameters, inputs, strict=True)}
        held = {e.name: _holding(passed.get(e.name) or _stored(e)) for e in self.operands}
        given = [held[each.name] for each in self.operands]
        places = [*given, *(abi.Memory(each.bytes, target=each) for each in outputs)]
        grid: tuple[int, ...] = (1,)
        if not self.is_comparator:
            kernel = plain.functions[name]
            if root.opcode == "call":
                places = self._loop_arguments(plain, kernel, given, outputs)
            else:
                places = sharing.shared(plain, kernel, places, self.slices)
            convention.require_arguments(plain, kernel, places)
            grid = workgroups.counts(plain, kernel, root)
        call = abi.Call((*inputs, *outputs), tuple(places), grid)
        shapes = [*(each.shape for each in parameters), *root.shape.leaves]
        layouts = tuple(filter(None, map(_port, call.buffers, shapes)))
        return replace(convention.called(code, name, call), layouts=layouts)

    def _loop_arguments(
        self,
        code: llvm.Module,
        kernel: llvm.Function,
        given: Sequence[abi.Memory],
        outputs: Sequence[Buffer],
    ) -> list[abi.Memory]:
        """Those that follow the kernel's own are the arrays that it leaves as they are."""
        sizes = abi.argument_sizes(code, kernel)
        places = [abi.Memory(sizes.get(n, 0)) for n in range(max(sizes, default=-1) + 1)]
        positions = loops.positions(self.module, self.computation.root, code)
        for position, place, output in zip(positions, given, outputs, strict=True):
            at = len(places) if position is None else position
            places[at : at + 1] = [replace(place, target=output)]
        return places


def source_of(module: Module, function: str, slices: Mapping[str, sharing.Slice]) -> Source | None:
    for name in (function, function.removesuffix("_kernel")):
        for owner in module.computations.values():
            if name in owner.named:
                return _alone(module, owner, owner.named[name], slices)
    found = module.computations.get(function)
    return Source(module, found, tuple(found.parameters), is_comparator=True) if found else None


def _alone(
    module: Module, owner: Computation, root: Instruction, slices: Mapping[str, sharing.Slice]
) -> Source:
    """A constant operand stays one, since a kernel may rely on it, as on a reduction's identity."""
    made: dict[str, Instruction] = {}
    views: dict[str, str] = {}
    callee = (
        module.computations.get(next(iter(root.callees), "")) if root.opcode == "fusion" else None
    )
    declared = dict(zip(root.operands, callee.parameters if callee else (), strict=False))

    def arrays(each: Instruction) -> list[Instruction]:
        if each.opcode == "tuple" or each is root:
            found = [array for name in each.operands for array in arrays(owner.named[name])]
            made[each.name] = each
            return found
        # The kernel may read two views of one array through a single pointer.
        first = views.setdefault(_seen_through(owner, each.name, "bitcast").name, each.name)
        if first != each.name:
            made[each.name] = replace(each, opcode="bitcast", operands=(first,), attributes={})
        elif each.name not in made:
            origin = _seen_through(owner, each.name, "copy")
            is_known = origin.opcode == "constant" and not is_elided(origin)
            if not (is_known and len(origin.shape.dimensions) <= 1):
                number = sum(other.opcode == "parameter" for other in made.values())
                origin = Instruction("", each.shape, "parameter", literal=str(number))
            made[each.name] = replace(
                origin, name=each.name, line=declared.get(each.name, each).line
            )
        return [made[first]]

    operands = tuple(arrays(root))
    members = [f"{root.name}{{{n}}}" for n in range(len(root.shape.members))] or [root.name]
    places = (
        *(sharing.slice_of(slices, owner, owner.named[each.name]) for each in operands),
        *map(slices.get, members),
    )
    return Source(module, Computation(root.name, tuple(made.values()), root), operands, places)


def _seen_through(owner: Computation, name: str, opcode: str) -> Instruction:
    while (each := owner.named[name]).opcode == opcode:
        name = each.operands[0]
    return each


def _stored(constant: Instruction) -> bytes:
    bits = literal_bits(constant).ravel()
    packing = constant.shape.is_packed and Packing.of(tensor_type(constant.shape).type)
    return (packed(bits, packing) if packing else bits).tobytes()


def _holding(source: Buffer | bytes) -> abi.Memory:
    return abi.Memory(len(source) if isinstance(source, bytes) else source.bytes, source)


def _port(buffer: Buffer, shape: Shape) -> Port | None:
    is_plain = [*shape.major_to_minor] == sorted(shape.major_to_minor)
    storage = None if is_plain else Storage.of(buffer.shape, shape.major_to_minor)
    packing = Packing.of(buffer.type) if shape.is_packed else None
    return (
        replace(Port.of(buffer), storage=storage, packing=packing) if storage or packing else None
    )
