import lzma
import re

import pytest
from pygments.token import Error, Keyword

from kerneldbg.errors import InputError
from kerneldbg.formats.mlir import recognises
from kerneldbg.mlir.operation import walk
from kerneldbg.mlir.parser import parse
from kerneldbg.ui.drawing.lexers import lexer

TEXT = """#map = affine_map<(i)[n] -> (i floordiv 2 + n)>
!row = tensor<?x4xf32, #odd.encoding<"a>b">>
func.func @f(%x: !row, %n: index) {  // a comment {
  %r:2 = scf.for %i = %n to %n step %n iter_args(%a = %x, %b = %n)
      -> (!row, index) {
    %y = odd.op<%a> with [%i] {map = #map} : !odd.type<{1}> loc("f.py":1:2)
    scf.yield %a, %b : !row, index
  }
  "cf.br"(%r#1)[^next] : (index) -> ()
^next(%v: index):
  return
}
"""


def test_ops_keep_their_parts_and_lines():
    function, loop, odd, _, branch, _ = walk(parse(TEXT, first_line=11))
    assert (function.symbol, function.line, function.last_line) == ("f", 13, 22)
    assert (loop.results, list(loop.body.arguments)) == (["%r#0", "%r#1"], ["%i", "%a", "%b"])
    assert loop.result_types[0].shape == (None, 4)
    assert (odd.name, odd.operands, odd.line) == ("odd.op", ["%a", "%i"], 16)
    assert odd.attributes["map"].symbols == ("n",)
    assert odd.result_types[0].text == "!odd.type<{1}>"
    assert (branch.operands, branch.successors) == (["%r#1"], ["^next"])
    assert list(function.regions[0][1].arguments) == ["%v"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("module {\n a.b (\n}", "line 2: this '\\(' is never closed"), ("a.b " + "[" * 999, "deeper")],
)
def test_bad_brackets_are_located(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_logs_are_left_to_their_readers():
    assert recognises(TEXT)
    assert not recognises("// -----// IR Dump After CSE (cse) //----- //\n" + TEXT)
    assert not recognises(TEXT + "f.mlir:3:4: error: no\n")


def test_lexer():
    tokens = list(lexer("mlir").get_tokens(TEXT))
    assert (Keyword, "scf.for") in tokens
    assert (Keyword.Type, "f32") in tokens
    assert Error not in dict(tokens)


def test_a_real_pass_log(corpus):
    log = lzma.decompress((corpus / "iree/extend_e4m3fnuz.log.xz").read_bytes()).decode()
    for dump in re.split(r"// -----// IR Dump.*\n", log)[1::3]:
        defining = re.findall(r"^ *%[\w,%: -]+ = [a-z]", dump, re.M)
        assert sum(bool(op.results) for op in walk(parse(dump))) == len(defining)
