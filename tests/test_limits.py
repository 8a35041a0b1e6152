"""Past a limit a file is refused by name, and below it the work grows with the size."""

import gzip
import json
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from kerneldbg import limits
from kerneldbg.errors import KerneldbgError
from specimens import LLVM, LOOPS, SPECIMENS, doubling_expr, read

MANY = 100_000


def function(body, type_="f32", name="f"):
    return f"func.func @{name}(%v0: {type_}) -> {type_} {{\n{body}\n}}\n"


def doubling(levels, op="addf", type_="f32", name="f"):
    ops = "".join(f"%v{n + 1} = arith.{op} %v{n}, %v{n} : {type_}\n" for n in range(levels))
    return function(f"{ops}return %v{levels} : {type_}", type_, name)


def calling(name, callee):
    calls = "".join(f"%{value} = func.call @{callee}(%v0) : (f32) -> f32\n" for value in "ab")
    return function(f"{calls}return %b : f32", name=name)


def chain(count):
    steps = (f"T{n + 1}[i:4] = T{n}[i] + T{n}[3 - i]\n" for n in range(count))
    return "T0: f32[4]\n" + "".join(steps)


def many_sums(count):
    total = "+".join(f"k{n}" for n in range(count))
    clauses = "".join(f" for k{n} in range(2))" for n in range(count))
    return f"A: f32[{count}]\nB[i:4] = {'sum(' * count}A[{total}]{clauses}"


# Each file, and a part of the message. With none, it loads and builds.
EXTREMES = {
    "doubling.expr": (doubling_expr(60), "limit of 50,000 nodes"),
    "doubling.kd": (chain(60), ""),
    "doubling.mlir": (doubling(60), ""),
    "squaring.mlir": (doubling(60, "muli", "index"), ""),
    "calls.mlir": ("".join(calling(f"f{n}", f"f{n + 1}") for n in range(30)), "200,000 ops"),
    "cycle.expr": (doubling_expr(2).replace('"lhs": "3"', '"lhs": "1"'), "cycle 1 -> 2 -> 1"),
    "cycle.kd": ("A: f32[4]\nB[i:4] = C[i]\nC[i:4] = B[i]", "cycle B -> C -> B"),
    "cycle.mlir": (calling("f", "f"), "@f is recursive"),
    "huge.kd": (f"A: f32[{2**62}]\nB[i:4] = A[i]", "limit of 2^48 elements"),
    "huge.expr": (doubling_expr(1).replace("[4]", f"[{2**31}, {2**31}]"), "limit of 2^48"),
    "huge.mlir": (doubling(1, type_=f"tensor<{2**62}xf32>"), "limit of 2^48 elements"),
    "huge.jsonl": (
        json.dumps({"kernel": "k", "dtype": "int8", "shape": [2**31, 2**31]}),
        "limit of 2^48 elements",
    ),
    "long.kd": (f"A: f32[4]\nB[i:{2**31}] = A[i]", "out of bounds"),
    "axes.kd": (many_sums(40), "out of bounds: A[40]"),
    "tensors.kd": (chain(limits.TENSORS + 1), "limit of 1,000 tensors"),
    "deep.kd": ("A: f32[4]\nB[i:4] = A[i]" + "+1" * 300, "nested deeper than the limit of 200"),
    "deep.expr": ('{"0":' + "\n" + "[" * MANY, "line 2: nested deeper than the limit of 200"),
    "deep.jsonl": ('{"kernel":' + "[" * MANY, "line 1: nested deeper than the limit of 200"),
    "brackets.kd": (
        "A: f32[4]\nB[i:4] = " + "(" * 300,
        "line 2: nested deeper than the limit of 200",
    ),
    "deeper.kd": (
        "A: f32[4]\n# Deep.\nB[i:4] = (\n" + "-" * 9000 + "A[i])\nC[i:4] = B[i]",
        "line 3: nested deeper than the limit of 200",
    ),
    "digits.kd": (
        "A: f32[4]\nB[i:4] = " + "9" * 5000,
        "line 2: a number is over the limit of 4,300",
    ),
    "digits.expr": ('{"0":\n' + "9" * 5000, "line 2: a number is over the limit of 4,300 digits"),
    "deep.mlir": ("module {" * 300, "nested deeper than the limit of 200"),
    "wide.kd": ("A: f32[4]\nB[i:4] = max(" + "1," * (1 << 20) + ")", "limit of 2 MiB"),
    "bomb.gz": (gzip.compress(b"a" * (1 << 20)) * 4096, "a line is over the limit of 256 MiB"),
    "blank.txt": ("\n" * MANY + "x", "not a format"),
    "spaces.mlir": (LOOPS + " " * MANY, ""),
    "quotes.mlir": (function('"\\' * MANY), "line"),
    "comments.ll": (LLVM + "/* " * MANY, ""),
}


