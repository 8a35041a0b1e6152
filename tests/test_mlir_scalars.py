"""Every scalar op of MLIR on boundary values, by both of our routes and by MLIR's own runner."""

import itertools
import math
import re
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest

import peers
from kerneldbg.evaluate.arrays import encode, wrapped
from kerneldbg.evaluate.evaluator import Evaluator
from kerneldbg.ir.nodes import TRANSCENDENTALS
from kerneldbg.lower.pipeline import legalise
from kerneldbg.mlir.operation import walk
from kerneldbg.mlir.parser import parse
from kerneldbg.mlir.types import parse_type
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray, storage_dtype
from kerneldbg.translate import scalars
from kerneldbg.translate.mlir_function import to_program
from kerneldbg.translate.running.function import interface_of, module_for
from kerneldbg.translate.running.scope import Scope

INTEGERS = ("i1", "i4", "i6", "i8", "i16", "i32", "i64", "index")
FLOATS = ("f16", "bf16", "f32", "f64")
LIBRARY = {f"math.{name}" for name in (*TRANSCENDENTALS, "powf")}
CLOSE = {*LIBRARY, "math.fpowi"}
# MLIR 22 has them under other names.
# Two names are retired. The third runs in the tests of TOSA, in each lowered rescale.
LEFT_OUT = ("arith.maxf", "arith.minf", "tosa.apply_scale")
SCALING = ("arith.scaling_extf", "arith.scaling_truncf")
LOWERING = (
    "--convert-scf-to-cf", "--convert-arith-to-llvm", "--convert-to-llvm",
    "--reconcile-unrealized-casts",
)  # fmt: skip
# MLIR 22 does not lower the first, and swaps the limits of the second.
STAND_INS = {
    "math.isinf": '%r = "llvm.intr.is.fpclass"(%a) <{{bit = 516 : i32}}> : ({0}) -> i1',
    "math.clampf": "%m = arith.minimumf %a, %c : {0}\n%r = arith.maximumf %m, %b : {0}",
}


def format_of(type_):
    return parse_type(type_).format


def signed(code, type_):
    bits = format_of(type_).bits
    return code - (code >> bits - 1 << bits)


def boundaries(type_):
    """As codes."""
    element = format_of(type_)
    bits, top = element.bits, 1 << element.bits - 1
    if not element.is_float:
        values = (
            0,
            1,
            2,
            3,
            7,
            -1,
            -2,
            -7,
            bits - 1,
            top - 1,
            top,
            top + 1,
            top // 2 + 1,
            top // 3,
        )
        return sorted({each % (2 * top) for each in values})
    tiny, normal, step = element.smallest_subnormal, element.smallest_normal, 2.0**-element.mantissa
    sizes = (0, tiny, normal, 1e-4, 0.5 - step / 4, 0.5, 1, 1 + step, 2.5, 3, 1000, element.largest)
    return [element.encode(s * v) for v in (*sizes, math.inf, math.nan) for s in (1.0, -1.0)]


def more_values(type_):
    """For an op of one operand: the whole range, and the ends of the integers' ranges."""
    element, random = format_of(type_), np.random.default_rng(0)
    anywhere = [int(each) >> 64 - element.bits for each in random.integers(0, 2**64, 40, np.uint64)]
    if not element.is_float:
        return anywhere
    ends = (s * (2.0**n - d) for n in (7, 8, 15, 16, 31, 32, 63) for d in (0, 0.5) for s in (1, -1))
    ordinary = [*random.normal(size=30), math.pi / 2, math.pi, 1 - 2.0**-element.mantissa, 10, 88.5]
    finite = [code for code in anywhere if not math.isnan(element.decode(code))]
    return [*finite, *(element.encode(float(each)) for each in (*ends, *ordinary))]


