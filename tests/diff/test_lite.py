"""`diff` against a `.tflite` or `.circle` file: whose fault it is, and how it is told."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

import inspector
from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_MODEL
from inspector.runtime.foreign.child import ForeignChild
from inspector.runtime.lite import rules
from tests.support.building import parse_model, saved
from tests.support.circle import CIRCLE_DRIVER, sample_weights, write_sample_as_circle
from tests.support.cli import run_cli
from tests.support.lite import RELU, VALID, LiteBuilder, table

RANDOM = np.random.default_rng(0)
FIRST, LAST = RANDOM.normal(0, 0.3, (2, 4, 4, 3, 3)).astype(np.float32)
BIAS = RANDOM.normal(0, 0.1, 4).astype(np.float32)
IMAGE = RANDOM.normal(size=(1, 4, 9, 9)).astype(np.float32)


def reference(middle, opset=18, side=9, **constants):
    """`middle` makes r of c, between two convolutions. Each node is named for its output."""
    model = parse_model(
        f"""g (float[1,4,{side},{side}] x) => (float[1,4,?,?] y) {{
            c = Conv<pads=[1,1,1,1]>(x, first, bias) {middle} y = Conv<pads=[1,1,1,1]>(r, last)
        }}""",
        opset,
    )
    constants = {"first": FIRST, "last": LAST, "bias": BIAS, **constants}
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    return model


def converted(path, middle, side=9):
    """`middle(builder, c, shape)` adds the operators between the convolutions."""
    builder, shape = LiteBuilder(), [1, side, side, 4]
    r = middle(builder, builder.conv(builder.input(shape), FIRST, BIAS, shape), shape)
    y = builder.tensor(builder.graph.tensors[r].shape, name="y")
    builder.conv(r, LAST, np.zeros(4, np.float32), (y,))
    return builder.save(path)


def single(op, *constants, kind="", **options):
    return lambda builder, c, shape: builder.operator(op, [c, *constants], shape, kind, **options)


def faults(result):
    return [c for c in result.culprits if c.kind in ("fault", "unexplained")]


def softplus(builder, c, shape):
    raised = builder.operator("EXP", [c], shape)
    plus_one = builder.operator("ADD", [raised, np.ones(1, np.float32)], shape)
    return builder.operator("LOG", [plus_one], shape)


def halved(builder, c, shape):
    options = {"kind": "ResizeBilinear", "halfPixelCenters": True}
    return builder.operator("RESIZE_BILINEAR", [c, [4, 4]], [1, 4, 4, 4], **options)


def strided(pads):
    def middle(builder, c, shape):
        padded = builder.operator("PAD", [c, [[0, 0], pads, pads, [0, 0]]], [1, 11, 11, 4])
        return builder.conv(padded, LAST, BIAS, [1, 5, 5, 4], strideH=2, strideW=2, padding=VALID)

    return middle


SOFTMAX = single("SOFTMAX", kind="Softmax", beta=1.0)
STRIDED = "r = Conv<pads=[1,1,1,1], strides=[2,2]>(c, last, bias)"
RESIZE = 'r = Resize<mode="linear", antialias=1>(c, "", "", sizes)'


@pytest.mark.parametrize(
    "model, middle, gain, operator, cause",
    [
        (reference("r = Elu<alpha=0.5>(c)"), single("ELU"), 1, "ELU_1", "alpha is 1 instead of"),
        (reference("r = Softplus(c)"), softplus, 100, "EXP_1", "Exp"),
        (reference("r = Softmax<axis=1>(c)", opset=11), SOFTMAX, 1, "SOFTMAX_1", "axes"),
        (reference(RESIZE, sizes=np.array([1, 4, 4, 4])), halved, 1, "RESIZE_BILINEAR_1", "antial"),
        (reference(STRIDED), strided([0, 2]), 1, "PAD_1", "pads is [0, 0, 2, 2] instead of"),
    ],
    ids=["attribute", "overflow", "opset", "antialias", "padding"],
)
def test_a_fault_of_the_converter_is_proved(tmp_path, model, middle, gain, operator, cause):
    result = inspector.compare(model, converted(tmp_path / "m.tflite", middle), {"x": IMAGE * gain})
    [fault] = faults(result)
    assert (result.match, fault.kind, fault.reference_nodes) == (False, "fault", ("make_r",))
    assert operator in fault.candidate_nodes and cause in fault.cause
    assert "kernel" not in fault.proof.kinds


def test_a_sound_conversion_matches(tmp_path):
    file = converted(tmp_path / "m.tflite", strided([1, 1]))
    result = inspector.compare(reference(STRIDED), file, {"x": IMAGE})
    assert (result.match, result.culprits, result.coverage.reference) == (True, (), 1)
    assert not result.warnings


@pytest.mark.parametrize("is_moved", [True, False])
def test_a_layout_that_shapes_do_not_tell_is_tried(tmp_path, is_moved):
    """No convolution hints at it."""
    builder, gains = LiteBuilder(), np.arange(4, dtype=np.float32).reshape(4, 1, 1)
    x = builder.input([1, 4, 4, 4])
    builder.operator("MUL", [x, gains.ravel() if is_moved else gains], [1, 4, 4, 4])
    model = parse_model("g (float[1,4,4,4] x) => (float[1,4,4,4] y) { y = Mul(x, gains) }")
    model.graph.initializer.append(numpy_helper.from_array(gains, "gains"))
    result = inspector.compare(model, builder.save(tmp_path / "m.tflite"))
    assert result.match and not result.warnings
    assert result.outputs[0].axes == ((0, 3, 1, 2) if is_moved else None)


def test_a_fault_is_found_though_shapes_do_not_tell_the_layout(tmp_path):
    file = converted(tmp_path / "m.tflite", single("ELU"), side=4)
    [fault] = faults(inspector.compare(reference("r = Elu<alpha=0.5>(c)", side=4), file))
    assert "alpha" in fault.cause


@pytest.mark.parametrize("size, is_sound", [(1, True), (2, False)])
def test_an_operator_with_no_translation_runs_and_can_be_a_culprit(tmp_path, size, is_sound):
    options = {"radius": size, "bias": 1.0, "alpha": 0.5, "beta": 0.75}
    middle = single("LOCAL_RESPONSE_NORMALIZATION", kind="LocalResponseNormalization", **options)
    file = converted(tmp_path / "m.tflite", middle)
    result = inspector.compare(reference("r = LRN<size=3, alpha=1.5>(c)"), file, {"x": IMAGE})
    assert (result.match, result.coverage.reference) == (is_sound, 1)
    assert any("LOCAL_RESPONSE_NORMALIZATION" in note for note in result.notes)
    found = [(c.kind, c.candidate_nodes) for c in result.culprits]
    assert found == ([] if is_sound else [("unexplained", ("LOCAL_RESPONSE_NORMALIZATION_1",))])


def test_a_mistake_in_the_translation_is_blamed_on_no_one(tmp_path, monkeypatch):
    monkeypatch.setitem(rules.RULES, "TANH", rules.RULES["SIN"])
    file = converted(tmp_path / "m.tflite", single("TANH"))
    result = inspector.compare(reference("r = Tanh(c)"), file, {"x": IMAGE})
    assert (result.match, result.culprits) == (True, ())
    # Nor does it hide a fault, or turn it into the kernel's.
    [fault] = faults(inspector.compare(reference("r = Sin(c)"), file, {"x": IMAGE}))
    assert (fault.kind, fault.candidate_nodes) == ("unexplained", ("TANH_1",))


def diff_on_onert(*words):
    """onert may be in another environment."""
    program = Path(shutil.which(CIRCLE_DRIVER)).with_name("onnx-inspector")
    done = subprocess.run([program, "diff", *words, "--json"], capture_output=True, check=False)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_a_fault_in_a_circle_file(tmp_path):
    weights = sample_weights()
    weights["blocks.1.conv1.weight"] *= 2
    file = write_sample_as_circle(tmp_path / "m.circle", weights, 10)
    [culprit] = diff_on_onert(SAMPLE_MODEL, file, "--inputs", SAMPLE_INPUTS)["culprits"]
    assert culprit["candidate_nodes"] == ["CONV_2D_4"]
    assert culprit["cause"] == "The weight 'blocks.1.conv1.weight' is scaled by 2."


def test_a_fault_of_the_kernel_is_told_from_the_converters(tmp_path):
    """onert 0.1 takes no notice of a convolution's groups. The file is right, as LiteRT shows."""
    grouped = LAST[:, :2].copy()
    model = reference("r = Conv<pads=[1,1,1,1], group=2>(c, grouped, bias)", grouped=grouped)
    source = saved(model, tmp_path / "m.onnx")

    def middle(builder, c, shape):
        return builder.conv(c, grouped, BIAS, shape)

    assert inspector.compare(source, converted(tmp_path / "m.tflite", middle)).match
    [culprit] = diff_on_onert(source, converted(tmp_path / "m.circle", middle))["culprits"]
    assert (culprit["candidate_nodes"], culprit["proof"]["kinds"]) == (["CONV_2D_1"], ["kernel"])


