"""One run that computes marks clears the `ub.poison` that reaches no result, and no other."""

import json
import random
import re

import pytest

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
    "scalar": """%p_ = ub.poison : T
      %e_ = vector.extract IN[0] : T from vector<4xT>
      %s_ = MUL %e_, %p_ : T
      OUT = vector.insert %s_, IN[3] : T into vector<4xT>""",
    "padded": """%p_ = ub.poison : T
      %l_ = vector.transfer_read %x[%c0], %p_, %m {in_bounds = [true]} : memref<4xT>, vector<4xT>
      OUT = MUL IN, %l_ : vector<4xT>""",
    "shared": """%e_ = tensor.empty() : tensor<4xT>
      %f_ = scf.forall (%i_) in (1) shared_outs(%o_ = %e_) -> (tensor<4xT>) {
        %t_ = vector.transfer_write IN, %e_[%c0] : vector<4xT>, tensor<4xT>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %t_ into %o_[0] [4] [1] : tensor<4xT> into tensor<4xT>
        }
      }
      %z_ = arith.constant ZERO : T
      %l_ = vector.transfer_read %f_[%c0], %z_ : tensor<4xT>, vector<4xT>
      OUT = MUL %l_, %zero : vector<4xT>""",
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


def is_poisoned(stage, runner):
    """As the watch has it, which follows poison through the LLVM IR."""
    if not (module := stage.with_poison(certain=True)):
        return False
    inputs = {each.name: SharedArray(each.type, each.shape) for each in module.inputs}
    seen = Watch(module, runner, certain=True).observe(inputs, 1)
    return bool(seen.abandoned.any() or any(each.any() for each in seen.undefined.values()))


@pytest.mark.parametrize("element", ["f32", "i32"])
@pytest.mark.parametrize("name", ["scalar", "padded", "shared"])
def test_a_mark_is_kept_from_each_source_and_through_each_region(stage_of, runner, name, element):
    left = "ub.poison" if name == "shared" else "arith.constant dense<ZERO>"
    stored, masked = (stage_of(kernel([STEPS[name]], element, e, left)) for e in ("%all", "%m"))
    assert is_poisoned(stored, runner)
    assert stored.with_poison(certain=True, runner=runner)
    assert not masked.with_poison(certain=True, runner=runner)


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


@pytest.fixture
def last_of(cli, tmp_path):
    def check(*dumps):
        header = "// -----// IR Dump After P (p) //----- //\n"
        (log := tmp_path / "passes.log").write_text("".join(f"{header}{each}\n" for each in dumps))
        [trace] = json.loads(cli("check", "--json", log).stdout)["traces"]
        return trace["stages"][-1]

    return check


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
    last_of, element, mask, status, reason
):
    lefts = "arith.constant dense<ZERO>", "ub.poison"
    last = last_of(*(kernel([STEPS["stored"]], element, mask, each) for each in lefts))
    assert last["status"] == status
    assert reason in last["reason"]


READ = "vector.transfer_read %x[%c0], %p{} {{in_bounds = [true]}} : memref<4xT>, vector<4xT>"


@pytest.mark.parametrize("element", ["f32", "i32"])
@pytest.mark.parametrize(
    "read",
    [READ.format(", %m"), f"vector.mask %m {{ {READ.format('')} }} : vector<4xi1> -> vector<4xT>"],
    ids=["operand", "region"],
)
def test_a_lane_that_a_mask_leaves_out_of_a_read_in_bounds_has_its_padding(last_of, read, element):
    zero, poison = (
        kernel([f"%p = {padding} : T\nOUT = {read}"], element, "%all", "arith.constant dense<ZERO>")
        for padding in ("arith.constant ZERO", "ub.poison")
    )
    assert last_of(zero, poison)["status"] == "differs"
    assert last_of(poison, zero)["status"] == "match"
