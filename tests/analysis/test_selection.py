import pytest

from inspector.analysis.plumbing import Plumbing
from inspector.analysis.selection import (
    Selector,
    downstream,
    neighbourhood,
    path_between,
    select,
    upstream,
)
from inspector.base.errors import InputError, UnknownNameError
from inspector.graph.loader import load
from tests.support.building import parse_model
from tests.support.drawn import BRANCHING, layered

DIAMOND = """
g (float[2] x, float[2] z) => (float[2] y, float[2] w) {
    [A] a = Relu(x)
    [B] b = Neg(a)
    [C] c = Add(a, z)
    [D] d = Mul(b, c)
    [E] y = Abs(d)
    [F] w = Exp(c)
}
"""


def names(nodes):
    return "".join(node.name for node in nodes)


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        (Selector(), "ABCDEF"),
        (Selector(around="B", hops=0), "B"),
        (Selector(around="B", hops=1), "ABD"),
        (Selector(around="b", hops=2), "ABDE"),
        (Selector(around="z", hops=1), "C"),
        (Selector(around="@3", hops=1), "BCDE"),
        (Selector(sources=["a"], targets=["d"]), "BCD"),
        (Selector(sources="A", targets="D"), "ABCD"),
        (Selector(sources=["z", "b"], targets=["y"]), "CDE"),
        (Selector(sources=["c"]), "DEF"),
        (Selector(targets=["w"]), "ACF"),
    ],
)
def test_selectors(selector, expected):
    assert names(select(load(parse_model(DIAMOND)), selector)) == expected


def test_walks():
    model = load(parse_model(DIAMOND))
    assert names(upstream(model.tensor("d"), stop=[model.tensor("c")])) == "ABD"
    assert names(downstream(model.node("C"))) == "CDEF"
    assert names(path_between(model.node("E"), model.node("B"))) == "BDE"
    assert path_between(model.node("B"), model.node("F")) == []
    assert names(neighbourhood(model.node("D"), 2, hidden=model.graph.nodes[1:3])) == "DE"


def test_a_node_reads_what_its_bodies_read():
    model = load(parse_model(BRANCHING))
    assert [node.name for node in downstream(model.tensor("a"))] == ["choice"]
    assert [node.name for node in upstream(model.tensor("y"))] == ["outer", "choice"]


@pytest.mark.parametrize("scope", ["/net/layer.1", "net/layer.1/", "net.layer.1"])
def test_a_scope_is_a_whole_module(scope):
    nodes = select(load(layered(["Relu"] * 12)), Selector(scope=scope))
    assert [node.id for node in nodes] == ["@4", "@5", "@6", "@7"]


def test_a_scope_that_is_no_module_is_the_start_of_names():
    assert len(select(load(layered(["Relu"] * 3)), Selector(scope="/net/lay"))) == 12


def test_refusals():
    model = load(parse_model(DIAMOND))
    with pytest.raises(InputError, match="no path leads from 'y' to 'a'"):
        select(model, Selector(sources=["y"], targets=["a"]))
    with pytest.raises(InputError, match="Choose one"):
        Selector(around="a", scope="b")
    with pytest.raises(UnknownNameError, match=r"Did you mean '/net/layer\.0'"):
        select(load(layered(["Relu"])), Selector(scope="/net/leyer.0"))


def test_plumbing_is_what_does_not_depend_on_input_values():
    model = load(
        parse_model("""
        g (float[n,2] x) => (float[?] y, int64[2] size) <int8[2] q = {1, 2}, float scale = {0.5}> {
            [shape] s = Shape(x)
            [constant] one = Constant<value_int = 1>()
            [arithmetic] t = Mul(s, one)
            [zeros] z = ConstantOfShape(t)
            [weight] w = DequantizeLinear(q, scale)
            [noise] r = RandomNormalLike(z)
            [sum] u = Sum(x, w, r)
            [reshape] y = Reshape(u, t)
            [output] size = Identity(s)
        }""")
    )
    hidden = {node.name for node in model.graph.walk() if node in Plumbing(model)}
    assert hidden == {"shape", "constant", "arithmetic", "zeros", "weight"}
