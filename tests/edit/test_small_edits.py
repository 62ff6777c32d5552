import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

import inspector
from inspector import edit
from inspector.edit.table import EDITS, apply_edit
from inspector.panels.model.summary import edit_panel
from inspector.panels.parts import Notice
from tests.support.building import make_model, parse_model

NETWORK = """
g (float[batch,2] x) => (float[batch,3] y)
<float[2,3] w = {1, 2, 3, 4, 5, 6}, float[batch,2] a, float[batch,3] b> {
    [leaky] a = LeakyRelu <alpha = 0.1> (x)
    [product] b = MatMul(a, w)
    [negate] y = Neg(b)
}"""
POOLING = """
g (float[1,1,4,4] x) => (float[1,4] y) <float[1,1,2,2] a, int64[2] shape = {1, -1}> {
    [pool] a = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
    [flat] y = Reshape(a, shape)
}"""
BRANCHING = """
g (float[2] x, bool flag) => (float[2] y) <float[2] w = {1, 2}> {
    [outer] a = Neg(x)
    [doubled] d = Add(w, w)
    [choose] y = If(flag) <
        then_branch = yes () => (float[2] t) { [idle] u = Add(a, d)  [inner] t = Abs(a) },
        else_branch = no () => (float[2] t) { t = Identity(a) }>
}"""
X = np.array([[1, -10]], np.float32)
W = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
BRANCH_FEEDS = {"x": X[0], "flag": np.array(True)}


def edited(model, *steps):
    """Each step is "NAME ARGUMENT". The source must stay as it was, and the result be valid."""
    model = inspector.load(parse_model(model) if isinstance(model, str) else model)
    changes = []
    for step in steps:
        before = model.to_proto()
        result = apply_edit(model, *step.split(" ", 1))
        assert model.to_proto() == before
        model = result.model
        changes += result.changes
    onnx.checker.check_model(model.to_proto(), full_check=True)
    return model, " ".join(changes)


def test_renaming_reaches_readers_in_bodies(run):
    model, changes = edited(BRANCHING, "rename a=p=q:r", "rename p=q:r=z", "rename x=in")
    assert "Renamed the tensor 'p=q:r' to 'z'." in changes
    assert run(model, BRANCH_FEEDS | {"in": X[0]})["y"].tolist() == [1, 10]


def test_sibling_bodies_may_share_a_name():
    model, _ = edited(BRANCHING, "rename @2/else_branch:t=u", "rename @2/else_branch:u=t")
    assert model.to_proto() == parse_model(BRANCHING)


def test_a_node_is_renamed_by_name_or_id():
    model, _ = edited(NETWORK, "rename leaky=first", "rename-node @2=last")
    assert [node.name for node in model.graph.nodes] == ["first", "product", "last"]


def test_outputs_come_and_go(run):
    model, changes = edited(NETWORK, "add-output a", "remove-output y")
    assert "'a', float32[batch,2]" in changes
    assert "2 dead nodes" in changes
    assert {name: a.tolist() for name, a in run(model, {"x": X}).items()} == {"a": [[1, -1]]}
    model, changes = edited(model, "remove-dead-nodes")
    assert "2 dead nodes: 'product', 'negate'. Removed 1 unused weight (24 B): 'w'." in changes
    assert model.tensor("a").consumers == model.graph.initializers == []


def test_what_only_a_dead_inner_node_reads_is_dead(run):
    model, changes = edited(BRANCHING, "remove-dead-nodes")
    assert "'doubled', 'idle'" in changes
    assert "'w'" in changes
    assert run(model, BRANCH_FEEDS)["y"].tolist() == [1, 10]


def test_what_training_and_annotations_name_is_not_dead():
    model = parse_model(BRANCHING)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(2), "scale"))
    annotation = model.graph.quantization_annotation.add(tensor_name="y")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="scale")
    model.training_info.add().algorithm.node.append(helper.make_node("Neg", ["d"], ["update"]))
    assert edit.remove_dead_nodes(model).changes == ("Removed 1 dead node: 'idle'.",)


def test_fixing_a_dimension_reaches_every_declaration():
    model, _ = edited(NETWORK, "fix-dim batch=4")
    assert model.to_proto() == parse_model(NETWORK.replace("batch", "4"))


def test_an_unnamed_axis_is_fixed_and_the_output_follows():
    text = "g (float[?,2] x) => (float[rows,2] y) { y = Concat <axis = 0> (x, x) }"
    assert "'y' is now float32[6,2]" in edited(text, "fix-dim x_dim0=3")[1]


