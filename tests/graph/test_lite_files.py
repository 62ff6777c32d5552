"""`.tflite` and `.circle` files open under their own operator names."""

import random

import numpy as np
import pytest

import inspector
from inspector.base.errors import InspectorError, ModelFileError
from inspector.panels.drawing.kinds import Kind
from tests.support.circle import sample_weights, write_sample_as_circle
from tests.support.cli import run_cli
from tests.support.lite import LiteBuilder, table


@pytest.fixture(params=["tflite", "circle"])
def digits(request, tmp_path):
    return write_sample_as_circle(tmp_path / f"digits.{request.param}", sample_weights(), 1)


def test_the_summary_has_the_files_own_operators(digits):
    summary = inspector.summarize(digits)
    assert summary.ops == {"CONV_2D": 7, "ADD": 3, "MAX_POOL_2D": 1, "FULLY_CONNECTED": 1}
    assert summary.opsets == {digits.suffix[1:]: 3}
    assert summary.parameters == sum(weight.size for weight in sample_weights().values())
    assert [(value.name, value.shape) for value in summary.inputs] == [("image", (1, 8, 8, 1))]


def test_a_node_has_its_options_weights_and_shapes(digits):
    node = inspector.load(digits).node("CONV_2D_1")
    assert (node.attrs["padding"], node.attrs["fused_activation_function"]) == ("SAME", "RELU")
    weight = sample_weights()["blocks.0.conv1.weight"]
    np.testing.assert_array_equal(node.inputs[1].values, weight.transpose(0, 2, 3, 1))
    assert tuple(node.outputs[0].shape) == (1, 8, 8, 16)


def test_it_is_drawn_in_the_colours_of_its_kinds(digits):
    dot = inspector.draw(digits).dot
    assert "FULLY_CONNECTED" in dot and Kind.POOLING.colour in dot and Kind.PRODUCT.colour in dot


def test_check_does_not_ask_onnxruntime(digits):
    assert not inspector.check(digits).problems


def test_scales_show_on_the_node_and_free_sizes_stay_free(tmp_path):
    builder = LiteBuilder()
    x = builder.input([-1, 4], grid=(0.5, -3))
    builder.operator("TANH", [x], (builder.tensor([-1, 4], grid=(1 / 128, 0)),))
    path = builder.save(tmp_path / "m.tflite")
    attributes = {"input0_scale": 0.5, "input0_zero_point": -3, "output0_scale": 1 / 128}
    assert dict(inspector.load(path).graph.nodes[0].attrs) == attributes
    [end] = inspector.summarize(path).inputs
    assert (end.dtype, end.shape) == ("int8", (None, 4))


def test_ends_go_by_the_signature_and_repeated_names_stay_apart(tmp_path):
    builder = LiteBuilder()
    x = builder.input([2], "serving_default_x:0")
    inner = builder.operator("NEG", [x], (builder.tensor([2], name="logits"),))
    y = builder.operator("MyOp", [inner], (builder.tensor([2], name="PartitionedCall:0"),))
    ends = ([table("TensorMap", name=n, tensorIndex=i)] for n, i in (("x", x), ("logits", y)))
    builder.model.signatureDefs = [table("SignatureDef", inputs=next(ends), outputs=next(ends))]
    first, second = inspector.load(builder.save(tmp_path / "m.tflite")).graph.nodes
    assert (first.inputs[0].name, second.op, second.outputs[0].name) == ("x", "MyOp", "logits")
    assert second.inputs[0] is first.outputs[0] is not second.outputs[0]


def test_a_body_is_shown_once_though_it_runs_itself(tmp_path):
    builder = LiteBuilder()
    x = builder.input([1], dtype="bool")
    builder.operator("IF", [x], [1], "If", thenSubgraphIndex=1, elseSubgraphIndex=0)
    builder.model.subgraphs.append(builder.graph)
    model = inspector.load(builder.save(tmp_path / "m.tflite"))
    assert [len(graph.nodes) for graph in model.graphs()] == [1, 1]


def test_a_file_that_is_cut_off_says_so(digits):
    digits.write_bytes(digits.read_bytes()[:30_000])
    with pytest.raises(ModelFileError, match="is truncated or damaged"):
        inspector.load(digits)


def test_a_damaged_file_opens_or_is_refused(tmp_path):
    builder = LiteBuilder()
    weight = builder.constant(np.ones((2, 1, 1, 2), np.int8), grid=([1, 2], 0))
    builder.conv(builder.input([1, 2, 2, 2]), weight, np.ones(2, np.float32), [1, 2, 2, 2])
    sound, chance, refused = builder.save(tmp_path / "m.tflite").read_bytes(), random.Random(0), 0
    for _ in range(400):
        data = bytearray(sound)
        data[chance.randrange(len(data))] = chance.choice([0, 1, 127, 255])
        try:
            inspector.summarize(bytes(data))
        except InspectorError:
            refused += 1
    assert 0 < refused < 400


def test_it_is_neither_saved_nor_run_as_if_it_were_onnx(digits, tmp_path):
    assert "cannot be run alone" in run_cli("run", digits).refusal()
    with pytest.raises(ModelFileError, match="cannot be saved"):
        inspector.load(digits).save(tmp_path / "m.onnx")
