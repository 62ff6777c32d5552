import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx.helper import make_node

from inspector.analysis.hierarchy import module_tree
from inspector.analysis.hierarchy.tandem import tandem_repeats
from inspector.graph.loader import load
from tests.support import models
from tests.support.building import make_model, parse_model
from tests.support.drawn import BRANCHING, CALLING, anonymous, layered


def repeats(tree):
    found = dict.fromkeys(module.repeat for module in tree.modules() if module.repeat)
    return [repeat.name for repeat in found]


def exported_layers(count):
    """Named as torch's current exporter names them: the module is only in the metadata."""
    model = layered(["Relu"] * count, name=lambda layer, op: f"node_{op}_{layer}")
    for at, node in enumerate(model.graph.node):
        namespace = f": __main__.Net/net: a.Stack/net.h.{at // 4}: a.b.Block/op: aten.op.default"
        node.metadata_props.add(key="namespace", value=namespace)
    return model


def test_minilm_has_six_layers_whose_parameters_are_those_of_their_weights():
    tree = module_tree(load(models.minilm()))
    graph = onnx.load(models.minilm()).graph
    sizes = {weight.name: int(np.prod(weight.dims)) for weight in graph.initializer}
    nodes = [node for node in graph.node if node.name.startswith("/encoder/layer.3/")]
    read = {name for node in nodes for name in node.input}
    layer = tree.module("/encoder/layer.3")
    assert repeats(tree) == ["layer ×6"]
    assert layer.node_count == len(nodes)
    assert layer.parameters == sum(sizes.get(name, 0) for name in read)
    assert tree.root.parameters == sum(sizes.values())


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (models.minilm_int8, {"layer ×6"}),
        # ALBERT calls one layer twelve times.
        (models.kokoro, {"call ×12", "cnn ×3", "lstms_block ×3", "decode_block ×3"}),
        (models.kokoro_int8, {"call ×12", "decode_block ×3"}),
        # Piper's six encoder layers each span four lists of modules, and share a mask.
        (models.piper, {"block ×6", "flows_block ×3", "flows_block ×4"}),
    ],
)
def test_real_models(path, expected):
    model = load(path())
    tree = module_tree(model)
    assert expected <= set(repeats(tree))
    assert sorted(n.id for n in tree.root.all_nodes()) == sorted(n.id for n in model.graph.walk())
    assert all(tree.module(module.path) is module for module in tree.modules())


@pytest.mark.parametrize("path", [models.minilm, models.minilm_int8])
def test_layers_are_found_without_names_or_order(path):
    tree = module_tree(load(anonymous(path())))
    assert repeats(tree) == ["block ×6"]
    layer = [child.stem for child in tree.module("/block.5").children]
    assert layer == [*["Linear"] * 4, "LayerNorm", "Linear", "GELU", "Linear", "LayerNorm"]


def test_exporter_metadata_gives_modules_and_classes():
    tree = module_tree(load(exported_layers(3)))
    assert repeats(tree) == ["h ×3"]
    assert (tree.module("/net/h.2").kind, tree.module("/net/h.2").parameters) == ("Block", 20)


def test_nodes_of_an_exporters_own_passes_join_their_neighbours():
    model = exported_layers(3)
    model.graph.node[5].metadata_props[0].value = "_empty_nn_module_stack_from_metadata_hook: a/b"
    del model.graph.node[6].metadata_props[:]
    assert module_tree(load(model)).module("/net/h.1").node_count == 4


def test_what_a_quantiser_made_joins_its_reader():
    nodes = [
        make_node("Relu", ["x"], ["a"], "/one/Relu"),
        make_node("DynamicQuantizeLinear", ["a"], ["q", "s", "z"]),
        make_node("DequantizeLinear", ["q", "s", "z"], ["d"]),
        make_node("Relu", ["d"], ["y"], "/two/Relu"),
    ]
    tree = module_tree(load(make_model(nodes, {"x": [2]}, {"y": [2]})))
    assert tree.module("/two").node_count == 3


def test_a_layer_that_differs_is_not_folded_with_the_rest():
    tree = module_tree(load(layered(["Relu", "Relu", "Relu", "Tanh", "Relu", "Relu"])))
    parts = tree.module("/net").folded_children()
    assert [part.name for part in parts] == ["layer ×3", "layer.3", "layer ×2"]


def test_a_shared_weight_counts_once_in_each_module_that_reads_it():
    model = layered(["Relu"] * 2)
    model.graph.node[4].input[1] = "w0"
    tree = module_tree(load(model))
    assert [tree.module(p).parameters for p in ("net.layer.0", "net.layer.1", "net")] == [
        20,
        20,
        24,
    ]


def test_calls_of_a_function_fold_and_the_first_holds_its_nodes():
    model = load(parse_model(CALLING))
    tree = module_tree(model)
    assert repeats(tree) == ["Layer ×3"]
    assert tree.module_of(model.node("product")).path == "/Layer.0/body"
    assert tree.module("/Layer.2").parameters == 4


def test_bodies_are_modules():
    model = load(parse_model(BRANCHING))
    module = module_tree(model).module_of(model.node("deep"))
    assert module.path == "/If.0/then_branch/If.0/then_branch"


def test_a_cycle_and_an_endless_name_do_no_harm():
    nodes = [
        make_node("Add", ["x", "b"], ["a"], "/a" * 5000),
        make_node("Relu", ["a"], ["b"], "//"),
    ]
    assert module_tree(load(make_model(nodes, {"x": [2]}, {"b": [2]}))).root.node_count == 2


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40), st.integers(3, 6))
def test_tandem_repeats_are_real_and_a_planted_one_is_found(block, copies):
    tokens = [7, 8, *[*block, 4] * copies, 9]
    found = tandem_repeats(tokens)
    for stretch in found:
        part = tokens[stretch.start : stretch.stop]
        assert part[stretch.period :] == part[: -stretch.period]
    assert (2, len(block) + 1, copies) in [(s.start, s.period, s.copies) for s in found]
