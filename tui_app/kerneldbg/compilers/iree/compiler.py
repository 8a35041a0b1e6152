"""Plugs IREE in: its conventions, its ops, and the names that it uses in a log."""

import re
from collections.abc import Iterable, Sequence

from kerneldbg.compilers.compiler import Compiler, Counts
from kerneldbg.compilers.iree import graph, workgroups
from kerneldbg.compilers.iree.llvm import dispatch as lowered
from kerneldbg.compilers.iree.running import attention as attention
from kerneldbg.compilers.iree.running import bindings, dispatch, microkernel, model
from kerneldbg.compilers.iree.running import flow as flow
from kerneldbg.compilers.iree.running import hal as hal
from kerneldbg.compilers.iree.running import linalg_ext as linalg_ext
from kerneldbg.compilers.iree.running import selection as selection
from kerneldbg.compilers.iree.running import stream as stream
from kerneldbg.compilers.iree.running import tensors as tensors
from kerneldbg.compilers.iree.running import util as util
from kerneldbg.mlir.diagnostics import Diagnostic
from kerneldbg.mlir.operation import INITIALISER, Operation, walk
from kerneldbg.trace.trace import Trace
from kerneldbg.translate.llvm import conventions as llvm
from kerneldbg.translate.running.conventions import CONVENTIONS, Convention
from kerneldbg.translate.running.routines import ROUTINES, Routine

CONVENTIONS.append(
    Convention(
        "dispatch",
        bindings.is_dispatch,
        lambda function, _: bindings.dispatch_interface(function),
        dispatch.call,
        graph.dispatch_graph,
        bindings.entrances,
        bindings.dispatch_interface,
    )
)
CONVENTIONS.append(
    Convention(
        "model", model.is_wrapped, model.interface, model.call, model.graph, observed=model.graph
    )
)
llvm.CONVENTIONS.append(
    llvm.Convention(lowered.is_dispatch, lowered.emit_dispatch, lowered.KEYS, "_library_query")
)
ROUTINES[microkernel.NAME] = Routine(
    microkernel.call, microkernel.call_lowered, microkernel.FINDING
)

# A search is far quicker if every choice starts with the same letters.
_HOST = re.compile(
    r"hal(?:(?<=!hal)\.(?:command_buffer|executable|allocator)|\.device\.qu"
    r"|(?:_inline)?\.buffer_view\.(?:buffer|create)|_loader\.)"
)
_MODEL = re.compile(r"stream\.(?:cmd|async|tensor)\.|flow\.(?:dispatch|tensor)|hal\.tensor\.")
_ENCODED = re.compile(r"hal\.interface\.binding\.subspan.*:tensor<[^<>,]*, #")
_NO_ARGUMENTS = re.compile(r"\s*func\.func @[\w$.]+\(\)")
_SUBSPAN = re.compile(r"binding\.subspan.*")
_WHOLE_BYTES = r"<[\dx?]*(?:b?f|[su]?i)(?:8|16|32|64)"
_PLAIN_TYPE = re.compile(rf" : (?:memref{_WHOLE_BYTES}[,>]|![\w.]+<\w+:tensor{_WHOLE_BYTES}>>)")
_CROSSING = re.compile(r"\.tensor\.(?:import[^%\n]*(%\w+)|export).*?(tensor<[^>\n]*>(?: as \S+)?)")
_REBINDING = re.compile(
    r"FuseDispatchBindings|AnnotateDispatch(?:Arguments|Assumptions)|PackDispatchOperands"
    r"|FoldUniformOperands"
)

# A log may leave out the passes that changed nothing, so each phase is known by several.
_PHASES = {
    "global optimisation": "WrapEntryPoints|AssignTargetDevices|MaterializeTargetDevices",
    "dispatch creation": "FormScalarDispatches|FormDispatchRegions|CloneProducersIntoDispatch"
    "|ConvertDispatchRegionsToWorkgroups",
    "flow": "OutlineDispatch|AnnotateDispatches|DeduplicateExecutables",
    "stream": "ConvertToStream|EncodeHostTensors|ScheduleExecution|ScheduleAllocation",
    "dispatch lowering": "MaterializeInterfaces|LLVMCPU(?!Link|Assign)|LLVMGPU(?!Link|Assign)"
    "|TileAndDistribute|ConfigureTargetExecutable|TranslateTargetExecutable",
    "hal and vm": "ConvertToHAL|LinkTargetExecutables|SerializeTargetExecutables",
}


class Iree(Compiler):
    phases = {name: re.compile(passes) for name, passes in _PHASES.items()}  # noqa: RUF012

    def is_host(self, op: str, text: str) -> bool:
        return op == "vm.func" or bool(
            ("!vm." in text or _HOST.search(text)) and not _MODEL.search(text)
        )

    def ends_as_host(self, op: str) -> bool:
        return op in ("util.func", INITIALISER)

    def is_detached(self, text: str) -> bool:
        return "hal.interface.binding.subspan" in text

    def has_final_buffers(self, text: str) -> bool:
        subspans = _SUBSPAN.findall(text) if _NO_ARGUMENTS.match(text) else []
        return bool(subspans) and all(map(_PLAIN_TYPE.search, subspans))

    def boundary(self, text: str) -> Sequence[str]:
        head = text.partition("\n")[0].partition(" attributes ")[0]
        crossings = [" ".join(each) for each in _CROSSING.findall(text)]
        is_all = len(crossings) == head.count(model.VIEW) == head.count("!")
        return [head, *crossings] if crossings and is_all else ()

    def awaits_layout(self, text: str) -> bool:
        return bool(_ENCODED.search(text))

    def compiles_aside(self, pass_name: str) -> bool:
        return pass_name.startswith("JitGlobals")

    def is_aside(self, name: str) -> bool:
        return name.startswith("jit_eval")

    def kernel_prefix(self, name: str) -> str:
        return f"{name}_" if re.search(r"dispatch_\d+$", name) else ""

    def only_rebinds(self, pass_name: str) -> bool:
        return bool(_REBINDING.search(pass_name))

    def workgroup_counts(self, text: str) -> Iterable[tuple[str, Counts]]:
        return workgroups.constant_counts(text)

    def stating_counts(self, function: str, counts: Counts) -> str:
        return workgroups.stating(function, counts)

    def needs_counts(self, function: Operation) -> bool:
        names = (op.name for op in walk([function]))
        return function.name == "llvm.func" or "hal.interface.workgroup.id" in names

    def explain_failure(
        self,
        trace: Trace,
        function: Operation,
        printed: Sequence[Operation],
        note: Diagnostic,
        diagnostics: Sequence[Diagnostic],
    ) -> bool:
        # Few logs end in a failure, and every command would pay for the import.
        from kerneldbg.compilers.iree.failure.stages import Failure

        if (failure := Failure([*diagnostics], note, [*printed], function)).faults:
            failure.fill(trace)
        return bool(failure.faults)
