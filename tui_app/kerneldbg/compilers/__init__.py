"""What is particular to one compiler. Importing this registers each one's ops and conventions."""

from kerneldbg.compilers.compiler import Compiler
from kerneldbg.compilers.iree.compiler import Iree
from kerneldbg.compilers.xla import convention as convention

COMPILERS: tuple[Compiler, ...] = (Iree(),)
