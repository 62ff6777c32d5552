import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx.helper import make_node

from inspector.analysis.shapes import Shapes, infer_shapes
from inspector.base.progress import Cancelled, Progress
from inspector.graph.loader import load
from tests.support.building import make_model, parse_model, value

CUSTOM = '<ir_version: 10, opset_import: ["": 21, "my": 1]>\n'


def described(model, dims=None):
    """The type of each tensor as text, and its source."""
    model = load(parse_model(model) if isinstance(model, str) else model)
    shapes = infer_shapes(model, dims)
    tensors = [tensor for graph in model.graphs() for tensor in graph.tensors()]
    return {t.name: str(shapes.of(t)) for t in tensors}, {t.name: shapes.source(t) for t in tensors}


def test_a_shape_is_followed_through_the_nodes_that_build_it():
    text = """g (float[batch,seq,384] x) => (float[?,?,?] y)
        <int64[2] tail = {-1, 32}, int64[1] h = {12}> {
        b = Shape<end=1>(x)  heads = Mul(b, h)  target = Concat<axis=0>(heads, tail)
        r = Reshape(x, target)  y = Relu(r) }"""
    types, sources = described(text)
    assert types["y"] == "float32[batch*12,seq,32]"
    assert [sources[name] for name in ("x", "h", "r", "y")] == [
        "declared",
        "stored",
        "symbolic inference",
        "onnx inference",
    ]
    types, _ = described(text, {"batch": 2, "elsewhere": 5})
    assert (types["x"], types["y"]) == ("float32[2,seq,384]", "float32[24,seq,32]")


def test_stale_declarations_are_overruled():
    types, _ = described("""g (float[n,3] x) => (float[1,3] y) <float[1,3] a, int64[2,5] found> {
        a = Relu(x)  found = NonZero(a)  y = Neg(a) }""")
    assert (types["a"], types["y"]) == ("float32[n,3]", "float32[n,3]")
    assert types["found"] == "int64[2,nonzero_1]"


def test_failing_and_unknown_nodes_lose_only_their_own_shapes():
    types, sources = described(
        CUSTOM
        + """g (float[2,3] x, float[4,5] z) => (float[?,?] y) <float[2,7] told> {
        bad = Add(x, z)  lacking = Conv()  strange = my.Op(x)  told = my.Op(strange)
        after = Transpose(told)  y = Transpose(x) }"""
    )
    assert [types[name] for name in ("bad", "lacking", "strange")] == ["?"] * 3
    assert (types["after"], types["y"]) == ("float32[7,2]", "float32[3,2]")
    assert [sources[name] for name in ("strange", "told", "after")] == [
        "unknown",
        "declared",
        "inferred from a declaration",
    ]


def test_an_attribute_of_the_wrong_type_fails_only_its_node():
    node = make_node("Softmax", ["x"], ["a"])
    node.attribute.add(name="axis", type=onnx.AttributeProto.INTS)
    model = make_model([node, make_node("Relu", ["x"], ["y"])], {"x": [2]}, {"y": None})
    assert described(model)[0]["y"] == "float32[2]"


def test_two_symbols_are_not_taken_to_be_equal():
    types, _ = described("g (float[a] x, float[b] z) => (float[?] y) { y = Add(x, z) }")
    assert types["y"] == "float32[max(a,b)]"


def test_unsorted_nodes_negative_sizes_and_sparse_weights():
    sparse = onnx.helper.make_sparse_tensor(
        onnx.numpy_helper.from_array(np.ones(1, np.float32), "w"),
        onnx.numpy_helper.from_array(np.array([2])),
        [3, 5],
    )
    nodes = [make_node("Flatten", ["p"], ["y"], axis=2), make_node("MatMul", ["x", "w"], ["p"])]
    types, _ = described(
        make_model(nodes, {"x": [-1, -1, 3]}, {"y": None}, sparse_initializer=[sparse])
    )
    assert (types["x"], types["y"]) == ("float32[?,?,3]", "float32[x_dim0*x_dim1,5]")