@dataclass(frozen=True)
class Case:
    """`text` is an op on %a, %b and %c, of which result number `pick` is compared."""

    name: str
    text: str
    takes: tuple[str, ...]
    gives: str
    pick: int = 0

    def lines(self):
        results = "%r:2" if "extended" in self.name else "%r"
        return f"{results} = {self.name} {self.text}", f"%r#{self.pick}"

    @property
    def rows(self):
        pools = [boundaries(each) for each in self.takes]
        if len(pools) == 1:
            pools = [pools[0] + more_values(self.takes[0])]
        if self.name == "math.fpowi":
            pools[1] = [0, 1, 2, 3]
        rows = [row for row in itertools.product(*pools) if self.is_defined(row)]
        return rows[:: 37 if len(rows) > 1000 else 1]

    def is_defined(self, row):
        """From MLIR's documents, and not from our table."""
        word, type_ = self.name.partition(".")[2], self.takes[-1]
        element, last = format_of(type_), signed(row[-1], type_)
        if word.startswith("sh"):
            return row[-1] < element.bits
        if word in ("ceildivs", "floordivs") and abs(signed(row[0], type_)) >= 2**63 - 1:
            # MLIR's own lowering overflows there. The ops of `arith` have the same formulas.
            return False
        if re.search("(div|rem)[su]", word):
            overflows = last == -1 and row[0] == 1 << element.bits - 1
            return last != 0 and not (overflows and re.search("(div|rem)s", word))
        if word.startswith("fpto"):
            value, bits = element.decode(row[0]), format_of(self.gives).bits
            low = -(1 << bits - 1) if word == "fptosi" else 0
            return math.isfinite(value) and low <= math.trunc(value) < low + (1 << bits)
        if word in ("maxnumf", "minnumf"):
            # Either zero may win.
            return any(element.decode(each) for each in row)
        if word == "clampf":
            return element.decode(row[1]) <= element.decode(row[2])
        return not (word == "bitcast" and element.is_float and math.isnan(element.decode(row[0])))


def conversions(name, source):
    word, bits = name.partition(".")[2], format_of(source).bits
    for target in (*INTEGERS, *FLOATS):
        wider, kinds = format_of(target).bits - bits, (source in FLOATS, target in FLOATS)
        has_index = (source == "index") != (target == "index")
        allowed = {
            "ext": wider > 0 and kinds[0] == kinds[1],
            "trunc": wider < 0 and kinds[0] == kinds[1],
            "fpto": kinds == (True, False),
            "tofp": kinds == (False, True),
            "bitcast": wider == 0 and source != target,
        }
        if word.startswith(("index_cast", "cast")):
            fits = has_index and not any(kinds)
        else:
            fits = "index" not in (source, target) and any(
                v for k, v in allowed.items() if k in word
            )
        if fits:
            yield Case(name, f"%a : {source} to {target}", (source,), target)


def cases(type_):
    """Every op that takes this type."""
    letter = "f" if type_ in FLOATS else "i"
    for name, scalar in scalars.OPS.items():
        is_index = name.startswith("index.")
        if scalar.takes[0] not in (letter, "?", "c") or name in (*LEFT_OUT, *SCALING):
            continue
        if scalar.needs == "type":
            yield from conversions(name, type_)
            continue
        if is_index and type_ != "index":
            continue
        takes = tuple({"c": "i1", letter: type_, "?": type_}.get(e, "i32") for e in scalar.takes)
        operands = ", ".join(f"%{each}" for each in "abc"[: len(takes)])
        suffix = "" if is_index else f" : {type_}"
        if scalar.needs == "predicate":
            for word in scalars.FLOAT_PREDICATES if letter == "f" else scalars.INTEGER_PREDICATES:
                text = f"{word}({operands})" if is_index else f"{word}, {operands}{suffix}"
                yield Case(name, text, takes, "i1")
        elif name == "arith.addui_extended":
            # MLIR cannot lower it on indexes.
            for pick, gives in enumerate([type_, "i1"] * (type_ != "index")):
                yield Case(name, f"{operands}{suffix}, i1", takes, gives, pick)
        elif name == "math.clampf":
            yield Case(name, f"%a to [%b, %c]{suffix}", takes, type_)
        else:
            text = operands + suffix + ", i32" * (name == "math.fpowi")
            gives = "i1" if name.startswith("math.is") else type_
            for pick in range(2 if scalar.second else 1):
                yield Case(name, text, takes, gives, pick)


def recast(name, value, source, target):
    """Defines `name` with the bits of `value`, cut or extended with zeros."""
    if "index" in (source, target):
        return f"{name} = arith.index_cast {value} : {source} to {target}"
    had, wanted = format_of(source).bits, format_of(target).bits
    resize = "bitcast" if had == wanted else "extui" if had < wanted else "trunci"
    return f"""{name}.0 = arith.bitcast {value} : {source} to i{had}
      {name}.1 = arith.{resize} {name}.0 : i{had} to i{wanted}
      {name} = arith.bitcast {name}.1 : i{wanted} to {target}"""


