"""Makes a manifest. A digest is recorded only where NumPy and the compiled kernel agree."""

from contextlib import closing
from pathlib import Path

from kerneldbg.analyse.diagnosis.manifests import check_compiled
from kerneldbg.check.digests import expected
from kerneldbg.errors import InputError, KerneldbgError
from kerneldbg.formats.load import source_at
from kerneldbg.formats.manifest.reader import compiled, entries, folder_of
from kerneldbg.formats.manifest.writer import line_of
from kerneldbg.native.runner import Runner


def manifest_for(path: str, folder: Path) -> str:
    """The cases in `path`, as the text of a manifest that will lie in `folder`."""
    source = source_at(path)
    found, unread = entries(source, recorded=False)
    if unread:
        raise InputError("\n".join(unread))
    lines = []
    with closing(Runner()) as runner:
        for entry in found:
            case = entry.case
            if (result := check_compiled(case, compiled(case.program), case.base, runner)).fails:
                raise KerneldbgError(f"{source.name}: {entry.name}: {result.reason}")
            lines.append(line_of(entry, expected(case).digests(), folder_of(source), folder))
    return "".join(lines)
