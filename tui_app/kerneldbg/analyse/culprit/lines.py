"""What a line of MLIR or LLVM IR holds, and which other lines decide what it does."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PureWindowsPath

from kerneldbg.analyse.culprit.found import Site
from kerneldbg.errors import KerneldbgError
from kerneldbg.ir.listing import Listing
from kerneldbg.llvm import model
from kerneldbg.llvm import parser as llvm
from kerneldbg.llvm.values import Local
from kerneldbg.mlir import parser as mlir
from kerneldbg.mlir.operation import Operation, walk
from kerneldbg.mlir.tokens import tokenize
from kerneldbg.trace.values import values_by_line


class Lines:
    """Lines are numbered as in the file. A listing that does not parse has no sites."""

    def __init__(self, listing: Listing) -> None:
        self.sites: dict[int, Site] = {}
        # Its operands and maps, and the loops and branches that decide whether it runs.
        self._needs: defaultdict[int, set[int]] = defaultdict(set)
        first = listing.first_line
        for line, values in enumerate(values_by_line(listing), first):
            self._needs[line] |= {e.definition + first for e in values if e.definition is not None}
        with contextlib.suppress(KerneldbgError):
            if listing.language == "mlir":
                self._read_mlir(listing)
            elif listing.language == "llvm":
                self._read_llvm(llvm.parse(listing.text), first - 1)

    def deciding(self, lines: Iterable[int]) -> set[int]:
        """With all that they need, however indirectly."""
        found = set(queue := [*lines])
        for line in queue:
            queue += (new := self._needs[line] - found)
            found |= new
        return found

    def constant_used(self, line: int) -> int:
        """The line that defines it, if `line` uses just one."""
        sites = (self.sites.get(each) for each in self._needs[line])
        constants = [each for each in sites if each and each.op.endswith(".constant")]
        return constants[0].line if len(constants) == 1 else 0

    def _read_mlir(self, listing: Listing) -> None:
        tokens, lines = tokenize(listing.text, listing.first_line, [])
        aliases: dict[str, int] = {}
        for token, line in zip(tokens, lines, strict=True):
            if token[0] == "#":
                self._needs[line].add(aliases.setdefault(token, line))
        self.sites |= {line: Site(name, "alias", line) for name, line in aliases.items()}
        for op in walk(mlir.parse(listing.text, listing.first_line)):
            site = Site(", ".join(op.results), op.name, op.line, op.location)
            own = range(op.line, max(op.last_line, op.line) + 1)
            # Those of its regions' ops are claimed later.
            self.sites |= dict.fromkeys(own, site)
            self._enclose(op, own)

    def _enclose(self, op: Operation, own: range) -> None:
        blocks = [block for region in op.regions for block in region if block.operations]
        inner = [each for block in blocks for each in block.operations]
        self._needs[op.line] |= set(own).difference(
            *(range(e.line, e.last_line + 1) for e in inner)
        )
        if op.results:
            self._needs[op.line] |= {block.operations[-1].line for block in blocks}
        for each in inner if not (op.is_function or op.name.endswith("module")) else ():
            self._needs[each.line].add(op.line)

    def _read_llvm(self, module: model.Module, skipped: int) -> None:
        for function in module.definitions.values():
            jumps = defaultdict(set)
            for block in function.blocks:
                for label in block.instructions[-1].labels:
                    jumps[label].add(block.instructions[-1].line + skipped)
            for block in function.blocks:
                for each in block.instructions:
                    line = each.line + skipped
                    value = str(Local(each.result)) if each.result else ""
                    self.sites[line] = Site(value, each.opcode, line, _source(module, each))
                    self._needs[line] |= jumps[block.label]


def _source(module: model.Module, instruction: model.Instruction) -> str:
    location = module.node(instruction.attached("dbg"))
    scope = location and module.node(location.get("scope"))
    file = scope and module.node(scope.get("file"))
    line, _ = module.location(instruction) or (0, 0)
    name = PureWindowsPath(str(file.get("filename")).strip('"')).name if file else ""
    # A compiler that read its standard input calls it "-".
    return f"{name}:{line}" if name not in ("", "-") and line else ""