def by_peer(table, *passes):
    """The codes that mlir-runner gives for the rows of each case."""
    tables, loops = [], []
    for number, (case, rows) in enumerate(table.items()):
        type_ = f"memref<{len(rows)}x{len(case.takes)}xi64>"
        data = np.array(rows, np.uint64).tobytes().hex()
        tables.append(f'memref.global "private" constant @t{number} : {type_} = dense<"0x{data}">')
        loads = "\n".join(
            f"%{name}.bits = memref.load %t{number}[%i, %c{n}] : {type_}\n"
            + recast(f"%{name}", f"%{name}.bits", "i64", each)
            for n, (name, each) in enumerate(zip("abc", case.takes, strict=False))
        )
        line, result = case.lines()
        line = STAND_INS[case.name].format(*case.takes) if case.name in STAND_INS else line
        loops.append(f"""%t{number} = memref.get_global @t{number} : {type_}
          %n{number} = arith.constant {len(rows)} : index
          scf.for %i = %c0 to %n{number} step %c1 {{
            {loads}\n{line}\n{recast("%bits", result, case.gives, "i64")}
            func.call @printU64(%bits) : (i64) -> ()
            func.call @printNewline() : () -> ()
          }}""")
    constants = (f"%c{n} = arith.constant {n} : index" for n in range(3))
    routines = "func.func private @printU64(i64)", "func.func private @printNewline()"
    text = "\n".join([*routines, *tables, "func.func @main() {", *constants, *loops, "return }"])
    lowered = peers.run("mlir-opt", *passes, *LOWERING, input=text)
    options = "--entry-point-result=void", peers.runner_libraries()
    codes = map(int, peers.run("mlir-runner", *options, input=lowered).split())
    return {case: [*itertools.islice(codes, len(rows))] for case, rows in table.items()}


def as_function(table):
    """With tensors for the operands of each case, and one for its result."""
    arguments, body, types = [], [], []
    for number, (case, rows) in enumerate(table.items()):
        *takes, gives = (f"tensor<{len(rows)}x{each}>" for each in (*case.takes, case.gives))
        names = [f"%x{number}_{n}" for n in range(len(takes))]
        arguments += map("{}: {}".format, names, takes)
        elements = ", ".join(map("%{}: {}".format, "abc", case.takes))
        line, result = case.lines()
        body.append(f"""%e{number} = tensor.empty() : {gives}
          %y{number} = linalg.map ins({", ".join(names)} : {", ".join(takes)})
          outs(%e{number} : {gives}) ({elements}) {{
            {line}
            linalg.yield {result} : {case.gives}
          }}""")
        types.append(gives)
    results, listed = ", ".join(f"%y{n}" for n in range(len(types))), ", ".join(types)
    head = f"func.func @f({', '.join(arguments)}) -> ({listed}) {{"
    return "\n".join([head, *body, f"return {results} : {listed}", "}"])


def codes_of(array, element):
    codes = np.ascontiguousarray(array).view(f"u{array.itemsize}").reshape(-1).tolist()
    return [each % (1 << element.bits) for each in codes]


def from_codes(codes, element):
    return wrapped(np.array(codes, f"u{element.size}").view(storage_dtype(element)), element)


@pytest.fixture(scope="module")
def routes():
    runner = Runner()

    def compiled(module, inputs):
        arrays = {b.name: SharedArray(b.type, b.shape) for b in module.inputs + module.outputs}
        for buffer, values in zip(module.inputs, inputs, strict=True):
            arrays[buffer.name].array[0] = values
        runner.run(module, arrays)
        return [codes_of(arrays[each.name].array, each.type) for each in module.outputs]

    def run(text, *columns, wanted=("evaluated", "op by op")):
        """The codes of a function's results on each route, given the codes of its arguments."""
        function = next(op for op in walk(parse(text)) if op.is_function)
        scope = Scope([function])
        module = module_for(function, scope, interface_of(function, scope))
        inputs = [
            from_codes(column, each.type).reshape(each.shape)
            for each, column in zip(module.inputs, columns, strict=True)
        ]
        found = {"op by op": compiled(module, inputs)}
        if "evaluated" in wanted:
            program = to_program(function)
            given = {t.name: v[np.newaxis] for t, v in zip(program.inputs, inputs, strict=True)}
            evaluator = Evaluator(program, given)
            found["evaluated"] = [
                codes_of(encode(evaluator.whole(each.name), each.type), each.type)
                for each in program.results
            ]
        if "lowered" in wanted:
            found["lowered"] = compiled(legalise(program), inputs)
        return found

    yield run
    runner.close()


