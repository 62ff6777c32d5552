import numpy as np
import pytest
from onnx.helper import make_node

from inspector import load
from inspector.analysis.query import QUERY_HELP
from inspector.analysis.search import find
from inspector.base.errors import InputError
from tests.support.building import make_model, parse_model
from tests.support.drawn import BRANCHING

ERRORS = {"m": 0.02, "input:0": 0.0, "r[0]": float("nan"), "y": 0.005}


def model():
    nodes = [
        make_node("MatMul", ["input:0", "small"], ["m"], "/a/First"),
        make_node("Relu", ["m"], ["r[0]"], "/a/my act"),
        make_node("MatMul", ["r[0]", "large"], ["n"], "/b/Second"),
        make_node("Cast", ["n"], ["y"], "/b/Cast", to=3),
    ]
    weights = {"small": np.ones((4, 8), np.float32), "large": np.ones((8, 200), np.float32)}
    return make_model(nodes, {"input:0": ["batch", 4]}, {"y": (np.int8, ["batch", 200])}, weights)


@pytest.mark.parametrize(
    ("query", "nodes", "tensors"),
    [
        ("matmul", "@0 @2", ""),
        ("FIRST", "@0", ""),
        ("/a/ matmul", "@0", ""),
        ("op:Mat", "", ""),
        ("op:mat*,Cast", "@0 @2 @3", ""),
        ("/a/ -op:Relu", "@0", ""),
        ("name:relu", "", ""),
        ("/?/S*d", "@2", ""),
        ("@3", "@3", ""),
        ('"my act"', "@1", ""),
        ("input:0", "", "input:0"),
        ("*[0]", "", "r[0]"),
        ("dtype:int8", "@3", "y"),
        ("shape:?,8", "@0 @1", "small m r[0]"),
        ("shape:[batch, 200] dtype:float", "@2", "n"),
        ("shape:8x200", "", "large"),
        ("shape:8,...", "", "large"),
        ("shape:8", "", ""),
        ("is:weight", "", "small large"),
        ("params>1k", "@2", "large"),
        ("params>=32", "@2 @0", "large small"),
        ("params<33", "@0", "small"),
        ("error>1%", "@1 @0", "r[0] m"),
    ],
)
def test_queries(query, nodes, tensors):
    matches = find(model(), query, errors=ERRORS)
    assert [node.id for node in matches.nodes] == nodes.split()
    assert [tensor.name for tensor in matches.tensors] == tensors.split()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("kind:Conv", "no field 'kind'. Use one of op:"),
        ("op:", "as in op:Conv"),
        ("op>3", "as in op:Conv"),
        ("params>many", "needs a number"),
        ("error>0.1", "needs a comparison"),
        ("is:big", "Use is:weight"),
        ("shape:...,3,...", "more than one"),
    ],
)
def test_a_bad_query_is_explained(query, message):
    with pytest.raises(InputError, match=message):
        find(model(), query)


@pytest.mark.parametrize("example", [example for example, _ in QUERY_HELP])
def test_each_keystroke_of_each_example_is_answered_or_explained(example):
    for length in range(len(example)):
        try:
            find(model(), example[:length], errors=ERRORS)
        except InputError as error:
            assert "\n" not in str(error)
    assert len(find(model(), example, errors=ERRORS).nodes) <= 4


def test_bodies_are_searched_and_sizes_can_be_given():
    assert [node.name for node in find(parse_model(BRANCHING), "op:Tanh").nodes] == ["deep"]
    assert "float32[5,4]" in str(find(model(), "shape:5,4", dims={"batch": 5}))


def test_a_word_finds_the_module_that_the_exporter_noted():
    nodes = [make_node("Relu", [f"t{at}"], [f"t{at + 1}"], f"node_relu_{at}") for at in range(3)]
    for at, node in enumerate(nodes):
        namespace = f": Net/h.{at}: Block/relu: aten.relu.default"
        node.metadata_props.add(key="namespace", value=namespace)
    found = find(load(make_model(nodes, {"t0": [1]}, {"t3": [1]})), "h.1 relu")
    assert [node.name for node in found.nodes] == ["node_relu_1"]


def test_a_modules_path_finds_its_nodes_however_it_is_written():
    nodes = [
        make_node("Relu", ["x"], ["a"], "/net/layer.1/Relu"),
        make_node("Neg", ["a"], ["b"], "/net/layer.1/Neg"),
        make_node("Abs", ["b"], ["y"], "/net/head/Abs"),
    ]
    layered = make_model(nodes, {"x": [2]}, {"y": [2]})
    for path in ("/net/layer.1", "net.layer.1", "NET/layer.1/", "layer.1"):
        assert [node.op for node in find(layered, path).nodes] == ["Relu", "Neg"]
