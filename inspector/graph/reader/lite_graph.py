"""A LiteRT or Circle file as a graph of its own operators, in a domain named for its format."""

from typing import Any

from onnx import GraphProto, NodeProto, ValueInfoProto, helper

from inspector.graph.reader.limits import MAX_NESTING
from inspector.graph.reader.lite_file import LiteFile, LiteOperator, LiteTensor, weight_proto
from inspector.graph.storage.skeleton import Skeleton
from inspector.graph.storage.sources import Blob

IR_VERSION = 10
_BODY = "_subgraph_index"


def lite_skeleton(file: LiteFile, domain: str, name: str) -> Skeleton:
    graphs = _Graphs(file, domain)
    proto = helper.make_model(
        graphs.graph(0, depth=0),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(domain, file.version)],
        producer_name=file.producer,
    )
    if others := [file.graphs[index].name or str(index) for index in sorted(graphs.unused)]:
        helper.set_model_props(proto, {"subgraphs not shown": ", ".join(others)})
    return Skeleton(proto, graphs.blobs, name)


def declaration(tensor: LiteTensor) -> ValueInfoProto:
    return helper.make_tensor_value_info(tensor.name, tensor.dtype, tensor.signature)


class _Graphs:
    def __init__(self, file: LiteFile, domain: str) -> None:
        self._file, self._domain = file, domain
        self.blobs: dict[str, Blob] = {}
        # Each is shown once, under the first operator that runs it.
        self.unused = set(range(len(file.graphs)))

    def graph(self, index: int, depth: int) -> GraphProto:
        self.unused.remove(index)
        graph = self._file.graphs[index]
        read = [t for operator in graph.operators for t in operator.reads]
        made = [t for operator in graph.operators for t in operator.outputs]
        weights = [t for t in dict.fromkeys((*read, *graph.outputs)) if t.data is not None]
        ends, inner = set(graph.outputs), set(made)
        return helper.make_graph(
            [self._node(operator, inner, depth) for operator in graph.operators],
            graph.name or "main",
            list(map(declaration, graph.inputs)),
            list(map(declaration, graph.outputs)),
            [weight_proto(weight, self.blobs) for weight in weights],
            value_info=[declaration(tensor) for tensor in made if tensor not in ends],
        )

    def _node(self, operator: LiteOperator, inner: set[LiteTensor], depth: int) -> NodeProto:
        inputs = [tensor.name if tensor else "" for tensor in operator.inputs]
        outputs = [tensor.name for tensor in operator.outputs]
        node = helper.make_node(operator.op, inputs, outputs, operator.name, domain=self._domain)
        for name, value in (*operator.options.items(), *_scalings(operator, inner).items()):
            if name.endswith(_BODY) and value in self.unused and depth < MAX_NESTING:
                body = self.graph(value, depth + 1)
                node.attribute.append(helper.make_attribute(name.removesuffix(_BODY), body))
            elif value != []:
                node.attribute.append(helper.make_attribute(name, value))
        return node


def _scalings(operator: LiteOperator, inner: set[LiteTensor]) -> dict[str, Any]:
    """ONNX's tensors have no scale. It shows on the node that makes one, or else on its reader."""
    found = {}
    unmade = [None if tensor in inner else tensor for tensor in operator.inputs]
    for role, tensors in (("input", unmade), ("output", operator.outputs)):
        for slot, tensor in enumerate(tensors):
            if tensor is not None and tensor.scaling is not None:
                scale, zero_point, _ = tensor.scaling
                found[f"{role}{slot}_scale"] = scale.squeeze().tolist()
                if zero_point.any():
                    found[f"{role}{slot}_zero_point"] = zero_point.squeeze().tolist()
    return found
