import pytest
from onnx.helper import make_node

import inspector
from inspector.analysis.ensembles import ensemble_of
from inspector.analysis.shapes.table import AS_DECLARED
from inspector.panels.model.detail import node_panel
from inspector.render.text.panels import plain_text
from tests.support.building import make_model

# Two trees. The first splits on feature 3 and then on 5, and the second on 3 alone.
BY_ID = {
    "nodes_treeids": [0, 0, 0, 0, 0, 1, 1, 1],
    "nodes_nodeids": [0, 1, 2, 3, 4, 0, 1, 2],
    "nodes_modes": [
        "BRANCH_LEQ",
        "LEAF",
        "BRANCH_LEQ",
        "LEAF",
        "LEAF",
        "BRANCH_LT",
        "LEAF",
        "LEAF",
    ],
    "nodes_featureids": [3, 0, 5, 0, 0, 3, 0, 0],
    "nodes_truenodeids": [1, 0, 3, 0, 0, 1, 0, 0],
    "nodes_falsenodeids": [2, 0, 4, 0, 0, 2, 0, 0],
}
BY_POSITION = {
    "tree_roots": [0, 2],
    "nodes_featureids": [3, 5, 3],
    "nodes_truenodeids": [0, 1, 3],
    "nodes_trueleafs": [1, 1, 1],
    "nodes_falsenodeids": [1, 2, 4],
    "nodes_falseleafs": [0, 1, 1],
    "leaf_targetids": [0] * 5,
}


def model_of(op, attributes):
    node = make_node(op, ["x"], ["y"], domain="ai.onnx.ml", **attributes)
    return inspector.load(make_model([node], {"x": [1, 6]}, {"y": None}, domains={"ai.onnx.ml": 5}))


@pytest.mark.parametrize(
    ("op", "attributes"), [("TreeEnsembleRegressor", BY_ID), ("TreeEnsemble", BY_POSITION)]
)
def test_the_card_gives_trees_depth_and_features(op, attributes):
    model = model_of(op, attributes)
    card = " ".join(plain_text(node_panel(model, model.node("@0"), AS_DECLARED)).split())
    for fact in ("trees 2", "depth 2", "leaves 5", "features 2", "3 (2), 5 (1)"):
        assert fact in card


def test_attributes_that_describe_no_trees_give_no_figures():
    ragged = model_of("TreeEnsembleRegressor", BY_ID | {"nodes_nodeids": [0]})
    assert ensemble_of(ragged.node("@0")) is None