def test_freeing_a_dimension_undoes_fixing_it():
    model, _ = edited(NETWORK.replace("batch", "1"), "free-dim x:0=batch")
    assert model.to_proto() == parse_model(NETWORK)


def test_freeing_warns_of_a_size_that_the_model_still_holds():
    _, changes = edited(POOLING.replace("{1, -1}", "{1, 4}"), "free-dim x:0=n")
    assert "Warning: the model still holds that size. At 2, the Reshape node 'flat'" in changes


def test_an_edit_s_warning_stands_out_from_its_changes():
    model = parse_model(POOLING.replace("{1, -1}", "{1, 4}"))
    parts = edit_panel(edit.free_dimension(model, "x", 0, "n")).parts
    assert [isinstance(part, Notice) for part in parts] == [False, True]


def test_sizes_behind_an_unknown_operator_are_no_longer_promised():
    node = helper.make_node("Mystery", ["x"], ["y"], domain="custom")
    model = make_model([node], {"x": [1, 2]}, {"y": [1, 2]}, domains={"custom": 1})
    assert edited(model, "free-dim x:0=n")[0].tensor("y").shape == [None, None]


def test_an_attribute_changes_the_result(run):
    model, changes = edited(NETWORK, "set-attribute leaky:alpha=2")
    assert changes == "Set alpha of 'leaky' to 2.0 (was 0.1)."
    np.testing.assert_array_equal(run(model, {"x": X})["y"], -np.array([[1, -20]]) @ W)


@pytest.mark.parametrize("written", ["1,1", "[1, 1]"])
def test_an_attribute_that_changes_shapes_updates_the_declarations(written, run):
    model, changes = edited(POOLING, f"set-attribute pool:strides={written}")
    assert "'y' is now float32[1,9] (was float32[1,4])" in changes
    assert run(model, {"x": np.ones((1, 1, 4, 4), np.float32)})["y"].shape == (1, 9)


def test_attributes_of_an_unknown_operator_go_by_their_values():
    node = helper.make_node("Mystery", ["x"], ["y"], "m:0", domain="custom", tag="a", gain=0.5)
    model = make_model([node], {"x": [1]}, {"y": [1]}, domains={"custom": 1})
    settings = ("tag=12", "gain=3", "sizes=[4]", "mode=fast")
    model, _ = edited(model, *(f"set-attribute m:0:{setting}" for setting in settings))
    assert (
        repr(model.node("m:0").attrs) == "{'gain': 3.0, 'tag': '12', 'sizes': [4], 'mode': 'fast'}"
    )


def test_metadata():
    model, changes = edited(NETWORK, "set-metadata url=a", "set-metadata url=b?c=d")
    assert [(p.key, p.value) for p in model.to_proto().metadata_props] == [("url", "b?c=d")]
    assert "(was 'a')" in changes


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f4", "i8"])
def test_a_weight_is_replaced_from_a_file(dtype, tmp_path, run):
    np.save(tmp_path / "w.npy", np.asfortranarray((2 * W).astype(dtype)))
    model, changes = edited(NETWORK, f"replace-weight w={tmp_path / 'w.npy'}")
    (tmp_path / "w.npy").write_bytes(b"")
    assert "moved by up to 6" in changes
    np.testing.assert_array_equal(run(model, {"x": X})["y"], -np.array([[1, -1]]) @ (2 * W))


def test_a_constant_node_and_a_shape_are_weights_too(run):
    text = "g () => (float y) { y = Constant <value_float = 1.0> () }"
    assert run(edit.replace_weight(parse_model(text), "y", 5).model, {})["y"] == 5
    result = edit.replace_weight(parse_model(POOLING), "shape", [2, 2])
    assert result.model.tensor("y").shape == [2, 2]


def test_bfloat16_comes_back_from_the_bytes_that_numpy_saves(tmp_path):
    values = W.astype(ml_dtypes.bfloat16)
    np.save(tmp_path / "w.npy", values)
    model = make_model([], {}, {"w": (values.dtype, [2, 3])}, {"w": np.zeros_like(values)})
    result = edit.replace_weight(model, "w", tmp_path / "w.npy")
    assert result.model.tensor("w").values.tolist() == W.tolist()


