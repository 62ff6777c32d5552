from dataclasses import dataclass, field, replace

import ml_dtypes
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper
from onnx.reference import ReferenceEvaluator

import inspector
from inspector.edit import extract, unroll
from inspector.graph import Model
from tests.support import models
from tests.support.building import make_model, saved, value

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
WITH_BETA = ["Affine", "ScaledTanh", "HardSigmoid"]
WITH_ALPHA = [*WITH_BETA, "LeakyRelu", "ThresholdedRelu", "Elu"]
ACTIVATIONS = [*WITH_ALPHA, "Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"]
WIDTH, HIDDEN = 2, 3


@dataclass(frozen=True)
class Case:
    op: str
    opset: int = 17
    steps: int = 4
    batch: int = 2
    symbolic_batch: bool = False
    optional: frozenset = frozenset()
    outputs: tuple = ("Y", "Y_h")
    attributes: dict = field(default_factory=dict)
    lengths: tuple = (4, 1, 0)
    layout: int = 0
    dtype: type = np.float32

    def arrays(self):
        """The same numbers in every layout and type: eighths, which all types hold exactly."""
        random = np.random.default_rng(0)
        directions = 2 if self.attributes.get("direction") == "bidirectional" else 1
        rows = GATES[self.op] * HIDDEN
        shapes = {
            "X": (self.steps, self.batch, WIDTH),
            "W": (directions, rows, WIDTH),
            "R": (directions, rows, HIDDEN),
            "B": (directions, 2 * rows),
            "h": (directions, self.batch, HIDDEN),
            "c": (directions, self.batch, HIDDEN),
            "P": (directions, 3 * HIDDEN),
        }
        arrays = {n: (random.integers(-5, 6, s) / 8).astype(self.dtype) for n, s in shapes.items()}
        if self.layout:
            arrays |= {name: arrays[name].swapaxes(0, 1).copy() for name in "Xhc"}
        arrays["lengths"] = np.minimum(self.lengths[: self.batch], self.steps).astype(np.int32)
        return {n: a for n, a in arrays.items() if n in {"X", "W", "R", *self.optional}}

    def model(self):
        arrays = self.arrays()
        slots = ["X", "W", "R", "B", "lengths", "h", "c", "P"][: 8 if self.op == "LSTM" else 6]
        node = helper.make_node(
            self.op,
            [name if name in arrays else "" for name in slots],
            self.outputs,
            name="/rnn",
            hidden_size=HIDDEN,
            **self.attributes,
            **({"layout": 1} if self.layout else {}),
        )
        weights = {name: arrays.pop(name) for name in "WRBP" if name in arrays}
        inputs = [value(name, self._shape(name, a), a.dtype) for name, a in arrays.items()]
        ranks = {name: 4 if name == "Y" else 3 for name in self.outputs if name}
        outputs = [value(name, [None] * rank, self.dtype) for name, rank in ranks.items()]
        return make_model([node], inputs, outputs, weights, self.opset)

    def _shape(self, name, array):
        shape = list(array.shape)
        if self.symbolic_batch:
            shape[0 if self.layout or name == "lengths" else 1] = "batch"
        return shape


@st.composite
def cases(draw, opsets):
    op = draw(st.sampled_from(list(GATES)))
    direction = draw(st.sampled_from(["forward", "reverse", "bidirectional"]))
    attributes = {"direction": direction}
    if draw(st.booleans()):
        attributes["clip"] = draw(st.sampled_from([0.3, 0.9]))
    if op != "RNN" and draw(st.booleans()):
        attributes["input_forget" if op == "LSTM" else "linear_before_reset"] = 1
    if draw(st.booleans()):
        attributes |= draw(activations(op, 2 if direction == "bidirectional" else 1))
    names = ["Y", "Y_h", "Y_c"][: 3 if op == "LSTM" else 2]
    kept = draw(st.sets(st.sampled_from(names), min_size=1))
    optional = ["B", "lengths", "h"] + ["c", "P"] * (op == "LSTM")
    return Case(
        op,
        opset=draw(st.sampled_from(opsets)),
        steps=draw(st.sampled_from([3, 4, 1])),
        batch=draw(st.sampled_from([2, 3, 1])),
        symbolic_batch=draw(st.booleans()),
        optional=frozenset(name for name in optional if draw(st.booleans())),
        outputs=tuple(name if name in kept else "" for name in names),
        attributes=attributes,
        lengths=tuple(draw(st.permutations([4, 2, 1, 0]))),
    )


