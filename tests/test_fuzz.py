"""Damaged files end in a result or a message, never in a fault of ours or a hang.

KERNELDBG_FUZZ sets the count.
"""

import contextlib
import itertools
import os
import random
import re
import signal

import pytest

from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.instrument.undefined.launcher import watched
from kerneldbg.ir.module import Module
from specimens import SPECIMENS, doubling_expr, read

ROUNDS = int(os.environ.get("KERNELDBG_FUZZ", "25"))
# In seconds. It is there to end a hang, and is far above what any of these takes.
PATIENCE = 120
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
                    watched(code, certain=False)
        return True
    assert path.name in refusal
    return False


@pytest.mark.parametrize("name", SPECIMENS)
def test_damage_gives_a_result_or_a_message(tmp_path, name):
    path, loaded = tmp_path / name, 0
    for seed in range(ROUNDS):
        path.write_text(mutated(SPECIMENS[name], random.Random(seed)))
        with watchdog(f"seed {seed}"):
            loaded += exercise(path)
    assert loaded


@contextlib.contextmanager
def watchdog(what):
    def bark(*_):
        pytest.fail(f"{what} hangs")

    before = signal.signal(signal.SIGALRM, bark)
    signal.alarm(PATIENCE)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("name", SPECIMENS)
def test_damage_that_loads_gets_a_verdict(cli, tmp_path, name):
    """Most damage stops in the reader, so only what gets past it is counted."""
    path, clean = tmp_path / name, tmp_path / f"clean.{name}"
    # The specimen of EinNet is too large to run here.
    text = doubling_expr(3) if path.suffix == ".expr" else SPECIMENS[name]
    clean.write_text(text)
    call = [clean, "--against", path] if path.suffix in (".mlir", ".hlo", ".ll") else [path]
    left = max(ROUNDS // 20, 1)
    for seed in itertools.count(ROUNDS):
        path.write_text(mutated(text, random.Random(seed)))
        with watchdog(f"seed {seed}"):
            if not exercise(path):
                continue
            result = cli("check", *call, "--timeout", 2)
        assert result.exit_code in (0, 1, 2, 3), seed
        assert "fault in kerneldbg" not in result.output, seed
        if not (left := left - 1):
            break