def quantised(path, weight_gain=1, output_scale=0.06):
    """The first convolution in int8, with a scale for each channel, and then a TRANSPOSE."""
    builder, shape = LiteBuilder(), [1, 9, 9, 4]
    scales = np.abs(FIRST).max((1, 2, 3)) / 127
    numbers = np.rint(FIRST.transpose(0, 2, 3, 1) / scales[:, None, None, None]).astype(np.int8)
    x = builder.input(shape, grid=(0.03, 0))
    weight = builder.constant(numbers, grid=(scales * weight_gain, 0))
    steps = scales * weight_gain * 0.03
    bias = builder.constant(np.rint(BIAS / steps).astype(np.int32), grid=(steps, 0))
    c = builder.conv(x, weight, bias, (builder.tensor(shape, grid=(0.06, 0)),))
    y = builder.tensor([1, 4, 9, 9], name="y", grid=(output_scale, 0))
    builder.operator("TRANSPOSE", [c, [0, 3, 1, 2]], (y,))
    return builder.save(path)


def one_convolution(signature, before="", after="y = Identity(c)"):
    model = parse_model(f"g {signature} {{ {before} c = Conv<pads=[1,1,1,1]>(v, w, b) {after} }}")
    constants = {"w": FIRST, "b": BIAS, "s": np.float32(0.03), "t": np.float32(0.06)}
    constants["zero"] = np.int8(0)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    return model


