"""The machines that we generate code for."""

import functools
from dataclasses import dataclass, replace

import llvmlite.binding as llvm


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str = ""
    # What the optimising passes plan for: the size and number of vector registers.
    vector_bytes: int = 16
    vector_registers: int = 16
    has_fma: bool = False

    @property
    def is_host(self) -> bool:
        """Code for any other target is for reading only."""
        return self == host()

    def machine(self, quick: bool = False) -> llvm.TargetMachine:
        """Always a new one: a JIT takes its machine with it when it is freed."""
        if self.is_host:
            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
        else:
            llvm.initialize_all_targets()
            llvm.initialize_all_asmprinters()
        return llvm.Target.from_triple(self.triple).create_target_machine(
            cpu=self.cpu,
            features=self.features,
            opt=0 if quick else 3,
            reloc="pic",
            codemodel="small",
        )


def is_x86(triple: str) -> bool:
    return triple.startswith(("x86", "amd64", "i386", "i486", "i586", "i686"))


@functools.cache
def host() -> Target:
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    target = Target(triple, llvm.get_host_cpu_name(), features.flatten())
    if not is_x86(triple):
        return replace(target, vector_registers=32, has_fma=True)
    if features.get("avx512f"):
        return replace(target, vector_bytes=64, vector_registers=32, has_fma=True)
    vector_bytes = 32 if features.get("avx") else 16
    return replace(target, vector_bytes=vector_bytes, has_fma=bool(features.get("fma")))
