"""A ModelTransformer for arithmetic in one element type."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, TensorProto

from inspector.edit.transformer import ModelTransformer
from inspector.graph.writer.declarations import IR_WITH_PLAIN_INITIALIZERS
from inspector.helpers import from_array_extended, np_dtype_to_tensor_dtype

_EXPAND_OPSET = 8
_WHERE_OPSET = 9


class StepBuilder(ModelTransformer):
    """Names each node under `scope`, so that the module tree can fold the steps."""

    def __init__(self, model: ModelProto) -> None:
        super().__init__(model)
        self.opset = self._opset
        self.scope = ""
        self._dtype: np.dtype[Any] = np.dtype(np.float32)
        self._constants: dict[bytes, str] = {}

    def start(self, position: int, scope: str, dtype: np.dtype[Any]) -> None:
        self.set_insert_id(position)
        self.scope = scope
        self._dtype = dtype
        self._constants.clear()

    def make_node(
        self,
        opcode: str,
        inputs: Sequence[str],
        outputs: Sequence[str] | int,
        *p_args: Any,
        **k_args: Any,
    ) -> list[str]:
        name = self.make_tensor_with_base_name(f"{self.scope}/{opcode}_")
        if isinstance(outputs, int):
            outputs = [self.make_tensor_with_base_name(f"{name}_output_") for _ in range(outputs)]
        return super().make_node(opcode, inputs, outputs, *p_args, name=name, **k_args)

    def make_constant_tensor(self, tensor_data: ArrayLike, base_name: str) -> str:
        """Every step needs the same few constants, so equal ones are shared."""
        tensor = from_array_extended(tensor_data)
        key = tensor.SerializeToString()
        if key not in self._constants:
            if self._model.ir_version < IR_WITH_PLAIN_INITIALIZERS:
                # An initializer would add an input to the model.
                self._constants[key] = self.op("Constant", value=tensor)
            else:
                self._constants[key] = super().make_constant_tensor(tensor_data, base_name)
        return self._constants[key]

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.make_node(op, inputs, 1, **attributes)[0]

    def number(self, value: ArrayLike) -> str:
        return self.make_constant_tensor(np.array(value).astype(self._dtype), "constant_")

    def subtract(self, a: str, b: str) -> str:
        return self._broadcasting("Sub", [a, b])

    def unstack(self, tensor: str, count: int, axis: int) -> list[str]:
        """The `count` slices along an axis, without that axis."""
        slices = self.make_split(tensor, [1] * count, axis) if count > 1 else [tensor]
        return [self.make_squeeze(one, [axis]) for one in slices]

    def zeros(self, width: int, like: str, batch_axis: int) -> str:
        """Zeros of shape [batch, width], for a batch size that only the run knows."""
        op, columns = ("Expand", width) if self.opset >= _EXPAND_OPSET else ("Tile", 1)
        batch = self.op("Gather", self.op("Shape", like), self._integers(batch_axis))
        shape = self.make_concat([batch, self._integers(columns)], 0)
        return self.op(op, self.number(np.zeros((1, width))), shape)

    def exceeds(self, counts: str, limit: int) -> str:
        """Compared as float32, because old opsets compare no integers."""
        bound = self.make_constant_tensor(np.float32(limit), "step_")
        return self._broadcasting("Greater", [counts, bound])

    def as_counts(self, lengths: str) -> str:
        """Sequence lengths as a column, ready for `exceeds`."""
        return self.make_unsqueeze(self.op("Cast", lengths, to=TensorProto.FLOAT), [1])

    def where(self, condition: str, chosen: str, otherwise: str) -> str:
        if self.opset >= _WHERE_OPSET:
            return self.op("Where", condition, chosen, otherwise)
        code = np_dtype_to_tensor_dtype(self._dtype)
        yes, no = (self.op("Cast", c, to=code) for c in (condition, self.op("Not", condition)))
        return self.make_add(self.make_mul(chosen, yes), self.make_mul(otherwise, no))

    def _integers(self, *values: int) -> str:
        return self.make_constant_tensor(np.array(values, np.int64), "integers_")

    def _dtype_of(self, name: str) -> np.dtype[Any]:
        return self._dtype
