"""What a model holds, by counting. It infers nothing and reads no weights."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from onnx import AttributeProto, NodeProto, ValueInfoProto

from inspector.analysis.operands import BLOCK_QUANTISED
from inspector.analysis.quantisation import quantisation_of
from inspector.base.displayed import Report
from inspector.base.text import visible
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.graph.operators import plain_domain
from inspector.graph.protos import all_graphs
from inspector.graph.storage.skeleton import skeleton_of
from inspector.graph.storage.tensors import dims_count
from inspector.graph.tensor import Constant
from inspector.graph.value_type import Shape, ValueType
from inspector.graph.weights import element_count


@dataclass(frozen=True)
class Value:
    """An input or output. `dtype` and `shape` are None where unknown, and for containers."""

    name: str
    dtype: str | None
    shape: Shape | None
    _type: ValueType


@dataclass(frozen=True, repr=False)
class Summary(Report):
    """`nodes` and `ops` are of the main graph. `parameters` counts the initializers of all.

    `packed_parameters` are the numbers that the weights of MatMulNBits and GatherBlockQuantized
    stand for. `unpacked_parameters` has those in place of their bytes, scales and zero points.
    """

    name: str
    nodes: int
    inner_nodes: int
    functions: int
    parameters: int
    constant_elements: int
    weight_bytes: int
    bytes_by_dtype: dict[str, int]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    ops: dict[str, int]
    opsets: dict[str, int]
    ir_version: int
    producer: str
    doc_string: str
    metadata: dict[str, str]
    warnings: tuple[str, ...]
    packed_parameters: int = 0
    unpacked_parameters: int = 0

    def __repr__(self) -> str:
        return (
            f"Summary ({visible(self.name)}): {self.nodes:,} nodes, {self.parameters:,} parameters"
        )


def summarize(model: ModelLike) -> Summary:
    """The signature, counts and operators of a model."""
    model = load(model)
    skeleton = skeleton_of(model)
    proto, graph = skeleton.proto, skeleton.proto.graph
    graphs = list(all_graphs(proto))
    weights = [skeleton.stored(t) for g in graphs for t in (*g.initializer, *g.sparse_initializer)]
    sizes: Counter[str] = Counter()
    for weight in weights:
        sizes[weight.dtype or "unknown"] += weight.nbytes
    stored = {t.name for t in (*graph.initializer, *(s.values for s in graph.sparse_initializer))}
    nodes = [node for scope in (*graphs, *proto.functions) for node in scope.node]
    parameters = sum(weight.count for weight in weights)
    is_packed = any(node.op_type in BLOCK_QUANTISED for node in nodes)
    packed, storing = _packed_counts(model) if is_packed else (0, 0)
    unreadable = (blob.source.problem for blob in skeleton.blobs.values())
    return Summary(
        name=model.name,
        nodes=len(graph.node),
        inner_nodes=len(nodes) - len(graph.node),
        functions=len(proto.functions),
        parameters=parameters,
        constant_elements=sum(map(_constant_elements, nodes)),
        weight_bytes=sizes.total(),
        bytes_by_dtype=dict(sizes.most_common()),
        inputs=_values(value for value in graph.input if value.name not in stored),
        outputs=_values(graph.output),
        ops=dict(Counter(node.op_type for node in graph.node).most_common()),
        opsets=dict(model.opsets),
        ir_version=model.ir_version,
        producer=f"{proto.producer_name} {proto.producer_version}".strip(),
        doc_string=proto.doc_string,
        metadata=dict(model.metadata),
        warnings=tuple(dict.fromkeys(filter(None, unreadable))),
        packed_parameters=packed,
        unpacked_parameters=parameters - storing + packed,
    )


def _packed_counts(model: Model) -> tuple[int, int]:
    """The numbers in block-quantised initializers, and the elements that it takes to store them."""
    packed = 0
    storing: dict[int, int] = {}
    for weight in (weight for graph in model.graphs() for weight in graph.initializers):
        found = quantisation_of(weight)
        if found is not None and found.op in BLOCK_QUANTISED:
            packed += dims_count(found.packing.shape if found.packing else weight.shape)
            parts = weight, found.scale, found.zero_point
            storing |= {id(t): element_count(t) for t in parts if isinstance(t, Constant)}
    return packed, sum(storing.values())


def _values(declared: Iterable[ValueInfoProto]) -> tuple[Value, ...]:
    types = [(value.name, ValueType.from_proto(value.type)) for value in declared]
    return tuple(Value(name, known.dtype, known.shape, known) for name, known in types)


def _constant_elements(node: NodeProto) -> int:
    if node.op_type != "Constant" or plain_domain(node.domain):
        return 0
    return sum(map(_elements, node.attribute))


def _elements(attribute: AttributeProto) -> int:
    if attribute.HasField("t"):
        return dims_count(attribute.t.dims[:])
    if attribute.HasField("sparse_tensor"):
        return dims_count(attribute.sparse_tensor.dims[:])
    listed = len(attribute.floats) + len(attribute.ints) + len(attribute.strings)
    return listed or sum(map(attribute.HasField, ("f", "i", "s")))