def agree(case, ours, theirs):
    element = format_of(case.gives)
    if ours == theirs or not element.is_float:
        return ours == theirs
    left, right = element.decode(ours), element.decode(theirs)
    if math.isnan(left) or math.isnan(right):
        return math.isnan(left) and math.isnan(right)
    if case.gives == "bf16" and right == 0 and abs(left) <= element.smallest_normal:
        # A CPU's own instruction for narrowing flushes subnormals.
        return True
    # LLVM rounds this one twice, so another test has the exact answers.
    is_close = case.name in CLOSE or (case.name, case.gives) == ("math.fma", "bf16")
    return is_close and abs(ours - theirs) <= (1 if element.is_narrow else 3)


@pytest.mark.parametrize("type_", INTEGERS + FLOATS)
def test_every_op_agrees_with_mlirs_runner(routes, type_):
    table = {case: rows for case in cases(type_) if (rows := case.rows)}
    # MLIR's other lowering of `expm1` and its kin is a rough formula.
    library = {case: rows for case, rows in table.items() if case.name in LIBRARY}
    expected = by_peer({case: rows for case, rows in table.items() if case not in library})
    expected |= by_peer(library, "--convert-math-to-libm") if library else {}
    wanted = ["evaluated", *["lowered"] * (type_ in ("index", "f32"))]
    assert_agreement(routes, table, expected, wanted)


def assert_agreement(routes, table, expected, wanted):
    columns = [column for rows in table.values() for column in zip(*rows, strict=True)]
    wrong = {}
    for route, results in routes(as_function(table), *columns, wanted=wanted).items():
        for (case, rows), ours in zip(table.items(), results, strict=True):
            for row, own, other in zip(rows, ours, expected[case], strict=True):
                if not agree(case, own, other):
                    codes = f"{[*map(hex, row)]} gives {own:#x}, not {other:#x}"
                    wrong.setdefault(f"{route}: {case.name} {case.text}", codes)
    assert not wrong, "\n".join(map(str, wrong.items()))


def test_the_mx_formats_agree_with_mlirs_own_expansions(routes):
    """MLIR 22 has no sequences for fp6, and its own for fp4 rounds ties away from zero."""
    fp4, e8m0, single = "f4E2M1FN", "f8E8M0FNU", format_of("f32")
    # It takes the lowest scale, 2^-127, for zero. Later releases do not.
    scales = [1, 2, 100, 126, 127, 128, 140, 253, 254, 255]
    wide = [single.encode(each) for each in (0.3, 1.0, 1.9, -3.0, 1e30)]
    numbers = [single.encode(s * v) for v in (0.5, 1.1, 1.4, 2.2, 2.9, 4.4, 7.0) for s in (1, -1)]
    table = {
        ("extf", (fp4,), "f32"): [range(16)],
        ("extf", (e8m0,), "f32"): [range(1, 256)],
        ("truncf", ("f32",), fp4): [numbers],
        ("truncf", ("f32",), e8m0): [boundaries("f32") + more_values("f32")],
        ("truncf", ("bf16",), e8m0): [boundaries("bf16")],
        ("scaling_extf", (fp4, e8m0), "f32"): [range(16), scales],
        ("scaling_extf", (fp4, e8m0), "f16"): [range(16), scales],
        ("scaling_extf", (fp4, "f32"), "f32"): [range(16), wide],
        ("scaling_truncf", ("f32", e8m0), fp4): [numbers, [126, 127]],
        ("scaling_truncf", ("f32", "f32"), fp4): [numbers, wide[1:3]],
    }
    table = {
        Case(
            f"arith.{name}",
            f"{'%a, %b'[: 4 * len(takes) - 2]} : {', '.join(takes)} to {to}",
            takes,
            to,
        ): [*itertools.product(*pools)]
        for (name, takes, to), pools in table.items()
    }
    expected = by_peer(table, "--arith-expand=include-f4e2m1 include-f8e8m0")
    assert_agreement(routes, table, expected, ["evaluated", "lowered"])


