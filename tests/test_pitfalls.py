"""The oddities of real ONNX files, each met through the command line as a user would meet it."""

import html
import re
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

import inspector
from inspector.base.sample import SAMPLE_MODEL
from tests.support.building import make_model, parse_model, saved, value
from tests.support.cli import run_cli

SVG = "{http://www.w3.org/2000/svg}"
WEIGHT = np.random.default_rng(0).standard_normal((32, 32)).astype(np.float32)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def save(tmp_path):
    return lambda model, name="m.onnx": saved(model, tmp_path / name)


def report(*args, code=0):
    outcome = run_cli(*args, "--json")
    assert outcome.code == code, outcome
    return outcome.json()


def drawing(path, *options):
    assert run_cli("draw", path, "-o", "drawing.svg", *options).code == 0
    return ElementTree.parse("drawing.svg").getroot()


def edge_count(svg):
    return sum("edge" in group.get("class", "").split() for group in svg.iter(f"{SVG}g"))


def problems(path, code):
    return " ".join(
        f"{p['where']} {p['message']}" for p in report("check", path, code=code)["problems"]
    )


def arrays(**named):
    np.savez("inputs.npz", **named)
    return "--inputs", "inputs.npz"


def assert_every_view_works(path, name):
    """Returns all that the commands print."""
    commands = [["summary"], ["list"], ["show", name], ["find", "*"], ["cost"], ["check"]]
    printed = ""
    for command, *rest in commands:
        outcome = run_cli(command, path, *rest)
        assert outcome.code in ((0, 1) if command == "check" else (0,)), outcome
        report(command, path, *rest, code=outcome.code)
        printed += outcome.out + outcome.err
    drawing(path)
    return printed


def product_model():
    nodes = [make_node("MatMul", ["x", "w"], ["y"], "product")]
    return make_model(nodes, {"x": [2, 32]}, {"y": [2, 32]}, {"w": WEIGHT})


def save_with_external_data(model, path):
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


# Names and text


@pytest.mark.parametrize(
    "name", ['a:"b\\', "<b>&amp;</b>", "{x|y}", "[/x]", "[bold]x", "層/é", "\\N\\l"]
)
def test_punctuation_in_names_stays_text(save, name):
    nodes = [make_node("Relu", [name], ["y"], name)]
    path = save(make_model(nodes, {name: [2]}, {"y": [2]}))
    assert_every_view_works(path, name)
    assert name in run_cli("summary", path).out
    assert name in [text.text for text in drawing(path).iter(f"{SVG}text")]
    assert name in html.unescape(inspector.load(path)._repr_html_())
    assert "<b>&amp;" not in inspector.load(path)._repr_html_()


def test_control_characters_and_bytes_that_are_not_utf8_show_as_escapes(tmp_path):
    node = make_node("Relu", ["x\x1b[2J\x07"], ["y"], "nameQ", note=b"\xfe\x01")
    model = make_model([node], {"x\x1b[2J\x07": [2]}, {"y": [2]})
    path = tmp_path / "m.onnx"
    path.write_bytes(model.SerializeToString().replace(b"nameQ", b"name\xff"))
    printed = assert_every_view_works(path, "@0")
    assert all(line.isprintable() for line in printed.split("\n"))
    for escape in (r"x\x1b[2J\x07", r"name\xff", r"\xfe\x01"):
        assert escape in printed


def test_nodes_with_empty_or_repeated_names_go_by_position(save):
    steps = [("Relu", "x", "a", "twin"), ("Neg", "a", "b", "twin"), ("Abs", "b", "y", "")]
    nodes = [make_node(op, [read], [made], name) for op, read, made, name in steps]
    path = save(make_model(nodes, {"x": [2]}, {"y": [2]}))
    assert [node["id"] for node in report("list", path)["nodes"]] == ["@0", "@1", "@2"]
    assert [report("show", path, f"@{i}")["op"] for i in range(3)] == ["Relu", "Neg", "Abs"]
    assert report("show", path, "b")["producer"] == "@1"
    assert "twin" in problems(path, code=1)


