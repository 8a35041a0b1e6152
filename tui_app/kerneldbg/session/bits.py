"""What there is to say about the bits of a number. All of it follows from the `Format`."""

import math

from kerneldbg.session.shown import Format, number


def kind(element: Format, code: int) -> str:
    value = element.decode(code)
    if not element.is_float:
        return "integer" if value else "zero"
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "infinity"
    return (
        "zero" if not value else "subnormal" if abs(value) < element.smallest_normal else "normal"
    )


def rank(element: Format, code: int) -> int:
    """A code's place in the order of values. Both zeros have place 0."""
    if not element.is_float:
        return int(element.decode(code))
    return code if code < element.sign_mask else element.sign_mask - code


def neighbour(element: Format, code: int, direction: int) -> int | None:
    """The code of the next value above (1) or below (-1), if there is one."""
    place = rank(element, code) + direction
    if not element.is_float:
        return element.encode(place) if element.lowest <= place <= element.largest else None
    if kind(element, code) == "NaN" or abs(place) >= element.sign_mask:
        return None
    if place < 0 and not element.is_signed:
        return None
    beside = place if place >= 0 else element.sign_mask - place
    return None if kind(element, beside) == "NaN" else beside


def shown(element: Format, code: int | None) -> str:
    return "none" if code is None else number(element.decode(code), element)


def hexadecimal(element: Format, code: int) -> str:
    return f"0x{code:0{-(-element.bits // 4)}X}"


def meaning(element: Format, code: int) -> str:
    """How the fields make the value."""
    what = kind(element, code)
    if not element.is_float:
        return what
    sign, exponent, mantissa = element.fields(code)
    fields = f"exponent {exponent}"
    fields = f"sign {sign}, " * element.is_signed + fields
    fields += f", mantissa {mantissa}" * bool(element.mantissa)
    if what not in ("normal", "subnormal"):
        return f"{fields}: {what}"
    significand = mantissa / (1 << element.mantissa) + (what == "normal")
    power = max(exponent, element.has_zero) - element.bias
    return f"{fields}: {'+-'[sign]}{significand:.8g} × 2^{power}, {what}"


def neighbours(element: Format, code: int) -> str:
    below, above = (shown(element, neighbour(element, code, way)) for way in (-1, 1))
    return f"below {below}, above {above}"


def distance(element: Format, expected: int, actual: int) -> str:
    if "NaN" in (kinds := {kind(element, expected), kind(element, actual)}):
        return "both are NaN" if len(kinds) == 1 else "one is NaN"
    if expected == actual:
        return "the same bits"
    steps = rank(element, actual) - rank(element, expected)
    if not steps:
        return "zeros of opposite sign"
    return f"{abs(steps):,} step{'s' * (abs(steps) > 1)} too {'high' if steps > 0 else 'low'}"


def summary(element: Format) -> str:
    if not element.is_float:
        return f"{element.lowest} to {element.largest}"
    return (
        f"{element.is_signed:d}+{element.exponent}+{element.mantissa} bits, bias {element.bias}, "
        f"largest {element.largest:g}{', no NaN' * (not element.has_nan)}"
    )
