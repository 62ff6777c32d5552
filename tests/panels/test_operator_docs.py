import pytest
from onnx import defs
from onnx.helper import make_node

from inspector import load
from inspector.panels.model.operator_docs import operator_panel
from inspector.render.text.panels import plain_text
from tests.support.building import make_model


def docs(op, opset, domain="", **attributes):
    node = make_node(op, ["x"], ["y"], domain=domain, **attributes)
    versions = {"domains": {domain: opset}} if domain else {"opset": opset}
    model = load(make_model([node], {"x": [2]}, {"y": [2]}, **versions))
    return operator_panel(model, model.graph.nodes[0])


@pytest.mark.parametrize(("opset", "version", "default"), [(12, 11, "1"), (17, 13, "-1")])
def test_the_models_opset_picks_the_version(opset, version, default):
    text = plain_text(docs("Softmax", opset, axis=0))
    assert f"version {version}, which opset {opset} uses" in text
    assert f"axis  int  default {default}, here 0" in text


def test_an_operator_from_a_later_opset_is_unknown():
    assert "no such operator in opset 11" in plain_text(docs("Gelu", 11))


def test_every_operator_of_the_specification_has_a_page():
    for schema in defs.get_all_schemas():
        panel = docs(schema.name, schema.since_version, schema.domain)
        assert f"version {schema.since_version}," in panel.title[1].text
