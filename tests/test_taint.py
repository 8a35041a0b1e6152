"""One run that computes marks clears the `ub.poison` that reaches no result, and no other."""

import json
import random
import re

import pytest

from kerneldbg.formats import mlir as reader
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.instrument.undefined.watch import Watch
from kerneldbg.native.runner import Runner
from kerneldbg.native.shared import SharedArray

# The load leaves out the last lane. `%m` has the first three lanes, and `%all` has the fourth too.
KERNEL = """func.func @f(%x: memref<4xT>, %y: memref<4xT>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant dense<ZERO> : vector<4xT>
  %u = LEFT : vector<4xT>
  %m = vector.constant_mask [3] : vector<4xi1>
  %all = vector.constant_mask [4] : vector<4xi1>
  %v = vector.maskedload %x[%c0], %m, %u : memref<4xT>, vector<4xi1>, vector<4xT> into vector<4xT>
  BODY
  vector.maskedstore %y[%c0], MASK, %w : memref<4xT>, vector<4xi1>, vector<4xT>
  return
}"""
# Each makes `OUT` from `IN`. A name that ends in `_` is its own.
STEPS = {
    "lanewise": "OUT = MUL IN, %zero : vector<4xT>",
    "reversed": "OUT = vector.shuffle IN, IN [3, 2, 1, 0] : vector<4xT>, vector<4xT>",
    "dropped": "OUT = vector.shuffle IN, %zero [0, 1, 2, 4] : vector<4xT>, vector<4xT>",
    "selected": "OUT = arith.select %m, IN, %zero : vector<4xi1>, vector<4xT>",
    "compared": """%k_ = LESS, IN, %zero : vector<4xT>
      OUT = arith.select %k_, %zero, %zero : vector<4xi1>, vector<4xT>""",
    "summed": """%z_ = vector.extract %zero[0] : T from vector<4xT>
      %s_ = vector.reduction <add>, IN, %z_ : vector<4xT> into T
      OUT = vector.broadcast %s_ : T to vector<4xT>""",
    "summed under the mask": """%z_ = vector.extract %zero[0] : T from vector<4xT>
      %s_ = vector.mask %m { vector.reduction <add>, IN, %z_ : vector<4xT> into T }
        : vector<4xi1> -> T
      OUT = vector.broadcast %s_ : T to vector<4xT>""",
    "stored": """%t_ = memref.alloca() : memref<4xT>
      vector.store IN, %t_[%c0] : memref<4xT>, vector<4xT>
      OUT = vector.load %t_[%c0] : memref<4xT>, vector<4xT>""",
    "carried": """OUT = scf.for %i_ = %c0 to %c2 step %c1 iter_args(%a_ = IN) -> (vector<4xT>) {
        %n_ = vector.shuffle %a_, %a_ [1, 2, 3, 0] : vector<4xT>, vector<4xT>
        scf.yield %n_ : vector<4xT>
      }""",
}
FORMATS = ["f32", "f8E4M3FNUZ", "f4E2M1FN", "i8", "i64"]


def kernel(steps, element, mask, left="ub.poison"):
    names = ["%v", *(f"%r{n}" for n in range(1, len(steps))), "%w"]
    body = "\n".join(
        re.sub(r"_\b", str(n), step).replace("IN", names[n]).replace("OUT", names[n + 1])
        for n, step in enumerate(steps)
    )
    is_float = element.startswith("f")
    words = {
        "LEFT": left,
        "BODY": body,
        "MASK": mask,
        "MUL": "arith.mulf" if is_float else "arith.muli",
        "LESS": "arith.cmpf olt" if is_float else "arith.cmpi slt",
        "ZERO": "0.0" if is_float else "0",
        "T": element,
    }
    text = KERNEL
    for word, meaning in words.items():
        text = text.replace(word, meaning)
    return text


@pytest.fixture(scope="module")
def runner():
    yield (own := Runner())
    own.close()


@pytest.fixture
def stage_of(tmp_path):
    def read(text):
        (path := tmp_path / "kernel.mlir").write_text(text)
        return reader.read(Source.at(path), ReadOptions())[-1].stages[0]

    return read


def is_poisoned(stage, runner):
    """As the watch has it, which follows poison through the LLVM IR."""
    if not (module := stage.with_poison(certain=True)):
        return False
    inputs = {each.name: SharedArray(each.type, each.shape) for each in module.inputs}
    seen = Watch(module, runner, certain=True).observe(inputs, 1)
    return bool(seen.abandoned.any() or any(each.any() for each in seen.undefined.values()))


def test_it_clears_just_the_kernels_in_which_the_watch_finds_nothing(stage_of, runner):
    draw, seen = random.Random(0), []
    for _ in range(40):
        steps = draw.choices([*STEPS.values()], k=draw.randint(1, 3))
        stage = stage_of(text := kernel(steps, draw.choice(FORMATS), draw.choice(["%m", "%all"])))
        seen.append(is_poisoned(stage, runner))
        assert bool(stage.with_poison(certain=True, runner=runner)) == seen[-1], text
    assert 10 < sum(seen) < 30


@pytest.mark.parametrize(
    "step",
    [
        "OUT = arith.divui %zero, IN : vector<4xT>",
        # Two elements become one, of which only half is marked.
        """%p_ = vector.bitcast IN : vector<4xT> to vector<2xi16>
        %q_ = arith.addi %p_, %p_ : vector<2xi16>
        OUT = vector.bitcast %q_ : vector<2xi16> to vector<4xT>""",
        """%k_ = LESS, IN, %zero : vector<4xT>
        OUT = vector.maskedload %x[%c0], %k_, %zero
          : memref<4xT>, vector<4xi1>, vector<4xT> into vector<4xT>""",
        """%e_ = vector.extract IN[0] : T from vector<4xT>
        %n_ = arith.index_cast %e_ : T to index
        OUT = scf.for %i_ = %c0 to %n_ step %c1 iter_args(%a_ = %zero) -> (vector<4xT>) {
          scf.yield IN : vector<4xT>
        }""",
    ],
    ids=["divisor", "joined", "mask", "bound"],
)
def test_it_clears_nothing_that_turns_on_data_or_loses_a_mark(stage_of, runner, step):
    module = stage_of(kernel([step], "i8", "%m")).with_poison(certain=True, runner=runner)
    assert "poison" in module.text


def test_other_risks_are_still_watched(stage_of, runner):
    step = "OUT = arith.addi IN, IN overflow<nsw> : vector<4xT>"
    module = stage_of(kernel([step], "i8", "%m")).with_poison(certain=True, runner=runner)
    assert ("add nsw" in module.text, "poison" in module.text) == (True, False)


@pytest.mark.parametrize(
    ("element", "mask", "status", "reason"),
    [
        ("f32", "%all", "differs", "got nan"),
        ("i8", "%all", "differs", "by chance: it is undefined, by a poison value"),
        ("f32", "%m", "match", "agree"),
        ("i8", "%m", "match", "agree"),
    ],
)
def test_a_pass_that_leaves_poison_is_blamed_if_it_is_stored(
    cli, tmp_path, element, mask, status, reason
):
    steps, header = [STEPS["stored"]], "// -----// IR Dump After P (p) //----- //\n"
    dumps = [kernel(steps, element, mask, e) for e in ("arith.constant dense<ZERO>", "ub.poison")]
    (log := tmp_path / "passes.log").write_text("".join(f"{header}{each}\n" for each in dumps))
    [trace] = json.loads(cli("check", "--json", log).stdout)["traces"]
    assert trace["stages"][-1]["status"] == status
    assert reason in trace["stages"][-1]["reason"]
