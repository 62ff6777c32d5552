"""LiteRT's and Circle's flatbuffers, as plain records. Their weights stay on disk.

Circle's schema extends TFLite's, so it reads both, and no runtime need be installed.
"""

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from circle_schema.v0_10 import circle
from numpy.typing import NDArray
from onnx import TensorProto

from inspector.base.errors import ModelFileError
from inspector.base.new_names import NamePool
from inspector.graph.reader.limits import INLINE_BYTES, MAX_NODES, MAX_PROTO_BYTES
from inspector.graph.storage.references import refer
from inspector.graph.storage.sources import Blob, ByteSource, UnreadableSource
from inspector.graph.storage.tensors import dims_count, packed_bytes
from inspector.graph.value_type import dtype_code

# Where the schema's name for a type is not ONNX's, or where only TFLite's has the type.
_TYPES = {-1: "uint4", 19: "int2", 20: "uint4", 21: "float8_e4m3fn", 22: "float8_e5m2"}
_QUANTISED = (TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16)
# The options that hold a member of one of the schema's enums.
_ENUMS = {
    "padding": "Padding",
    "fused_activation_function": "ActivationFunctionType",
    "mode": "MirrorPadMode",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    **dict.fromkeys(("in_data_type", "out_data_type", "out_type", "output_type"), "TensorType"),
}


class Scaling(NamedTuple):
    """real = (stored - zero_point) * scale. Several scales run along `axis`."""

    scale: NDArray[np.float32]
    zero_point: NDArray[np.int64]
    axis: int


@dataclass(frozen=True, eq=False)
class LiteTensor:
    index: int
    # Unique in the file. An input or an output has the name by which callers know it.
    name: str
    # ONNX's code for its type.
    dtype: int
    shape: tuple[int, ...]
    # The same, with None for each size that the caller may choose.
    signature: tuple[int | None, ...]
    data: Blob | None
    scaling: Scaling | None

    @property
    def grid(self) -> tuple[float, int] | None:
        """The one scale and zero point of a quantised activation."""
        if self.scaling is None or self.scaling.scale.size > 1 or self.dtype not in _QUANTISED:
            return None
        return self.scaling.scale.item(), self.scaling.zero_point.item()


@dataclass(frozen=True, eq=False)
class LiteOperator:
    index: int
    # Operators have no names in the file. This is what the runtime's messages go by: "CONV_2D_3".
    name: str
    op: str
    # None for one that is left out.
    inputs: tuple[LiteTensor | None, ...]
    outputs: tuple[LiteTensor, ...]
    options: Mapping[str, Any]

    @property
    def reads(self) -> list[LiteTensor]:
        """Each of its inputs once."""
        return [tensor for tensor in dict.fromkeys(self.inputs) if tensor is not None]


class LiteGraph(NamedTuple):
    name: str
    inputs: tuple[LiteTensor, ...]
    outputs: tuple[LiteTensor, ...]
    operators: tuple[LiteOperator, ...]


class LiteFile(NamedTuple):
    version: int
    producer: str
    # The main one first. The others are bodies, or further entry points.
    graphs: tuple[LiteGraph, ...]


def read_lite_file(source: ByteSource, name: str) -> LiteFile:
    try:
        return _Reader(source, name).file()
    # What the library raises for an offset that leads out of the file.
    except (struct.error, IndexError, TypeError, ValueError) as error:
        raise ModelFileError(
            f"{name}: is truncated or damaged. Download or convert it again."
        ) from error


