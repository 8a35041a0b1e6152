"""The faults that are planted, one to a mutant.

They are edits of text, so they share no blind spot with kerneldbg's parsers. An edit only proposes
a mutant: LLVM's own verifier then decides whether it is a program.
"""

import itertools
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

Edit = Callable[[re.Match[str]], Iterable[str]]


@dataclass(frozen=True)
class Fault:
    """`edit` gives replacements for the group `it` of each match."""

    kind: str
    pattern: str
    edit: Edit
    # Names the change, where the edit itself is too long to.
    words: str = ""


def mutants(text: str, faults: Iterable[Fault]) -> Iterator[tuple[str, str]]:
    """Each one's description and text. Of faults that make the same edit, the first names it."""
    seen = {text}
    for fault in faults:
        for found in re.finditer(fault.pattern, text, re.MULTILINE):
            head, tail = text[: found.start("it")], text[found.end("it") :]
            line, column = head.count("\n") + 1, len(head) - head.rfind("\n")
            for new in fault.edit(found):
                if (mutant := head + new + tail) not in seen:
                    seen.add(mutant)
                    words = fault.words or f"{found['it']} -> {new}"
                    yield f"{line}:{column} {fault.kind}: {words}", mutant


def planted(text: str, mutant: str) -> list[int]:
    """The numbers of the mutant's lines that the edit made, or that use the alias that it made."""
    old, new = text.split("\n"), mutant.split("\n")
    first = next(n for n, (a, b) in enumerate(zip(old, new, strict=False), 1) if a != b)
    if alias := re.match(r"#\w+", new[first - 1]):
        return [n for n, line in enumerate(new, 1) if re.search(rf"{alias[0]}\b", line)]
    return [*range(first, first + len(new) - len(old) + 1)]


def _to(*templates: str) -> Edit:
    return lambda found: map(found.expand, templates)


def _swaps(kind: str, before: str, table: str) -> Fault:
    """In the table, `a=b` swaps two words and `a>b` only turns the first into the second."""
    pairs = re.findall(r"(\w+)([=>])(\w+)", table)
    turns = [(a, b) for a, _, b in pairs] + [(b, a) for a, how, b in pairs if how == "="]
    words = "|".join(old for old, _ in turns)
    return Fault(
        kind,
        rf"{before}(?P<it>{words})\b",
        lambda found: [new for old, new in turns if old == found["it"]],
    )


def _neighbours(found: re.Match[str]) -> list[str]:
    return [str(int(found["it"]) + step) for step in (-1, 1)]


def _other_floats(value: float) -> list[float]:
    """One that is plainly wrong and one that is nearly right."""
    if np.isinf(value):
        return [0.0, float(np.copysign(1e4, value))]
    return [2 * value, value * (1 + 2**-7)] if value else [1.0, 2.0**-10]


def _mlir_floats(found: re.Match[str]) -> list[str]:
    text = found["it"]
    value = struct.unpack(">f", bytes.fromhex(text[2:]))[0] if "x" in text else float(text)
    return [f"{each:.6e}" for each in _other_floats(value)]


def _llvm_floats(found: re.Match[str]) -> list[str]:
    """LLVM writes a float as the bits of the double that equals it."""
    text = found["it"]
    value = struct.unpack(">d", bytes.fromhex(text[2:]))[0] if "x" in text else float(text)
    return [
        "0x" + struct.pack(">d", np.float32(each)).hex().upper() for each in _other_floats(value)
    ]


def _other_subscripts(found: re.Match[str]) -> Iterator[str]:
    """Two neighbours change places, or one is stuck at zero."""
    parts = found["it"].split(", ")
    for at, (left, right) in enumerate(itertools.pairwise(parts)):
        yield ", ".join([*parts[:at], right, left, *parts[at + 2 :]])
    for at in range(len(parts)):
        yield ", ".join([*parts[:at], "0", *parts[at + 1 :]])


_INTEGER = r"(?P<it>-?\d+)(?![\w.])"
_FLOAT = r"(?P<it>0x[0-9A-F]{8,16}|-?\d+\.\d+(?:e[-+]?\d+)?)"
_ORDERS = (
    "eq=ne slt=sle sgt=sge ult=ule ugt=uge slt=ult sgt=ugt sge>uge ule>ugt slt>sgt "
    "olt=ole ogt=oge olt=ogt olt>ult ogt>ugt"
)
_CONSTANT = r"arith\.constant (?:dense<)?"

