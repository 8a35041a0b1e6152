"""The instructions for each operation. None traps or gives poison, unless it is being watched."""

from kerneldbg.ir.nodes import COMPARISONS, TRANSCENDENTALS, Const, Op
from kerneldbg.ir.numbers import BOOL, Format
from kerneldbg.lower.llvm.builder import FunctionBuilder, Value, constant, is_llvm_float, type_name

_FLOAT_INSTRUCTIONS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "fmod": "frem"}
_LIBRARY_INTRINSICS = ("exp", "exp2", "log", "log2", "sin", "cos", "tanh", "pow")
_FLOAT_INTRINSICS = {
    "abs": "fabs", "min": "minimum", "max": "maximum", "fmin": "minimumnum", "fmax": "maximumnum",
}  # fmt: skip
_INTEGER_INSTRUCTIONS = ("add", "sub", "mul", "and", "or", "xor")


def mangled(element: Format, lanes: int) -> str:
    scalar = f"{'f' if is_llvm_float(element) else 'i'}{element.bits}"
    return scalar if lanes == 1 else f"v{lanes}{scalar}"


class Operations:
    """Operations on values that all have one format and one number of lanes."""

    def __init__(self, builder: FunctionBuilder, element: Format, lanes: int) -> None:
        self._builder, self._element, self._lanes = builder, element, lanes
        self._type = type_name(element, lanes)
        self._sign = "s" if element.kind == "signed" else "u"

    def emit(
        self, node: Op, args: list[Value], never_negative: bool = False, wraps: bool = True
    ) -> Value:
        if node.name in ("cast", "saturate"):
            return self._convert(args[0], node.type)
        if node.name == "bitcast":
            target = type_name(node.type, self._lanes)
            same = target == self._type
            return args[0] if same else self._builder.pure(target, f"bitcast {args[0]} to {target}")
        if node.name == "select":
            return self._select(*args)
        if node.name in COMPARISONS:
            return self._compare(node.name, *args)
        if node.name in ("relu", "prelu"):
            return self._rectify(node.name, args[0])
        if self._element.is_float:
            return self._float(node.name, args)
        if node.name in ("div", "floordiv", "mod"):
            divisor = node.args[1]
            known = int(divisor.value) if isinstance(divisor, Const) and divisor.value > 0 else None
            return self._divide(node.name, args[0], args[1], known, never_negative)
        if node.name in ("add", "sub", "mul") and not wraps:
            return self._binary(f"{node.name} nsw", *args)
        return self._integer(node, args)

    def _constant(self, value: float) -> Value:
        return constant(self._element, value, self._lanes)

    def _binary(self, instruction: str, left: Value, right: Value) -> Value:
        return self._builder.pure(left.type, f"{instruction} {left}, {right.name}")

    def _select(self, *args: Value) -> Value:
        return self._builder.pure(args[1].type, f"select {', '.join(map(str, args))}")

    def _intrinsic(self, name: str, *args: Value) -> Value:
        return self._builder.call(
            self._type, f"llvm.{name}.{mangled(self._element, self._lanes)}", *args
        )

    def _compare(self, name: str, *args: Value) -> Value:
        if self._element.is_float:
            test = f"fcmp {'u' if name == 'ne' else 'o'}{name}"
        else:
            test = f"icmp {'' if name in ('eq', 'ne') else self._sign}{name}"
        return self._builder.pure(type_name(BOOL, self._lanes), f"{test} {args[0]}, {args[1].name}")

    def _rectify(self, name: str, value: Value) -> Value:
        zero = self._constant(0)
        below = self._binary("fmul", value, self._constant(0.25)) if name == "prelu" else zero
        return self._select(self._compare("lt", value, zero), below, value)

    def _float(self, name: str, args: list[Value]) -> Value:
        if name in _FLOAT_INSTRUCTIONS:
            return self._binary(_FLOAT_INSTRUCTIONS[name], *args)
        if name == "neg":
            return self._builder.pure(self._type, f"fneg {args[0]}")
        if name in TRANSCENDENTALS and name not in _LIBRARY_INTRINSICS:
            return self._library(f"{name}f" if self._element.bits == 32 else name, args)
        return self._intrinsic(_FLOAT_INTRINSICS.get(name, name), *args)

    def _library(self, routine: str, args: list[Value]) -> Value:
        """It takes one lane at a time."""
        builder, scalar = self._builder, type_name(self._element)
        if self._lanes == 1:
            return builder.call(scalar, routine, *args)
        result = Value(self._type, "poison")
        for lane in range(self._lanes):
            own = (builder.pure(scalar, f"extractelement {each}, i64 {lane}") for each in args)
            value = builder.call(scalar, routine, *own)
            result = builder.pure(self._type, f"insertelement {result}, {value}, i64 {lane}")
        return result

    def _integer(self, node: Op, args: list[Value]) -> Value:
        name = node.name
        if name in _INTEGER_INSTRUCTIONS:
            return self._binary(name, *args)
        if name in ("shl", "shr"):
            return self._shift(node, *args)
        if name == "neg":
            return self._binary("sub", self._constant(0), args[0])
        if name == "abs":
            if self._sign == "u":
                return args[0]
            return self._intrinsic("abs", args[0], constant(BOOL, False))
        return self._intrinsic(self._sign + name, *args)

    def _shift(self, node: Op, value: Value, amount: Value) -> Value:
        """The amount is taken modulo the width, beyond which LLVM would give poison."""
        bits = self._element.bits
        is_safe = isinstance(known := node.args[1], Const) and 0 <= known.value < bits
        if not (is_safe or self._builder.keeps_poison):
            how, by = ("and", bits - 1) if bits.bit_count() == 1 else ("urem", bits)
            amount = self._binary(how, amount, self._constant(by))
        if node.name == "shl":
            return self._binary("shl", value, amount)
        return self._binary("ashr" if self._sign == "s" else "lshr", value, amount)

    def _divide(
        self, name: str, left: Value, right: Value, known: int | None, never_negative: bool
    ) -> Value:
        zero, one = self._constant(0), self._constant(1)
        if known and (never_negative or self._sign == "u"):
            return self._binary("urem" if name == "mod" else "udiv", left, right)
        divisor = right
        if not (known or self._builder.keeps_poison):
            # x / 0 is 0 and x / -1 is -x, as in NumPy. Both are x times the divisor.
            special = self._compare("eq", right, zero)
            if self._sign == "s":
                special = self._binary(
                    "or", special, self._compare("eq", right, self._constant(-1))
                )
            left = self._select(special, self._binary("mul", left, right), left)
            divisor = self._select(special, one, right)
        remainder = self._binary(f"{self._sign}rem", left, divisor) if name != "div" else zero
        result = remainder if name == "mod" else self._binary(f"{self._sign}div", left, divisor)
        if name == "div" or self._sign == "u":
            return result
        opposed = self._compare("lt", self._binary("xor", remainder, divisor), zero)
        rounded_up = self._binary("and", opposed, self._compare("ne", remainder, zero))
        floored = (
            self._binary("add", result, divisor)
            if name == "mod"
            else self._binary("sub", result, one)
        )
        return self._select(rounded_up, floored, result)

    def _convert(self, value: Value, target: Format) -> Value:
        source, type_ = self._element, type_name(target, self._lanes)
        if target == BOOL:
            return self._compare("ne", value, self._constant(0))
        if source.is_float and not target.is_float:
            sign = "s" if target.kind == "signed" else "u"
            if self._builder.keeps_poison:
                return self._builder.pure(type_, f"fpto{sign}i {value} to {type_}")
            suffix = f"{mangled(target, self._lanes)}.{mangled(source, self._lanes)}"
            return self._builder.call(type_, f"llvm.fpto{sign}i.sat.{suffix}", value)
        if source.is_float:
            instruction = "fpext" if target.bits > source.bits else "fptrunc"
        elif target.is_float:
            instruction = f"{self._sign}itofp"
        elif target.bits == source.bits:
            return value
        elif target.bits < source.bits:
            instruction = "trunc"
        else:
            instruction = "sext" if self._sign == "s" else "zext"
        return self._builder.pure(type_, f"{instruction} {value} to {type_}")
