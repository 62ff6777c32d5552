"""A PAD before a convolution, folded back into it.

The format's convolutions can pad in only one way, so converters put any other in a PAD of its own.
As an attribute again, it can be compared with the reference's.
"""

from collections import defaultdict

from onnx import GraphProto, NodeProto, helper, numpy_helper


def fold_pads(graph: GraphProto) -> None:
    """Each such Pad becomes an Identity, so that a culprit still names its operator."""
    readers: defaultdict[str, list[NodeProto | None]] = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    for end in graph.output:
        readers[end.name].append(None)
    constants = {tensor.name: tensor for tensor in graph.initializer}

    def convolution_after(node: NodeProto) -> NodeProto | None:
        match readers[node.output[0]]:
            case [NodeProto(op_type="Conv") as reader] if reader.input[0] == node.output[0]:
                return reader
            case [NodeProto(op_type="QuantizeLinear" | "DequantizeLinear") as reader]:
                return convolution_after(reader)
        return None

    for node in graph.node:
        adds_zeros = (
            node.op_type == "Pad"
            and len(node.input) == 2
            and helper.get_node_attr_value(node, "mode") == b"constant"
        )
        if adds_zeros and (convolution := convolution_after(node)):
            widths = numpy_helper.to_array(constants[node.input[1]]).reshape(2, 4)
            if widths.min() >= 0 and not widths[:, :2].any():
                pads = next(a.ints for a in convolution.attribute if a.name == "pads")
                pads[:] = (widths[:, 2:].ravel() + list(pads)).tolist()
                node.op_type = "Identity"
                del node.input[1:], node.attribute[:]