@st.composite
def activations(draw, op, directions):
    count = FUNCTIONS[op] * directions
    names = draw(st.lists(st.sampled_from(ACTIVATIONS), min_size=count, max_size=count))
    alphas = [0.21 + 0.1 * i for i, name in enumerate(names) if name in WITH_ALPHA]
    betas = [0.63 - 0.1 * i for i, name in enumerate(names) if name in WITH_BETA]
    if op == "RNN":
        # onnxruntime's RNN reads these by direction, not in turn. Equal values suit both.
        alphas, betas = [0.21] * count, [0.63] * count
    lists = {"activations": names, "activation_alpha": alphas, "activation_beta": betas}
    return {key: values for key, values in lists.items() if values}


def unrolled_and_checked(case):
    original = case.model()
    result = unroll(original)
    assert original == case.model()
    onnx.checker.check_model(result, full_check=True)
    assert not GATES.keys() & {node.op_type for node in result.graph.node}
    assert result.opset_import == original.opset_import
    assert (result.graph.input, result.graph.output) == (
        original.graph.input,
        original.graph.output,
    )
    return result


def assert_same(got, expected, layout=0, tolerance=1e-4):
    assert list(got) == list(expected)
    for name, array in expected.items():
        if layout:
            array = array.transpose((2, 0, 1, 3) if name == "Y" else (1, 0, 2))
        assert got[name].shape == array.shape
        np.testing.assert_allclose(got[name].astype(float), array, rtol=tolerance, atol=tolerance)


@settings(max_examples=400)
@given(case=cases(range(11, 23)))
def test_unrolled_models_equal_the_originals(case, run):
    assert_same(run(unrolled_and_checked(case), case.arrays()), run(case.model(), case.arrays()))


@settings(max_examples=80)
@given(case=cases(range(7, 11)))
def test_old_opsets(case, run):
    assert_same(run(unrolled_and_checked(case), case.arrays()), run(case.model(), case.arrays()))


@settings(max_examples=80)
@given(twin=cases(range(14, 23)))
def test_batch_first_equals_its_transposed_twin(twin, run):
    case = replace(twin, layout=1)
    got = run(unrolled_and_checked(case), case.arrays())
    assert_same(got, run(twin.model(), twin.arrays()), layout=1)


@settings(max_examples=60)
@given(twin=cases(range(11, 23)))
def test_doubles_equal_their_float32_twin(twin, run):
    case = replace(twin, dtype=np.float64)
    model = unrolled_and_checked(case)
    # onnxruntime lacks several activations in double, and the plain operators need no more.
    evaluator = ReferenceEvaluator(model)
    feeds = {name: case.arrays()[name] for name in evaluator.input_names}
    got = dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True))
    assert_same(got, run(twin.model(), twin.arrays()))


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats(op, dtype, run):
    twin = Case(op, 22, optional=frozenset({"B", "lengths"}), attributes={"clip": 0.5})
    case = replace(twin, dtype=dtype)
    got = ReferenceEvaluator(unrolled_and_checked(case)).run(None, case.arrays())
    assert {array.dtype for array in got} == {np.dtype(dtype)}
    expected = run(twin.model(), twin.arrays())
    assert_same(dict(zip(case.outputs, got, strict=True)), expected, tolerance=0.02)


