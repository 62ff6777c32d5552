"""What an export says of the PyTorch code that made it."""

import pytest
from onnx import helper

import inspector
from inspector.analysis.source_lines import module_path
from tests.support.building import make_model, parse_model, saved
from tests.support.cli import run_cli

STACK = """File "C:\\work\\net.py", line 40, in forward
    return self.block(x)
  File "C:\\work\\blocks.py", line 12, in forward
    y = self.act(y) # [bold]
  File "C:\\venv\\torch\\nn\\modules\\activation.py", line 144, in forward
    return F.relu(input, inplace=self.inplace)"""


def test_a_card_has_the_innermost_line_outside_torch(tmp_path):
    node = helper.make_node("Relu", ["x"], ["y"], "node_relu")
    namespace = ": Net/block: Block/block.act: ReLU/relu: aten.relu.default"
    helper.set_metadata_props(node, {"namespace": namespace, "pkg.torch.onnx.stack_trace": STACK})
    path = saved(make_model([node], {"x": [2]}, {"y": [2]}), tmp_path / "net.onnx")
    card = run_cli("show", path, "node_relu").out
    for text in ("block.act", "blocks.py:12", "y = self.act(y) # [bold]"):
        assert text in card
    assert "activation.py" not in card


def test_the_tracers_names_give_the_path_of_a_module():
    node = helper.make_node("Relu", ["x"], ["y"], "/layer1/layer1.0/act/Relu")
    model = inspector.load(make_model([node], {"x": [2]}, {"y": [2]}))
    assert module_path(model.graph.nodes[0]) == "layer1.0.act"


@pytest.mark.parametrize(
    ("nodes", "warns"),
    [
        ("y = Dropout(x, half, yes)", True),
        ("y = Dropout(x, half, no)", False),
        ("y = Dropout(x, none, yes)", False),
        ("y = Dropout(x, half, mode)", False),
        ("y, m, v = BatchNormalization<training_mode = 1>(x, w, w, w, w)", True),
        ("y = BatchNormalization(x, w, w, w, w)", False),
    ],
)
def test_check_warns_of_training_mode(nodes, warns):
    weights = (
        "float half = {0.5}, float none = {0}, bool yes = {1}, bool no = {0}, float[1] w = {1}"
    )
    text = f"g (float[2,1] x, bool mode) => (float[2,1] y) <{weights}> {{ {nodes} }}"
    problems = inspector.check(parse_model(text)).problems
    assert [p.severity for p in problems if p.kind == "training-mode"] == ["warning"] * warns
