"""A model's nodes moved into a body, in place. Its weights stay in the main graph."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.support.building import value

# The input that an If is given. The model's nodes run when it is true.
SWITCH = "use_branch"


def in_branch(model: onnx.ModelProto) -> None:
    nodes, results = _emptied(model)
    blanks = [value(f"blank {v.name}", None, v.type.tensor_type.elem_type) for v in results]
    fillers = [helper.make_node("Identity", [_zero(model, v)], [v.name]) for v in blanks]
    model.graph.input.append(value(SWITCH, [], bool))
    branches = {
        "then_branch": helper.make_graph(nodes, "then", [], results),
        "else_branch": helper.make_graph(fillers, "else", [], blanks),
    }
    _add_only_node(model, "If", [SWITCH], **branches)


def in_loop(model: onnx.ModelProto) -> None:
    """It makes two passes, whose results are stacked."""
    nodes, results = _emptied(model)
    nodes.append(helper.make_node("Identity", ["go on"], ["went on"], "repeat"))
    given = [value("pass", [], np.int64), value("go on", [], bool)]
    body = helper.make_graph(nodes, "body", given, [value("went on", [], bool), *results])
    model.graph.initializer.append(numpy_helper.from_array(np.array(2, np.int64), "passes"))
    _add_only_node(model, "Loop", ["passes", ""], body=body)


def in_function(model: onnx.ModelProto) -> None:
    nodes, results = _emptied(model)
    read = [entry.name for entry in (*model.graph.input, *model.graph.initializer)]
    made = [result.name for result in results]
    function = helper.make_function("local", "Whole", read, made, nodes, model.opset_import)
    model.functions.append(function)
    model.opset_import.append(helper.make_opsetid("local", 1))
    model.ir_version = max(model.ir_version, 8)
    _add_only_node(model, "Whole", read, domain="local")


def _emptied(model: onnx.ModelProto) -> tuple[list[onnx.NodeProto], list[onnx.ValueInfoProto]]:
    """The nodes, and their results under new names. The outputs lose their shapes."""
    graph = model.graph
    inner = {output.name: f"inner {output.name}" for output in graph.output}
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in graph.node]
    for node in nodes:
        node.input[:] = [inner.get(name, name) for name in node.input]
        node.output[:] = [inner.get(name, name) for name in node.output]
    del graph.node[:], graph.value_info[:]
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")
    return nodes, [helper.make_value_info(inner[v.name], v.type) for v in graph.output]


def _zero(model: onnx.ModelProto, like: onnx.ValueInfoProto) -> str:
    name = f"zero for {like.name}"
    model.graph.initializer.append(
        helper.make_tensor(name, like.type.tensor_type.elem_type, [], [0])
    )
    return name


def _add_only_node(model: onnx.ModelProto, op: str, read: list[str], **attributes) -> None:
    made = [output.name for output in model.graph.output]
    model.graph.node.append(helper.make_node(op, read, made, "whole", **attributes))
