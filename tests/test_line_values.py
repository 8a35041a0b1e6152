from kerneldbg.session import Session
from kerneldbg.session.comparing import against
from kerneldbg.session.failure import failure_report
from kerneldbg.session.line_values import line_values
from test_app import opened

WIDEN = """define <4 x float> @widen(<4 x half> %x) {
  %r = fpext <4 x half> %x to <4 x float>
  ret <4 x float> %r
}
"""
# It works on the lanes in reverse, and takes one code for a NaN.
REVERSED = """define <4 x float> @widen(<4 x half> %x) {
  %back = shufflevector <4 x half> %x, <4 x half> poison, <4 x i32> <i32 3, i32 2, i32 1, i32 0>
  %bits = bitcast <4 x half> %back to <4 x i16>
  %odd = icmp eq <4 x i16> %bits, splat (i16 15361)
  %wide = fpext <4 x half> %back to <4 x float>
  %s = select <4 x i1> %odd, <4 x float> splat (float 0x7FF8000000000000), <4 x float> %wide
  %r = shufflevector <4 x float> %s, <4 x float> poison, <4 x i32> <i32 3, i32 2, i32 1, i32 0>
  ret <4 x float> %r
}
"""
LOG = """// -----// IR Dump After Tile (tile) //----- //
func.func @widen(%x: tensor<8xf16>) -> tensor<8xf32> {
  %0 = arith.extf %x : tensor<8xf16> to tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----// IR Dump After Expand (expand) //----- //
func.func @widen(%x: tensor<8xf16>) -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %code = arith.constant 15361 : i16
  %two = arith.constant 2.0 : f32
  %empty = tensor.empty() : tensor<8xf32>
  %0 = scf.for %i = %c0 to %c8 step %c1 iter_args(%out = %empty) -> (tensor<8xf32>) {
    %1 = tensor.extract %x[%i] : tensor<8xf16>
    %2 = arith.bitcast %1 : f16 to i16
    %3 = arith.cmpi eq, %2, %code : i16
    %4 = arith.extf %1 : f16 to f32
    %5 = arith.select %3, %two, %4 : f32
    %6 = tensor.insert %5 into %out[%i] : tensor<8xf32>
    scf.yield %6 : tensor<8xf32>
  }
  return %0 : tensor<8xf32>
}
"""


def by_name(session, trace):
    stage = session.check_all(trace).first_bad
    values = line_values(session, trace, stage).values
    return {stage.listing.lines[n].text.split()[0]: value for n, value in values.items()}


def test_the_failing_lane_is_followed_through_shuffles(tmp_path):
    (before := tmp_path / "before.ll").write_text(WIDEN)
    (after := tmp_path / "after.ll").write_text(REVERSED)
    with Session() as session:
        (trace,) = against(session, session.open([str(before)]), str(after))
        values = by_name(session, trace)
        assert [values[name] for name in ("%bits", "%odd", "%r")] == ["0x3C01", "true", "nan"]
        assert "0x3C01 |    3  %bits" in failure_report(session, trace, trace.stages[1])


def test_the_failing_iteration_of_a_loop_is_shown(tmp_path):
    (path := tmp_path / "passes.log").write_text(LOG)
    with Session() as session:
        values = by_name(session, *session.open([str(path)]))
    assert [values[name] for name in ("%code", "%2", "%3", "%5")] == [*["0x3C01"] * 2, "true", "2"]


async def test_the_app_shows_values_once_it_may_run_the_code(tmp_path):
    async with opened(tmp_path, LOG) as (_, press, _):
        assert "0x3C01┃" not in await press("n")
        assert "0x3C01┃" in await press("r", "b")