# Graph structure


def test_an_omitted_input_or_output_keeps_its_slot_and_has_no_edge(save):
    nodes = [
        make_node("Dropout", ["x"], ["a", ""]),
        make_node("Clip", ["a", "", "top"], ["y"]),
    ]
    path = save(make_model(nodes, {"x": [2], "top": []}, {"y": [2]}))
    dropout, clip = report("list", path)["nodes"]
    assert (dropout["outputs"], clip["inputs"]) == (["a", ""], ["a", "", "top"])
    assert edge_count(drawing(path)) == len(["x", "a", "top", "y"])


def test_a_body_reads_outer_values_that_its_node_does_not_list(save):
    path = save("""g (float[2] x, bool c) => (float[2] y) {
        outer = Neg(x)
        y = If(c) <
            then_branch = t () => (float[2] a) {
                a = If(c) <then_branch = tt () => (float[2] p) { [deep] p = Abs(outer) },
                           else_branch = te () => (float[2] q) { q = Relu(x) }> },
            else_branch = e () => (float[2] b) { b = Relu(x) }> }""")
    assert report("show", path, "outer")["consumers"] == ["deep"]
    assert run_cli("draw", path, "-o", "m.dot").code == 0
    dot = Path("m.dot").read_text()
    source, reader = (re.search(rf"(\w+) \[label=.*>{op}<", dot)[1] for op in ("Neg", "Abs"))
    assert f"{source} -> {reader} " in dot
    assert run_cli("extract", path, "--to", "y", "-o", "part.onnx").code == 0
    feeds = {"x": np.float32([1, -2]), "c": np.array(True)}
    assert onnxruntime.InferenceSession("part.onnx").run(None, feeds)[0].tolist() == [1, 2]


def test_weights_count_once_in_each_scope(save):
    path = save("""g (float[3] x, bool c) => (float[3] y) <float[3] shared = {1, 2, 3}> {
        a = Add(x, shared)
        b = Mul(a, shared)
        y = If(c) <
            then_branch = t () => (float[3] p) <float[3] w = {4, 5, 6}> { p = Add(b, w) },
            else_branch = e () => (float[3] q) <float[1] w = {7}> { q = Add(shared, w) }> }""")
    assert report("summary", path)["parameters"] == 3 + 3 + 1
    assert report("cost", path)["parameters"] == 3 + 3 + 1


def test_functions_resolve_by_domain_and_name(save):
    path = save("""<ir_version: 10, opset_import: ["": 21, "one": 1, "two": 1]>
        g (float[2,3] x) => (float[?,?] y) { inner = one.F(x)  y = Identity(inner) }
        <domain: "two", opset_import: ["": 21]> F (a) => (b) { b = Transpose(a) }
        <domain: "one", opset_import: ["": 21, "two": 1]> F (a) => (b) {
            c = two.F(a)  b = Concat<axis = 0>(c, c) }""")
    assert report("show", path, "inner")["shape"] == [6, 2]
    assert report("check", path)["problems"] == []


def test_an_initializer_that_is_also_an_input_is_a_weight(save):
    nodes, shape = [make_node("Add", ["x", "w"], ["y"])], [2]
    weights = {"w": np.float32([10, 20])}
    path = save(make_model(nodes, {"x": shape, "w": shape}, {"y": shape}, weights, 8, ir_version=3))
    assert [each["name"] for each in report("summary", path)["inputs"]] == ["x"]
    (output,) = report("run", path, *arrays(x=np.float32([1, 2])))["outputs"]
    assert (output["stats"]["min"], output["stats"]["max"]) == (11, 22)


def test_unsorted_nodes_get_shapes_and_run(save):
    path = save("g (float[2,3] x) => (float[?,?] y) { y = Neg(b)  b = Transpose(a)  a = Abs(x) }")
    assert [report("show", path, name)["shape"] for name in "by"] == [[3, 2], [3, 2]]
    assert report("diff", path, path)["match"] is True