def test_the_name_of_a_dimension_is_only_text(tmp_path):
    name = f"open({str(tmp_path / 'made')!r}, 'w') or 9**9**9"
    model = make_model([make_node("Concat", ["x", "x"], ["y"], axis=0)], {"x": [name]}, {"y": None})
    assert described(model)[0]["y"] == f"float32[({name})*2]"
    assert list(tmp_path.iterdir()) == []


def test_branches_keep_what_they_agree_on():
    types, _ = described("""g (float[n,3] x, bool c) => (float[?,?] y) {
        y = If(c) <then_branch = a () => (float[?,?] t) { t = Relu(x) },
                   else_branch = b () => (float[?,?] e) { e = Concat<axis=0>(x, x) }> }""")
    assert (types["e"], types["y"]) == ("float32[n*2,3]", "float32[if_0,3]")


def test_a_value_that_grows_in_a_loop_has_no_fixed_size():
    types, _ = described("""g (float[1,3] x) => (float[?,?] y, float[?,?,?] all) <int64 n = {4}> {
        y, all = Loop(n, , x) <body = b (int64 i, bool c, float[1,3] s)
            => (bool go, float[?,?] grown, float[?,?] each) {
            go = Identity(c)  grown = Concat<axis=0>(s, x)  each = Neg(x) }> }""")
    assert (types["s"], types["grown"]) == ("float32[?,3]", "float32[?,3]")
    assert (types["y"], types["all"]) == ("float32[loop_0,3]", "float32[4,1,3]")


@pytest.mark.parametrize(("scanned", "stacked"), [(1, "float32[n,3]"), (2**62, "?")])
def test_scan_stacks_a_slice_for_each_step_and_survives_an_absurd_count(scanned, stacked):
    types, _ = described(f"""g (float[3] s, float[n,3] x) => (float[3] y) {{
        y, all = Scan(s, x) <num_scan_inputs = {scanned}, body = b (float[3] a, float[3] row)
            => (float[3] sum, float[3] each) {{ sum = Add(a, row)  each = Neg(sum) }}> }}""")
    assert types["all"] == stacked


def test_each_call_of_a_function_has_its_own_shapes():
    types, _ = described(
        CUSTOM
        + """g (float[n,3] x) => (float[?,?] y) {
            a = my.Twice(x)  y = my.Twice<along=1>(x)  p = my.Find(x)  q = my.Find(x) }
        <domain: "my", opset_import: ["": 21]>
        Twice <along: int = 0> (v) => (w) { w = Concat<axis: int = @along>(v, v) }
        <domain: "my", opset_import: ["": 21]>
        Find (u) => (f) { f = NonZero(u) }"""
    )
    assert (types["a"], types["y"]) == ("float32[n*2,3]", "float32[n,6]")
    assert (types["v"], types["w"]) == ("float32[n,3]", "float32[?,?]")
    assert (types["p"], types["q"]) == ("int64[2,find_2]", "int64[2,find_3]")


def test_functions_that_multiply_or_recur_end_quickly():
    header = '<domain: "my", opset_import: ["": 21, "my": 1]>'
    doubling = [
        f"{header} F{i} (a) => (c) {{ b = my.F{i + 1}(a) c = my.F{i + 1}(b) }}" for i in range(40)
    ]
    types, _ = described(
        CUSTOM
        + "g (float[n] x) => (float[?] y) { y = my.F0(x)  never = my.Self(x) }"
        + "\n".join([*doubling, f"{header} F40 (a) => (c) {{ c = Relu(a) }}"])
        + f"{header} Self (a) => (c) {{ c = my.Self(a) }}"
    )
    assert (types["y"], types["never"]) == ("float32[n]", "?")