@pytest.mark.parametrize(
    ("text", "name", "values", "cause"),
    [
        (NETWORK, "w", W.T, r"\[3,2\]. Transpose"),
        (NETWORK, "w", W.astype(float) * 1e300, "do not fit"),
        (NETWORK, "w", W * 1j, "do not fit"),
        (NETWORK, "w", W.astype(str), "do not fit"),
        (NETWORK, "a", W, "not a weight"),
        (POOLING, "shape", [1.5, 2], "do not fit"),
        (POOLING, "shape", [1, 5], "Reshape node 'flat' would fail"),
    ],
)
def test_values_that_do_not_suit_a_weight_are_refused(text, name, values, cause):
    with pytest.raises(inspector.InspectorError, match=cause):
        edit.replace_weight(parse_model(text), name, values)


def test_files_that_are_not_whole_arrays_are_refused(tmp_path):
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    np.save(tmp_path / "cut.npy", W)
    np.savez(tmp_path / "many.npz", w=W)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-4])
    (tmp_path / "empty.npy").touch()
    for name in ("pickled.npy", "cut.npy", "many.npz", "empty.npy", "absent.npy"):
        with pytest.raises(inspector.InspectorError, match=name):
            edit.replace_weight(parse_model(NETWORK), "w", tmp_path / name)


@pytest.mark.parametrize(
    ("node", "ops", "expected"),
    [("leaky", ["MatMul", "Neg"], -X @ W), ("negate", ["LeakyRelu", "MatMul"], [[1, -1]] @ W)],
)
def test_a_bypassed_node_is_gone_and_the_output_keeps_its_name(node, ops, expected, run):
    model, _ = edited(NETWORK, f"bypass {node}")
    assert [node.op for node in model.graph.nodes] == ops
    np.testing.assert_array_equal(run(model, {"x": X})["y"], expected)


@pytest.mark.parametrize(("node", "expected"), [("outer", [1, 10]), ("inner", [-1, 10])])
def test_bypassing_around_and_inside_bodies(node, expected, run):
    assert run(edited(BRANCHING, f"bypass {node}")[0], BRANCH_FEEDS)["y"].tolist() == expected


def test_bypassing_passes_the_data_and_not_the_weight(run):
    text = "g (float[2] x) => (int64[2] y) <float k = {3}> { a = Mul(k, x)  y = Cast <to = 7> (a) }"
    model, changes = edited(text, "bypass @0", "bypass @0")
    assert "'y' is now float32[2] (was int64[2])" in changes
    assert run(model, {"x": X[0]})["y"].tolist() == [1, -10]


def test_bypassing_can_turn_an_output_into_a_sequence(run):
    text = """g (float[2] x) => (int64 y) { s = SequenceConstruct(x)  y = SequenceLength(s) }"""
    model, changes = edited(text, "bypass @1")
    assert "'y' is now sequence(float32[2]) (was int64[])" in changes
    assert len(run(model, {"x": X[0]})["y"]) == 1


def test_bypassing_in_a_model_without_the_standard_opset(run):
    text = """<ir_version: 10, opset_import: ["ai.onnx.ml": 3]>
        g (float[2] x) => (float[2] y) { y = ai.onnx.ml.Binarizer(x) }"""
    assert run(edited(text, "bypass @0")[0], {"x": X[0]})["y"].tolist() == [1, -10]


def test_a_documented_choice_is_taken(run):
    model, _ = edited(POOLING, "set-attribute pool:auto_pad=SAME_LOWER")
    assert run(model, {"x": np.ones((1, 1, 4, 4), np.float32)})["y"].shape == (1, 4)


def test_sorting():
    model = parse_model(NETWORK)
    model.graph.node.reverse()
    result, changes = edited(model, "sort")
    assert result.to_proto() == parse_model(NETWORK)
    assert changes == "Sorted the nodes: 2 changed place."


@pytest.mark.parametrize(
    "step",
    [
        "rename a=a",
        "rename-node leaky=leaky",
        "add-output y",
        "free-dim x:0=batch",
        "set-attribute leaky:alpha=0.1",
        "remove-dead-nodes",
        "sort",
    ],
)
def test_an_edit_with_nothing_to_do_reports_nothing(step):
    model, changes = edited(NETWORK, step)
    assert (model.to_proto(), changes) == (parse_model(NETWORK), "")


