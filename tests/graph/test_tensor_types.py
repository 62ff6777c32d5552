"""What a tensor says of itself is what the commands say, and is safe to print."""

import onnx
import pytest

import inspector
from inspector.base.sample import SAMPLE_INT8
from tests.support.building import parse_model, saved
from tests.support.cli import run_cli
from tests.support.sessions import BRANCHING

SYMBOLIC = """g (float[n, 4] x, float[?, 2] free) => (float[?] y) <float[7, 7] stale> {
    stale = Relu(x)
    twice = Concat<axis = 0>(stale, x)
    flat = Constant<value_ints = [-1]>()
    y = Reshape(twice, flat)
    same = Neg(free)
}"""


def test_a_shape_is_inferred_past_what_the_file_declares():
    model = inspector.load(parse_model(SYMBOLIC))
    shapes = [model.tensor(name).shape for name in ("stale", "twice", "y")]
    assert shapes == [["n", 4], ["n*2", 4], ["n*8"]]
    assert model.to_proto() == parse_model(SYMBOLIC)


@pytest.mark.parametrize("source", [SYMBOLIC, BRANCHING, SAMPLE_INT8], ids=["sizes", "if", "int8"])
def test_shapes_are_those_that_list_prints(tmp_path, source):
    path = saved(source, tmp_path / "m.onnx") if isinstance(source, str) else source
    model = inspector.load(path)
    for listed in run_cli("list", path, "--json").json()["tensors"]:
        shape = model.tensor(listed["name"]).shape
        assert (None if shape is None else list(shape)) == listed["shape"], listed["name"]


def test_no_repr_passes_an_escape_code(tmp_path):
    code = "\x1b[2J"
    proto = parse_model("g (float[n] x) => (float[n] y) <float[1] w = {1}> { y = Add(x, w) }")
    graph, [node] = proto.graph, proto.graph.node
    graph.name = node.name = node.domain = code
    node.op_type += code
    node.input[:] = graph.input[0].name, graph.initializer[0].name = f"x{code}", f"w{code}"
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = code
    onnx.save(proto, tmp_path / f"m{code}.onnx")
    model = inspector.load(tmp_path / f"m{code}.onnx")
    results = inspector.summarize(model), inspector.cost(model), inspector.check(model)
    for thing in (model, model.graph, *model.graph.nodes, *model.graph.tensors(), *results):
        assert "\x1b" not in repr(thing) + str(thing)
