"""LLVM's own O3 pipeline, pass by pass, and the assembly at its end.

LLVM's printing options are process-wide and cannot be unset, so each trace has its own process.
"""

import re
import sys
import time
from dataclasses import dataclass

import llvmlite.binding as llvm

from kerneldbg.errors import CrashError, KerneldbgError
from kerneldbg.native import jit
from kerneldbg.native.child import Child, connect_to_parent, with_second_try
from kerneldbg.native.target import Target

TIMEOUT_SECONDS = 120
# Code generation prints its passes too, but what they print is no module.
_END = "; end of O3\n"
_HEADER = re.compile(r"^(?:; )?\*\*\* IR (?:Dump After (.*?) on (.*?)|.*?) \*\*\*\n", re.M)
# AMD's GPUs keep the stack in an address space of its own.
_ALLOCA = re.compile(r"^( +)(%[\w.]+) = (alloca .*?)(, !dbg !\d+)?$", re.M)
_PRIVATE_ALLOCA = (
    r"\1\2.stack = \3, addrspace(5)\4\n\1\2 = addrspacecast ptr addrspace(5) \2.stack to ptr\4"
)


@dataclass(frozen=True)
class Change:
    """The whole module, after a pass that changed `unit`: a function, a loop or the module."""

    name: str
    unit: str
    text: str


@with_second_try
def trace_o3(text: str, target: Target, by_pass: bool = True) -> tuple[list[Change], str]:
    """Each change that O3 makes, or all of them as one, and the assembly of the result.

    InvalidError means that `text` itself is at fault.
    """
    child = Child(__name__)
    try:
        child.connection.send((text, target, by_pass))
        assembly = child.receive(time.monotonic() + TIMEOUT_SECONDS)
        parts = _HEADER.split(child.stderr.partition(_END)[0])[1:]
    except TimeoutError:
        raise CrashError(f"LLVM was still optimising after {TIMEOUT_SECONDS} s") from None
    except ConnectionError:
        raise child.death() from None
    finally:
        child.close()
    dumps = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return [Change(name, unit, dump) for name, unit, dump in dumps if name], assembly


def _main() -> None:
    connection = connect_to_parent()
    text, target, by_pass = connection.recv()
    if by_pass:
        llvm.set_option("kerneldbg", "-print-changed=quiet")
        llvm.set_option("kerneldbg", "-print-module-scope")
    try:
        module = jit.parse(text, target)
        if target.triple.startswith("amdgcn"):
            module = jit.parse(_ALLOCA.sub(_PRIVATE_ALLOCA, text), target)
        jit.optimise(module, target)
        whole = "" if by_pass else f"*** IR Dump After O3 on [module] ***\n{module}"
        print(whole + _END, end="", file=sys.stderr, flush=True)
        connection.send(target.machine().emit_assembly(module))
    except KerneldbgError as error:
        connection.send(error)


if __name__ == "__main__":
    _main()
