"""Builds small `.tflite` and `.circle` files."""

from pathlib import Path

import flatbuffers
import numpy as np
from circle_schema.v0_10 import circle

_IDENTIFIERS = {".tflite": b"TFL3", ".circle": b"CIR0"}
RELU = circle.ActivationFunctionType.ActivationFunctionType.RELU
VALID = circle.Padding.Padding.VALID


class LiteBuilder:
    """A tensor is known by its index. A `grid` is a scale and a zero point, and makes it int8."""

    def __init__(self) -> None:
        self.graph = table("SubGraph", tensors=[], operators=[], inputs=[], name="main")
        # Buffer 0 is the empty one, which computed tensors point at.
        self.model = table(
            "Model", version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[table("Buffer")]
        )

    def tensor(self, shape, dtype="float32", name=None, grid=None, axis=0) -> int:
        index = len(self.graph.tensors)
        dtype = "int8" if grid and dtype == "float32" else dtype
        kind = getattr(circle.TensorType.TensorType, dtype.upper())
        sizes = [abs(size) for size in shape]
        tensor = table("Tensor", shape=sizes, type=kind, name=name or f"t{index}")
        if sizes != list(shape):
            tensor.shapeSignature = list(shape)
        if grid:
            scale, zero_point = np.broadcast_arrays(*map(np.atleast_1d, grid))
            tensor.quantization = table(
                "QuantizationParameters",
                scale=scale.tolist(),
                zeroPoint=zero_point.tolist(),
                quantizedDimension=axis,
            )
        self.graph.tensors.append(tensor)
        return index

    def input(self, shape, name="x", **traits) -> int:
        self.graph.inputs.append(self.tensor(shape, name=name, **traits))
        return self.graph.inputs[-1]

    def constant(self, values, **traits) -> int:
        """A list stands for int32."""
        values = np.array(values, np.int32) if isinstance(values, list) else np.asarray(values)
        index = self.tensor(values.shape, values.dtype.name, **traits)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(table("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
        return index

    def operator(self, op: str, inputs, outputs, kind: str = "", **options) -> int:
        """`inputs` are tensors or values. `outputs` is a tuple of tensors, or one's shape."""
        reads = [x if isinstance(x, int) else self.constant(x) for x in inputs]
        outputs = outputs if isinstance(outputs, tuple) else (self.tensor(outputs),)
        builtin = circle.BuiltinOperator.BuiltinOperator
        number = getattr(builtin, op, builtin.CUSTOM)
        code = table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127))
        code.customCode = op if number == builtin.CUSTOM else None
        # LiteRT has no first version of it.
        code.version = 2 if op == "BROADCAST_TO" else 1
        operator = table(
            "Operator", opcodeIndex=len(self.model.operatorCodes), inputs=reads, outputs=outputs
        )
        if kind:
            operator.builtinOptionsType = getattr(
                circle.BuiltinOptions.BuiltinOptions, f"{kind}Options"
            )
            operator.builtinOptions = table(f"{kind}Options", **options)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return outputs[0]

    def conv(self, x: int, weight, bias, outputs, **options) -> int:
        """Float weights are given as ONNX has them."""
        kernel = weight if isinstance(weight, int) else weight.transpose(0, 2, 3, 1)
        options = {"strideH": 1, "strideW": 1, **options}
        return self.operator("CONV_2D", [x, kernel, bias], outputs, "Conv2D", **options)

    def save(self, path: Path, *outputs: int) -> Path:
        """By default, the last operator makes the outputs."""
        self.graph.outputs = outputs or self.graph.operators[-1].outputs
        return save_model(self.model, path)


def save_model(model, path: Path) -> Path:
    writer = flatbuffers.Builder(sum(len(b.data) for b in model.buffers if b.data is not None))
    writer.Finish(model.Pack(writer), file_identifier=_IDENTIFIERS[path.suffix])
    path.write_bytes(writer.Output())
    return path


def table(kind: str, **fields):
    made = getattr(getattr(circle, kind), f"{kind}T")()
    assert fields.keys() <= vars(made).keys()
    vars(made).update(fields)
    return made