@pytest.mark.parametrize("name", ["LeakyRelu", "hardsigmoid", "Elu", "ThresholdedRelu"])
def test_activations_without_parameters_take_their_operators_defaults(name, run):
    case = Case("RNN", steps=1, attributes={"activations": [name]})
    arrays = case.arrays() | {"X": case.arrays()["X"] * 8}
    op = "HardSigmoid" if name == "hardsigmoid" else name
    alone = make_model([helper.make_node(op, ["x"], ["y"])], {"x": None}, {"y": None})
    expected = run(alone, {"x": arrays["X"] @ arrays["W"][0].T})["y"]
    np.testing.assert_allclose(run(unroll(case.model()), arrays)["Y_h"], expected, rtol=1e-5)


def test_a_symbolic_length_is_refused_until_it_is_fixed(run):
    case = Case("GRU")
    model = case.model()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "frames"
    with pytest.raises(NotImplementedError, match=r"'/rnn'.*dims=\{'frames': "):
        unroll(model)
    assert_same(run(unroll(model, dims={"frames": 4}), case.arrays()), run(model, case.arrays()))


def test_only_the_chosen_operators_are_unrolled():
    model = Case("GRU").model()
    assert unroll(model, ops=["LSTM"]) == model
    with pytest.raises(ValueError, match="Conv"):
        unroll(model, ops=["Conv"])


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"direction": "sideways"}, "sideways"),
        ({"activations": ["Tanh", "Swish"]}, "Swish"),
        ({"activations": ["Tanh"]}, "needs 2 activations"),
    ],
)
def test_a_malformed_node_is_named(attributes, cause):
    with pytest.raises(ValueError, match=f"'/rnn'.*{cause}"):
        unroll(Case("GRU", attributes=attributes).model())


def test_an_absurd_length_is_refused_at_once():
    model = Case("RNN").model()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 10**9
    with pytest.raises(ValueError, match="1,000,000,000 steps"):
        unroll(model)


def test_old_ir_versions_gain_no_inputs(run):
    case = Case("LSTM", opset=9, attributes={"clip": 0.5})
    model = case.model()
    model.ir_version = 3
    model.graph.input.extend(value(w.name, w.dims) for w in model.graph.initializer)
    result = unroll(model)
    onnx.checker.check_model(result, full_check=True)
    assert result.graph.input == model.graph.input
    assert_same(run(result, case.arrays()), run(model, case.arrays()))


def test_stacked_nodes_from_a_file_give_a_model(tmp_path, run):
    case = Case("LSTM", outputs=("Y", "Y_h", "Y_c"))
    model = case.model()
    square = np.full((1, HIDDEN, HIDDEN), 0.3, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(square, "S"))
    second = helper.make_node("RNN", ["Y_c", "S", "S"], ["", "last"], hidden_size=HIDDEN)
    model.graph.node.append(second)
    model.graph.output.append(value("last", [1, 2, HIDDEN]))
    result = unroll(saved(model, tmp_path / "m.onnx"))
    assert isinstance(result, Model)
    assert not GATES.keys() & {node.op for node in result.graph.nodes}
    assert_same(run(result, case.arrays()), run(model, case.arrays()))


def test_an_lstm_from_kokoro_unrolls_and_matches(run):
    kokoro = inspector.load(models.kokoro())
    lstm = next(node for node in kokoro.graph.nodes if node.op == "LSTM")
    part = extract(kokoro, sources=[lstm.inputs[0].name], targets=[lstm.outputs[0].name])
    (sequence,) = part.graph.inputs
    steps, batch, width = sequence.shape
    assert isinstance(steps, str)
    feeds = {sequence.name: np.random.default_rng(0).normal(size=(9, batch, width)).astype("f")}
    unrolled = unroll(part, dims={steps: 9})
    assert "LSTM" not in {node.op for node in unrolled.graph.nodes}
    assert_same(run(unrolled, feeds), run(part, feeds))
