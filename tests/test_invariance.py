"""A verdict depends on what two functions compute, and not on how they are written."""

import random
import re

import pytest

from benchmarks.mutation.scoring import check
from kerneldbg.session import Session

# Each function folds the rows of a matrix: a start value, and steps from `v` and `acc` to `next`.
LINALG = """
func.func @fold(%x: tensor<5x12xf32>) -> tensor<5xf32> {{
  %start = arith.constant {start} : f32
  %big = arith.constant 12582912.0 : f32
  %empty = tensor.empty() : tensor<5xf32>
  %first = linalg.fill ins(%start : f32) outs(%empty : tensor<5xf32>) -> tensor<5xf32>
  %y = linalg.reduce ins(%x : tensor<5x12xf32>) outs(%first : tensor<5xf32>) dimensions = [1]
    (%v: f32, %acc: f32) {{
    {steps}
    linalg.yield %next : f32
  }}
  return %y : tensor<5xf32>
}}
"""
LOOPS = """
func.func @fold(%x: tensor<5x12xf32>) -> tensor<5xf32> {{
  %start = arith.constant {start} : f32
  %big = arith.constant 12582912.0 : f32
  %empty = tensor.empty() : tensor<5xf32>
  %y = affine.for %i = 0 to 5 iter_args(%so_far = %empty) -> tensor<5xf32> {{
    %row = affine.for %j = 0 to 12 iter_args(%acc = %start) -> f32 {{
      %v = tensor.extract %x[%i, %j] : tensor<5x12xf32>
      {steps}
      affine.yield %next : f32
    }}
    %more = tensor.insert %row into %so_far[%i] : tensor<5xf32>
    affine.yield %more : tensor<5xf32>
  }}
  return %y : tensor<5xf32>
}}
"""
LLVM = """
define void @fold(ptr %x, ptr %y) {{
entry:
  %big = bitcast i32 1262485504 to float
  %start = bitcast i32 u{start} to float
  br label %rows
rows:
  %i = phi i64 [ 0, %entry ], [ %i1, %done ]
  br label %columns
columns:
  %j = phi i64 [ 0, %rows ], [ %j1, %columns ]
  %acc = phi float [ %start, %rows ], [ %next, %columns ]
  %from = getelementptr [12 x float], ptr %x, i64 %i, i64 %j
  %v = load float, ptr %from
  {steps}
  %j1 = add i64 %j, 1
  %last = icmp eq i64 %j1, 12
  br i1 %last, label %done, label %columns
done:
  %place = getelementptr float, ptr %y, i64 %i
  store float %next, ptr %place
  %i1 = add i64 %i, 1
  %end = icmp eq i64 %i1, 5
  br i1 %end, label %exit, label %rows
exit:
  ret void
}}
declare float @llvm.maximum.f32(float, float)
declare float @llvm.maxnum.f32(float, float)
"""
FORMS = {"linalg": LINALG, "loops": LOOPS, "llvm": LLVM}

ZERO, LOWEST = "0x00000000", "0xFF800000"
MAXIMUM = LOWEST, "next = maximum acc v"
SQUARES = ZERO, "square = mul v v; next = add acc square"
ROUNDED = ZERO, "up = add v big; whole = sub up big; next = add acc whole"
PAIRS = {
    "commuted maximum": (MAXIMUM, (LOWEST, "next = maximum v acc"), "pass"),
    "regrouped sum": (
        (ZERO, "square = mul v v; both = add square v; next = add acc both"),
        (ZERO, "square = mul v v; part = add acc square; next = add part v"),
        "pass",
    ),
    "maximum from zero": (MAXIMUM, (ZERO, MAXIMUM[1]), "fail"),
    "lost NaN": (MAXIMUM, (LOWEST, "next = maxnum acc v"), "fail"),
    "lost rounding": (ROUNDED, (ZERO, "next = add acc v"), "fail"),
    "sum from a millionth": (SQUARES, ("0x358637BD", SQUARES[1]), "fail"),
}
# Each means something to a compiler, or would to a pattern that looked for it in the text.
WORDS = (
    "fast nsw nuw nnan ninf reassoc contract afn arcp nsz exact poison undef fadd fmul call "
    "bitcast float half ptr store load fastmath arith.addf math.exp llvm.fma.f32 x86_fp80 asm"
)


def written(form, start, steps):
    lines = []
    for result, _, name, left, right in map(str.split, steps.split(";")):
        if form != "llvm":
            value = f"arith.{name}f %{left}, %{right} : f32"
        elif name.startswith("max"):
            value = f"call float @llvm.{name}.f32(float %{left}, float %{right})"
        else:
            value = f"f{name} float %{left}, %{right}"
        lines.append(f"%{result} = {value}")
    return FORMS[form].format(start=start, steps="\n".join(lines))


def renamed(text, form, rng):
    """All but the blocks and the parameters, which `--arg` names."""
    kept = {"x", "y", *re.findall(r"^(\w+):", text, re.MULTILINE)}
    names = sorted(set(re.findall(r"%(\w+)", text)) - kept)
    fast, nsw, *others = WORDS.split()
    words = [fast, nsw, *rng.sample(others, len(names) - 2)]
    new = dict(zip(names, rng.sample(words, len(words)), strict=True))
    return re.sub(r"(?<=%)\w+", lambda found: new.get(found[0], found[0]), text)


def commented(text, form, rng):
    mark = ";" if form == "llvm" else "//"
    remarks = [*WORDS.split(), "%r = fadd fast float %a, %b", "fastmath<fast>", "}", '"', "@g("]
    lines = (f"{line} {mark} {' '.join(rng.sample(remarks, 4))}" for line in text.splitlines())
    return "\n".join(lines) + "\n"


@pytest.fixture(scope="module")
def session():
    with Session() as session:
        yield session


def verdict(session, folder, forms, texts):
    paths = [folder / f"{n}.{'ll' if form == 'llvm' else 'mlir'}" for n, form in enumerate(forms)]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    arguments = ("x=f32[5,12]", "y=out:f32[5]") if set(forms) == {"llvm"} else ()
    return check(session, list(map(str, paths)), arguments)[:2]


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize(
    "forms", [*zip(FORMS, FORMS, strict=True), ("linalg", "llvm"), ("llvm", "loops")], ids="-".join
)
def test_the_form_does_not_matter(session, tmp_path, name, forms):
    *functions, expected = PAIRS[name]
    texts = [written(form, *each) for form, each in zip(forms, functions, strict=True)]
    found, report = verdict(session, tmp_path, forms, texts)
    assert found == expected, report


@pytest.mark.parametrize("name", ["regrouped sum", "lost NaN", "lost rounding"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("disguise", [renamed, commented])
def test_names_and_comments_do_not_matter(session, tmp_path, name, form, disguise):
    *functions, expected = PAIRS[name]
    rng = random.Random(name)
    texts = [disguise(written(form, *each), form, rng) for each in functions]
    found, report = verdict(session, tmp_path, (form, form), texts)
    assert found == expected, report
