"""The remedy for float16 overflow: float32 for all the nodes that make or read the large values."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnx import ModelProto, TensorProto

from inspector.analysis.shapes import infer_shapes
from inspector.base.progress import Progress
from inspector.diff.remedies.working_copy import InPlace, WorkingCopy
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.node import Node
from inspector.graph.protos import all_nodes, all_tensors
from inspector.graph.storage.skeleton import skeleton_of
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import FLOAT16_MAX
from inspector.runtime.gauges import peaks

# Other inputs may take such a value past it.
_NEAR_LIMIT = FLOAT16_MAX / 4
_TYPE_SETTINGS = ("to", "dtype", "output_dtype")


@dataclass(frozen=True, eq=False)
class WideStretch(InPlace):
    """Neighbouring float16 nodes that overflow, and are to compute in float32."""

    kind = "float32"
    stage = 2
    # What the nodes of the stretch make, and the float16 tensors that they make or read.
    results: frozenset[str]
    halves: frozenset[str]

    def apply(self, working: WorkingCopy) -> None:
        ordered = working.model.graph.sorted_nodes()
        nodes = [node for node in ordered if any(t.name in self.results for t in node.outputs)]
        wide: dict[str, Tensor] = {}
        for node in nodes:
            for slot, tensor in enumerate(node.inputs):
                if tensor.name in self.halves:
                    if tensor.name not in wide:
                        cast = working.variable(tensor)
                        wide[tensor.name] = working.add(
                            node, "Cast", [tensor], cast, to=TensorProto.FLOAT
                        )
                    node.inputs[slot] = wide[tensor.name]
            if node.op == "Cast" and node.attrs["to"] == TensorProto.FLOAT16:
                node.attrs["to"] = TensorProto.FLOAT
            for slot, tensor in enumerate(node.outputs):
                if tensor.name in self.halves:
                    node.outputs[slot] = wide[tensor.name] = working.variable(tensor)
                    working.add(node, "Cast", [wide[tensor.name]], tensor, to=TensorProto.FLOAT16)


def overflowing_stretches(
    side: ModelSide, samples: Sequence[Mapping[str, Any]], progress: Progress
) -> list[WideStretch]:
    """The stretches in which float16 overflows.

    They are found by running the candidate in float32 throughout, where nothing overflows.
    """
    if not _mentions_float16(side.skeleton.proto):
        return []
    candidate, options = side.model, side.options
    shapes = infer_shapes(candidate, progress=progress)
    types = ((tensor.name, shapes.of(tensor)) for tensor in candidate.graph.tensors())
    halves = frozenset(name for name, t in types if (t.kind, t.dtype) == ("tensor", "float16"))
    nodes = [node for node in candidate.graph.sorted_nodes() if _can_widen(node, halves)]
    if not nodes:
        return []
    working = WorkingCopy(candidate)
    whole = _stretch(nodes, halves, "")
    whole.apply(working)
    wide = {name: working.model.tensor(name).i().name for name in whole.results & halves}
    runs = list(peaks(skeleton_of(working.model), wide.values(), samples, options, progress))
    sizes = {name: max(run[inner] for run in runs) for name, inner in wide.items()}
    sizes = {name: size for name, size in sizes.items() if _NEAR_LIMIT < size < math.inf}
    # Nodes that share a large tensor are in one stretch.
    parts: list[tuple[set[str], list[Node]]] = []
    for node in nodes:
        if large := sizes.keys() & {tensor.name for tensor in (*node.inputs, *node.outputs)}:
            joined = [part for part in parts if part[0] & large]
            parts = [part for part in parts if not part[0] & large]
            earlier = [member for _, members in joined for member in members]
            parts.append((large.union(*(names for names, _ in joined)), [*earlier, node]))
    return [
        _stretch(members, halves, f"values reach {peak:.3g}, and float16 ends at {FLOAT16_MAX}")
        for names, members in parts
        if (peak := max(sizes[name] for name in names)) > FLOAT16_MAX
        # What is filled with the very limit is a mask, which may as well become infinite.
        and all(sizes[name] != FLOAT16_MAX for name in names)
    ]


def _mentions_float16(proto: ModelProto) -> bool:
    """Far quicker than inferring the types. A result has its type from a tensor or an attribute."""
    types = {tensor.data_type for tensor in all_tensors(proto)}
    types |= {value.type.tensor_type.elem_type for value in proto.graph.input}
    types |= {a.i for node in all_nodes(proto) for a in node.attribute if a.name in _TYPE_SETTINGS}
    return TensorProto.FLOAT16 in types


def _can_widen(node: Node, halves: frozenset[str]) -> bool:
    """Whether a node can run in float32. Not a node whose type is set by a body, or by an attribute
    other than Cast's.
    """
    typed = (*node.inputs, *node.outputs) if node.op == "Cast" else node.inputs
    is_fixed = node.subgraphs or re.search("Sequence|Optional|Random", node.op)
    return not is_fixed and any(tensor.name in halves for tensor in typed)


def _stretch(nodes: list[Node], halves: frozenset[str], detail: str) -> WideStretch:
    results = frozenset(tensor.name for node in nodes for tensor in node.outputs if tensor.name)
    return WideStretch(tuple(node.label for node in nodes), nodes[0].op, detail, results, halves)