FLOAT = one_convolution("(float[1,4,9,9] v) => (float[1,4,9,9] y)")


def test_quantised_ends_take_and_give_real_numbers(tmp_path):
    result = inspector.compare(
        FLOAT, quantised(tmp_path / "m.tflite"), {"v": IMAGE}, max_error=0.03
    )
    assert result.match and {culprit.kind for culprit in result.culprits} == {"rounding"}


def test_quantised_ends_stay_integers_where_the_reference_has_integers(tmp_path):
    model = one_convolution(
        "(int8[1,4,9,9] x) => (int8[1,4,9,9] y)",
        "v = DequantizeLinear(x, s, zero)",
        "y = QuantizeLinear(c, t, zero)",
    )
    feeds = {"x": np.rint(IMAGE * 30).astype(np.int8)}
    result = inspector.compare(model, quantised(tmp_path / "m.tflite"), feeds, max_error=0.03)
    assert result.match and not faults(result)


@pytest.mark.parametrize(
    "fault, cause", [({"weight_gain": 0.5}, "scaled by 0.5"), ({"output_scale": 0.1}, "scale 0.1")]
)
def test_a_fault_in_int8_is_told_from_rounding(tmp_path, fault, cause):
    file = quantised(tmp_path / "m.tflite", **fault)
    result = inspector.compare(FLOAT, file, {"v": IMAGE}, candidate_provider="builtin")
    assert [cause in culprit.cause for culprit in faults(result)] == [True]


