"""From a CPU's name to a target.

LLVM has no call that describes a CPU. It warns of one that it does not know, and shows what one
can do by the code that it writes. It may also abort, so a child process does the asking.
"""

import functools
import re
import time
from dataclasses import replace

import llvmlite.binding as llvm

from kerneldbg.errors import InputError
from kerneldbg.native.child import Child, connect_to_parent
from kerneldbg.native.target import Target, host, is_x86

TIMEOUT_SECONDS = 60
TRIPLES = (
    "x86_64-unknown-linux-gnu",
    "aarch64-unknown-linux-gnu",
    "riscv64-unknown-linux-gnu",
    "nvptx64-nvidia-cuda",
    "amdgcn-amd-amdhsa",
    "powerpc64le-unknown-linux-gnu",
)
EXAMPLES = "znver4, skylake-avx512, generic, apple-m1, neoverse-v2, sifive-x280, sm_90 or gfx942"
_PROBE = """
define void @probe(ptr %p) {
  %x = load <16 x float>, ptr %p
  %y = call <16 x float> @llvm.fmuladd(<16 x float> %x, <16 x float> %x, <16 x float> %x)
  store <16 x float> %y, ptr %p
  ret void
}
"""
_FUSED = re.compile(r"^\s+\w*(fma|fmla|madd)", re.M)


@functools.cache
def target_named(name: str) -> Target:
    """`name` is CPU, TRIPLE:CPU or `native`. A bare CPU is sought in the host's family first."""
    if name == "native":
        return host()
    triple, _, cpu = name.rpartition(":")
    if re.fullmatch(r"([\w.-]+:)?[\w.-]+", name, re.ASCII) and cpu != "help":
        child = Child(__name__)
        try:
            for each in [triple] if triple else [host().triple, *TRIPLES]:
                if target := _described(Target(each, cpu), child):
                    return target
        except (ConnectionError, TimeoutError):
            raise InputError(f"--cpu {name}: LLVM cannot generate code for it") from None
        finally:
            child.close()
    raise InputError(
        f"--cpu {name}: LLVM knows no such CPU; give TRIPLE:CPU, or a name such as {EXAMPLES}"
    )


def _described(target: Target, child: Child) -> Target | None:
    def compiled(text: str) -> str:
        child.connection.send((target, text))
        return str(child.receive(time.monotonic() + TIMEOUT_SECONDS))

    warnings = child.stderr
    compiled("")
    if child.stderr != warnings:
        return None
    assembly = compiled(_PROBE)
    size, count = _vectors(target.triple, assembly)
    fused = bool(_FUSED.search(assembly))
    return replace(target, vector_bytes=size, vector_registers=count, has_fma=fused)


def _vectors(triple: str, assembly: str) -> tuple[int, int]:
    """The bytes in a vector register, and how many of them there are."""
    if is_x86(triple):
        if "%zmm" in assembly:
            return 64, 32
        return (32, 16) if "%ymm" in assembly else (16, 16)
    if triple.startswith("riscv"):
        return max(map(int, re.findall(r"zvl(\d+)b", assembly)), default=32) // 8, 32
    # NEON and VSX. A GPU's thread has no vector registers, but loads 16 bytes at a time.
    return 16, 32


def _main() -> None:
    connection = connect_to_parent()
    while True:
        target, text = connection.recv()
        try:
            machine = target.machine()
        except RuntimeError:
            connection.send(InputError(f"--cpu: LLVM knows no triple {target.triple!r}"))
        else:
            connection.send(text and machine.emit_assembly(llvm.parse_assembly(text)))


if __name__ == "__main__":
    _main()