def complaint(path):
    """About the first trace."""
    try:
        for stage in read(path)[0].stages:
            assert stage.listing.lines
            if stage.level != "recorded":
                stage.build()
    except KerneldbgError as error:
        return str(error)
    return ""


def test_extremes_end_with_a_result_or_a_message_under_a_memory_cap(tmp_path):
    for name, (data, _) in EXTREMES.items():
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    child = subprocess.run(
        [sys.executable, __file__, *(tmp_path / name for name in EXTREMES)],
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert not child.stderr
    for (name, (_, expected)), said in zip(EXTREMES.items(), json.loads(child.stdout), strict=True):
        assert expected in said if expected else not said, name


GROWING = {
    "stages.kd": lambda n: "A: f32[4]\n" + "with stage('s'):\n  B[i:4] = A[i]\n" * n,
    "tensors.kd": chain,
    "cases.jsonl": lambda n: SPECIMENS["cases.jsonl"] * n,
    "functions.mlir": lambda n: "".join(doubling(1, name=f"f{k}") for k in range(n)),
    "ops.mlir": lambda n: doubling(n, type_="tensor<4xf32>"),
    "functions.ll": lambda n: "".join(LLVM.replace("@f(", f"@f{k}(") for k in range(n)),
    "dumps.log": lambda n: SPECIMENS["mlir.log"] * n,
}


def calls_to_read(path):
    """Unlike a time, this is the same on a busy machine."""
    calls = []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        read(path)
    finally:
        sys.setprofile(None)
    return len(calls)


@pytest.mark.parametrize("name", GROWING)
def test_ten_times_the_input_is_about_ten_times_the_work(tmp_path, name):
    work = []
    for count in (1, 8, 80):
        (tmp_path / name).write_text(GROWING[name](count))
        work.append(calls_to_read(tmp_path / name))
    assert work[2] < 12 * work[1]


@pytest.mark.parametrize("command", ["run", "check"])
def test_tensors_over_the_memory_limit_are_refused_before_allocating(cli, tmp_path, command):
    (path := tmp_path / "k.kd").write_text(f"A: f32[{2**40}]\nB[i:{2**40}] = A[i]")
    result = cli(command, path, *["--full"] * (command == "check"), "--max-memory", 1)
    assert result.exit_code
    assert "over the limit of 1 GiB (--max-memory)" in " ".join(result.output.split())


ENDLESS = "X: f32[2]\nY[i:2] = sum(X[i] for k in range(20000000000))\n"


@pytest.mark.parametrize("command", ["run", "step", "check", "explain --stage 0"])
def test_the_time_limit_stops_every_command(cli, tmp_path, command):
    (path := tmp_path / "k.kd").write_text(ENDLESS)
    result = cli(*command.split(), path, "--timeout", 0.3)
    assert result.exit_code == (3 if command == "check" else 1)
    assert "0.3 s (--timeout)" in result.output


if __name__ == "__main__":
    sys.setrecursionlimit(limits.RECURSION)
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + (1 << 30),) * 2)
    json.dump([complaint(path) for path in sys.argv[1:]], sys.stdout)