def test_an_operator_that_the_checker_does_not_know_blocks_nothing(save):
    path = save("""g (float[2,4] x, float[4] scale) => (float[2,4] y) {
        y = SimplifiedLayerNormalization(x, scale) }""")
    with pytest.raises(onnx.checker.ValidationError):
        onnx.checker.check_model(path)
    assert_every_view_works(path, "y")
    assert report("run", path)["outputs"][0]["shape"] == [2, 4]
    report("check", path, code=0)


# Types and tensors


def test_a_sparse_initializer_counts_and_infers_as_dense(save):
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([0, 11])), [3, 4])
    nodes = [make_node("MatMul", ["x", "w"], ["a"]), make_node("Relu", ["a"], ["y"])]
    path = save(make_model(nodes, {"x": [2, 3]}, {"y": None}, sparse_initializer=[sparse]))
    assert report("summary", path)["parameters"] == 12
    assert report("show", path, "y")["shape"] == [2, 4]
    assert report("show", path, "w")["stats"]["mean"] == pytest.approx(1)


def test_sequences_maps_and_strings_show_their_type_and_compare_inside(save):
    def classifier(op):
        return f"""<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>
            g (float[1,2] x, string[2] words) =>
                (seq(map(string, float)) scores, string[2] same, optional(float[1,2]) maybe) {{
            a = {op}(x)
            scores = ai.onnx.ml.ZipMap<classlabels_strings = ["cat", "dog"]>(a)
            same = Identity(words)
            maybe = Optional(x) }}"""

    path, other = save(classifier("Sigmoid")), save(classifier("Tanh"), "other.onnx")
    scores, same, maybe = (each["type"] for each in report("summary", path)["outputs"])
    assert all(word in scores for word in ("seq", "map", "string", "float32"))
    assert same == "string[2]"
    assert "optional" in maybe
    assert report("diff", path, path)["match"] is True
    differing = [pair for pair in report("diff", path, other, code=1)["outputs"] if pair["abs"]]
    assert [(pair["reference"], pair["n"]) for pair in differing] == [("scores", 2)]


@pytest.mark.parametrize("raw", [True, False], ids=["raw_data", "int32_data"])
@pytest.mark.parametrize(
    ("dtype", "size"), [(ml_dtypes.bfloat16, 10), (ml_dtypes.float8_e4m3fn, 5), (ml_dtypes.int4, 3)]
)
def test_narrow_weights_are_counted_and_widened(save, dtype, size, raw):
    values = np.array([-4, 7, 7, 7, 0], np.int8).astype(dtype)
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = helper.make_tensor("w", code, [5], values, raw=raw)
    nodes = [make_node("Cast", ["w"], ["y"], to=TensorProto.FLOAT)]
    path = save(make_model(nodes, {}, {"y": [5]}, [tensor]))
    summary, stats = report("summary", path), report("show", path, "w")["stats"]
    assert (summary["parameters"], summary["weight_bytes"]) == (5, size)
    assert (stats["min"], stats["max"], stats["mean"]) == pytest.approx((-4, 7, 3.4))


def test_a_scalar_is_not_an_unknown_rank(save):
    nodes = [make_node("Add", ["scalar", "any"], ["y"])]
    path = save(make_model(nodes, {"scalar": [], "any": None}, {"y": None}))
    assert [each["shape"] for each in report("summary", path)["inputs"]] == [[], None]
    assert report("show", path, "y")["shape"] is None


def test_an_empty_axis_is_not_an_unset_one(save):
    path = save(make_model([make_node("Relu", ["x"], ["y"])], {"x": [0, None]}, {"y": None}))
    assert report("summary", path)["inputs"][0]["shape"] == [0, None]
    empty, free = report("run", path)["outputs"][0]["shape"]
    assert (empty, free > 0) == (0, True)
    assert report("diff", path, path)["match"] is True


