"""Tells the machine IR in a log of LLVM, which has the same headers, from LLVM IR."""

from kerneldbg.formats.logs.headers import Header


class MachineCode:
    def __init__(self) -> None:
        self._selected: dict[str, bool] = {}

    def shown_by(self, header: Header, text: str) -> bool:
        """A dump that is left out, since nothing changed, is of the kind of its function's last."""
        if not header.omitted:
            self._selected[header.unit] = text.startswith("# Machine code for function ")
        return self._selected.get(header.unit, False)
