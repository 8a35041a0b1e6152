"""The arithmetic of shadows. A value's shadow has its shape, with a cause for each lane."""

import functools
import itertools
from collections.abc import Iterable, Iterator

from kerneldbg.errors import NotRunnableError
from kerneldbg.instrument.undefined.causes import SHADOW, Cause, Causes, Degree
from kerneldbg.instrument.undefined.hazards import Hazard, splat
from kerneldbg.llvm import model
from kerneldbg.llvm.model import Instruction, verbatim
from kerneldbg.llvm.types import I1, I32, VOID, ArrayType, StructType, Type, VectorType
from kerneldbg.llvm.values import POISON, UNDEF, ZERO, Aggregate, Local, Operand, Splat, Value

MOST_MEMBERS = 1024
DEFINED = Operand(SHADOW, ZERO)
# The indices of a member of an aggregate.
Path = tuple[int, ...]


class Shadows:
    """Writes instructions to `lines`. A shadow that is known to be zero costs none."""

    def __init__(self, code: model.Module, causes: Causes, certain: bool) -> None:
        self.code, self.causes, self.certain = code, causes, certain
        self.lines: list[Instruction] = []
        # That of the user's instruction in hand.
        self.line = 0
        self._known: dict[Value, Operand] = {}
        self._numbers = itertools.count()
        # Nothing optimises this code, and the lanes of an unrolled vector ask the same questions.
        # So these hold the tests and choices of the latest `lines`, and the shadows with no undef.
        self._block, self._said = self.lines, dict[str, Operand]()
        self._without_undef: set[Value] = set()

    def fresh(self, type_: Type) -> Operand:
        return Operand(type_, Local(f"watch {next(self._numbers)}"))

    def do(self, text: str) -> None:
        self.lines.append(verbatim(text))

    def emit(self, type_: Type, text: str) -> Operand:
        result = self.fresh(type_)
        self.do(f"{result.value} = {text}")
        return result

    def _once(self, type_: Type, text: str) -> Operand:
        """For an instruction that it would be idle to repeat."""
        if self._block is not self.lines:
            self._block, self._said = self.lines, {}
        if text not in self._said:
            self._said[text] = result = self.fresh(type_)
            self.do(text if type_ == VOID else f"{result.value} = {text}")
        return self._said[text]

    def type(self, type_: Type) -> Type:
        type_ = self.code.resolved(type_)
        if isinstance(type_, StructType):
            return StructType(tuple(map(self.type, type_.fields)))
        if isinstance(type_, ArrayType):
            return ArrayType(type_.count, self.type(type_.item))
        if isinstance(type_, VectorType) and type_.scalable:
            raise NotRunnableError("poison cannot be followed through a scalable vector")
        return type_.of(SHADOW)

    def members(self, type_: Type, path: Path = ()) -> Iterator[tuple[Path, Type]]:
        """The scalars and vectors that it is made of."""
        type_ = self.code.resolved(type_)
        if not isinstance(type_, StructType | ArrayType):
            yield path, type_
            return
        count = type_.count if isinstance(type_, ArrayType) else len(type_.fields)
        if count > MOST_MEMBERS:
            raise NotRunnableError(f"poison cannot be followed through a value of {count} members")
        for number, part in zip(range(count), itertools.cycle(type_.parts)):
            yield from self.members(part, (*path, number))

    def member(self, whole: Operand, path: Path, type_: Type) -> Operand:
        if not path or whole.value == ZERO:
            return Operand(type_, whole.value)
        return self.emit(type_, f"extractvalue {whole}, {', '.join(map(str, path))}")

    def with_member(self, whole: Operand, path: Path, part: Operand) -> Operand:
        if not path:
            return part
        return self.emit(whole.type, f"insertvalue {whole}, {part}, {', '.join(map(str, path))}")

    def clean(self, type_: Type) -> Operand:
        return Operand(self.type(type_), ZERO)

    def cause(self, what: str, degree: Degree, like: Type = SHADOW) -> Operand:
        """A constant, for each lane of `like`."""
        shadow = self.causes.shadow(degree, Cause(what, self.line))
        return Operand(like.of(SHADOW), splat(like.of(SHADOW), shadow))

    def define(self, value: Operand, shadow: Operand) -> None:
        self._known[value.value] = shadow

    def of(self, operand: Operand) -> Operand:
        value = operand.value
        if isinstance(value, Local):
            return self._known.get(value) or self.clean(operand.type)
        if not any(each.value in (UNDEF, POISON) for each in operand.walk()):
            return self.clean(operand.type)
        type_ = self.type(operand.type)
        if isinstance(value, Splat):
            return Operand(type_, Splat(self.of(value.operand)))
        if isinstance(value, Aggregate):
            brackets = "{}" if isinstance(type_, StructType) else value.brackets
            return Operand(type_, Aggregate(brackets, tuple(map(self.of, value.operands))))
        if isinstance(type_, StructType | ArrayType):
            count = type_.count if isinstance(type_, ArrayType) else len(type_.fields)
            parts = itertools.islice(itertools.cycle(type_.parts), count)
            shadows = tuple(self.of(Operand(each, value)) for each in parts)
            return Operand(
                type_, Aggregate("[]" if isinstance(type_, ArrayType) else "{}", shadows)
            )
        if value == POISON:
            return self.cause("a poison value", Degree.POISON, type_)
        return self.cause("an undef value", Degree.UNDEF, type_)

    def choose(self, condition: Operand, yes: Operand, no: Operand) -> Operand:
        return yes if yes == no else self._once(yes.type, f"select {condition}, {yes}, {no}")

    def compare(self, predicate: str, a: Operand, b: Value) -> Operand:
        return self._once(a.type.of(I1), f"icmp {predicate} {a}, {b}")

    def worst(self, first: Operand, *others: Operand) -> Operand:
        """Lane by lane, in the shape of the first."""
        shadows = dict.fromkeys(self.fitted(each, first.type) for each in (first, *others))
        for other in (each for each in shadows if each != first and each.value != ZERO):
            if first.value == ZERO:
                first = other
            else:
                first = self.choose(self.compare("ugt", first, other.value), first, other)
        if all(each.value == ZERO or each.value in self._without_undef for each in shadows):
            self._without_undef.add(first.value)
        return first

    def fitted(self, shadow: Operand, type_: Type) -> Operand:
        """As a shadow of that type. Unless the lanes correspond, each gets the worst of all."""
        if shadow.type == type_ or shadow.value == ZERO:
            return Operand(type_, shadow.value)
        whole = Operand(type_, ZERO)
        scalar = self.overall(shadow)
        for path, part in self.members(type_):
            filled = self.shuffled(scalar, [0] * part.lanes) if part.lanes else scalar
            whole = self.with_member(whole, path, filled)
        return whole

    def overall(self, shadow: Operand) -> Operand:
        """The worst of all its lanes and members."""
        if shadow.value == ZERO:
            return DEFINED
        parts = (self.member(shadow, *each) for each in self.members(shadow.type))
        scalars = [
            self.emit(SHADOW, f"call i16 @llvm.vector.reduce.umax({each})")
            if each.type.lanes
            else each
            for each in parts
        ]
        return functools.reduce(self.worst, scalars, DEFINED)

    def shuffled(self, shadow: Operand, lanes: Iterable[int]) -> Operand:
        if not shadow.type.lanes:
            shadow = self.emit(VectorType(1, SHADOW), f"bitcast {shadow} to <1 x i16>")
        order = [f"i32 {each}" for each in lanes]
        mask = f"{VectorType(len(order), I32)} <{', '.join(order)}>"
        return self.emit(
            VectorType(len(order), SHADOW), f"shufflevector {shadow}, {shadow}, {mask}"
        )

    def poison_only(self, shadow: Operand) -> Operand:
        if shadow.value == ZERO or shadow.value in self._without_undef:
            return shadow
        left = self.choose(self.compare("slt", shadow, ZERO), shadow, Operand(shadow.type, ZERO))
        self._without_undef.add(left.value)
        return left

    def require(self, shadow: Operand) -> None:
        """Ends the call if any of it is undefined."""
        self._stop_on(self.overall(shadow), "slt" if self.certain else "ne")

    def refuse_poison(self, shadow: Operand) -> None:
        self._stop_on(self.overall(shadow), "slt")

    def _stop_on(self, scalar: Operand, predicate: str) -> None:
        if scalar.value != ZERO:
            test = self.compare(predicate, scalar, ZERO)
            self._once(VOID, f"call void @watch.stop_if({test}, {scalar})")

    def struck(self, shadow: Operand, hazards: Iterable[Hazard]) -> Operand:
        """With the cause of each hazard where its condition holds, unless it has a worse one."""
        made = Operand(shadow.type, ZERO)
        for hazard in hazards:
            # Operands that are poison already may have made poison of the test itself.
            condition = self.emit(hazard.condition.type, f"freeze {hazard.condition}")
            cause = self.cause(hazard.what, hazard.degree, condition.type)
            own = self.choose(condition, cause, Operand(cause.type, ZERO))
            made = self.worst(made, own)
        if ZERO in (made.value, shadow.value) or not shadow.type.is_integer:
            return self.worst(shadow, made)
        # What was poison keeps its first cause.
        return self.choose(self.compare("slt", shadow, ZERO), shadow, self.worst(shadow, made))