def test_a_dimension_of_minus_one_means_any(save):
    nodes = [make_node("Flatten", ["x"], ["a"], axis=2), make_node("Relu", ["a"], ["y"])]
    path = save(make_model(nodes, {"x": [-1, -1, 4]}, {"y": None}))
    rows, columns = report("show", path, "a")["shape"]
    assert not isinstance(rows, int)
    assert columns == 4
    assert report("run", path)["outputs"][0]["shape"][0] > 1


def test_a_stale_declared_shape_is_not_believed(save):
    nodes = [make_node("Relu", ["x"], ["a"]), make_node("Neg", ["a"], ["y"])]
    path = save(make_model(nodes, {"x": [5, 3]}, {"y": None}, value_info=[value("a", [1, 3])]))
    assert [report("show", path, name)["shape"] for name in "ay"] == [[5, 3], [5, 3]]
    assert "a" in [
        problem["where"] for problem in run_cli("check", path, "--json").json()["problems"]
    ]


# Files


def test_a_model_opens_without_its_external_data(tmp_path):
    path = save_with_external_data(product_model(), tmp_path / "m.onnx")
    (tmp_path / "weights.bin").unlink()
    assert_every_view_works(path, "product")
    assert report("summary", path)["parameters"] == WEIGHT.size
    assert "weights.bin" in problems(path, code=1)
    assert "weights.bin" in run_cli("run", path).refusal()


def test_a_shape_constant_in_external_data_reaches_inference(tmp_path):
    nodes = [make_node("Reshape", ["x", "target"], ["y"])]
    model = make_model(nodes, {"x": [2, 6]}, {"y": None}, {"target": np.int64([3, -1])})
    path = save_with_external_data(model, tmp_path / "m.onnx")
    assert (tmp_path / "weights.bin").stat().st_size == 16
    assert report("show", path, "y")["shape"] == [3, 4]


def test_external_data_is_found_beside_a_link_to_the_model(tmp_path):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    save_with_external_data(product_model(), tmp_path / "blobs" / "m.onnx")
    for name, blob in (("m.onnx", "1f3a"), ("weights.bin", "9c07")):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{blob}")
    assert report("show", "snapshot/m.onnx", "w")["stats"]["max"] == WEIGHT.max()
    inline = saved(product_model(), tmp_path / "inline.onnx")
    assert report("diff", "snapshot/m.onnx", inline)["outputs"][0]["abs"] == 0


def test_external_data_reaches_a_run_of_a_changed_model(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    path = save_with_external_data(product_model(), tmp_path / "elsewhere" / "m.onnx")
    model = inspector.load(path)
    model.graph.tensor("y").name = "renamed"
    x = np.eye(2, 32, dtype=np.float32)
    assert np.array_equal(inspector.run(model, {"x": x})["renamed"], WEIGHT[:2])


def test_over_two_gigabytes_of_weights_get_shapes(save, tmp_path):
    side = 24_000
    weight = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[side, side])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="weights.bin")
    with (tmp_path / "weights.bin").open("wb") as holes:
        holes.truncate(side * side * 4)
    nodes = [make_node("MatMul", ["x", "w"], ["y"])]
    path = save(make_model(nodes, {"x": [1, side]}, {"y": None}, [weight]))
    assert report("summary", path)["weight_bytes"] == side * side * 4 > 2**31
    assert report("show", path, "y")["shape"] == [1, side]
    assert report("cost", path)["macs"] == side * side


def test_a_git_lfs_pointer_and_a_cut_off_download_are_told_apart(tmp_path):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 90387606\n"
    (tmp_path / "pointer.onnx").write_text(pointer)
    (tmp_path / "half.onnx").write_bytes(SAMPLE_MODEL.read_bytes()[:30_000])
    assert "Git LFS pointer" in run_cli("summary", "pointer.onnx").refusal()
    assert "truncated" in run_cli("summary", "half.onnx").refusal()