@pytest.mark.parametrize(
    ("text", "step", "cause"),
    [
        (NETWORK, "rename a=w", "another tensor is named 'w'"),
        (BRANCHING, "rename a=u", "another tensor is named 'u'"),
        (BRANCHING, "rename u=x", "another tensor is named 'x'"),
        (NETWORK, "rename a=", "empty name"),
        (NETWORK, "rename a=\udcff", "not valid UTF-8"),
        (NETWORK, "rename leaky", "Write OLD=NEW"),
        (NETWORK, "rename leeky=z", "Did you mean 'leaky'"),
        (NETWORK, "rename-node leaky=negate", "another node"),
        (BRANCHING, "add-output u", "inside a body"),
        (NETWORK, "remove-output y", "only output"),
        (NETWORK, "remove-output a", "not an output"),
        (NETWORK, "fix-dim bach=2", "Did you mean 'batch'"),
        (NETWORK, "fix-dim batch=-1", "cannot be -1"),
        (NETWORK, "fix-dim batch=two", "Write SYMBOL=N"),
        (NETWORK.replace("batch,2", "batch,k"), "fix-dim k=5", "MatMul node 'product' would fail"),
        (NETWORK, "free-dim a:0=n", "not an input"),
        (NETWORK, "free-dim x:2=n", "no axis 2"),
        (NETWORK, "free-dim x:0=3", "cannot name a dimension"),
        (NETWORK, "set-attribute leaky:alfa=1", "Did you mean 'alpha'"),
        (NETWORK, "set-attribute leaky:alpha=big", "Give a number"),
        (POOLING, "set-attribute pool:strides=1.5,1", "Give integers"),
        (POOLING, "set-attribute pool:strides=1", "MaxPool node 'pool' would fail"),
        (POOLING, "set-attribute pool:auto_pad=same_upper", "Did you mean 'SAME_UPPER'"),
        (BRANCHING, "set-attribute choose:then_branch=1", "graph API"),
        (NETWORK, "set-metadata =v", "cannot be empty"),
        (BRANCHING, "bypass choose", "no value passes"),
        (
            "g (float[2] x) => (float[1] b) { a, b = Split <num_outputs = 2> (x) }",
            "bypass @0",
            "also makes 'b'",
        ),
        (
            "g (int64[2] x, float[2] z) => (float[2] y) { a = Cast <to = 1> (x)  y = Add(a, z) }",
            "bypass @0",
            "Add node '@0' would fail",
        ),
        ("g (float x) => (float a) { a = Add(x, b)  b = Neg(a) }", "sort", "cycle"),
        (NETWORK, "srot", "Did you mean 'sort'"),
    ],
)
def test_refusals(text, step, cause):
    with pytest.raises(inspector.InspectorError, match=cause):
        apply_edit(inspector.load(parse_model(text)), *step.split(" ", 1))


def test_a_fault_that_was_there_before_does_not_block_an_edit():
    broken = parse_model(NETWORK.replace("batch,2", "batch,5"))
    assert edit.set_attribute(broken, "leaky", "alpha", 0.5).changes


def test_each_edit_starts_its_argument_from_the_selection():
    starts = {entry.name: (entry.prefill("t"), entry.complete) for entry in EDITS}
    assert starts["rename"] == ("t=", False)
    assert starts["set-attribute"] == starts["free-dim"] == ("t:", False)
    assert starts["bypass"] == ("t", True)
    assert starts["sort"] == ("", True)


def test_saved_bfloat16_is_not_taken_for_float16(tmp_path):
    node, weights = helper.make_node("Neg", ["w"], ["y"]), {"w": np.ones(2, np.float16)}
    proto = make_model([node], {}, {"y": (np.float16, [2])}, weights)
    np.save(tmp_path / "w.npy", np.ones(2, ml_dtypes.bfloat16))
    with pytest.raises(inspector.InspectorError, match="raw bytes"):
        edit.replace_weight(proto, "w", tmp_path / "w.npy")


def test_values_that_would_saturate_are_refused():
    node, weights = helper.make_node("Identity", ["w"], ["y"]), np.ones(2, ml_dtypes.float4_e2m1fn)
    proto = make_model([node], {}, {"y": (weights.dtype, [2])}, {"w": weights}, opset=23)
    assert edit.replace_weight(proto, "w", [6.0, -1.1]).changes
    with pytest.raises(inspector.InspectorError, match="do not fit"):
        edit.replace_weight(proto, "w", [100.0, 1.0])


def test_a_call_takes_only_the_attributes_of_its_function(run):
    text = """<ir_version: 10, opset_import: ["": 21, "my": 1]>
    g (float[1,2] x) => (float[1,2] y) { y = my.F(x) }
    <domain: "my", opset_import: ["": 21]>
    F <slope: float = 0.5> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"""
    model, _ = edited(text, "set-attribute @0:slope=2")
    assert run(model, {"x": X})["y"].tolist() == [[1, -20]]
    with pytest.raises(inspector.InspectorError, match="Did you mean 'slope'"):
        edited(text, "set-attribute @0:slop=2")
