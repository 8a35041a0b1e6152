"""What stands in front of every line of a dump is no part of it."""

import pytest

from kerneldbg.errors import InputError
from kerneldbg.formats import source
from specimens import LOOPS, SPECIMENS, read

PREFIXES = {
    "github": lambda n: f"2026-03-04T10:{n // 60:02}:{n % 60:02}.{n * 7919}Z ",
    "pytest": lambda n: "E       ",
    "quoted": lambda n: "> ",
    "tight": lambda n: ">>",
    "docker": lambda n: f"#12 {9.5 + n / 8:.4g} ",
    "padded": lambda n: f"[{n * 0.9:6.2f}] ",
    "ctest": lambda n: "7: ",
    "indented": lambda n: "    ",
    "stacked": lambda n: f"> build\ttest\t10:11:{n % 60:02} #3 {n}.1 E   ",
}
READERS = ["mlir.log", "llvm.log", "failure.log", "tensors.mlir", "function.ll"]


def prefixed(text, prefix):
    """Editors and CI services take the spaces off the end of a blank line."""
    return "".join(f"{prefix(n)}{line}".rstrip() + "\n" for n, line in enumerate(text.splitlines()))


def seen(path, text):
    path.write_text(text)
    (trace,) = read(path)
    listings = [(each.name, each.listing) for each in trace.stages]
    return trace.findings, [
        (name, each.first_line, [line.text.strip() for line in each.lines if line.text.strip()])
        for name, each in listings
    ]


@pytest.mark.parametrize("name", READERS)
def test_a_file_reads_alike_behind_any_prefix(tmp_path, name):
    path, text = tmp_path / name, SPECIMENS[name]
    clean = seen(path, text)
    for kind, prefix in PREFIXES.items():
        assert seen(path, prefixed(text, prefix)) == clean, kind


def test_a_prefix_may_change_between_dumps_and_outlast_a_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_CHARACTERS", 150)
    dump, path = f"// -----// IR Dump After CSE (cse) //----- //\n{LOOPS}\n", tmp_path / "k.log"
    mixed = prefixed(dump, PREFIXES["docker"]) + dump + prefixed(dump, PREFIXES["pytest"])
    assert seen(path, mixed) == seen(path, dump * 3)


def test_code_that_is_commented_out_stays_so(tmp_path):
    (path := tmp_path / "k.mlir").write_text(prefixed(LOOPS, lambda _: "// "))
    with pytest.raises(InputError, match="there is no operation"):
        read(path)
    path.write_text(prefixed(SPECIMENS["mlir.log"], lambda _: "// CHECK: ") + LOOPS)
    assert [each.name for each in read(path)[0].stages] == ["f"]


def test_the_pass_is_blamed_behind_timestamps(cli, corpus):
    result = cli("check", corpus / "mlir/fusion_in_place.ci.txt")
    assert "first wrong stage: 1 AffineLoopFusion" in result.stdout


@pytest.mark.parametrize("name", ["k.mlirbc", "k.mlir"])
def test_bytecode_is_told_how_to_become_text(cli, tmp_path, name):
    (tmp_path / name).write_bytes(b"ML\xefR\x0dMLIR22.1.0\0\x01\x17")
    result = cli("check", tmp_path / name)
    assert result.exit_code == 2
    assert "MLIR bytecode; `mlir-opt" in result.stderr
