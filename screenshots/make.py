"""Makes every screenshot from the real app: `make screenshots`."""

import subprocess
import sys
from pathlib import Path

# Name -> sample and keys.
SHOTS = {
    "derivation": ("banded-matmul", "b"),
    "lowering": ("conv-to-matmul", "p,l,n,n,down,down"),
    "fp8-expansion": ("fp8-matmul", "n,n,n,n" + ",down" * 33),
    "inspector": ("quantise", "b,i"),
}

for name in sys.argv[1:] or SHOTS:
    sample, keys = SHOTS[name]
    target = Path(__file__).with_name(f"{name}.svg")
    options = ["--headless", "--size", "160x44", "--keys", keys, "--screenshot", str(target)]
    command = [sys.executable, "-m", "kerneldbg", f"sample:{sample}", *options]
    if subprocess.run(command, stdout=subprocess.DEVNULL).returncode == 2:
        sys.exit(f"could not make {target.name}")
    print(target.name)
