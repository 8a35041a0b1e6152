"""What passes and rules share: a name and options, so that a list of them prints and parses."""

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from kerneldbg.errors import InputError

_ITEM = re.compile(r"\s*([^\s,{}]+)\s*(?:\{([^{}]*)\})?\s*(?:,|$)")


@dataclass(frozen=True)
class Step:
    """A function from IR to IR. Its fields are its options."""

    name: ClassVar[str]
    # The least and the greatest value of its integer options.
    bounds: ClassVar[tuple[int, int]] = (0, 1 << 20)

    def __post_init__(self) -> None:
        low, high = self.bounds
        for name, value in self.options.items():
            if type(value) is int and not low <= value <= high:
                raise InputError(f"{self.name}: {name} should be from {low} to {high}, not {value}")

    def apply(self, code: Any) -> Any:
        raise NotImplementedError

    @property
    def options(self) -> dict[str, Any]:
        return {
            each.name: getattr(self, each.name) for each in dataclasses.fields(self) if each.repr
        }

    @property
    def summary(self) -> str:
        return (self.__doc__ or "").partition("\n")[0]

    def __str__(self) -> str:
        options = " ".join(f"{name}={value}" for name, value in self.options.items() if value != "")
        return f"{self.name}{{{options}}}" if options else self.name


Kind = TypeVar("Kind", bound=Step)


def parse_steps(text: str, lookup: Callable[[str], Kind]) -> list[Kind]:
    """`name,name{option=value option=value},...`. `lookup` gives a step with its defaults."""
    steps, position = [], 0
    while position < len(text):
        if not (item := _ITEM.match(text, position)):
            raise InputError(f"cannot read {text[position:]!r}")
        steps.append(_configured(lookup(item[1]), item[2] or ""))
        position = item.end()
    return steps


def _configured(base: Kind, options: str) -> Kind:
    known = base.options
    for option in options.replace(",", " ").split():
        name, _, value = option.partition("=")
        if name not in known:
            has = f"it has {', '.join(known)}" if known else "it has none"
            raise InputError(f"{base.name} has no option {name!r}; {has}")
        try:
            known[name] = type(known[name])(value)
        except ValueError:
            raise InputError(f"{base.name}: {name} cannot be {value!r}") from None
    return dataclasses.replace(base, **known)
