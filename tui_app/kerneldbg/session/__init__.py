"""All that a user can do, with no terminal attached."""

from kerneldbg.session.checks import HELD
from kerneldbg.session.lowering import LOWERED_FORMS
from kerneldbg.session.session import Session

__all__ = ["HELD", "LOWERED_FORMS", "Session"]