def test_no_op_of_the_table_is_left_out():
    tried = {case.name for type_ in INTEGERS + FLOATS for case in cases(type_)}
    assert tried == scalars.OPS.keys() - {*LEFT_OUT, *SCALING}


def nearest(element, value):
    """The code that is nearest to a fraction, with ties to even."""
    guess = element.encode(float(value))
    codes = (guess - 1, guess, guess + 1)
    return min(codes, key=lambda code: (abs(Fraction(element.decode(code)) - value), code % 2))


@pytest.mark.parametrize("type_", FLOATS)
def test_a_fused_product_rounds_once(routes, type_):
    """Each product is a tie, which only the tiny addend breaks."""
    element = format_of(type_)
    step, tiny = 2.0**-element.mantissa, element.smallest_subnormal
    rows = [(48.0, 32 + 32 * n * step, sign * tiny) for n in (1, 3) for sign in (1, -1)]
    expected = [nearest(element, Fraction(a) * Fraction(b) + Fraction(c)) for a, b, c in rows]
    assert len(set(expected)) == len(rows)
    columns = [[*map(element.encode, column)] for column in zip(*rows, strict=True)]
    text = as_function({Case("math.fma", f"%a, %b, %c : {type_}", (type_,) * 3, type_): rows})
    for results in routes(text, *columns, wanted=("evaluated", "lowered")).values():
        assert results == [expected]
    lanes = f"vector<4x{type_}>"
    text = f"""func.func @f(%a: {type_}, %b: {lanes}, %c: {lanes}) -> {lanes} {{
      %r = vector.outerproduct %b, %a, %c : {lanes}, {type_}
      return %r : {lanes}
    }}"""
    assert routes(text, columns[0][:1], *columns[1:], wanted=())["op by op"] == [expected]


@pytest.mark.parametrize("type_", ["f16", "bf16", "f8E4M3FN", "f8E5M2"])
def test_narrowing_a_double_rounds_once(routes, type_):
    element = format_of(type_)
    rows = [(format_of("f64").encode(1 + 2.0 ** -(element.mantissa + 1) + 2.0**-40),)]
    text = as_function({Case("arith.truncf", f"%a : f64 to {type_}", ("f64",), type_): rows})
    for results in routes(text, rows[0]).values():
        assert results == [[element.encode(1.0) + 1]]


@pytest.mark.parametrize(
    ("type_", "code"),
    [("f32", 0x7FFFFFFF), ("f32", 0xFF800001), ("f64", 0xFFF0000000000005), ("bf16", 0xFFC3)],
)
def test_a_constant_nan_keeps_its_sign_and_payload(routes, type_, code):
    bits = f"i{format_of(type_).bits}"
    text = f"""func.func @f() -> ({bits}, {type_}) {{
      %nan = arith.constant 0x{code:X} : {type_}
      %bits = arith.bitcast %nan : {type_} to {bits}
      return %bits, %nan : {bits}, {type_}
    }}"""
    found = routes(text, wanted=("evaluated", "lowered"))
    assert found["op by op"] == found["lowered"] == [[code], [code]]
    assert found["evaluated"][0] == [code]
    constants = [node.text for node in to_program(parse(text)[0]).nodes() if node.type.is_float]
    assert constants == [f"bitcast({type_}, u{bits[1:]}(0x{code:X}))"]


def test_a_counter_below_zero_is_a_large_unsigned_number(routes):
    text = """func.func @f() -> tensor<4xindex> {
      %one = arith.constant 1 : index
      %three = arith.constant 3 : index
      %t = tensor.generate {
      ^bb0(%i: index):
        %before = arith.subi %i, %one : index
        %r = arith.remui %before, %three : index
        tensor.yield %r : index
      } : tensor<4xindex>
      return %t : tensor<4xindex>
    }"""
    for results in routes(text, wanted=("evaluated", "lowered")).values():
        assert results == [[(2**64 - 1) % 3, 0, 1, 2]]