def test_a_file_that_parses_but_is_not_whole_is_refused(tmp_path):
    (tmp_path / "nothing.onnx").touch()
    assert "empty" in run_cli("summary", "nothing.onnx").refusal()
    # The opsets come after the graph in a file, so these are what a cut between fields leaves.
    model = product_model()
    for lost in ("opset_import", "graph"):
        model.ClearField(lost)
        path = saved(model, tmp_path / "cut.onnx")
        assert lost.removesuffix("_import") in run_cli("summary", path).refusal()


# Running and comparing


def test_generated_inputs_expose_a_wrong_softmax_axis(save):
    text = "g (float[n,m] x) => (float[n,m] y) {{ [soft] y = Softmax<axis = {}>(x) }}"
    right, wrong = save(text.format(1)), save(text.format(0), "wrong.onnx")
    result = report("diff", right, wrong, code=1)
    assert result["culprits"][0]["candidate_nodes"] == ["soft"]
    assert "axis" in result["culprits"][0]["cause"]
    assert report("diff", right, wrong, code=1) == result


def test_generated_indices_stay_inside_their_table(save):
    nodes = [make_node("Gather", ["table", "ids"], ["y"])]
    table = {"table": np.float32([10, 20, 30])}
    path = save(make_model(nodes, {"ids": (np.int64, [200])}, {"y": [200]}, table))
    stats = report("run", path)["outputs"][0]["stats"]
    assert (stats["min"], stats["max"]) == (10, 30)


@pytest.mark.parametrize(
    ("op", "body"),
    [
        ("RandomNormalLike", "y = RandomNormalLike(x)"),
        ("Bernoulli", "p = Sigmoid(x)  y = Bernoulli(p)"),
        ("Multinomial", "i = Multinomial<sample_size = 8>(x)  y = Cast<to = 1>(i)"),
        ("Dropout", "y = Dropout(x, ratio, training)"),
    ],
)
def test_random_operators_are_named_and_not_blamed(save, op, body):
    constants = "<float ratio = {0.5}, bool training = {1}>"
    path = save(f"g (float[8,8] x) => (float[8,8] y) {constants} {{ {body} }}")
    session, feeds = onnxruntime.InferenceSession(path), {"x": np.ones((8, 8), np.float32)}
    assert not np.array_equal(session.run(None, feeds), session.run(None, feeds))
    result = report("diff", path, path)
    assert op in " ".join(result["warnings"])
    assert result["culprits"] == []


@pytest.mark.parametrize("floor", [-np.inf, np.finfo(np.float32).min])
def test_a_mask_is_no_fault_and_hides_none(save, floor):
    def attention(scale):
        nodes = [
            make_node("Mul", ["x", "scale"], ["scores"], "scaling"),
            make_node("Add", ["scores", "mask"], ["masked"]),
        ]
        weights = {"scale": np.float32(scale), "mask": np.float32([0, 0, 0, floor])}
        return make_model(nodes, {"x": [3, 4]}, {"masked": [3, 4]}, weights)

    path, faulty = save(attention(1)), save(attention(1.5), "faulty.onnx")
    report("check", path, code=0)
    assert report("diff", path, path)["culprits"] == []
    result = report("diff", path, faulty, code=1)
    assert result["outputs"][0]["error"] == pytest.approx(0.5, rel=1e-3)
    assert [culprit["candidate_nodes"] for culprit in result["culprits"]] == [["scaling"]]


def test_nan_and_infinity_must_be_in_the_same_places(save):
    text = "g (float[3] x) => (float[3] y) {{ a = {}(x)  y = Log(a) }}"
    path, other = save(text.format("Identity")), save(text.format("Abs"), "other.onnx")
    inputs = arrays(x=np.float32([-1, 0, 2]))
    assert report("diff", path, path, *inputs)["match"] is True
    assert report("diff", path, other, *inputs, code=1)["outputs"][0]["dnan"] == 1
    assert report("diff", other, path, *inputs, "--max-error", 10, code=1)["match"] is False


