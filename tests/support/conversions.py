"""What converters do to a model. Each function writes `target`, and returns it."""

import logging
import os
import random
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from ml_dtypes import float8_e4m3fn
from onnx import helper, numpy_helper

# By default the static quantiser also takes attention masks and boxes, which ruins the model.
ONLY_PRODUCTS = {"op_types_to_quantize": ["Conv", "MatMul", "Gemm"]}
_TO_NHWC, _TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
_ELEMENTWISE = ("Relu", "Elu", "Softsign", "Identity", "Add", "Sub")


def scramble(model: onnx.ModelProto, seed: int = 0) -> dict[str, str]:
    """Give inner tensors each other's names, rename the nodes and shuffle them, all in place.

    Returns each new tensor name's old one. The graph must have no bodies.
    """
    chance = random.Random(seed)
    graph = model.graph
    kept = {"", *(value.name for value in (*graph.input, *graph.output))}
    names = [t.name for t in graph.initializer] + [n for node in graph.node for n in node.output]
    names = [name for name in names if name not in kept]
    renamed = dict(zip(names, chance.sample(names, len(names)), strict=True))
    for tensor in graph.initializer:
        tensor.name = renamed.get(tensor.name, tensor.name)
    del graph.value_info[:]
    nodes = _shuffled(list(graph.node), chance)
    for index, node in enumerate(nodes):
        node.name = f"n{index}"
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
    del graph.node[:]
    graph.node.extend(nodes)
    return {new: old for old, new in renamed.items()}


def _shuffled(nodes: list[onnx.NodeProto], chance: random.Random) -> list[onnx.NodeProto]:
    """A random order in which they can still run."""
    made = {name for node in nodes for name in node.output if name}
    waiting = [made.intersection(node.input) for node in nodes]
    readers: dict[str, list[int]] = {}
    for index, names in enumerate(waiting):
        for name in names:
            readers.setdefault(name, []).append(index)
    ready = [index for index, names in enumerate(waiting) if not names]
    order = []
    while ready:
        order.append(nodes[ready.pop(chance.randrange(len(ready)))])
        for name in order[-1].output:
            for index in readers.get(name, ()):
                waiting[index].remove(name)
                if not waiting[index]:
                    ready.append(index)
    return order


def with_data_file(source: Path, target: Path) -> Path:
    """The weights go to a file beside it, so that a changed copy of the graph is small."""
    save_with_data_file(onnx.load(source), target)
    return target


def fused(source: Path, target: Path, level: str = "EXTENDED") -> Path:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = getattr(
        onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}"
    )
    options.optimized_model_filepath = str(target)
    options.add_session_config_entry("session.disable_prepacking", "1")
    # Given a path, it would leave references to that model's data file.
    whole = onnx.load(source).SerializeToString()
    onnxruntime.InferenceSession(whole, options, ["CPUExecutionProvider"])
    return target


def float16(source: Path, target: Path) -> Path:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    with quietly():
        save_with_data_file(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)
    return target


def dynamic_int8(source: Path, target: Path, signed: bool = False, **options) -> Path:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    weight_type = QuantType.QInt8 if signed else QuantType.QUInt8
    with quietly():
        quantize_dynamic(_without_shapes(source), target, weight_type=weight_type, **options)
    return with_data_file(target, target)


def qdq(
    source: Path, target: Path, calibration: Iterable[dict[str, np.ndarray]], **options
) -> Path:
    from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

    samples = iter(calibration)

    class Reader(CalibrationDataReader):
        def get_next(self):
            return next(samples, None)

    with quietly():
        model = _without_shapes(source)
        quantize_static(model, target, Reader(), **{"activation_type": QuantType.QUInt8, **options})
    return with_data_file(target, target)


def qoperator(
    source: Path, target: Path, calibration: Iterable[dict[str, np.ndarray]], **options
) -> Path:
    from onnxruntime.quantization import QuantFormat

    return qdq(source, target, calibration, quant_format=QuantFormat.QOperator, **options)


def four_bit(source: Path, target: Path, **options) -> Path:
    with quietly():
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantiser = MatMulNBitsQuantizer(onnx.load(source), **{"block_size": 32, **options})
        quantiser.process()
    quantiser.model.topological_sort()
    save_with_data_file(quantiser.model.model, target)
    return target


def code_book(source: Path, target: Path) -> Path:
    """bitsandbytes' NF4: four bits that pick one of 16 numbers."""
    with quietly():
        from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

        quantiser = MatMulBnb4Quantizer(onnx.load(source), MatMulBnb4Quantizer.NF4, 64)
        quantiser.process()
    quantiser.model.topological_sort()
    save_with_data_file(quantiser.model.model, target)
    return target