def halves(builder):
    packed = FIRST.transpose(0, 2, 3, 1).astype(np.float16)
    return builder.operator("DEQUANTIZE", [packed], list(packed.shape))


def integers(builder):
    scale = np.abs(FIRST).max() / 127
    numbers = np.rint(FIRST.transpose(0, 2, 3, 1) / scale).astype(np.int8)
    return builder.constant(numbers, grid=(scale, 0))


@pytest.mark.parametrize("weight", [halves, integers])
def test_narrow_weights_of_a_float_model_are_rounding(tmp_path, weight):
    builder = LiteBuilder()
    builder.conv(builder.input([1, 9, 9, 4]), weight(builder), BIAS, [1, 9, 9, 4])
    file = builder.save(tmp_path / "m.tflite")
    result = inspector.compare(FLOAT, file, {"v": IMAGE}, max_error=0.03)
    assert result.match and result.outputs[0].error > 1e-4 and not faults(result)
    assert not any("translation" in note for note in result.notes)


def test_an_operator_with_bodies_runs_alone(tmp_path):
    builder = LiteBuilder()
    main = builder.graph
    for op in ("NEG", "ABS"):
        builder.graph = table("SubGraph", tensors=[], operators=[], inputs=[])
        builder.graph.outputs = [builder.operator(op, [builder.input([20])], [20])]
        builder.model.subgraphs.append(builder.graph)
    builder.graph = main
    reads = [np.array([True]), builder.operator("TANH", [builder.input([20])], [20])]
    builder.operator("IF", reads, [20], "If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    model = parse_model("g (float[20] x) => (float[20] y) { t = Tanh(x) y = Abs(t) }")
    [fault] = faults(inspector.compare(model, builder.save(tmp_path / "m.tflite")))
    assert fault.candidate_nodes == ("IF_1",)


def test_the_verdict_takes_every_sample_and_a_goal(tmp_path):
    file = write_sample_as_circle(tmp_path / "m.tflite", sample_weights(), -1)
    images = np.load(SAMPLE_INPUTS)["image"]
    samples = [{"image": images[:3]}, {"image": images[3:]}]
    result = inspector.compare(SAMPLE_MODEL, file, samples, min_top1=1)
    assert (result.match, result.samples, result.outputs[0].measures["top1"]) == (True, 2, 1)


def test_a_batch_runs_row_by_row_where_the_file_takes_one(tmp_path):
    file = write_sample_as_circle(tmp_path / "m.tflite", sample_weights(), 1)
    result = inspector.compare(SAMPLE_MODEL, file, SAMPLE_INPUTS)
    assert (result.match, result.samples) == (True, 10)


def test_a_crash_names_its_operator(tmp_path, monkeypatch):
    call = ForeignChild.call

    def crashing(child, method, *arguments):
        if method == "run" or (method == "run_alone" and arguments[2] == [1]):
            child._started()._child.kill()
        return call(child, method, *arguments)

    monkeypatch.setattr(ForeignChild, "call", crashing)
    file = converted(tmp_path / "m.tflite", single("TANH"))
    result = inspector.compare(reference("r = Tanh(c)"), file, {"x": IMAGE})
    assert result.match is None and "at TANH_1, LiteRT was killed" in result.failure


def test_an_operator_that_the_runtime_lacks_is_named(tmp_path):
    source = saved(reference("r = Tanh(c)"), tmp_path / "m.onnx")
    answer = run_cli("diff", source, converted(tmp_path / "m.tflite", single("MyTanh")))
    assert answer.code == 2 and "MyTanh" in answer.out + answer.err


def test_a_missing_runtime_gets_the_command_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "inspector.runtime.process.find_spec", lambda name: name != "ai_edge_litert" or None
    )
    file = converted(tmp_path / "m.tflite", single("TANH"))
    assert "pip install ai-edge-litert" in run_cli("diff", SAMPLE_MODEL, file).refusal()


