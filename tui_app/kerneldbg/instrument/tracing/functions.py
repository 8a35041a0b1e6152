"""Gives each number in a function a shadow, which is the number of the event that made it."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from kerneldbg.instrument.coverage import impure, impure_call
from kerneldbg.instrument.flow import user_line
from kerneldbg.instrument.masked import unmasked
from kerneldbg.instrument.tracing.relevance import Relevance, enters
from kerneldbg.instrument.tracing.sites import Kind, Site, Sites, is_number
from kerneldbg.llvm import model, vocabulary
from kerneldbg.llvm.model import Block, Function, Instruction, verbatim
from kerneldbg.llvm.types import I8, I32, I64, VOID, ArrayType, IntegerType, StructType, Type
from kerneldbg.llvm.types import VectorType as Vector
from kerneldbg.llvm.values import ZERO, Aggregate, Global, Local, Number, Operand, Splat, Word
from kerneldbg.translate.memory import size_of

# For each op that only moves lanes or members, how many of its first operands hold them.
_MOVES = {
    "extractelement": 1,
    "insertelement": 2,
    "shufflevector": 2,
    "extractvalue": 1,
    "insertvalue": 2,
    "freeze": 1,
}
_NONE = Operand(I32, ZERO)


class Tracer:
    """`declarations` collects the globals and routines that traced functions need."""

    def __init__(self, code: model.Module, defined: Collection[str], notes: Sequence[str]) -> None:
        self._notes = dict(enumerate(notes, 1))
        self.sites = Sites()
        self.declarations: dict[str, None] = {}
        self._code, self._defined = code, defined
        self._names = (f"trace {n}" for n in itertools.count())
        self._added: list[Instruction] = []

    def traced(self, function: Function) -> Function:
        self._function = function = unmasked(function)
        self._relevance = Relevance(function, self._defined)
        self._at, self._line = verbatim("argument"), 0
        for each in function.parameters:
            if each.name in self._relevance.names:
                passed = self._received(each.position, each.type)
                if is_number(each.type):
                    passed = self._event("pass", each.operand, [passed])
                self._name(each.operand, passed)
        blocks = tuple(map(self._block, function.blocks))
        return replace(function, blocks=blocks, attributes=impure(function.attributes), metadata=())

    def _block(self, block: Block) -> Block:
        for each in block.instructions:
            self._at, self._line = each, user_line(self._code, self._function, each)
            plain = replace(impure_call(each), metadata=(), flags=each.flags - vocabulary.TAILS)
            if each.opcode == "ret" or enters(each, self._defined):
                for position, operand in enumerate(each.operands):
                    if not operand.type.is_pointer:
                        shadow = self._shadow(operand)
                        self._do(f"store {shadow}, ptr {self._slot(position, shadow.type)}")
            self._added.append(plain)
            if each.opcode == "store":
                self._store(*each.operands)
            elif each.callee:
                self._routine(each)
            if each.result in self._relevance.names and not each.type.is_pointer:
                self._define(plain)
        added, self._added = self._added, []
        return replace(block, instructions=tuple(added))

    def _define(self, each: Instruction) -> None:
        if each.opcode in vocabulary.TERMINATORS:
            return
        if each.opcode == "phi" or each.opcode in _MOVES:
            count = _MOVES.get(each.opcode, len(each.operands))
            operands = (*map(self._shadow, each.operands[:count]), *each.operands[count:])
            type_, name = self._type(each.type), f"event of {each.result}"
            self._added.append(Instruction(each.opcode, operands, type_, name))
            self._added[-1] = replace(self._added[-1], labels=each.labels, indices=each.indices)
        else:
            self._name(each.operand, self._made(each))

    def _made(self, each: Instruction) -> Operand:
        result, type_ = each.operand, self._type(each.type)
        if enters(each, self._defined):
            return self._received(0, each.type)
        if each.opcode == "select" and not is_number(each.type):
            choices = ", ".join(str(self._shadow(o)) for o in each.operands[1:])
            return self._make(type_, f"select {each.operands[0]}, {choices}")
        if not is_number(each.type) or (each.opcode == "load" and not _in_bytes(each.type)):
            return Operand(type_, ZERO)
        if each.opcode == "load":
            site = self._site("load", each.type, each.operands[0])
            return self._by_lanes("load", site, [self._bits(result)], each.operands[0], each.type)
        if not all(is_number(o.type) for o in each.operands):
            return Operand(type_, ZERO)
        shadows = [self._shadow(o) for o in each.operands]
        if each.callee.startswith("llvm.vector.reduce."):
            lanes = self._event("pass", each.operands[-1], shadows[-1:])
            last = self._make(I32, f"extractelement {lanes}, i32 {lanes.type.lanes - 1}")
            return self._event("reduce", result, [(*shadows[:-1], _NONE)[0], last])
        if each.opcode == "bitcast":
            return self._recast(result, shadows[0])
        if len(shadows) > 3 or any(o.type.lanes not in (0, type_.lanes) for o in shadows):
            return Operand(type_, ZERO)
        return self._event("op", result, shadows)

    def _recast(self, result: Operand, shadow: Operand) -> Operand:
        old, new = shadow.type.lanes or 1, result.type.lanes or 1
        if old % new and new % old:
            return Operand(self._type(result.type), ZERO)
        if new >= old:
            wider = self._picked(shadow, [n * old // new for n in range(new)], result.type)
            return self._event("split" if new > old else "pass", result, [wider])
        each = old // new
        starts = (0, each // 2, each - 1)
        parts = [self._picked(shadow, range(n, old, each), result.type) for n in starts]
        return self._event("join", result, parts)

    def _picked(self, shadow: Operand, lanes: Sequence[int], like: Type) -> Operand:
        if not shadow.type.lanes:
            if not like.lanes:
                return shadow
            shadow = self._make(Vector(1, I32), f"bitcast {shadow} to <1 x i32>")
        if not like.lanes:
            return self._make(I32, f"extractelement {shadow}, i32 {lanes[0]}")
        mask = f"{like.of(I32)} <{', '.join(f'i32 {n}' for n in lanes)}>"
        return self._make(like.of(I32), f"shufflevector {shadow}, {shadow}, {mask}")

    def _store(self, value: Operand, pointer: Operand) -> None:
        if value.type.is_pointer or not self._relevance.keeps(self._at):
            return
        if is_number(value.type) and _in_bytes(value.type):
            site, stored = self._site("store", value.type, pointer), self._shadow(value)
            self._by_lanes("store", site, [stored, self._bits(value)], pointer, value.type)
        else:
            self._fill("opaque", pointer, "i64 0", f"i64 {size_of(str(value.type))}")

    def _routine(self, call: Instruction) -> None:
        name, operands = routine(call), call.operands
        if name in ("memcpy", "memmove"):
            site = self._site("copy", I8, operands[0])
            to, source, size = map(self._bits, operands[:3])
            self._do(f"call void @trace.copy({site}, {to}, {source}, {size})")
        elif name == "memset":
            self._fill("fill", operands[0], *map(self._bits, operands[1:3]))
        elif name == "calloc":
            size = self._make(I64, f"mul {operands[0]}, {operands[1].value}")
            self._fill("fill", call.operand, "i64 0", size)

    def _fill(self, kind: Kind, pointer: Operand, *byte_and_size: object) -> None:
        (byte, size), site = byte_and_size, self._site(kind, I8, pointer)
        self._do(f"call i32 @trace.store({site}, i32 0, {byte}, {self._bits(pointer)}, {size})")

    def _event(self, kind: Kind, value: Operand, sources: Sequence[Operand]) -> Operand:
        padded = [*sources, _NONE, _NONE, _NONE][:3]
        site = self._site(kind, value.type)
        return self._by_lanes("event", site, [*padded, self._bits(value)], None, value.type)

    def _by_lanes(
        self, name: str, site: str, given: list[Operand], pointer: Operand | None, type_: Type
    ) -> Operand:
        """Calls a routine for each lane, with the lane's address and size, or else its number."""
        size = -(-type_.bits // 8) if pointer else 0
        given = [*given, self._bits(pointer) if pointer else Operand(I64, ZERO)]
        listed = ", ".join([site, *map(str, given)])
        if not type_.lanes:
            return self._make(
                I32, f"call i32 @trace.{name}({listed}{f', i64 {size}' * bool(size)})"
            )
        types = [each.type for each in given]
        symbol = Global(f"trace.{name} {size} {' '.join(map(str, types))}")
        self.declarations[_lane_loop(symbol, name, types, type_.lanes, size)] = None
        return self._make(type_.of(I32), f"call {type_.of(I32)} {symbol}({listed})")

    def _site(self, kind: Kind, type_: Type, pointer: Operand | None = None) -> str:
        address = self._relevance.definition(pointer) if pointer else None
        line = user_line(self._code, self._function, address) if address else 0
        note = self._notes.get((self._code.location(self._at) or (0, 0))[1], "")
        return self.sites.add(Site(kind, self._at, type_.element, self._line, line, note))

    def _bits(self, value: Operand) -> Operand:
        wide = value.type.of(I64)
        if value.type.is_pointer:
            return self._make(wide, f"ptrtoint {value} to {wide}")
        if value.type.is_float:
            plain = value.type.of(IntegerType(value.type.bits))
            value = self._make(plain, f"bitcast {value} to {plain}")
        if value.type.bits < 64:
            value = self._make(wide, f"zext {value} to {wide}")
        return Operand(wide, value.value)

    def _type(self, type_: Type) -> Type:
        type_ = self._code.resolved(type_)
        if isinstance(type_, StructType):
            return StructType(tuple(map(self._type, type_.fields)))
        if isinstance(type_, ArrayType):
            return ArrayType(type_.count, self._type(type_.item))
        return type_.of(I32)

    def _shadow(self, operand: Operand) -> Operand:
        type_, value = self._type(operand.type), operand.value
        if operand.type.is_pointer:
            return Operand(type_, ZERO)
        if isinstance(value, Local):
            made = self._relevance.definition(operand)
            is_invoked = made and made.opcode in vocabulary.TERMINATORS
            return Operand(type_, ZERO if is_invoked else Local(f"event of {value.name}"))
        if isinstance(value, Splat):
            return Operand(type_, Splat(self._shadow(value.operand)))
        if isinstance(value, Aggregate):
            brackets = value.brackets.replace("<{}>", "{}")
            return Operand(type_, Aggregate(brackets, tuple(map(self._shadow, value.operands))))
        if value == ZERO and (parts := self._code.resolved(operand.type).parts):
            zeros = tuple(Operand(each, ZERO) for each in parts)
            if isinstance(type_, ArrayType):
                return self._shadow(replace(operand, value=Aggregate("[]", zeros * type_.count)))
            spelled = Splat(zeros[0]) if type_.lanes else Aggregate("{}", zeros)
            return self._shadow(replace(operand, value=spelled))
        if is_number(operand.type) and (value == ZERO or isinstance(value, Number)):
            number = self.sites.constant(Operand(operand.type, value), self._line)
            return Operand(I32, Word(str(number)))
        return Operand(type_, ZERO)

    def _slot(self, position: int, shadow: Type) -> Global:
        """Where a call leaves an argument's shadow. A return uses the first."""
        slot = Global(f"trace.slot {position} {shadow}")
        self.declarations[f"{slot} = internal global {shadow} zeroinitializer"] = None
        return slot

    def _received(self, position: int, type_: Type) -> Operand:
        shadow = self._type(type_)
        return self._make(shadow, f"load {shadow}, ptr {self._slot(position, shadow)}")

    def _name(self, value: Operand, shadow: Operand) -> None:
        self._do(f"{self._shadow(value).value} = freeze {shadow}")

    def _make(self, type_: Type, text: str) -> Operand:
        assert type_ != VOID
        self._do(f"{(result := Local(next(self._names)))} = {text}")
        return Operand(type_, result)

    def _do(self, text: str) -> None:
        self._added.append(verbatim(text))


def routine(call: Instruction) -> str:
    """Its callee, without an intrinsic's prefix and types."""
    name = call.callee.removeprefix("llvm.").removeprefix("vector.reduce.")
    return name.partition(".")[0] if call.callee.startswith("llvm.") else name


def _in_bytes(type_: Type) -> bool:
    return not (type_.lanes and type_.bits % 8)


def _lane_loop(symbol: Global, name: str, types: Sequence[Type], lanes: int, size: int) -> str:
    """The last parameter is where the lanes' addresses or numbers start."""
    result = f"<{lanes} x i32>"

    def body() -> Iterator[str]:
        arguments = ["i32 %site"]
        for n, type_ in enumerate(types[:-1]):
            if type_.lanes:
                yield f"%own{n} = extractelement {type_} %given{n}, i64 %lane"
            arguments.append(f"{type_.element} %{'own' if type_.lanes else 'given'}{n}")
        yield f"%offset = mul i64 %lane, {size or 1}"
        yield f"%address = add i64 %given{len(types) - 1}, %offset"
        arguments += ["i64 %address", *[f"i64 {size}"] * bool(size)]
        yield f"%event = call i32 @trace.{name}({', '.join(arguments)})"

    parameters = ", ".join(f"{type_} %given{n}" for n, type_ in enumerate(types))
    statements = "\n  ".join(body())
    return f"""define internal {result} {symbol}(i32 %site, {parameters}) noinline {{
start:
  br label %each
each:
  %lane = phi i64 [ 0, %start ], [ %next, %each ]
  %earlier = phi {result} [ zeroinitializer, %start ], [ %events, %each ]
  {statements}
  %events = insertelement {result} %earlier, i32 %event, i64 %lane
  %next = add i64 %lane, 1
  %ends = icmp eq i64 %next, {lanes}
  br i1 %ends, label %done, label %each
done:
  ret {result} %events
}}"""
