"""The most memory that a command holds, over all of its processes."""

import contextlib
import re
import subprocess
import time
from pathlib import Path

from benchmarks.harness import KERNELDBG, FailedError, SkippedError


def peaks(
    *arguments: str, statuses: tuple[int, ...] = (0,), every: float = 0.02
) -> dict[str, float]:
    """In MiB, sampled `every` so many seconds. PSS counts a page that processes share once."""
    if not Path("/proc/self/smaps_rollup").exists():
        raise SkippedError("this system does not report PSS")
    # The first leaves out pages of library files, LLVM's above all, which the system can drop.
    kinds = {"allocated": "Pss_Anon|Pss_Shmem", "with library code": "Pss"}
    most = dict.fromkeys(kinds, 0)
    with subprocess.Popen([*KERNELDBG, *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            most = {name: max(peak, _pss(process.pid, kinds[name])) for name, peak in most.items()}
            time.sleep(every)
    if process.returncode not in statuses:
        raise FailedError(f"kerneldbg {arguments[0]} exited {process.returncode}")
    return {name: peak / 2**20 for name, peak in most.items()}


def _pss(process: int, kinds: str) -> int:
    """In bytes, with that of its descendants. Any of them may exit meanwhile."""
    total, folder = 0, Path(f"/proc/{process}")
    with contextlib.suppress(OSError):
        sizes = re.findall(rf"^(?:{kinds}): +(\d+)", (folder / "smaps_rollup").read_text(), re.M)
        total += 1024 * sum(map(int, sizes))
        for status in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                if int(status.read_text().rpartition(")")[2].split()[1]) == process:
                    total += _pss(int(status.parent.name), kinds)
    return total