def float8_by_peak(source: Path, target: Path, feeds: dict[str, np.ndarray]) -> Path:
    """The operands of each product with a weight, scaled so that their peak is float8's 448."""
    model = onnx.version_converter.convert_version(onnx.load(source), 19)
    graph, model.ir_version = model.graph, 9
    weights = {tensor.name: tensor for tensor in graph.initializer}
    products = [
        node for node in graph.node if node.op_type == "MatMul" and node.input[1] in weights
    ]
    names = list(dict.fromkeys(node.input[0] for node in products))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = onnxruntime.InferenceSession(model.SerializeToString()).run(names, feeds)
    del graph.output[-len(names) :]
    real = dict(zip(names, values, strict=True))
    real |= {node.input[1]: numpy_helper.to_array(weights[node.input[1]]) for node in products}
    graph.initializer.append(numpy_helper.from_array(np.zeros((), float8_e4m3fn), "zero"))
    for name, value in real.items():
        scale, stored = np.abs(value).max() / np.float32(448), f"{name}_stored"
        settings = [f"{name}_scale", "zero"]
        graph.initializer.append(numpy_helper.from_array(scale, settings[0]))
        nodes = [helper.make_node("DequantizeLinear", [stored, *settings], [f"{name}_real"])]
        if name in weights:
            narrow = (value / scale).astype(float8_e4m3fn)
            weights[name].CopyFrom(numpy_helper.from_array(narrow, stored))
        else:
            nodes.append(helper.make_node("QuantizeLinear", [name, *settings], [stored]))
        first = next(place for place, node in enumerate(graph.node) if name in node.input)
        for node in nodes:
            graph.node.insert(first, node)
    for node in products:
        node.input[:] = [f"{name}_real" for name in node.input]
    save_with_data_file(model, target)
    return target


def float8(source: Path, target: Path, calibration: Iterable[dict[str, np.ndarray]]) -> Path:
    """onnxruntime scales by the standard deviation, and so clips what lies 4.5 times as far."""
    from onnxruntime.quantization import CalibrationMethod, QuantType

    onnx.save(onnx.version_converter.convert_version(onnx.load(source), 19), target)
    types = dict.fromkeys(("activation_type", "weight_type"), QuantType.QFLOAT8E4M3FN)
    method = CalibrationMethod.Distribution
    return qdq(target, target, calibration, calibrate_method=method, **types, **ONLY_PRODUCTS)


def by_nncf(
    source: Path, target: Path, calibration: Iterable[dict[str, np.ndarray]], smoothed: bool = False
) -> Path:
    """NNCF corrects biases. In a transformer it also moves scales from values to weights."""
    # Otherwise it sends telemetry.
    os.environ["NNCF_CI"] = "1"
    import nncf

    nncf.disable_logging()
    model, samples = onnx.load(source), list(calibration)
    if model.opset_import[0].version < 13:
        model = onnx.version_converter.convert_version(model, 13)
    kind = nncf.ModelType.TRANSFORMER if smoothed else None
    model = nncf.quantize(model, nncf.Dataset(samples), subset_size=len(samples), model_type=kind)
    save_with_data_file(model, target)
    return target


def slimmed(source: Path, target: Path) -> Path:
    import onnxslim

    save_with_data_file(onnxslim.slim(onnx.load(source)), target)
    return target


def transformer_optimised(source: Path, target: Path, model_type: str = "bert") -> Path:
    from onnxruntime.transformers.optimizer import optimize_model

    with quietly():
        optimised = optimize_model(onnx.load(source), model_type, opt_level=0)
        optimised.topological_sort()
    save_with_data_file(optimised.model, target)
    return target


def optimum_o3(source: Path, target: Path, model_type: str = "bert") -> Path:
    """onnxruntime's optimiser with the settings of Optimum's level O3, which approximates GELU."""
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model

    fusions = FusionOptions(model_type)
    fusions.enable_gelu_approximation, fusions.enable_embed_layer_norm = True, False
    with quietly():
        optimised = optimize_model(
            str(source), model_type, optimization_options=fusions, opt_level=2
        )
        optimised.topological_sort()
    save_with_data_file(optimised.model, target)
    return target


def _without_shapes(source: Path) -> onnx.ModelProto:
    """The quantisers transpose Gemm's weights, and then stumble on their recorded shapes."""
    model = onnx.load(source)
    del model.graph.value_info[:]
    return model


def to_nhwc(model: onnx.ModelProto) -> None:
    """As converters from TensorFlow leave a network of Conv, Relu, Add and pools, in place.

    Its input and every tensor of rank 4 have the channels last, but for Transposes around the
    operators that ONNX has only with the channels first.
    """
    graph = model.graph
    dims = graph.input[0].type.tensor_type.shape.dim
    moved = [
        onnx.TensorShapeProto.Dimension.FromString(dims[a].SerializeToString()) for a in _TO_NHWC
    ]
    del dims[:]
    dims.extend(moved)
    nodes, last = [], {graph.input[0].name}
    for index, node in enumerate(graph.node):
        if node.input[0] in last and node.op_type in _ELEMENTWISE:
            last.add(node.output[0])
        elif node.input[0] in last:
            turned = f"channels first {index}"
            nodes.append(helper.make_node("Transpose", node.input[:1], [turned], perm=_TO_NCHW))
            node.input[0] = turned
            if node.op_type != "Flatten":
                result, node.output[0] = node.output[0], f"result {index}"
                back = helper.make_node("Transpose", node.output[:1], [result], perm=_TO_NHWC)
                nodes += [node, back]
                last.add(result)
                continue
        nodes.append(node)
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)


def save_with_data_file(model: onnx.ModelProto, target: Path) -> None:
    data = target.with_suffix(".data")
    data.unlink(missing_ok=True)
    onnx.save(model, target, save_as_external_data=True, location=data.name)


@contextmanager
def quietly() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
