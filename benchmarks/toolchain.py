"""Finds the programs of LLVM 22, which the tests and the mutation score use as peers."""

import functools
import os
import shutil
import subprocess

VERSION = 22
DEBIAN = f"/usr/lib/llvm-{VERSION}/bin"


@functools.cache
def find(name: str) -> str | None:
    """The path of a program such as `mlir-opt`. One of another version does not count."""
    for candidate in (f"{name}-{VERSION}", os.path.join(DEBIAN, name), name):
        if path := shutil.which(candidate):
            about = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
            if f"version {VERSION}." in about:
                return path
    return None
