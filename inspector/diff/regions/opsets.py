"""Nodes under another opset, with the meaning that they had.

onnx's converter keeps some nodes whose meaning has changed, and lacks many steps down. So a node
is written in several ways, and the first that computes what it did, in a run, is taken. That is
too slow for a whole model, which takes only the one step that a repair needs, by rule.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
from onnx import (
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from inspector.analysis.shapes import infer_shapes
from inspector.analysis.values.elements import Array
from inspector.base.errors import EditError, InputError
from inspector.base.progress import SILENT
from inspector.diff.measures.nearness import values_match
from inspector.diff.measures.tolerances import Tolerance
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.operators import SOFTMAXES, opsets_of, plain_domain, schema_of
from inspector.graph.protos import all_nodes, outer_reads, rename_values
from inspector.graph.storage.skeleton import Skeleton, model_from_skeleton
from inspector.graph.tensor import Tensor
from inspector.graph.writer.declarations import IR_WITH_PLAIN_INITIALIZERS
from inspector.runtime.connection import ModelError
from inspector.runtime.exposure import exposed
from inspector.runtime.inputs import InputOptions, prepare_inputs
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import run_skeleton

Values = Mapping[str, Any]

_AS_WRITTEN = RunOptions(optimize="none", random_seed=1)
# Other nodes round otherwise, even in float16. Another meaning is far beyond this.
_SAME = Tolerance(max_error=5e-3)
# The first in which a DequantizeLinear has a scale for each channel.
PER_AXIS_OPSET = 13
_OLDEST = 11
# The attributes that became inputs.
_MOVED = {"ReduceSum": "axes", "Split": "split", "Squeeze": "axes", "Unsqueeze": "axes"}


def can_raise(model: Model) -> bool:
    """Whether `raise_opset` keeps the meaning of all its nodes."""
    if not _OLDEST <= model.opsets.get("", 0) < PER_AXIS_OPSET or model.functions:
        return False
    shapes = infer_shapes(model)
    for node in _standard_nodes(model):
        if node.op in SOFTMAXES:
            rank = len(shapes.of(node.inputs[0]).shape or ())
            if node.attrs.get("axis", 1) not in (-1, rank - 1):
                return False
        elif node.attrs.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
            return False
    return True


def raise_opset(model: Model, constant: Callable[[Tensor, Array], Tensor]) -> None:
    """In place, and only if a DequantizeLinear needs it."""
    nodes = _standard_nodes(model)
    if not any(node.op == "DequantizeLinear" and "axis" in node.attrs for node in nodes):
        return
    for node in nodes:
        if node.op in SOFTMAXES:
            node.attrs["axis"] = -1
        elif node.op == "Dropout":
            # Outside training, it drops nothing at any ratio.
            node.attrs.pop("ratio", None)
        elif (moved := node.attrs.pop(_MOVED.get(node.op, ""), None)) is not None:
            node.inputs.append(constant(node.outputs[0], np.array(moved, np.int64)))
    model.opsets[""] = PER_AXIS_OPSET


def _standard_nodes(model: Model) -> list[Node]:
    return [node for node in model.graph.walk() if not plain_domain(node.domain)]


def under_opsets(skeleton: Skeleton, opsets: Mapping[str, int], model: Model) -> Skeleton:
    """The nodes, written for these opsets.

    `skeleton` is from `model`, and its inputs have the sizes of a real run. It is taken over.
    """
    skeleton.name = model.name
    if not any(_is_affected(node, skeleton.proto, opsets) for node in skeleton.proto.graph.node):
        return skeleton
    try:
        inputs = prepare_inputs(model_from_skeleton(skeleton.copy(), like=model), InputOptions())
        return _converted(skeleton, opsets, inputs.first.feeds)
    except (InputError, ModelError) as error:
        raise EditError(
            f"{model.name}: its nodes cannot be tried at the candidate's opset, as they do not run "
            "alone. Export both models at one opset."
        ) from error


def _is_affected(node: NodeProto, proto: ModelProto, opsets: Mapping[str, int]) -> bool:
    """Whether it, or a node inside it, is another version of its operator under `opsets`."""
    own = opsets_of(proto)
    called = [f for f in proto.functions if (f.domain, f.name) == (node.domain, node.op_type)]
    if called:
        return any(_is_affected(inner, proto, opsets) for inner in called[0].node)

    def version(node: NodeProto, opsets: Mapping[str, int]) -> int | None:
        domain = plain_domain(node.domain)
        schema = schema_of(node.op_type, domain, opsets.get(domain) or own.get(domain, 0))
        return None if schema is None else schema.since_version

    return any(version(n, own) != version(n, opsets) for n in all_nodes(GraphProto(node=[node])))


def _converted(skeleton: Skeleton, opsets: Mapping[str, int], feeds: Values) -> Skeleton:
    graph = skeleton.proto.graph
    _store_constants(graph)
    nodes = list(graph.node)
    affected = [_is_affected(node, skeleton.proto, opsets) for node in nodes]
    made = {name for node in nodes for name in node.output}
    reads = [n for node, a in zip(nodes, affected, strict=True) if a for n in _reads(node)]
    wanted = [name for name in reads if name in made]
    values = {**feeds, **(_run(exposed(skeleton, wanted), feeds) if wanted else {})}
    result = GraphProto()
    for node, is_affected in zip(nodes, affected, strict=True):
        if is_affected:
            rewritten = _equivalent(*_alone(skeleton, node, values), opsets)
            result.node.extend(rewritten.node)
            stored = {tensor.name for tensor in graph.initializer}
            graph.initializer.extend(t for t in rewritten.initializer if t.name not in stored)
        else:
            result.node.append(node)
    del graph.node[:]
    graph.node.extend(result.node)
    return _relabelled(skeleton, opsets)


def _store_constants(graph: GraphProto) -> None:
    """An initializer means the same in every opset, and the converter can read it."""
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Constant" and (attribute := node.attribute[0]).name != "sparse_value":
            value = helper.get_attribute_value(attribute)
            if attribute.name != "value":
                dtype = np.float32 if "float" in attribute.name else None
                value = numpy_helper.from_array(np.array(value, dtype))
            graph.initializer.append(value)
            graph.initializer[-1].name = node.output[0]
            del graph.node[index]


def _alone(skeleton: Skeleton, node: NodeProto, values: Values) -> tuple[Skeleton, Values]:
    """A model of one node, and what to try it on. No size is fixed, so none can be built in."""
    source, reads = skeleton.proto.graph, _reads(node)
    feeds = {n: _finite(values[n]) for n in reads if n in values}
    graph = GraphProto(
        name="node",
        node=[node],
        input=[_declared(name, value) for name, value in feeds.items()],
        output=[ValueInfoProto(name=name) for name in node.output if name],
        initializer=[t for t in source.initializer if t.name in reads and t.name not in feeds],
    )
    proto = helper.make_model(
        graph,
        opset_imports=skeleton.proto.opset_import,
        functions=skeleton.proto.functions,
        ir_version=max(skeleton.proto.ir_version, IR_WITH_PLAIN_INITIALIZERS),
    )
    return replace(skeleton, proto=proto), feeds


def _equivalent(alone: Skeleton, feeds: Values, opsets: Mapping[str, int]) -> GraphProto:
    """The nodes and weights that stand in for the node of `alone`."""
    (node,) = alone.proto.graph.node
    expected = _run(alone, feeds)
    result, kept = next(iter(expected)), {*_reads(node), *node.output, ""}
    for rewritten in _rewritings(alone, feeds, opsets):
        with suppress(ModelError):
            got = _run(rewritten, feeds)
            if all(values_match(value, got[name], _SAME) for name, value in expected.items()):
                graph = rewritten.proto.graph
                rename_values(graph, lambda name: name if name in kept else f"{result}/{name}")
                for new in graph.node:
                    new.name = node.name if result in new.output else ""
                return graph
    domain = plain_domain(node.domain)
    raise EditError(
        f"{alone.name}: no way was found to compute its {node.op_type} of opset "
        f"{opsets_of(alone.proto).get(domain)} at the candidate's opset {opsets.get(domain)}. "
        "Export both models at one opset."
    )


def _rewritings(alone: Skeleton, feeds: Values, opsets: Mapping[str, int]) -> Iterator[Skeleton]:
    """The node as onnx converts it, as it stands, along the last axis, and as its definition."""
    # The converter and the inliner raise errors of many kinds.
    with suppress(Exception):
        converted = onnx.version_converter.convert_version(alone.proto, opsets[""])
        yield _relabelled(replace(alone, proto=converted), opsets)
    yield _with_known_attributes(_relabelled(alone.copy(), opsets))
    if (turned := _along_last_axis(alone)) is not None:
        yield _relabelled(turned, opsets)
    if (function := _definition(alone)) is not None:
        expanded = alone.copy()
        expanded.proto.functions.append(function)
        expanded.proto.graph.node[0].domain = function.domain
        expanded.proto.opset_import.append(helper.make_opsetid(function.domain, 1))
        expanded.proto = onnx.inliner.inline_local_functions(expanded.proto)
        with suppress(EditError, ModelError):
            yield _converted(expanded, opsets, feeds)


def _with_known_attributes(alone: Skeleton) -> Skeleton:
    (node,) = alone.proto.graph.node
    domain = plain_domain(node.domain)
    if known := schema_of(node.op_type, domain, opsets_of(alone.proto).get(domain, 0)):
        for attribute in [a for a in node.attribute if a.name not in known.attributes]:
            node.attribute.remove(attribute)
    return alone


def _along_last_axis(alone: Skeleton) -> Skeleton | None:
    """The node between two Transposes that make its axis the last.

    Some operators once took all the axes from `axis` on. For the last, that is the same.
    """
    turned = alone.copy()
    graph = turned.proto.graph
    (node,) = graph.node
    if len(node.input) != 1 or len(graph.input) != 1 or len(node.output) != 1:
        return None
    order = list(range(len(graph.input[0].type.tensor_type.shape.dim)))
    axis = next((a.i for a in node.attribute if a.name == "axis"), -1)
    if not -len(order) <= axis < len(order):
        return None
    order[axis], order[-1] = order[-1], order[axis]
    nodes = [
        helper.make_node("Transpose", node.input, ["x.turned"], perm=order),
        helper.make_node(node.op_type, ["x.turned"], ["y.turned"], axis=len(order) - 1),
        helper.make_node("Transpose", ["y.turned"], node.output, perm=order),
    ]
    del graph.node[:]
    graph.node.extend(nodes)
    return turned


def _definition(alone: Skeleton) -> FunctionProto | None:
    """The body that the standard gives the node's operator, if it does."""
    proto = alone.proto
    node, opset = proto.graph.node[0], opsets_of(proto).get("", 0)
    schema: Any = schema_of(node.op_type, plain_domain(node.domain), opset)
    if schema is None:
        return None
    types = {value.name: value.type for value in proto.graph.input}
    for tensor in proto.graph.initializer:
        types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
    given = [types.get(name, onnx.TypeProto()).SerializeToString() for name in node.input]
    if versions := [v for v in schema.context_dependent_function_opset_versions if v <= opset]:
        body = schema.get_context_dependent_function_with_opset_version(
            max(versions), node.SerializeToString(), given
        )
    elif versions := [v for v in schema.function_opset_versions if v <= opset]:
        body = schema.get_function_with_opset_version(max(versions))
    else:
        return None
    function = FunctionProto.FromString(body)
    function.domain = "definition"
    del function.opset_import[:]
    function.opset_import.extend(proto.opset_import)
    present = {attribute.name for attribute in node.attribute}
    defaults = (a.default_value for name, a in schema.attributes.items() if name not in present)
    node.attribute.extend(default for default in defaults if default.name)
    return function if function.node else None


def _relabelled(skeleton: Skeleton, opsets: Mapping[str, int]) -> Skeleton:
    for owner in (skeleton.proto, *skeleton.proto.functions):
        for entry in owner.opset_import:
            entry.version = opsets.get(plain_domain(entry.domain), entry.version)
    return skeleton


def _reads(node: NodeProto) -> list[str]:
    return list(dict.fromkeys(filter(None, (*node.input, *outer_reads(node)))))


def _declared(name: str, value: Any) -> ValueInfoProto:
    if not isinstance(value, np.ndarray):
        raise InputError(f"{name!r} is not a tensor.")
    code = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, code, [None] * value.ndim)


def _finite(value: Any) -> Any:
    """The value without NaNs.

    Made-up inputs can turn to NaN on the way, and then any two nodes would agree.
    """
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return value
    others = np.random.default_rng(0).random(value.shape)
    return np.where(np.isnan(value), others, value).astype(value.dtype)


def _run(skeleton: Skeleton, feeds: Values) -> dict[str, Any]:
    return run_skeleton(skeleton, [feeds], _AS_WRITTEN, SILENT)[0]
