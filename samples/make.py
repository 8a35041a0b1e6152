"""Makes the sample derivations again, each by the command in its header."""

import itertools
import shlex
import subprocess
import sys
from pathlib import Path

PROMPT = "# $ kerneldbg "


def kerneldbg(folder: Path, *arguments: str) -> str:
    command = [sys.executable, "-m", "kerneldbg", *arguments]
    return subprocess.check_output(command, cwd=folder, encoding="utf-8")


def remade(path: Path) -> str:
    """The header, then what its command prints. Stage 0 is the only one written by hand."""
    lines = path.read_text().splitlines(keepends=True)
    header = "".join(itertools.takewhile(lambda line: line.startswith("#"), lines))
    arguments = shlex.split(header.partition(PROMPT)[2].replace("\\\n#", ""))
    return header + kerneldbg(path.parent, *arguments)


def derivations() -> list[Path]:
    return sorted(each for each in Path(__file__).parent.glob("*.kd") if PROMPT in each.read_text())


if __name__ == "__main__":
    for path in derivations():
        path.write_text(remade(path))
        convert = ("show", path.name, "--format", "expr", "--output", path.stem, "--force")
        kerneldbg(path.parent, *convert)
