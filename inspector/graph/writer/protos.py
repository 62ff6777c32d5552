"""Graph objects become protos. Each starts as a copy of what it was loaded from."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
)

from inspector.base.errors import EditError
from inspector.graph.attributes import AttributeReference, decode_attribute
from inspector.graph.graph import Function, Graph
from inspector.graph.node import Node
from inspector.graph.operators import attribute_types, plain_domain
from inspector.graph.protos import attribute_tensors, is_sorted, sparse_parts
from inspector.graph.reader.limits import INLINE_BYTES
from inspector.graph.storage.references import move_to_memory, refer
from inspector.graph.storage.sources import Blob, MemorySource
from inspector.graph.storage.tensors import StoredTensor, blob_key, element_bits
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.value_type import dtype_code, name_of_dtype
from inspector.graph.writer.declarations import (
    IR_WITH_PLAIN_INITIALIZERS,
    constants_of,
    follow_renames_in_sharding,
    require_distinct_names,
    write_declarations,
)


class Exporter:
    def __init__(self, blobs: dict[str, Blob], ir_version: int, *, sort: bool) -> None:
        self._blobs = blobs
        self._ir_version = ir_version
        self._sort = sort

    def graph(self, graph: Graph, into: GraphProto, outer: frozenset[int] = frozenset()) -> None:
        """`outer` holds the ids of the constants that an enclosing graph stores."""
        if isinstance(graph._proto, GraphProto):
            into.CopyFrom(graph._proto)
            for field in ("node", "initializer", "sparse_initializer"):
                into.ClearField(field)
        _set_text(into, "name", graph.name)
        constants = constants_of(graph, outer)
        if not self._sort:  # Inference sorts, and may be asked for in the middle of an edit.
            require_distinct_names(graph, constants)
        # A body's inputs go by position, so it cannot list a new weight among them.
        needs_nodes = graph.parent is not None and self._ir_version < IR_WITH_PLAIN_INITIALIZERS
        for constant in constants:
            stored = self._tensor(constant)
            if needs_nodes and constant._graph is not graph:
                into.node.append(_constant_node(constant.name, stored))
            elif isinstance(stored, SparseTensorProto):
                into.sparse_initializer.append(stored)
            else:
                into.initializer.append(stored)
        self._nodes(graph, into, outer | {id(c) for c in constants if c._graph is None})
        write_declarations(graph, constants, into, self._ir_version)

    def function(self, function: Function, into: FunctionProto) -> None:
        assert isinstance(function._proto, FunctionProto)
        into.CopyFrom(function._proto)
        into.ClearField("node")
        _set_text(into, "name", function.name)
        _set_text(into, "domain", function.domain)
        _set_text(into, "overload", function.overload)
        into.input[:] = [tensor.name for tensor in function.inputs]
        into.output[:] = [tensor.name for tensor in function.outputs]
        # A function has no initializers.
        constants = constants_of(function, frozenset())
        for constant in constants:
            into.node.append(_constant_node(constant.name, self._tensor(constant)))
        self._nodes(function, into, frozenset(map(id, constants)))
        write_declarations(function, [], into, self._ir_version)

    def _nodes(self, graph: Graph, into: GraphProto | FunctionProto, outer: frozenset[int]) -> None:
        nodes = graph.sorted_nodes()
        moved = any(node is not other for node, other in zip(nodes, graph.nodes, strict=True))
        # Edits never unsort a graph, and a graph that came unsorted keeps its order.
        if moved and not self._sort and graph._proto is not None and not is_sorted(graph._proto):
            nodes = graph.nodes
        for node in nodes:
            proto = into.node.add()
            self._node(node, proto, outer)
            follow_renames_in_sharding(graph, proto)

    def _node(self, node: Node, into: NodeProto, outer: frozenset[int]) -> None:
        if node._proto is not None:
            into.CopyFrom(node._proto)
            if not node._bodies and node._attrs is None and node._origin.blobs:
                others = (a for a in node._proto.attribute if a.type not in _PLAIN_TYPES)
                self._adopt(attribute_tensors(others), node._origin.blobs)
        _set_text(into, "op_type", node.op)
        _set_text(into, "name", node.name)
        _set_text(into, "domain", node.domain or "")
        into.input[:] = [tensor.name for tensor in node.inputs]
        into.output[:] = [_output_name(tensor) for tensor in node.outputs]
        if node._bodies or node._attrs is not None:
            self._attributes(node, into, outer)

    def _attributes(self, node: Node, into: NodeProto, outer: frozenset[int]) -> None:
        loaded = {a.name: a for a in node._proto.attribute} if node._proto is not None else {}
        into.ClearField("attribute")
        for name, value in node.attrs.items():
            original = loaded.get(name)
            if original is not None and _is_unchanged(value, original, node):
                into.attribute.append(original)
                continue
            try:
                attribute = self._attribute(
                    name, value, _expected_type(node, name, original), outer
                )
            except (TypeError, ValueError) as error:
                raise EditError(
                    f"The attribute {name!r} of {node.label} cannot be saved: "
                    f"{str(error).rstrip('.')}. "
                    "Give it a number, text, array, graph, or a list of one of these."
                ) from error
            into.attribute.append(_over(original, attribute))

    def _attribute(
        self, name: str, value: Any, expected: Any, outer: frozenset[int]
    ) -> AttributeProto:
        if isinstance(value, AttributeReference):
            return AttributeProto(name=name, ref_attr_name=value.name, type=value.type)  # type: ignore[arg-type]
        if expected in _PLAIN_TYPES and isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if not isinstance(value, list | tuple):
            item = self._item(value, expected == AttributeProto.FLOAT, outer)
            return onnx.helper.make_attribute(name, item)
        items = [self._item(item, expected == AttributeProto.FLOATS, outer) for item in value]
        empty_type = expected if expected in _LIST_TYPES else AttributeProto.INTS
        return onnx.helper.make_attribute(name, items, attr_type=None if items else empty_type)

    def _item(self, value: Any, is_float: bool, outer: frozenset[int]) -> Any:
        if isinstance(value, Graph):
            body = GraphProto()
            self.graph(value, body, outer)
            return body
        if isinstance(value, np.ndarray):
            value = Constant("", value)
        if isinstance(value, Constant):
            return self._tensor(value)
        return float(value) if is_float and isinstance(value, int) else value

    def _tensor(self, constant: Constant) -> TensorProto | SparseTensorProto:
        stored = constant._stored
        proto: TensorProto | SparseTensorProto
        if stored is not None and (constant._values is None or _holds(stored, constant._values)):
            proto = type(stored.proto)()
            proto.CopyFrom(stored.proto)
            parts = sparse_parts([proto]) if isinstance(proto, SparseTensorProto) else [proto]
            self._adopt(parts, stored.blobs)
        else:
            proto = self._encoded(constant.values)
            if stored is not None and isinstance(stored.proto, TensorProto):
                _set_text(proto, "doc_string", stored.proto.doc_string)
                proto.metadata_props.extend(stored.proto.metadata_props)
        _set_text(
            proto.values if isinstance(proto, SparseTensorProto) else proto, "name", constant.name
        )
        return proto

    def _adopt(self, tensors: Iterable[TensorProto], blobs: Mapping[str, Blob]) -> None:
        """A constant can come from another model, whose blobs this one lacks."""
        for key in filter(None, map(blob_key, tensors)):
            self._blobs[key] = blobs[key]

    def _encoded(self, values: NDArray[Any]) -> TensorProto:
        code = dtype_code(name_of_dtype(values.dtype))
        if code == TensorProto.UNDEFINED:
            raise EditError(f"ONNX has no element type for {values.dtype}. Cast the array first.")
        if code == TensorProto.STRING:
            return onnx.numpy_helper.from_array(values.astype(object))
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
        if element_bits(code) < 8 or values.nbytes <= INLINE_BYTES:
            tensor = onnx.numpy_helper.from_array(values)
            move_to_memory(tensor, self._blobs)
        else:
            tensor = TensorProto(data_type=code, dims=values.shape)
            refer(tensor, Blob(MemorySource(values.tobytes()), 0, values.nbytes), self._blobs)
        return tensor


_LIST_TYPES = (AttributeProto.FLOATS, AttributeProto.INTS, AttributeProto.STRINGS)
_PLAIN_TYPES = (AttributeProto.FLOAT, AttributeProto.INT, AttributeProto.STRING, *_LIST_TYPES)


def _set_text(message: Any, field: str, text: str) -> None:
    # Setting a field to the empty text that it already reads as would make it present.
    if getattr(message, field) != text:
        setattr(message, field, text)


def _constant_node(name: str, value: TensorProto | SparseTensorProto) -> NodeProto:
    key = "sparse_value" if isinstance(value, SparseTensorProto) else "value"
    attribute = onnx.helper.make_attribute(key, value)
    return NodeProto(op_type="Constant", output=[name], attribute=[attribute])


def _expected_type(node: Node, name: str, original: AttributeProto | None) -> int:
    """Python writes 1 for 1.0 and an array for a list, and a file must tell them apart."""
    model = None if node.graph is None else node.graph._root()._model
    domain = plain_domain(node.domain)
    types = attribute_types(node.op, domain, model.opsets.get(domain, 0)) if model else {}
    return types.get(name, AttributeProto.UNDEFINED if original is None else original.type)


def _output_name(tensor: Tensor) -> str:
    """A computed tensor that was turned into a constant must not be defined twice."""
    replaced = isinstance(tensor, Constant) and tensor._stored is None
    return f"{tensor.name}.replaced" if replaced else tensor.name


def _holds(stored: StoredTensor, values: NDArray[Any]) -> bool:
    if (stored.dtype, stored.shape) != (name_of_dtype(values.dtype), values.shape):
        return False
    if stored.problem:
        return False
    if stored.dtype == "string":
        return bool(stored.read().tolist() == values.tolist())
    return stored.read().tobytes() == values.tobytes()


def _is_unchanged(value: Any, original: AttributeProto, node: Node) -> bool:
    first = value[0] if isinstance(value, Sequence) and value else value
    if isinstance(first, Graph | Constant | np.ndarray) or original.HasField("g"):
        return False
    # By repr, NaN equals NaN and 1 differs from 1.0.
    return repr(value) == repr(decode_attribute(original, node._origin))


def _over(original: AttributeProto | None, attribute: AttributeProto) -> AttributeProto:
    """The new value, with the original's doc string and unknown fields."""
    if original is None:
        return attribute
    merged = AttributeProto()
    merged.CopyFrom(original)
    for field, _ in original.ListFields():
        if field.name != "doc_string":
            merged.ClearField(field.name)
    merged.MergeFrom(attribute)
    return merged