def test_a_run_gives_ranks_but_fixes_no_size():
    text = """g (float[n] x) => (float[?] y) <float[9] told> {
        a = my.Op(x)  told = my.Op(a)  y = Relu(x) }"""
    model = load(parse_model(CUSTOM + text))
    seen = {"a": ("int8", (4, 2)), "told": ("float32", (4,)), "y": ("float32", (4,))}
    shapes = infer_shapes(model).with_run(seen)
    a, told, y = map(model.tensor, seen)
    assert (str(shapes.of(a)), shapes.source(a), shapes.observed(a)) == ("int8[?,?]", "run", (4, 2))
    assert (shapes.of(told).shape, shapes.of(y).shape) == ((None,), ("n",))
    assert Shapes({"n": 4}).of(model.tensor("x")).shape == (4,)


def test_inference_can_be_cancelled():
    progress = Progress()
    progress.cancel()
    with pytest.raises(Cancelled):
        infer_shapes(
            load(parse_model("g (float[1] x) => (float[1] y) { y = Relu(x) }")),
            None,
            progress=progress,
        )


indices = st.integers(-9, 9) | st.sampled_from([2**63 - 1, -(2**63)])


@settings(max_examples=100, derandomize=True, deadline=None)
@given(indices, indices, st.sampled_from([1, 2, 3, -1, -2]))
def test_slices_agree_with_onnxruntime_at_every_size(start, end, step):
    cuts = {"start": [start], "end": [end], "axis": [0], "step": [step]}
    agree_with_onnxruntime(make_node("Slice", ["x", *cuts], ["y"]), ["n"], cuts, range(1, 12))


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    st.sampled_from(["Conv", "ConvTranspose", "MaxPool", "AveragePool"]),
    st.integers(1, 4),
    st.integers(1, 3),
    st.sampled_from(["SAME_UPPER", "SAME_LOWER", "VALID", 0, 1]),
    st.booleans(),
)
def test_windows_agree_with_onnxruntime_at_every_size(op, kernel, stride, padding, variant):
    attrs = {"kernel_shape": [kernel], "strides": [stride]}
    weights = {"w": np.ones((1, 1, kernel), np.float32)} if "Conv" in op else {}
    if isinstance(padding, str):
        assume(weights or kernel >= stride)  # onnxruntime refuses the rest.
        attrs["auto_pad"] = padding
    else:
        attrs["pads"] = [min(padding, kernel - 1)] * 2
        attrs |= {"dilations": [1 + variant]} if weights else {"ceil_mode": int(variant)}
    node = make_node(op, ["x", *weights], ["y"], **attrs)
    agree_with_onnxruntime(node, [1, 1, "n"], weights, range(7, 14))


@pytest.mark.parametrize("kernel", [1, 3])
@pytest.mark.parametrize("stride", [2, 3])
def test_output_padding_does_not_pass_the_size_that_same_asks_for(kernel, stride):
    attrs = {"auto_pad": "SAME_UPPER", "strides": [stride], "output_padding": [1]}
    node = make_node("ConvTranspose", ["x", "w"], ["y"], **attrs)
    weights = {"w": np.ones((1, 1, kernel), np.float32)}
    agree_with_onnxruntime(node, [1, 1, "n"], weights, range(7, 9))


@pytest.mark.parametrize("scale", [0.5, 2, 1.5, 1 / 3, 0.7, 1 / 300, 0.1])
def test_resizing_agrees_with_onnxruntime_at_every_size(scale):
    scales = {"scales": np.array([1, scale], np.float32)}
    node = make_node("Resize", ["x", "", "scales"], ["y"])
    agree_with_onnxruntime(node, [1, "n"], scales, range(300, 1000, 10))


def agree_with_onnxruntime(node, shape, weights, sizes):
    proto = make_model([node], {"x": shape}, [value("y")], weights)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    model = load(proto)
    inferred = infer_shapes(model).of(model.tensor("y")).shape
    for n in sizes:
        x = np.ones([n if dim == "n" else dim for dim in shape], np.float32)
        real = session.run(None, {"x": x})[0].shape
        unnamed = {f"{node.op_type.lower()}_0": real[-1]}
        assert tuple(eval(str(dim), {"n": n, **unnamed}) for dim in inferred) == real, inferred