def test_it_can_only_be_the_candidate(tmp_path):
    file = converted(tmp_path / "m.tflite", single("TANH"))
    assert "can only be the candidate" in run_cli("diff", file, SAMPLE_MODEL).refusal()


def test_side_by_side_has_the_files_own_operators(tmp_path):
    source = saved(reference("r = Elu<alpha=0.5>(c)"), tmp_path / "m.onnx")
    file = converted(tmp_path / "m.tflite", single("ELU"))
    run_cli("draw", source, "--against", file, "--side-by-side", "-o", tmp_path / "both.dot")
    drawn = (tmp_path / "both.dot").read_text()
    assert all(op in drawn for op in ("Elu", "ELU", "CONV_2D")) and "Transpose" not in drawn


def test_an_edit_is_refused_since_the_runtime_would_not_see_it(tmp_path):
    edited = inspector.load(converted(tmp_path / "m.tflite", SOFTMAX))
    edited.node("SOFTMAX_1").attrs["beta"] = 2.0
    with pytest.raises(inspector.InspectorError, match="was edited"):
        inspector.compare(reference("r = Softmax<axis=1>(c)"), edited)


def test_the_notebook_view_opens_on_the_culprit(tmp_path):
    file = converted(tmp_path / "m.tflite", single("ELU"))
    view = inspector.view(reference("r = Elu<alpha=0.5>(c)"), file, {"x": IMAGE})
    try:
        view.wait()
        assert "ELU_1" in str(view.get_state("_panel"))
    finally:
        view.close()


@pytest.mark.parametrize(
    "op, activation, cause", [("ADD", RELU, "adds Relu"), ("SUB", 0, "Sub instead of Add")]
)
def test_a_fault_just_before_a_norm_that_is_spelt_out(tmp_path, op, activation, cause):
    """onnx2tf makes ten operators of a LayerNormalization, none of whose results has a partner."""
    builder, rows, column = LiteBuilder(), [1, 5, 16], [1, 5, 1]
    w, (gain, shift) = FIRST.ravel()[:16], LAST.ravel()[:32].reshape(2, 16)
    x = builder.input(rows)
    branch = builder.operator("MUL", [builder.operator("TANH", [x], rows), w], rows)
    s = builder.operator(op, [x, branch], rows, op.title(), fusedActivationFunction=activation)
    mean = builder.operator("MEAN", [s, [2]], column, "Reducer", keepDims=True)
    centred = builder.operator("SUB", [s, mean], rows)
    squares = builder.operator("MUL", [centred, centred], rows)
    spread = builder.operator("MEAN", [squares, [2]], column, "Reducer", keepDims=True)
    spread = builder.operator("ADD", [spread, np.float32([1e-5])], column)
    spread = builder.operator("SQRT", [spread], column)
    y = builder.operator("DIV", [np.float32([1]), spread], column)
    for last, operand in (("MUL", centred), ("MUL", gain), ("ADD", shift)):
        y = builder.operator(last, [y, operand], rows)
    builder.operator("ADD", [builder.operator("SIN", [y], rows), s], rows)
    model = parse_model(
        """g (float[1,5,16] x) => (float[1,5,16] y) {
            t = Tanh(x) b = Mul(t, w) s = Add(x, b) n = LayerNormalization(s, gain, shift)
            v = Sin(n) y = Add(v, s)
        }"""
    )
    constants = {"w": w, "gain": gain, "shift": shift}
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    [fault] = faults(inspector.compare(model, builder.save(tmp_path / "m.tflite")))
    assert fault.candidate_nodes == (f"{op}_2",) and cause in fault.cause
