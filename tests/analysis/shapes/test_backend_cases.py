"""onnx's backend tests declare the shapes that their outputs really have."""

import onnx
from onnx import numpy_helper

from inspector.analysis.shapes import infer_shapes
from inspector.graph.loader import load
from tests.support.backend import backend_models

DATA = "test_data_set_0/input_{}.pb"


def with_symbolic_inputs(path):
    """The model with small inputs as constants, other sizes as symbols and outputs undeclared."""
    proto, sizes = onnx.load(path), {}
    for index, value in enumerate(proto.graph.input):
        dims = value.type.tensor_type.shape.dim
        data = path.parent / DATA.format(index)
        if index and value.type.HasField("tensor_type") and len(dims) <= 1 and data.exists():
            array = numpy_helper.to_array(onnx.load_tensor(data))
            proto.graph.initializer.append(numpy_helper.from_array(array, value.name))
            continue
        for dim in (dim for dim in dims if dim.dim_value > 1):
            sizes[f"n{dim.dim_value}"] = dim.dim_value
            dim.dim_param = f"n{dim.dim_value}"
    expected = [[dim.dim_value for dim in v.type.tensor_type.shape.dim] for v in proto.graph.output]
    for index, value in enumerate(proto.graph.output):
        if not value.type.tensor_type.HasField("shape"):
            expected[index] = None
        value.ClearField("type")
    del proto.graph.value_info[:]
    return load(proto), sizes, expected


def evaluated(dim, sizes):
    try:
        return eval(str(dim), dict(sizes))
    except NameError:  # A new symbol, for a size that depends on data.
        return None


def test_no_expression_contradicts_a_backend_test():
    wrong, outputs, complete = [], 0, 0
    for name, path in backend_models().items():
        if "_expanded" in name and not name.startswith(("test_layer_norm", "test_center")):
            continue  # Hundreds of long variations on the same few operators.
        if not (path.parent / DATA.format(0)).exists():
            continue
        model, sizes, expected = with_symbolic_inputs(path)
        for shapes in (infer_shapes(model), infer_shapes(model, sizes)):
            for tensor, real in zip(model.graph.outputs, expected, strict=True):
                shape = shapes.of(tensor).shape
                outputs += real is not None
                if real is None or shape is None:
                    continue
                found = [evaluated(dim, sizes) for dim in shape]
                complete += found == real
                if len(found) != len(real) or any(
                    mine not in (None, theirs) for mine, theirs in zip(found, real, strict=True)
                ):
                    wrong.append((name, shape, real))
    assert wrong == []
    assert complete > 0.9 * outputs > 3000