class _Reader:
    def __init__(self, source: ByteSource, name: str) -> None:
        self._source, self._name = source, name
        # A flatbuffer is no larger. Past it come only the weights of a very large model.
        self._bytes = np.frombuffer(source.read(0, min(source.size, MAX_PROTO_BYTES)), np.uint8)
        self._model = circle.Model.Model.GetRootAs(self._bytes.data)
        self._names = NamePool([])
        # Tables may be shared, so a small file could list far more than it holds.
        self._room = MAX_NODES + source.size

    def file(self) -> LiteFile:
        model = self._model
        if not model.SubgraphsLength():
            raise ValueError("no graph")
        graphs = tuple(self._graph(index) for index in self._range(model.SubgraphsLength()))
        return LiteFile(model.Version(), _text(model.Description()), graphs)

    def _graph(self, index: int) -> LiteGraph:
        graph = self._model.Subgraphs(index)
        known_as = {} if index else self._signature_names()
        places = self._range(graph.TensorsLength())
        # The ends are the first to choose their names.
        tensors = {
            place: self._tensor(graph.Tensors(place), place, known_as.get(place))
            for place in sorted(places, key=lambda place: place not in known_as)
        }
        in_order = [tensors[place] for place in places]
        operators = [
            self._operator(graph.Operators(place), place, in_order)
            for place in self._range(graph.OperatorsLength())
        ]
        inputs, outputs = (
            tuple(in_order[place] for place in self._vector(ends))
            for ends in (graph.InputsAsNumpy(), graph.OutputsAsNumpy())
        )
        return LiteGraph(_text(graph.Name()), inputs, outputs, tuple(operators))

    def _signature_names(self) -> dict[int, str]:
        """TensorFlow calls an output "StatefulPartitionedCall:0", and its signature "logits"."""
        for index in self._range(self._model.SignatureDefsLength()):
            signature = self._model.SignatureDefs(index)
            if signature.SubgraphIndex() == 0:
                ends = [
                    *map(signature.Outputs, self._range(signature.OutputsLength())),
                    *map(signature.Inputs, self._range(signature.InputsLength())),
                ]
                return {end.TensorIndex(): _text(end.Name()) for end in ends}
        return {}

    def _tensor(self, tensor: Any, index: int, known_as: str | None) -> LiteTensor:
        name = self._unique(known_as or _text(tensor.Name()) or f"tensor_{index}")
        kind = _TYPES.get(tensor.Type()) or _members("TensorType").get(tensor.Type(), "").lower()
        dtype, shape = dtype_code(kind), tuple(self._vector(tensor.ShapeAsNumpy()))
        sizes = self._vector(tensor.ShapeSignatureAsNumpy()) or shape
        signature = tuple(size if size >= 0 else None for size in sizes)
        data = self._data(tensor.Buffer())
        is_plain = tensor.Sparsity() is None and not tensor.CompressionType()
        if data is not None and not (
            is_plain and 0 < packed_bytes(dtype, dims_count(shape)) <= data.length
        ):
            problem = f"{self._name}: {name!r} is not stored as a plain array, and is not read."
            data = Blob(UnreadableSource(problem), 0, data.length)
        elif data is not None:
            data = Blob(data.source, data.offset, packed_bytes(dtype, dims_count(shape)))
        scaling = self._scaling(tensor.Quantization()) if "int" in kind else None
        return LiteTensor(index, name, dtype, shape, signature, data, scaling)

    def _data(self, index: int) -> Blob | None:
        if not 0 < index < self._model.BuffersLength():
            return None
        buffer = self._model.Buffers(index)
        offset, size = buffer.Offset(), buffer.Size()
        if buffer.DataLength():
            data = buffer.DataAsNumpy()
            offset, size = data.ctypes.data - self._bytes.ctypes.data, data.size
        if offset + size > self._source.size:
            raise ValueError("a buffer lies past the end")
        return Blob(self._source, offset, size) if size else None

    def _scaling(self, table: Any) -> Scaling | None:
        if table is None or not table.ScaleLength() or not table.ScaleAsNumpy().any():
            return None
        scale = np.array(self._vector(table.ScaleAsNumpy()), np.float32)
        zero_point = np.resize(self._vector(table.ZeroPointAsNumpy()) or [0], scale.shape)
        return Scaling(scale, zero_point, table.QuantizedDimension())

    def _operator(self, operator: Any, index: int, tensors: list[LiteTensor]) -> LiteOperator:
        if operator.OpcodeIndex() >= self._model.OperatorCodesLength():
            raise ValueError("no such operator")
        code = self._model.OperatorCodes(operator.OpcodeIndex())
        # Old files have only the narrow field. Circle's own operators are negative.
        number = code.BuiltinCode() or code.DeprecatedBuiltinCode()
        op = _text(code.CustomCode()) or _members("BuiltinOperator").get(number, f"OP_{number}")
        reads, writes = map(self._vector, (operator.InputsAsNumpy(), operator.OutputsAsNumpy()))
        inputs = tuple(tensors[place] if place >= 0 else None for place in reads)
        outputs = tuple(tensors[place] for place in writes)
        name = self._unique(f"{op}_{index}")
        return LiteOperator(index, name, op, inputs, outputs, self._options(operator))

    def _options(self, operator: Any) -> dict[str, Any]:
        table = circle.BuiltinOptions.BuiltinOptionsCreator(
            operator.BuiltinOptionsType(), operator.BuiltinOptions()
        ) or circle.BuiltinOptions2.BuiltinOptions2Creator(
            operator.BuiltinOptions2Type(), operator.BuiltinOptions2()
        )
        options = {}
        for field, value in vars(table).items() if table else ():
            name = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", field)
            if name in _ENUMS:
                options[name] = _members(_ENUMS[name]).get(value, value)
            elif isinstance(value, np.ndarray):
                options[name] = self._vector(value)
            # The bias shows its own type, and this option reads as float32 where it is unset.
            elif value is not None and name != "quantized_bias_type":
                options[name] = value
        return options

    def _vector(self, numbers: Any) -> list[Any]:
        """The library gives 0 for a vector that is absent."""
        if not isinstance(numbers, np.ndarray):
            return []
        self._spend(numbers.size)
        return list(numbers.tolist())

    def _range(self, length: int) -> range:
        self._spend(4 * length)
        return range(length)

    def _spend(self, amount: int) -> None:
        self._room -= amount
        if self._room < 0:
            raise ValueError("it lists more than it holds")

    def _unique(self, wanted: str) -> str:
        self._spend(len(wanted) // 4)
        return self._names.claim(wanted)


@cache
def _members(enum: str) -> dict[int, str]:
    members = vars(getattr(getattr(circle, enum), enum))
    return {number: name for name, number in members.items() if not name.startswith("_")}


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")


def weight_proto(tensor: LiteTensor, blobs: dict[str, Blob]) -> TensorProto:
    """A constant as an initializer. A large one refers to its bytes, by a new key of `blobs`."""
    assert tensor.data is not None
    proto = TensorProto(name=tensor.name, data_type=tensor.dtype, dims=tensor.shape)
    if tensor.data.length > INLINE_BYTES or tensor.data.source.problem:
        refer(proto, tensor.data, blobs)
    else:
        proto.raw_data = tensor.data.read()
    return proto
