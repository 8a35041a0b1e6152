"""A line that is filled in from a template is read, and verified, as if it had been parsed."""

import dataclasses
import random
import re

import pytest

from kerneldbg.errors import InputError
from kerneldbg.mlir import tokens
from kerneldbg.mlir.operation import Operation, walk
from kerneldbg.mlir.parser import parse
from kerneldbg.mlir.verifier.values import faults

TEXT = """#map = affine_map<(i) -> (i + 1)>
#outer = [#map]
!row = vector<4xf32>
func.func @f(%x: !row, %n: index, %m: memref<8xf32>, %t: tensor<4xf32>) {
  %a = arith.addf %x, %x : !row loc(#loc1)
  %b = arith.addf %a, %x : !row loc(#loc2)
  %i = affine.apply #map(%n)
  %v = affine.load %m[%i + 1] : memref<8xf32>
  %r:2 = odd.pair %a, %i {maps = #outer, aliases = 1} : f32, index
  %c = linalg.copy ins(%t : tensor<4xf32>) outs(%t : tensor<4xf32>)
      -> tensor<4xf32>
  %d = linalg.copy ins(%c : tensor<4xf32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>
  %e = odd.sized %r#0 size = %n : !odd.type<1,
    2>
  vector.print str "100%d"  // %e
  "memref.store"(%v, %m, %r#1) : (f32, memref<8xf32>, index) -> ()
  cf.br ^next
^next:
  return
}
#loc1 = loc("f.py":1:2)
#loc2 = loc("f.py":7:2)
"""


def described(text):
    try:
        operations = parse(text, 5)
    except InputError as error:
        return str(error)
    names = [e.name for e in dataclasses.fields(Operation) if e.name not in ("regions", "template")]
    parts = [[repr(getattr(op, name)) for name in names] for op in walk(operations)]
    return parts, [[*faults(op)] for op in walk(operations) if op.is_function]


def assert_as_if_parsed(texts, monkeypatch):
    filled = [described(text) for text in texts]
    monkeypatch.setattr(tokens, "_shape", lambda *_: None)
    for text, each in zip(texts, filled, strict=True):
        assert each == described(text), text


def test_lines_of_one_shape_share_a_template():
    _, first, second, *_ = walk(parse(TEXT))
    assert first.template
    assert first.template is second.template
    assert (second.operands, second.line, second.location) == (["%a", "%x"], 6, "f.py:7")


def test_an_alias_may_change_its_meaning(monkeypatch):
    others = [TEXT.replace("i + 1)", "i + 2)"), TEXT.replace("vector<4xf32>", "i32")]
    assert_as_if_parsed([TEXT, *others], monkeypatch)


@pytest.mark.parametrize("seed", range(2))
def test_damaged_text(seed, monkeypatch):
    chance, words = random.Random(seed), re.findall(r"[%#!]?\w+|\s+|.", TEXT)
    texts = []
    for _ in range(100):
        damaged = [*words]
        damaged[chance.randrange(len(words))] = chance.choice([*words, "\n", ""])
        texts.append("".join(damaged))
    assert_as_if_parsed(texts, monkeypatch)