MLIR = (
    _swaps(
        "op",
        r"(?:arith\.|math\.|reduction <)",
        "addf=subf mulf=divf mulf>addf maximumf=minimumf maximumf=maxnumf minimumf=minnumf "
        "maxnumf=minnumf addi=subi muli>addi addi>ori maxsi=minsi maxsi>maxui minsi>minui "
        "shrsi=shrui floordivsi>divsi floordivsi>ceildivsi remsi>remui exp>exp2 exp>expm1 "
        "log1p>log rsqrt>sqrt tanh=erf roundeven>round roundeven>floor absf>ceil",
    ),
    _swaps("op", r"linalg\.pooling_nhwc_", "max>min max>sum"),
    Fault("op", r"arith\.(?:subf|divf|subi) (?P<it>(%\w+), (%\w+))", _to(r"\3, \2")),
    Fault("op", r"arith\.select %\w+, (?P<it>(%\w+), (%\w+))", _to(r"\3, \2")),
    Fault("op", r"arith\.truncf %\w+(?P<it> ):", _to(" toward_zero "), "rounds towards zero"),
    _swaps("predicate", r"arith\.cmp[if] ", _ORDERS),
    Fault("start value", rf"%start\w* = {_CONSTANT}{_FLOAT}", _mlir_floats),
    Fault("start value", rf"%start\w* = {_CONSTANT}{_INTEGER}", _neighbours),
    Fault("bound", rf"{_CONSTANT}{_INTEGER} : index", _neighbours),
    Fault("bound", rf"affine\.for %\w+ = {_INTEGER}", _neighbours),
    Fault("bound", rf"affine\.for .* to {_INTEGER}", _neighbours),
    Fault(
        "bound",
        r"low(?P<it>\[0, 1, 1, 0\] high\[0, 1, 1, 0\])",
        _to("[0, 2, 1, 0] high[0, 0, 1, 0]", "[0, 1, 0, 0] high[0, 1, 2, 0]"),
    ),
    Fault("constant", _CONSTANT + _FLOAT, _mlir_floats),
    Fault("constant", _CONSTANT + _INTEGER, _neighbours),
    Fault("index", r"affine_map<.* -> \((?P<it>.*)\)>", _other_subscripts),
    Fault("index", r"%\w+\[(?P<it>[^]]*)\]", _other_subscripts),
    Fault("index", rf"%\w+ [-+*] {_INTEGER}", _neighbours),
    Fault("index", rf"(?:linalg\.index |dimension\(|strides = dense<){_INTEGER}", _neighbours),
    _swaps("type", r"arith\.", "extsi=extui sitofp>uitofp fptosi>fptoui"),
    Fault(
        "type",
        r"(?P<it>(%\w+) = ((?:arith\.(?:add|sub|mul|div)f|math\.\w+) .* : (\S*)f32(>?)))$",
        _to(
            r"%wide_ = \3\n%narrow_ = arith.truncf %wide_ : \4f32\5 to \4f16\5\n"
            r"\2 = arith.extf %narrow_ : \4f16\5 to \4f32\5"
        ),
        "passes through f16",
    ),
    Fault(
        "type",
        r"(?P<it>(%\w+) = arith\.index_cast (%\w+) : i32 to index)",
        _to(
            r"%narrow_ = arith.trunci \3 : i32 to i8\n\2 = arith.index_cast %narrow_ : i8 to index"
        ),
        "passes through i8",
    ),
    Fault(
        "type",
        r"(?P<it>(%\w+) = (arith\.(?:addi|muli|floordivsi) .* : (\S*)i32(>?)))$",
        _to(
            r"%wide_ = \3\n%narrow_ = arith.trunci %wide_ : \4i32\5 to \4i16\5\n"
            r"\2 = arith.extsi %narrow_ : \4i16\5 to \4i32\5"
        ),
        "passes through i16",
    ),
)

_BINARY = r"%(?!inc)[\w.]+ = (?:add|sub|mul|and|or|xor|shl|[al]shr) .*, "

