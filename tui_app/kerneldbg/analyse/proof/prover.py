"""Puts questions about programs to the solver, within a time limit."""

import importlib.util
import threading
import time
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass

import numpy as np

from kerneldbg.analyse.proof import formulas
from kerneldbg.analyse.proof.questions import Answer, FindPoint, IsZero, Point, UndecidedError
from kerneldbg.caches import recent
from kerneldbg.errors import CrashError, KilledError
from kerneldbg.ir.bounds import doubtful_reads
from kerneldbg.ir.nodes import Axis
from kerneldbg.ir.program import Constant, Program
from kerneldbg.native.child import Child, WorkerError
from kerneldbg.native.shared import Array

SECONDS = 3.0
START_SECONDS = 20.0
KEPT_ANSWERS = 1024


@dataclass(frozen=True)
class Proof:
    """Equal, unless it has a doubt or names an output of the reference that differs."""

    doubt: str = ""
    output: str = ""
    points: tuple[Point, ...] = ()
    words: str = ""


def _twin(constant: Constant, among: list[Constant]) -> str:
    """The name of the first that has its very bits, or else one that no tensor can have."""
    alike = (each for each in among if (each.type, each.axes) == (constant.type, constant.axes))
    twins = (each.name for each in alike if _same_bits(each.array, constant.array))
    return next(twins, f"#{constant.name}")


def _same_bits(first: Array, second: Array) -> bool:
    """Most weights differ from their first element on, and equal ones share their memory."""
    ours, theirs = (each.reshape(-1).view(np.uint8) for each in (first, second))
    if ours.ctypes.data == theirs.ctypes.data:
        return True
    return all(np.array_equal(ours[:count], theirs[:count]) for count in (64, None))


class Prover:
    def __init__(self, cancel: threading.Event, seconds: float = SECONDS) -> None:
        self._cancel, self._seconds = cancel, seconds
        self._child: Child | None = None
        # The stages of a model ask the same about the edges of their padding.
        self._empty: MutableMapping[str, bool] = recent(lambda _: 1, KEPT_ANSWERS)

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = None

    def _ask(self, question: IsZero | FindPoint) -> Answer:
        if not importlib.util.find_spec("islpy"):
            return Answer(doubt="islpy is not installed")
        try:
            if not (self._child and self._child.alive):
                self._child = Child("kerneldbg.analyse.proof.solver")
                self._child.receive(time.monotonic() + START_SECONDS, self._cancel)
            self._child.connection.send(question)
            answer: Answer = self._child.receive(time.monotonic() + self._seconds, self._cancel)
        except BaseException as error:
            self.close()
            if isinstance(error, TimeoutError):
                return Answer(doubt=f"the proof took more than {self._seconds:g} s")
            if isinstance(error, CrashError | KilledError | WorkerError | ConnectionError):
                return Answer(doubt=f"the solver failed: {error}")
            raise
        return answer

    def check_bounds(self, program: Program) -> None:
        """Raises for a read out of bounds, even one that a search of the range's ends missed."""
        for doubt in doubtful_reads(program):
            scope = {name: f"v{number}" for number, name in enumerate(doubt.ranges)}
            try:
                index = formulas.affine(doubt.index, scope)
                constraints = [formulas.condition(each, scope) for each in doubt.conditions]
            except UndecidedError:
                continue
            constraints += [
                formulas.within(scope[n], Axis(n, low, high + 1))
                for n, (low, high) in doubt.ranges.items()
            ]
            constraints.append(f"({index} < {doubt.allowed[0]} or {index} > {doubt.allowed[1]})")
            outside = f"{{ [{', '.join(scope.values())}] : {' and '.join(constraints)} }}"
            if outside not in self._empty:
                for point in (answer := self._ask(FindPoint(outside))).points:
                    raise doubt.error(dict(zip(scope, point, strict=True)))
                if not answer.doubt:
                    self._empty[outside] = True

    def compare(self, reference: Program, program: Program, names: Mapping[str, str]) -> Proof:
        """`names` gives the reference's name for each input.

        Floats are equal if they add the same terms, in any order and grouping, and none cancel.
        """
        if program == reference:
            return Proof()
        doubt, own_names = "", {name: name for name in reference.names}
        # Equal constants are one unknown. It is no input, so a difference may be none in fact.
        constants = reference.constants
        own_names |= {each.name: _twin(each, constants) for each in constants}
        names = {**names, **{each.name: _twin(each, constants) for each in program.constants}}
        for ours, theirs in zip(reference.results, program.results, strict=True):
            try:
                terms = [
                    *formulas.terms(reference, ours, own_names, 1),
                    *formulas.terms(program, theirs, names, -1),
                ]
            except UndecidedError as error:
                doubt = str(error)
                continue
            axes = tuple(axis.name for axis in ours.axes)
            answer = self._ask(IsZero(axes, ours.shape, terms, ours.type.is_float))
            if answer.points and (constants or program.constants):
                doubt = "the terms differ, but the values of its constants may make up for that"
            elif answer.points:
                return Proof("", ours.name, answer.points, answer.words)
            doubt = doubt or answer.doubt
        return Proof(doubt)
