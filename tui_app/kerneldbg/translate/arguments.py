"""`--arg`: what a user says about a parameter whose type does not tell enough."""

import re
from dataclasses import dataclass
from typing import Literal

from kerneldbg.errors import InputError
from kerneldbg.ir.numbers import FORMATS, Format

Role = Literal["in", "out", "inout"]
_ROLES: dict[str, Role] = {"in": "in", "input": "in", "out": "out", "output": "out"}
_ROLES |= {"inout": "inout", "in_out": "inout"}
_ALIASES = {"half": "f16", "bfloat": "bf16", "bfloat16": "bf16", "float": "f32", "double": "f64"}
_ALIASES |= {"i1": "bool", "int": "i32"}
_SPELLINGS = (
    (r"(?:float8_?|fp8_?|f8_)?(e\dm\d\w*)", r"f8\1"),
    (r"(?:float|fp)(\d+)", r"f\1"),
    (r"(?:int|si)(\d+)(?:_t)?", r"i\1"),
    (r"(?:uint|ui)(\d+)(?:_t)?", r"u\1"),
)
_SIZES = r"\d{1,12}(?:[x,]\d{1,12})*"
_BUFFERS = (
    rf"(?P<type>\w+)(?:[\[(](?P<shape>{_SIZES})?,?[\])])",
    rf"(?:(?:tensor|memref|vector)?[<\[])?(?P<shape>{_SIZES})x(?P<type>[a-z]\w*)[>\]]?",
    rf"(?P<type>\w+?)[x:*](?P<shape>{_SIZES})",
    r"(?P<type>[a-z]\w*)(?P<shape>)",
)
_NUMBER = r"[-+]?(?:0x[0-9a-f]{1,32}|(?:\d{1,40}\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan)"
_FORMS = "expected NAME=f32[4,8], NAME=out:f32[511] or NAME=511"


@dataclass(frozen=True)
class Argument:
    """A buffer has a `type`. Otherwise it is fixed, at `values`."""

    text: str
    # A parameter's name or position, perhaps after a function's name and a dot.
    key: str
    role: Role | None = None
    type: Format | None = None
    shape: tuple[int, ...] = ()
    values: tuple[int | float, ...] = ()

    @staticmethod
    def parse(text: str) -> "Argument":
        key, _, value = text.partition("=")
        key, value = re.sub(r'[%@"\s]', "", key), "".join(value.lower().split())
        if not (key and value):
            raise InputError(f"--arg {text}: {_FORMS}")
        value = {"true": "1", "false": "0"}.get(value, value)
        for numbers in ([value], re.split("[x,]", value)):
            if all(re.fullmatch(_NUMBER, each) for each in numbers):
                return Argument(text, key, values=tuple(map(_number, numbers)))
        words = value.split(":")
        role = next((_ROLES[word] for word in words if word in _ROLES), None)
        value = ":".join(word for word in words if word not in _ROLES).replace("][", ",")
        for pattern in _BUFFERS:
            if found := re.fullmatch(pattern, value):
                shape = tuple(map(int, re.findall(r"\d+", found["shape"] or "")))
                if 0 in shape:
                    raise InputError(f"--arg {text}: a buffer needs at least one element")
                return Argument(text, key, role, _format(found["type"], text), shape)
        raise InputError(f"--arg {text}: {_FORMS}")


def _number(text: str) -> int | float:
    if "x" in text:
        return int(text, 16)
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _format(name: str, text: str) -> Format:
    wanted = _ALIASES.get(name, name)
    for pattern, replacement in _SPELLINGS:
        wanted = re.sub(f"^{pattern}$", replacement, wanted)
    if found := next((each for key, each in FORMATS.items() if key.lower() == wanted), None):
        return found
    raise InputError(f"--arg {text}: {name} is not one of {', '.join(FORMATS)}")