LLVM = (
    _swaps(
        "op",
        "= ",
        "fadd=fsub fmul=fdiv fmul>fadd add=sub mul>add and=or xor>or ashr=lshr shl>lshr "
        "sdiv>udiv srem>urem",
    ),
    Fault("op", r"= (?:fsub|fdiv|sdiv|srem) \w+ (?P<it>(\S+), (\S+))$", _to(r"\3, \2")),
    _swaps("predicate", "= [if]cmp ", _ORDERS),
    Fault("start value", rf"\[ {_FLOAT}, ", _llvm_floats),
    Fault("start value", rf"\[ {_INTEGER}, ", _neighbours),
    Fault("bound", rf"= icmp .*, {_INTEGER}", _neighbours),
    # A step of 0 would only spend the time limit.
    Fault("bound", r"%inc\d* = add .*, (?P<it>1)$", _to("2")),
    Fault("constant", rf"^  .*?[ (]{_FLOAT}", _llvm_floats),
    Fault("constant", rf"{_BINARY}{_INTEGER}", _neighbours),
    Fault("index", r"= getelementptr .*, i64 (?P<it>%[\w.]+)$", _to("0")),
    Fault(
        "index",
        r"(?P<it>(%[\w.]+ = getelementptr .*, i64) (%[\w.]+))$",
        _to(r"%even_ = and i64 \3, -2\n  \2 %even_"),
        "loses its lowest bit",
    ),
    _swaps("type", "= ", "sext=zext"),
    Fault(
        "type",
        r"(?P<it>(%[\w.]+) = (f(?:add|sub|mul|div) float .*))",
        _to(
            r"%wide_ = \3\n  %narrow_ = fptrunc float %wide_ to half\n"
            r"  \2 = fpext half %narrow_ to float"
        ),
        "passes through half",
    ),
    Fault(
        "type",
        r"(?P<it>(%[\w.]+) = (f(?:add|sub|mul|div) double .*))",
        _to(
            r"%wide_ = \3\n  %narrow_ = fptrunc double %wide_ to float\n"
            r"  \2 = fpext float %narrow_ to double"
        ),
        "passes through float",
    ),
    Fault(
        "type",
        r"(?P<it>(%[\w.]+) = ((?:load|mul|sdiv) i32\b.*))",
        _to(r"%wide_ = \3\n  %narrow_ = trunc i32 %wide_ to i8\n  \2 = sext i8 %narrow_ to i32"),
        "passes through i8",
    ),
)


def _hlo_floats(found: re.Match[str]) -> list[str]:
    return [f"{each:.9g}" for each in _other_floats(float(found["it"]))]


# XLA's parser checks no shapes, so each of these keeps them right.
HLO = (
    _swaps(
        "op",
        r"[]}] ",
        "add=subtract multiply=divide multiply>add maximum=minimum and=or rsqrt=sqrt tanh>erf "
        "exponential>tanh negate>abs remainder>divide",
    ),
    _swaps("op", " shift-right-", "arithmetic=logical"),
    Fault("op", r" (?:subtract|divide|remainder)\((?P<it>(%\S+), (%[^\s)]+))", _to(r"\3, \2")),
    Fault("op", r" select\(%\S+, (?P<it>(%\S+), (%[^\s)]+))", _to(r"\3, \2")),
    _swaps("predicate", "direction=", "EQ=NE LT=LE GT=GE LT=GT"),
    Fault("constant", r"f\d+\[\] constant\((?P<it>-?(?:inf|\d[^)]*))", _hlo_floats),
    Fault("constant", rf"[su]\d+\[\] constant\({_INTEGER}", _neighbours),
    Fault("bound", r"pad=(?P<it>1_1)", _to("0_2", "2_0")),
    Fault("bound", r"slice=\{(?P<it>\[1:3\])", _to("[0:2]", "[2:4]")),
    Fault(
        "index", r"\[(\d+),\1\]\S* (?:iota|broadcast)\(.*dimensions?=\{?(?P<it>[01])\b", _to(*"01")
    ),
    Fault("index", r"\[(\d+),\1\]\S* dot\(.*rhs_contracting_dims=\{(?P<it>[01])", _to(*"01")),
    Fault("index", r"\[\d+,\d+\]\{(?P<it>(\d),(\d))\} (?:transpose|copy)\(", _to(r"\3,\2")),
    Fault(
        "type",
        r"(?P<it>((?:ROOT )?%\S+) = f32(\S+) ((?:add|subtract|multiply|divide|tanh)\(.*))",
        _to(
            r"%wide_ = f32\3 \4\n  %narrow_ = f16\3 convert(%wide_)\n"
            r"  \2 = f32\3 convert(%narrow_)"
        ),
        "passes through f16",
    ),
)
