"""Writes what a graph says about its tensors: which it stores, and inputs, outputs and types."""

from collections.abc import Iterable

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, ValueInfoProto

from inspector.base.errors import EditError
from inspector.graph.graph import Graph, graphs_around
from inspector.graph.links import unique
from inspector.graph.protos import all_nodes
from inspector.graph.tensor import Constant, Tensor, Variable
from inspector.graph.value_type import UNKNOWN, ValueType, declared_type

# Before it, every initializer must also be an input.
IR_WITH_PLAIN_INITIALIZERS = 4


def write_declarations(
    graph: Graph, constants: list[Constant], into: GraphProto | FunctionProto, ir_version: int
) -> None:
    """`into` comes with the declarations that were loaded, under the names of then."""
    inner = _inner_declarations(graph, constants, list(into.value_info))
    into.ClearField("value_info")
    into.value_info.extend(inner)
    if isinstance(into, FunctionProto):
        return
    listed = _inputs(graph, constants, into, ir_version)
    for field, tensors in (("input", listed), ("output", graph.outputs)):
        loaded = {id(graph._loaded_names.get(v.name)): v for v in getattr(into, field)}
        values = [_declaration(tensor, loaded.get(id(tensor))) for tensor in tensors]
        into.ClearField(field)
        getattr(into, field).extend(values)
    for annotation in into.quantization_annotation:
        annotation.tensor_name = _present_name(graph, annotation.tensor_name)
        for entry in annotation.quant_parameter_tensor_names:
            entry.value = _present_name(graph, entry.value)


def follow_renames_in_training(graph: Graph, model: ModelProto) -> None:
    """Training graphs read and update the main graph's tensors by name."""
    for training in model.training_info:
        for binding in (*training.initialization_binding, *training.update_binding):
            binding.key = _present_name(graph, binding.key)
        for binding in training.update_binding:
            binding.value = _present_name(graph, binding.value)
        for value in training.algorithm.output:
            value.name = _present_name(graph, value.name)
        for node in all_nodes(training.algorithm):
            node.input[:] = [_present_name(graph, name) for name in node.input]


def follow_renames_in_sharding(graph: Graph, node: NodeProto) -> None:
    for configuration in node.device_configurations:
        for sharding in configuration.sharding_spec:
            sharding.tensor_name = _present_name(graph, sharding.tensor_name)


def _present_name(graph: Graph, loaded_name: str) -> str:
    tensor = graph._loaded_names.get(loaded_name)
    return loaded_name if tensor is None else tensor.name


def _inputs(
    graph: Graph, constants: list[Constant], into: GraphProto, ir_version: int
) -> list[Tensor]:
    """The inputs to feed, and the weights that are listed among them."""
    loaded = [graph._loaded_names[value.name] for value in into.input]
    stored = set(map(id, constants))
    fed: list[Tensor] = [t for t in graph.inputs if isinstance(t, Variable)]
    fed += _weights_to_feed(graph)
    if graph.parent is not None:
        # A body's inputs go by position, so none can be left out.
        fed = list(graph.inputs)
    fed_ids = set(map(id, fed))
    weights = stored - set(map(id, graph.inputs))
    inputs = [tensor for tensor in loaded if id(tensor) in fed_ids or id(tensor) in weights]
    if [id(tensor) for tensor in inputs if id(tensor) in fed_ids] != list(map(id, fed)):
        inputs = fed + [tensor for tensor in inputs if id(tensor) not in fed_ids]
    if ir_version < IR_WITH_PLAIN_INITIALIZERS and graph.parent is None:
        known = set(map(id, (*inputs, *graph._loaded_names.values())))
        inputs += [c for c in constants if id(c) not in known or c._stored is None]
        return unique(inputs)
    return inputs


def _weights_to_feed(graph: Graph) -> list[Tensor]:
    """Those that became variables, unless a node now makes them."""
    weights: list[Tensor] = [*graph.initializers]
    return [weight for weight in weights if isinstance(weight, Variable) and not weight.inputs]


