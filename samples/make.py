"""Makes the sample derivations again, each by the command in its header, and the other samples."""

import itertools
import os
import shlex
import shutil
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


def remake_xla_dump(folder: Path) -> None:
    """XLA records the folder's name, so it is given no more of the path than that."""
    shutil.rmtree(folder, ignore_errors=True)
    flags = {"XLA_FLAGS": f"--xla_dump_to={folder.name} --xla_dump_hlo_pass_re=.*"}
    command = [sys.executable, Path(__file__).resolve().with_name("snapped_layer.py")]
    subprocess.check_output(command, cwd=folder.parent, env=os.environ | flags)
    for pattern in ("*.o", "*.textproto", "*_optimizations-*"):
        for path in [*folder.rglob(pattern)]:
            path.unlink()


if __name__ == "__main__":
    subprocess.check_call([sys.executable, Path(__file__).with_name("onnx_fusion.py")])
    remake_xla_dump(Path(__file__).with_name("xla_dump"))
    for path in derivations():
        path.write_text(remade(path))
        convert = ("show", path.name, "--format", "expr", "--output", path.stem, "--force")
        kerneldbg(path.parent, *convert)
