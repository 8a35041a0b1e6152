"""Whether data can steer a kernel. XLA leaves in code for partial tiles that its shapes lack."""

from kerneldbg.compilers.xla.sharing import accesses
from kerneldbg.llvm import model as llvm


def has_one_path(code: llvm.Module, name: str) -> bool:
    """Whether every branch follows from constants and the number of the workgroup alone."""
    kernel = code.definitions[name]
    reads = {each.result for _, each, _ in accesses(code, kernel)}
    # The kernel's other loads of these types are from its call frame.
    frame = {
        (name, each.result)
        for each in kernel.instructions
        if each.opcode == "load" and str(each.type) in ("ptr", "i64") and each.result not in reads
        if not _has_stack(kernel)
    }
    data: set[tuple[str, str | None]] = set()
    known = -1
    while known < len(data):
        known = len(data)
        for owner, function in code.definitions.items():
            for each in function.instructions:
                fed = [(owner, getattr(o.value, "name", "")) in data for o in each.operands]
                if any(fed) and each.labels[1:] and each.opcode != "phi":
                    return False
                if callee := code.definitions.get(each.callee):
                    passed = zip(callee.parameters, fed, strict=False)
                    data.update((callee.name, p.name) for p, is_data in passed if is_data)
                is_read = "load" in (each.callee or each.opcode) or "gather" in (each.callee or "")
                is_source = callee or is_read or each.opcode in ("atomicrmw", "cmpxchg")
                if any(fed) or (is_source and (owner, each.result) not in frame):
                    data.add((owner, each.result))
    return True


def _has_stack(function: llvm.Function) -> bool:
    """Data may pass through it unseen."""
    return any(each.opcode == "alloca" for each in function.instructions)
