"""Trees against a table of predictions that numpy or scikit-learn made."""

import numpy as np
import pytest
from onnx import helper
from skl2onnx import to_onnx
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier

import inspector
from tests.support.building import make_model

ROWS = np.random.default_rng(0).normal(size=(40, 2)).round(3)


def stumps(post_transform="NONE"):
    """One on each feature, both at 0.1."""
    node = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        "trees",
        domain="ai.onnx.ml",
        n_targets=1,
        post_transform=post_transform,
        nodes_treeids=[0, 0, 0, 1, 1, 1],
        nodes_nodeids=[0, 1, 2] * 2,
        nodes_featureids=[0, 0, 0, 1, 0, 0],
        nodes_values=[0.1, 0.0, 0.0] * 2,
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"] * 2,
        nodes_truenodeids=[1, 0, 0] * 2,
        nodes_falsenodeids=[2, 0, 0] * 2,
        target_treeids=[0, 0, 1, 1],
        target_nodeids=[1, 2] * 2,
        target_ids=[0] * 4,
        target_weights=[-1.0, 2.0, 0.25, 0.5],
    )
    return make_model([node], {"x": ["n", 2]}, {"y": ["n", 1]}, domains={"ai.onnx.ml": 3})


def in_float64(rows):
    return np.where(rows[:, 0] <= 0.1, -1, 2) + np.where(rows[:, 1] <= 0.1, 0.25, 0.5)


@pytest.fixture
def compared(tmp_path):
    def compare(model, rows, predictions, header="y", **options):
        np.savetxt(tmp_path / "rows.csv", rows, "%.17g", ",")
        np.savetxt(tmp_path / "p.csv", predictions, "%.9g", ",", header=header, comments="")
        return inspector.compare(model, tmp_path / "p.csv", tmp_path / "rows.csv", **options)

    return compare


def test_sound_trees_have_no_culprit(compared):
    result = compared(stumps(), ROWS, in_float64(ROWS))
    assert result.match and not result.culprits


def test_a_lost_base_score_is_a_fault_under_any_tolerance(compared):
    result = compared(stumps(), ROWS, in_float64(ROWS) + 0.5, max_error=100)
    [culprit] = result.culprits
    assert (result.match, culprit.node, culprit.kind) == (False, "trees", "fault")
    assert "by 0.5" in culprit.cause and culprit.proof.created < 1e-6


def test_an_offset_behind_a_sigmoid(compared):
    model = stumps()
    model.graph.node[0].output[0] = "sum"
    model.graph.node.append(helper.make_node("Sigmoid", ["sum"], ["y"]))
    [culprit] = compared(model, ROWS, 1 / (1 + np.exp(0.75 - in_float64(ROWS)))).culprits
    assert "logit" in culprit.cause and "by -0.75" in culprit.cause


@pytest.mark.parametrize(("offset", "kind"), [(0, "rounding"), (0.5, "fault")])
def test_rows_on_thresholds(compared, offset, kind):
    rows = ROWS.copy()
    # Above 0.1, and equal to it in float32. The last row has one feature on each side.
    rows[:3] = [[0.1 + 1e-9, 1], [1, 0.1 + 1e-9], [0.1 + 1e-9, 0.1]]
    [culprit] = compared(stumps(), rows, in_float64(rows) + offset).culprits
    assert culprit.kind == kind and "3 of the rows" in culprit.cause
    assert culprit.proof.created < 1e-6


def test_other_errors_name_the_node_and_prove_nothing(compared):
    [culprit] = compared(stumps(), ROWS, in_float64(ROWS) + ROWS[:, 0]).culprits
    assert (culprit.node, culprit.kind, culprit.proof) == ("trees", "unexplained", None)


def test_ties_do_not_hide_the_row_that_is_off(compared):
    rows, classes = load_wine(return_X_y=True)
    rows = rows.astype(np.float32)
    forest = RandomForestClassifier(2, random_state=0).fit(rows[::4], classes[::4])
    model, odds = to_onnx(forest, rows[:1], target_opset=17), forest.predict_proba(rows)
    # Of two equal classes, this program takes the last.
    labels, header = 2 - odds[:, ::-1].argmax(1), "label,p0,p1,p2"
    tied = int((labels != odds.argmax(1)).sum())
    [culprit] = compared(model, rows, np.column_stack([labels, odds]), header).culprits
    assert tied > 3 and f"{tied} of the rows" in culprit.cause and "tie" in culprit.cause
    off = int(np.flatnonzero(odds[:, 0] == 1)[5])
    odds[off] = 0.9, 0.1, 0
    assert compared(model, rows, np.column_stack([labels, odds]), header).worst_sample == off
