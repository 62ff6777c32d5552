"""Tensors over 1 KB reach onnxruntime as references to their file, wherever it takes those."""

import tempfile

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.helper import make_node

import inspector
from inspector.base.progress import SILENT
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.storage.skeleton import skeleton_of
from inspector.runtime.inputs import Sample
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import optimized_model
from tests.support.building import make_model, parse_model, saved, value

N = 300
RAMP = np.arange(N, dtype=np.float32)
ML = {"ai.onnx.ml": 5}
PARTS = ",".join(f"p{k}" for k in range(N))


def tensor(array, dtype=None, name=None):
    return numpy_helper.from_array(np.asarray(array, dtype), name)


def text(body, opset=21, **weights):
    model = parse_model(f"g (float[{N}] x) => (float[?] y) {{ {body} }}", opset)
    model.graph.initializer.extend(tensor(array, name=name) for name, array in weights.items())
    return model


def around(*nodes, **more):
    return make_model(nodes, {"x": [N]}, {"y": None}, **more)


def constant(name, array=RAMP):
    return make_node("Constant", [], [name], value=tensor(array))


def sparse(name=None):
    return helper.make_sparse_tensor(tensor(RAMP, name=name), tensor(range(N), np.int64), [N])


def branch(name):
    nodes = [constant(f"{name}_c"), make_node("Sum", ["x", f"{name}_c", f"{name}_w"], [name])]
    return helper.make_graph(nodes, name, [], [value(name)], [tensor(RAMP, name=f"{name}_w")])


def function(*, default):
    given = make_node("Constant", [], ["c"])
    given.attribute.add(name="value", ref_attr_name="table", type=onnx.AttributeProto.TENSOR)
    nodes = [given, constant("d"), make_node("Sum", ["a", "c", "d"], ["b"])]
    table = helper.make_attribute("table", tensor(RAMP))
    declared = {"attribute_protos": [table]} if default else {"attributes": ["table"]}
    opsets = [helper.make_opsetid("", 21)]
    call = make_node("F", ["x"], ["y"], domain="local")
    call.attribute.extend([] if default else [table])
    body = helper.make_function("local", "F", ["a"], ["b"], nodes, opsets, **declared)
    return around(call, domains={"local": 1}, functions=[body])


def stumps():
    ids, ones = list(range(N)), [1] * N
    trees = make_node(
        "TreeEnsemble", ["column"], ["y"], domain="ai.onnx.ml", n_targets=1, tree_roots=ids,
        nodes_featureids=[0] * N, nodes_modes=tensor([0] * N, np.uint8), nodes_splits=tensor(RAMP),
        nodes_truenodeids=ids, nodes_trueleafs=ones, nodes_falseleafs=ones,
        nodes_falsenodeids=[N + k for k in ids], leaf_targetids=[0] * 2 * N,
        leaf_weights=tensor(range(2 * N), np.float32),
    )  # fmt: skip
    return around(make_node("Flatten", ["x"], ["column"]), trees, domains=ML)


def with_first(node, model):
    model.graph.node.insert(0, node)
    return model


SPLIT = f"{PARTS} = Split(x, sizes) y = Sum({PARTS})"
MODELS = {
    "Split": text(SPLIT, sizes=np.ones(N, np.int64)),
    "Split by a Constant": with_first(constant("sizes", np.ones(N, np.int64)), text(SPLIT)),
    "SplitToSequence": text(
        "q = SplitToSequence(x, sizes) y = ConcatFromSequence<axis = 0>(q)",
        sizes=np.ones(N, np.int32),
    ),
    "OneHot": text(
        "h = OneHot(rows, depth, values) m = MatMul(x, h) y = Squeeze(m)",
        opset=10,
        rows=np.arange(N)[None] % 3,
        depth=np.int64(3),
        values=np.float32([0, 1]),
    ),
    "LabelEncoder": around(
        make_node(
            "LabelEncoder", ["x"], ["y"], domain="ai.onnx.ml", keys_tensor=tensor(RAMP),
            values_tensor=tensor(-RAMP), default_tensor=tensor([1], np.float32),
        ),
        domains=ML,
    ),
    "TreeEnsemble": stumps(),
    "sparse initializer": around(
        make_node("Add", ["x", "w"], ["y"]), sparse_initializer=[sparse("w")]
    ),
    "sparse Constant": around(
        make_node("Constant", [], ["w"], sparse_value=sparse()), make_node("Add", ["x", "w"], ["y"])
    ),
    "function's attribute": function(default=False),
    "function's default": function(default=True),
    "folded If": around(
        constant("yes", True),
        make_node("If", ["yes"], ["y"], then_branch=branch("a"), else_branch=branch("b")),
    ),
    "weight as output": around(constant("y")),
}  # fmt: skip


@pytest.mark.parametrize("kind", MODELS)
def test_what_onnxruntime_runs_from_the_file_runs_here(kind, tmp_path):
    path = saved(MODELS[kind], tmp_path / "m.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    [expected] = onnxruntime.InferenceSession(path, options).run(None, {"x": RAMP})
    for level in ("none", "all"):
        found = inspector.run(path, {"x": RAMP}, optimize=level)
        np.testing.assert_array_equal(found["y"], expected)
    assert [p.message for p in inspector.check(path).problems if p.severity == "error"] == []
    assert inspector.compare(path, path, {"x": RAMP}).match


def test_sizes_are_read_in_and_weights_stay_on_disk(tmp_path):
    model = text(f"z = Add(x, w) {SPLIT}", w=RAMP, sizes=np.ones(N, np.int64))
    loaded = inspector.load(saved(model, tmp_path / "m.onnx"))
    sent = onnx.load_from_string(skeleton_of(loaded).for_runtime()[0])
    assert [weight.name for weight in sent.graph.initializer if weight.external_data] == ["w"]
    assert loaded.graph.get_value_info("p7") == value("p7", [1])


def test_the_temporary_folder_may_be_on_another_drive(tmp_path, monkeypatch):
    # To pathlib, "//" is another root than "/".
    monkeypatch.setattr(tempfile, "tempdir", f"/{tmp_path}")
    model = inspector.load(saved(text("y = Add(x, w)", w=RAMP), tmp_path / "m.onnx"))
    optimized = optimized_model(model, RunOptions(optimize="basic"))
    np.testing.assert_array_equal(optimized.tensor("w").values, RAMP)


@pytest.mark.parametrize("op", ["Add", "MatMul", "Pow", "Max"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_large_weight_at_an_odd_offset_is_read_rightly(op, dtype, tmp_path):
    x, w = np.random.default_rng(0).uniform(1, 2, (2, 512, 512)).astype(dtype)
    nodes = [make_node(op, ["x", "w"], ["y"])]
    model = make_model(nodes, {"x": (dtype, x.shape)}, {"y": (dtype, x.shape)}, {"w": w})
    (tmp_path / "w.bin").write_bytes(b"." + w.tobytes())
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "w.bin", 1, w.nbytes)
    model.graph.initializer[0].ClearField("raw_data")
    (path := tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    side = ModelSide(inspector.load(path), RunOptions())
    got = side.value("y", Sample("x", {"x": x}), SILENT)
    right = {"Add": np.add, "MatMul": np.matmul, "Pow": np.power, "Max": np.maximum}[op]
    np.testing.assert_allclose(got, right(x, w), rtol=1e-4)
