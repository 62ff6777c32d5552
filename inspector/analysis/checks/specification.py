"""What onnx's checker objects to. It stops at the first fault, so it is asked piece by piece."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import onnx
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

from inspector.analysis.checks.results import Problem, error, warning
from inspector.analysis.shapes.fused_rules import FUSED_RULES
from inspector.base.progress import Progress
from inspector.graph.graph import Graph
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.operators import checker_context, function_opsets, plain_domain, schema_of
from inspector.graph.protos import all_graphs, all_tensors, subgraphs
from inspector.graph.storage.skeleton import skeleton_of
from inspector.graph.tensor import Constant
from inspector.graph.value_type import declared_type, dtype_code

KIND = "checker"

_ANY_TYPE = onnx.helper.make_tensor_type_proto(TensorProto.FLOAT, [])


def specification_problems(model: Model, is_wired: bool, progress: Progress) -> list[Problem]:
    """`is_wired` is False if faults in the wiring are known: the checker would repeat one."""
    progress.report("Asking onnx's checker")
    proto = _without_data(model)
    problems = [*_interface(model, proto.graph)]
    context = checker_context(model.ir_version, model.opsets)
    of_nodes = [*_nodes(model.graph, proto.graph, context, progress)]
    for function, its_proto in zip(model.functions, proto.functions, strict=True):
        context = checker_context(model.ir_version, function_opsets(function))
        of_nodes += _nodes(function, its_proto, context, progress)
    if of_nodes or not is_wired:
        proto.graph.CopyFrom(GraphProto(name=proto.graph.name))
        proto.ClearField("functions")
    if objection := _objection(onnx.checker.check_model, proto):
        problems.append(error(KIND, None, f"{objection}. Export the model again."))
    return problems + of_nodes


def _without_data(model: Model) -> ModelProto:
    """The weights have a check of their own, which needs neither their files nor 2 GB."""
    proto = skeleton_of(model, sort=True).proto
    for tensor in list(all_tensors(proto)):
        code = tensor.data_type or TensorProto.FLOAT
        tensor.CopyFrom(TensorProto(name=tensor.name, data_type=code, dims=[0]))
    for graph in all_graphs(proto):
        graph.initializer.extend(sparse.values for sparse in graph.sparse_initializer)
        graph.ClearField("sparse_initializer")
    return proto


def _interface(model: Model, proto: GraphProto) -> Iterator[Problem]:
    """Also mends what it finds, so that the check of the whole model gets past it."""
    tensors = {t.name: t for t in (*model.graph.inputs, *model.graph.outputs)}
    for value in (*proto.input, *proto.output):
        if objection := _objection(onnx.checker.check_value_info, value):
            message = f"{objection}. Declare its element type and its rank."
            yield warning(KIND, tensors.get(value.name), message)
            value.type.CopyFrom(_ANY_TYPE)


def _nodes(
    graph: Graph, proto: GraphProto | FunctionProto, context: Any, progress: Progress
) -> Iterator[Problem]:
    for node, its_proto in zip(graph.sorted_nodes(), proto.node, strict=False):
        progress.check()
        bodies = subgraphs(its_proto) if node.subgraphs else []
        alone = _without_bodies(its_proto) if bodies else its_proto
        if objection := _node_objection(node, alone, context):
            yield _node_problem(node, objection, _needed_opset(node, alone, context))
        for body, body_proto in zip(node.subgraphs.values(), bodies, strict=False):
            yield from _nodes(body, body_proto, context, progress)


def _without_bodies(proto: NodeProto) -> NodeProto:
    alone = NodeProto()
    alone.CopyFrom(proto)
    for body in subgraphs(alone):
        body.CopyFrom(GraphProto(name="body"))
    return alone


def _node_objection(node: Node, proto: NodeProto, context: Any) -> str | None:
    """The checker does not look at types, so those of the weights are looked at here."""
    if objection := _objection(onnx.checker.check_node, proto, context):
        return objection
    opset = context.opset_imports.get("", 0)
    taken = () if plain_domain(node.domain) else _input_types(node.op, opset)
    for tensor, types in zip(node.inputs, taken, strict=False):
        dtype = declared_type(tensor).dtype if isinstance(tensor, Constant) else None
        if dtype and f"tensor({TensorProto.DataType.Name(dtype_code(dtype)).lower()})" not in types:
            return f"{node.op} does not take {tensor.name!r} as {dtype}"
    return None


@cache
def _input_types(op: str, opset: int) -> tuple[set[str], ...]:
    schema = schema_of(op, "", opset)
    return tuple(formal.types for formal in schema.inputs) if schema else ()


def _needed_opset(node: Node, proto: NodeProto, context: Any) -> tuple[int, int] | None:
    """The model's opset, and the first later one in which the node is sound."""
    opset = context.opset_imports.get("", 0)
    for version in range(opset + 1, onnx.defs.onnx_opset_version() + 1) if opset else ():
        later = checker_context(context.ir_version, {**context.opset_imports, "": version})
        if not _node_objection(node, proto, later):
            return opset, version
    return None


def _node_problem(node: Node, objection: str, opsets: tuple[int, int] | None) -> Problem:
    if opsets is not None:
        has, needs = opsets
        advice = (
            f"That needs opset {needs}, and the model has {has}. Export it at {needs} or later."
        )
        return error(KIND, node, f"{objection}. {advice}")
    if objection.startswith("No Op registered") and (node.domain or "", node.op) in FUSED_RULES:
        return warning(KIND, node, f"{objection}. Only onnxruntime runs it: export it unfused.")
    return error(KIND, node, f"{objection}. Compare the node with {node.op}'s specification.")


def _objection(check: Callable[..., None], *arguments: object) -> str | None:
    try:
        check(*arguments)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as raised:
        return " ".join(str(raised).partition("==> Context")[0].split()).rstrip(".")
    except UnicodeDecodeError:
        return "The checker objects to something whose name is not UTF-8"
    return None
