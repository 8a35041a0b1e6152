"""The plain types that a front end shows, and the words and marks that it shares with reports."""

from kerneldbg.analyse.culprit.found import Culprit, Site, ValueErrors
from kerneldbg.analyse.explain.explanation import Explanation, Side
from kerneldbg.analyse.stepper.state import State
from kerneldbg.analyse.stepper.stepper import Stepper
from kerneldbg.check.result import (
    FAILING,
    Evidence,
    Reproduction,
    Result,
    Witness,
    WrongCodes,
    number,
)
from kerneldbg.check.verdict import Report, worst_first
from kerneldbg.ir.listing import Line, Listing
from kerneldbg.ir.numbers import FORMATS, Format
from kerneldbg.ir.program import Program
from kerneldbg.lower.base import Pass
from kerneldbg.native.shared import Array
from kerneldbg.report.text import MARKS, standing, summary
from kerneldbg.trace.case import Case
from kerneldbg.trace.diff import Pair
from kerneldbg.trace.stage import Stage
from kerneldbg.trace.trace import Trace
from kerneldbg.trace.values import Value

__all__ = [
    "FAILING", "FORMATS", "MARKS",
    "Array", "Case", "Culprit", "Evidence", "Explanation", "Format", "Line", "Listing", "Pair",
    "Pass", "Program", "Report", "Reproduction", "Result", "Side", "Site", "Stage", "State",
    "Stepper", "Trace", "Value", "ValueErrors", "Witness", "WrongCodes",
    "number", "standing", "summary", "worst_first",
]  # fmt: skip
