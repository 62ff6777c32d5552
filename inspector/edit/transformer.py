"""Builds nodes into a ModelProto, as its opset wants them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import ModelProto, NodeProto, helper

from inspector.base.errors import EditError
from inspector.base.new_names import NamePool
from inspector.graph.operators import opsets_of
from inspector.graph.protos import all_graphs
from inspector.graph.queries import get_value_info
from inspector.graph.writer.declarations import IR_WITH_PLAIN_INITIALIZERS
from inspector.helpers import from_array_extended, tensor_dtype_to_np_dtype

_ACTIVATIONS = ("Relu", "Tanh", "Sigmoid")
# The first opsets in which operators broadcast unasked, and take these values as inputs.
_BROADCAST_OPSET = 7
_BOUNDS_AS_INPUTS_OPSET = 11
_AXES_AS_INPUTS_OPSET = 13


class ModelTransformer:
    """Edits the main graph of a ModelProto in place. Tensors go by name."""

    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self._opset = opsets_of(model).get("", onnx.defs.onnx_opset_version())
        self._names = NamePool(_tensor_names(model))
        self._names.avoid(node.name for graph in all_graphs(model) for node in graph.node)
        self._insert_id = 0
        self._marked: dict[int, NodeProto] = {}
        # For a tensor made here, an older one of the same element type. It saves an inference.
        self._typed_like: dict[str, str] = {}

    def make_tensor_with_base_name(self, base_name: str) -> str:
        """Reserve a name: the base, then a number above those that it has had."""
        return self._names.fresh(base_name)

    def get_insert_id(self) -> int:
        """The position in the node list where the next node goes."""
        return self._insert_id

    def set_insert_id(self, insert_id: int) -> None:
        self._insert_id = insert_id

    def make_node(
        self,
        opcode: str,
        inputs: Sequence[str],
        outputs: Sequence[str] | int,
        *p_args: Any,
        **k_args: Any,
    ) -> list[str]:
        """Insert a node and return its outputs. A count for `outputs` asks for new names."""
        if isinstance(outputs, int):
            outputs = [self.make_tensor_with_base_name("") for _ in range(outputs)]
        node = helper.make_node(opcode, inputs, outputs, *p_args, **k_args)
        self._names.take(outputs)
        self._names.avoid([node.name])
        self._model.graph.node.insert(self._insert_id, node)
        self._insert_id += 1
        return list(outputs)

    def make_constant_tensor(self, tensor_data: ArrayLike, base_name: str) -> str:
        """Add an initializer, and return its name."""
        tensor = from_array_extended(tensor_data, self.make_tensor_with_base_name(base_name))
        graph = self._model.graph
        graph.initializer.append(tensor)
        if self._model.ir_version < IR_WITH_PLAIN_INITIALIZERS:
            declared = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            graph.input.append(declared)
        return str(tensor.name)

    def make_split(self, input: str, split_sizes: Sequence[int], axis: int) -> list[str]:
        return self._with_integers(
            "Split", input, "split", split_sizes, len(split_sizes), axis=axis
        )

    def make_squeeze(self, input: str, axes: Sequence[int]) -> str:
        return self._with_integers("Squeeze", input, "axes", axes)[0]

    def make_unsqueeze(self, input: str, axes: Sequence[int]) -> str:
        return self._with_integers("Unsqueeze", input, "axes", axes)[0]

    def make_concat(self, inputs: Sequence[str], axis: int) -> str:
        return self._keeping_type("Concat", inputs, axis=axis)[0]

    def make_gemm(
        self, A: str, B: str, C: str, trans_a: bool = False, trans_b: bool = False
    ) -> str:
        return self._broadcasting("Gemm", [A, B, C], transA=int(trans_a), transB=int(trans_b))

    def make_add(self, a: str, b: str) -> str:
        return self._broadcasting("Add", [a, b])

    def make_mul(self, a: str, b: str) -> str:
        return self._broadcasting("Mul", [a, b])

    def make_clip(self, input: str, min: float, max: float) -> str:
        if self._opset < _BOUNDS_AS_INPUTS_OPSET:
            return self._keeping_type("Clip", [input], min=float(min), max=float(max))[0]
        dtype = self._dtype_of(input)
        low = self.make_constant_tensor(np.array(min).astype(dtype), "min_")
        high = self.make_constant_tensor(np.array(max).astype(dtype), "max_")
        return self._keeping_type("Clip", [input, low, high])[0]

    def make_act(self, input: str, act_name: str) -> str:
        if act_name not in _ACTIVATIONS:
            raise ValueError(f"Unknown activation {act_name!r}. Use {', '.join(_ACTIVATIONS)}.")
        return self._keeping_type(act_name, [input])[0]

    def mark_for_deletion(self, node: NodeProto) -> None:
        """Record a node of the graph for `delete_marked_nodes`. Until then it stays."""
        # Holding the node keeps its id from being used again.
        self._marked[id(node)] = node

    def delete_marked_nodes(self) -> None:
        nodes = self._model.graph.node
        for position in reversed(range(len(nodes))):
            if id(nodes[position]) in self._marked:
                del nodes[position]
        self._marked.clear()

    def _keeping_type(
        self, op: str, inputs: Sequence[str], count: int = 1, **attributes: Any
    ) -> list[str]:
        outputs = self.make_node(op, inputs, count, **attributes)
        self._typed_like.update(dict.fromkeys(outputs, self._typed_like.get(inputs[0], inputs[0])))
        return outputs

    def _broadcasting(self, op: str, inputs: Sequence[str], **attributes: Any) -> str:
        if self._opset < _BROADCAST_OPSET:
            attributes["broadcast"] = 1
        return self._keeping_type(op, inputs, **attributes)[0]

    def _with_integers(
        self, op: str, input: str, key: str, values: Sequence[int], count: int = 1, **others: Any
    ) -> list[str]:
        """A node whose list of integers is an attribute in old opsets, and an input in new ones."""
        integers = np.array(values, np.int64)
        if self._opset < _AXES_AS_INPUTS_OPSET:
            return self._keeping_type(op, [input], count, **{key: integers.tolist()}, **others)
        constant = self.make_constant_tensor(integers, f"{key}_")
        return self._keeping_type(op, [input, constant], count, **others)

    def _dtype_of(self, name: str) -> np.dtype[Any]:
        source = self._typed_like.get(name, name)
        code = _element_type(self._model, source) or _element_type(
            onnx.shape_inference.infer_shapes(self._model), source
        )
        if not code:
            raise EditError(f"The type of {source!r} is unknown. Declare it in graph.value_info.")
        return tensor_dtype_to_np_dtype(code)


def _element_type(model: ModelProto, name: str) -> int:
    value = get_value_info(model.graph, name)
    return 0 if value is None else int(value.type.tensor_type.elem_type)


def _tensor_names(model: ModelProto) -> Iterator[str]:
    for graph in all_graphs(model):
        for values in (graph.input, graph.output, graph.value_info, graph.initializer):
            yield from (value.name for value in values)
        yield from (sparse.values.name for sparse in graph.sparse_initializer)
        for node in graph.node:
            yield from node.input
            yield from node.output
