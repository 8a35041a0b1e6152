"""Damaged files load, show and build, or fail with a message. KERNELDBG_FUZZ sets the count."""

import contextlib
import os
import random
import re

import pytest

from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.formats.llvm.undefined.watched import watched
from kerneldbg.ir.module import Module
from specimens import SPECIMENS, read

ROUNDS = int(os.environ.get("KERNELDBG_FUZZ", "25"))
TOKEN = re.compile(r"\s+|\d+|[%@#^]?[A-Za-z_][\w.]*|.", re.S)
ODD = [*"()[]{}<>,:=\"'?*-%@#\\\0\né²٣", "->", "null", "[]", "{}", '""', "true", "1e999", "0.5"]
NUMBERS = ["0", "1", "-1", "7", "65", str(2**31), str(2**62), str(2**64), "9" * 5000]


def mutated(text, rng):
    by_line = rng.random() < 0.2
    parts = text.splitlines(keepends=True) if by_line else TOKEN.findall(text)
    solid = [at for at, part in enumerate(parts) if part.strip()]
    numbers = [at for at in solid if parts[at].isdigit()] or solid
    for _ in range(rng.choice((1, 1, 2, 3))):
        at, other = rng.choice(solid), rng.choice(solid)
        match rng.randrange(8):
            case 0:
                parts[at] = ""
            case 1:
                parts[at] *= 2
            case 2:
                parts[at], parts[other] = parts[other], parts[at]
            case 3:
                parts[at] = rng.choice(ODD)
            case 4:
                parts[rng.choice(numbers)] = rng.choice(NUMBERS)
            case 5 if rng.random() < 0.3:
                return "".join(parts[:at])
            case _:
                # A token of the same kind gets past the syntax, to the checks behind it.
                kind = parts[at][:1]
                alike = [p for p in parts if p[:1] == kind or (p[:1] + kind).isalpha()]
                parts[at] = rng.choice(alike)
    return "".join(parts)


def exercise(path):
    """True if it loads."""
    try:
        traces = read(path)
    except InputError as error:
        refusal = str(error)
    else:
        for stage in (stage for trace in traces for stage in trace.stages):
            assert stage.listing.lines is not None
            assert stage.tree.lines is not None
            with contextlib.suppress(KerneldbgError):
                if isinstance(code := stage.build(), Module):
                    watched(code)
        return True
    assert path.name in refusal
    return False


@pytest.mark.parametrize("name", SPECIMENS)
def test_damage_gives_a_result_or_a_message(tmp_path, name):
    path, loaded = tmp_path / name, 0
    for seed in range(ROUNDS):
        path.write_text(mutated(SPECIMENS[name], random.Random(seed)))
        loaded += exercise(path)
    assert loaded
