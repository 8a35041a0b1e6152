"""What ONNX Runtime fuses rightly passes, and the same fusion with one number changed fails."""

import json

import onnx
import pytest

from onnx_fusions import MODELS, saved

pytestmark = pytest.mark.slow


def verdict(cli, exported, fused):
    result = cli("check", exported, "--against", fused, "--json")
    return json.loads(result.stdout)["traces"][0]["verdict"]


@pytest.mark.parametrize("name", MODELS)
def test_a_right_fusion_passes(cli, tmp_path, name):
    exported, fused = saved(name, tmp_path)
    assert set(name.split()) <= {node.op_type for node in onnx.load(fused).graph.node}
    assert verdict(cli, exported, fused) == "pass"


@pytest.mark.parametrize(
    ("op_type", "attribute", "wrong"),
    [
        ("QuickGelu", "alpha", 1.7),
        ("SkipLayerNormalization", "epsilon", 1e-3),
        ("Attention", "mask_filter_value", -5.0),
        ("QLinearLeakyRelu", "alpha", 0.12),
        ("QLinearConv", "pads", [0, 0, 2, 2]),
    ],
)
def test_a_fusion_with_a_wrong_attribute_fails(cli, tmp_path, op_type, attribute, wrong):
    exported, fused = saved(next(each for each in MODELS if op_type in each.split()), tmp_path)
    model = onnx.load(fused)
    [node] = [each for each in model.graph.node if each.op_type == op_type]
    kept = [each for each in node.attribute if each.name != attribute]
    node.ClearField("attribute")
    node.attribute.extend([*kept, onnx.helper.make_attribute(attribute, wrong)])
    onnx.save(model, fused)
    assert verdict(cli, exported, fused) == "fail"