@pytest.mark.parametrize(("start", "stop"), [(2**63 - 2, 2**63 + 3), (2**64 - 2, 3), (1, 4)])
def test_an_unsigned_loop_crosses_the_sign_bit(routes, start, stop):
    text = """func.func @f(%start: i64, %stop: i64) -> i64 {
      %one = arith.constant 1 : i64
      %r = scf.for unsigned %i = %start to %stop step %one iter_args(%sum = %one) -> i64 : i64 {
        %next = arith.addi %sum, %i : i64
        scf.yield %next : i64
      }
      return %r : i64
    }"""
    found = routes(text, [start], [stop], wanted=())
    assert found["op by op"] == [[(1 + sum(range(start, stop))) % 2**64]]


def test_linalg_adds_booleans_with_or(routes):
    text = """func.func @f(%a: tensor<4xi1>, %b: tensor<4xi1>) -> tensor<4xi1> {
      %r = linalg.add ins(%a, %b : tensor<4xi1>, tensor<4xi1>)
        outs(%a : tensor<4xi1>) -> tensor<4xi1>
      return %r : tensor<4xi1>
    }"""
    for results in routes(text, [0, 0, 1, 1], [0, 1, 0, 1]).values():
        assert results == [[0, 1, 1, 1]]


@pytest.mark.parametrize(("name", "winner"), [("maximumf", 0), ("minimumf", 1 << 31)])
def test_a_reduction_orders_the_zeros(routes, name, winner):
    text = f"""func.func @f(%a: tensor<2x2xf32>, %b: tensor<2xf32>) -> tensor<2xf32> {{
      %r = linalg.reduce {{ arith.{name} }} ins(%a : tensor<2x2xf32>) outs(%b : tensor<2xf32>)
        dimensions = [1]
      return %r : tensor<2xf32>
    }}"""
    loser = winner ^ 1 << 31
    for results in routes(text, [winner, loser, loser, winner], [loser, loser]).values():
        assert results == [[winner, winner]]


@pytest.mark.parametrize(
    ("type_", "op", "expected"),
    [
        ("f16", "math.fma %a, %b, %a : f16", -3),
        ("bf16", "math.copysign %a, %b : bf16", -3),
        ("f32", "math.fpowi %b, %n : f32, i32", -8),
    ],
)
def test_the_llvm_dialect_needs_no_runtime_library(routes, type_, op, expected):
    text = f"""func.func @f(%a: {type_}, %b: {type_}, %n: i32) -> {type_} {{
      %r = {op}
      return %r : {type_}
    }}"""
    lowered = peers.run("mlir-opt", *LOWERING, input=text)
    code = format_of(type_).encode
    found = routes(lowered, [code(3)], [code(-2)], [3], wanted=())
    assert found["op by op"] == [[code(expected)]]


@pytest.mark.parametrize("type_", ["f16", "bf16"])
def test_a_nan_keeps_its_bits_until_it_is_computed_with(routes, type_):
    wide, narrow = "tensor<3xi16>", f"tensor<3x{type_}>"
    text = f"""func.func @f(%a: {wide}) -> ({wide}, {wide}) {{
      %f = arith.bitcast %a : {wide} to {narrow}
      %true = arith.constant true
      %picked = arith.select %true, %f, %f : {narrow}
      %same = arith.bitcast %picked : {narrow} to {wide}
      %sum = arith.addf %f, %f : {narrow}
      %computed = arith.bitcast %sum : {narrow} to {wide}
      return %same, %computed : {wide}, {wide}
    }}"""
    found = routes(text, codes := [0x7F81, 0xFFFF, 0x7FC3])
    assert found["evaluated"] == found["op by op"]
    assert found["evaluated"][0] == codes


def test_a_narrow_fma_may_be_split(cli, tmp_path):
    type_ = "vector<8xf16>"

    def written(name, body):
        head = f"func.func @f(%a: {type_}, %b: {type_}, %c: {type_}) -> {type_} {{"
        (path := tmp_path / name).write_text(f"{head}\n{body} : {type_}\nreturn %r : {type_}\n}}")
        return path

    fused = written("fused.mlir", "%r = math.fma %a, %b, %c")
    split = written("split.mlir", f"%p = arith.mulf %a, %b : {type_}\n%r = arith.addf %p, %c")
    checked = cli("check", fused, "--against", split)
    assert (checked.exit_code, "changes values" in checked.stdout) == (0, True)
