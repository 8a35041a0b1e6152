"""Makes every screenshot from the real app: `make screenshots`."""

import subprocess
import sys
from pathlib import Path


def search(text: str) -> str:
    """The keys that go to the next line with `text`, however many passes come before it."""
    return ",".join(["/", *("space" if each == " " else each for each in text), "enter", "escape"])


# Name -> sample and keys.
SHOTS = {
    "derivation": ("banded-matmul", "b"),
    "explanation": ("banded-matmul", "b,e"),
    "culprit": ("xla-dump", "b"),
    "lowering": ("conv-to-matmul", f"p,l,{search('] if')}"),
    # The bits of a NaN, as LLVM IR first spells them.
    "fp8-expansion": ("fp8-matmul", search(str(0x7FC00000))),
    "graph": ("fp8-layer", search("Σ")),
    "rules": ("conv-to-matmul", "p,a,enter,a"),
    "inspector": ("quantise", "b,i"),
    "stepper": ("fp8-matmul", "S,w"),
    "line-values": ("pass-log", "b,v,escape,w"),
    "grid": ("sort-manifest", "b"),
    "sort-case": ("sort-manifest", "b,enter,p,p,P,b"),
}
SIZES = {"grid": "110x26"}

for name in sys.argv[1:] or SHOTS:
    sample, keys = SHOTS[name]
    target = Path(__file__).with_name(f"{name}.svg")
    options = [
        "--headless",
        "--size",
        SIZES.get(name, "160x44"),
        "--keys",
        keys,
        "--screenshot",
        str(target),
    ]
    command = [sys.executable, "-m", "kerneldbg", f"sample:{sample}", *options]
    # The exit status is the sample's verdict, so only a printed screen shows success.
    if not subprocess.run(command, stdout=subprocess.PIPE).stdout:
        sys.exit(f"could not make {target.name}")
    print(target.name)
