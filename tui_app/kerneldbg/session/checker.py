"""Gives each stage its status, by running it against its reference and proving what it can."""

from dataclasses import replace
from functools import partial

from kerneldbg.analyse.proof.prover import Prover
from kerneldbg.analyse.proof.settling import settle
from kerneldbg.analyse.recorded import check_case
from kerneldbg.check import interface
from kerneldbg.check.examiner import Examiner
from kerneldbg.check.module_oracle import ModuleOracle, conversions_like
from kerneldbg.check.oracle import Oracle
from kerneldbg.check.result import Result
from kerneldbg.check.settings import Settings
from kerneldbg.check.trial import Observer
from kerneldbg.errors import CancelledError, InputError, KerneldbgError, NotRunnableError
from kerneldbg.ir.program import Program
from kerneldbg.lower.pipeline import legalise
from kerneldbg.native.runner import Runner
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace

# A log's functions take turns, so their references are kept while they are small. Inputs,
# expected values and baselines come to about twenty times the bytes of the tensors.
KEPT_BYTES, LEAST_BYTES = 3 << 20, 48 << 10


class Checker:
    """Serves one thread at a time."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.runner = Runner(settings.resources)
        self.prover = Prover(self.runner.cancel)
        self._examiners: dict[Stage, Examiner] = {}

    def close(self) -> None:
        self.runner.close()
        self.prover.close()

    def check(
        self, trace: Trace, stage: Stage, run: bool = False, observer: Observer | None = None
    ) -> Result:
        """`run` executes the whole kernel at least once, even that of a reference."""
        try:
            return self._check(trace, stage, run, observer)
        except (CancelledError, InputError):
            raise
        except KerneldbgError as error:
            return Result.of(error)
        except MemoryError:
            return Result("not_run", "there is not enough memory")

    def _check(self, trace: Trace, stage: Stage, run: bool, observer: Observer | None) -> Result:
        reference = trace.reference(stage)
        if trace.case and stage is not reference and not stage.source:
            return check_case(trace.case, stage, self.settings, self.runner)
        code = stage.build()
        if isinstance(code, Program):
            self.prover.check_bounds(code)
        if stage is reference and not run:
            # Someone else's code may crash, and must have run before it stands as a reference.
            if not isinstance(code, Program):
                self._examiner(trace, stage)
            return Result("reference")
        self.runner.start()
        try:
            examiner = self._examiner(trace, reference)
        except (CancelledError, InputError):
            raise
        except KerneldbgError as error:
            if stage is reference:
                raise
            raise NotRunnableError(
                f"its reference, {trace.title(reference)}, cannot run: {error}"
            ) from None
        result = examiner.judge(stage, code, run, observer)
        if stage is reference:
            return result if result.fails else replace(result, status="reference")
        if stage.program and not isinstance(examiner.oracle, ModuleOracle):
            return self._with_proof(result, stage.name, stage.program, examiner)
        return result

    def _with_proof(
        self, result: Result, name: str, program: Program, examiner: Examiner
    ) -> Result:
        oracle = examiner.oracle
        names = interface.input_names(program.inputs, oracle.inputs)
        proof = self.prover.compare(oracle.program, program, names)
        return settle(result, proof, oracle, name, partial(examiner.try_on, program))

    def oracle(self, trace: Trace, reference: Stage) -> Oracle:
        return self._examiner(trace, reference).oracle

    def _examiner(self, trace: Trace, reference: Stage) -> Examiner:
        examiner = self._examiners.pop(reference, None)
        if not examiner or examiner.settings is not self.settings:
            self._make_room()
            examiner = self._new_examiner(trace, reference)
        self._examiners[reference] = examiner
        return examiner

    def _make_room(self) -> None:
        """Before a new reference allocates, so that two large ones are never held at once."""
        sizes = {s: max(each.oracle.bytes, LEAST_BYTES) for s, each in self._examiners.items()}
        room = KEPT_BYTES
        for stage, size in reversed(sizes.items()):
            if size > room:
                del self._examiners[stage]
            else:
                room -= size

    def _new_examiner(self, trace: Trace, reference: Stage) -> Examiner:
        def using(oracle: Oracle) -> Examiner:
            return Examiner(reference, oracle, self.settings, self.runner)

        code = reference.build()
        if isinstance(code, Program):
            family = [
                s.program for s in trace.given if s.program and trace.reference(s) is reference
            ]
            return using(Oracle(code, family, self.settings, self.runner))
        module = legalise(code)
        fallback = using(ModuleOracle(module, self.settings, self.runner))
        # A plain conversion is better known by its formula, which brings the diagnoses with it.
        for program in conversions_like(module):
            examiner = using(Oracle(program, [], self.settings, self.runner))
            if not examiner.judge(reference, module).fails:
                return examiner
        return fallback