def test_unsigned_outputs_do_not_wrap_around(save):
    text = "g (uint8[1] x) => (uint8[1] y) <uint8[1] w = {{{}}}> {{ y = Add(x, w) }}"
    two, one = save(text.format(2)), save(text.format(1), "one.onnx")
    for pair in ((two, one), (one, two)):
        result = report("diff", *pair, *arrays(x=np.uint8([0])), code=1)
        assert result["outputs"][0]["abs"] == 1


# The square is beyond float16, but onnxruntime keeps it in float32 unless it is an output.
SQUARE_AND_BACK = (
    "g ({0}[2] x) => ({0}[2] y) {{ [squaring] square = Mul(x, x)  y = Div(square, x) }}"
)


def test_the_verdict_comes_from_the_unmodified_models(save):
    full, half = (
        save(SQUARE_AND_BACK.format("float")),
        save(SQUARE_AND_BACK.format("float16"), "h.onnx"),
    )
    x = np.float16([300, 400])
    assert onnxruntime.InferenceSession(half).run(None, {"x": x})[0].tolist() == [300, 400]
    hidden = report("diff", full, half, *arrays(x=x.astype(np.float32)), code=1)
    assert hidden["outputs"][0]["abs"] == 0 and hidden["outputs"][0]["match"]
    assert "float16 in float32" in hidden["reasons"][0]["message"]
    # No level of optimisation cures an overflow.
    report("diff", full, half, *arrays(x=x.astype(np.float32)), "--optimize", "all", code=1)


def test_overflow_that_the_cpu_provider_hides_is_flagged(save):
    full, half = (
        save(SQUARE_AND_BACK.format("float")),
        save(SQUARE_AND_BACK.format("float16"), "h.onnx"),
    )
    outcome = run_cli("diff", full, half, *arrays(x=np.float32([300, 400])))
    printed = " ".join(outcome.out.split())
    assert re.search("'square' reaches .* 65504", printed)
    assert "float16 in float32" in printed


@pytest.mark.parametrize(
    ("code", "name"),
    [
        (TensorProto.BFLOAT16, "bfloat16"),
        (TensorProto.FLOAT8E4M3FN, "float8_e4m3fn"),
        (TensorProto.INT4, "int4"),
    ],
)
def test_narrow_outputs_come_back_as_their_values(save, code, name):
    nodes = [make_node("Cast", ["x"], ["y"], to=code)]
    path = save(make_model(nodes, {"x": [3]}, {"y": (code, [3])}))
    inputs = arrays(x=np.float32([-4, 0, 7]))
    (output,) = report("run", path, *inputs)["outputs"]
    assert (output["dtype"], output["stats"]["min"], output["stats"]["max"]) == (name, -4, 7)
    assert report("diff", path, path, *inputs)["match"] is True


@pytest.mark.parametrize(
    ("versions", "word"),
    [((3, 1), "opset"), ((10, 99), "opset"), ((99, 21), "IR")],
    ids=["old opset", "new opset", "new IR"],
)
def test_a_model_that_onnxruntime_refuses_is_inspected_and_compared(save, versions, word):
    header = '<ir_version: {}, opset_import: ["": {}]>'.format(*versions)
    path, other = (
        save(
            parse_model(f"{header} g (float[2] x) => (float[2] y) {{ y = {op}(x, x) }}"),
            f"{op}.onnx",
        )
        for op in ("Add", "Mul")
    )
    assert_every_view_works(path, "y")
    assert word in run_cli("run", path).refusal()
    outcome = run_cli("diff", path, other, "--json")
    assert (outcome.code, outcome.json()["match"]) == (2, None)
    assert word in outcome.out + outcome.err
    assert "Mul" in outcome.json()["changes"][0]["detail"]