def _inner_declarations(
    graph: Graph, constants: list[Constant], loaded: Iterable[ValueInfoProto]
) -> list[ValueInfoProto]:
    made = [tensor for node in graph.nodes for tensor in node.outputs if tensor.name]
    defined = [*made, *graph.inputs, *constants, *_weights_to_feed(graph)]
    present, names = set(map(id, defined)), {tensor.name for tensor in defined}
    declared = set(map(id, (*graph.inputs, *graph.outputs)))
    values = []
    for value in loaded:
        tensor = graph._loaded_names.get(value.name)
        if tensor is None:
            # It was left over from a tensor that is gone, and is not about one that took its name.
            if value.name not in names:
                values.append(value)
        elif id(tensor) in present or any(reader.graph for reader in tensor.outputs):
            values.append(_declaration(tensor, value))
            declared.add(id(tensor))
    for tensor in made:
        if id(tensor) not in declared and _says_something(tensor):
            values.append(_declaration(tensor, None))
    return values


def _says_something(tensor: Tensor) -> bool:
    if not isinstance(tensor, Variable) or (tensor._type_proto is None and not _touched(tensor)):
        return False
    return declared_type(tensor) != UNKNOWN


def _touched(tensor: Tensor) -> bool:
    return "_dtype" in tensor.__dict__ or "_shape" in tensor.__dict__


def _is_retyped(tensor: Tensor) -> bool:
    if isinstance(tensor, Constant):
        stored = tensor._stored
        now = declared_type(tensor)
        return stored is None or (stored.dtype, stored.shape) != (now.dtype, now.shape)
    return _touched(tensor) and declared_type(tensor) != ValueType.from_proto(tensor._type_proto)


def _declaration(tensor: Tensor, loaded: ValueInfoProto | None) -> ValueInfoProto:
    value = ValueInfoProto()
    if loaded is not None:
        value.CopyFrom(loaded)
    value.name = tensor.name
    if _is_retyped(tensor) or (loaded is None and isinstance(tensor, Constant)):
        value.type.CopyFrom(declared_type(tensor).to_proto())
    elif loaded is None and tensor._type_proto is not None:
        value.type.CopyFrom(tensor._type_proto)
    return value


def constants_of(graph: Graph, outer: frozenset[int]) -> list[Constant]:
    """The weights to store in a graph. `outer` holds the ids of those stored around it."""
    used = [*graph.inputs, *(t for node in graph.nodes for t in node.inputs), *graph.outputs]
    scopes = set(map(id, graphs_around(graph)))
    read = [
        tensor
        for tensor in used
        if isinstance(tensor, Constant)
        and id(tensor._graph) not in scopes
        and id(tensor) not in outer
    ]
    # A new constant replaces the weight of its name, once nothing reads that.
    taken = {constant.name for constant in read if constant._graph is not graph}
    kept = [
        weight
        for weight in graph.initializers
        if isinstance(weight, Constant) and (weight.name not in taken or _is_read(weight))
    ]
    return unique([*kept, *read])


def require_distinct_names(graph: Graph, constants: list[Constant]) -> None:
    """A file links by name, so two tensors that an edit named alike would become one."""
    made = (t for node in graph.nodes for t in node.outputs if not isinstance(t, Constant))
    first: dict[str, Tensor] = {}
    for tensor in (*graph.inputs, *constants, *made):
        other = first.setdefault(tensor.name, tensor)
        if other is not tensor and tensor.name and not _both_as_loaded(graph, tensor, other):
            raise EditError(
                f"Two tensors of the graph {graph.name!r} are named {tensor.name!r}. Rename one."
            )


def _is_read(tensor: Tensor) -> bool:
    return any(reader.graph for reader in tensor.outputs)


def _both_as_loaded(graph: Graph, *tensors: Tensor) -> bool:
    """Of a name that the file repeats, only weights become two objects."""
    return all(t._graph is graph and t._stored and t._stored.name == t.name for t in tensors)
