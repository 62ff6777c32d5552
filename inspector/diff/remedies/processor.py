"""What this machine's int8 kernels take, and whether they overflow, as on x86 without VNNI."""

import platform

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from inspector.base.progress import Progress
from inspector.graph.loader import load
from inspector.runtime.connection import ModelError
from inspector.runtime.latency import is_processor
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import run_model

_SIZE = 16


def is_x86(options: RunOptions) -> bool:
    return is_processor(options.provider) and platform.machine().lower() in ("x86_64", "amd64")


def int8_overflows(options: RunOptions, progress: Progress) -> bool:
    """It is shown by one product of the largest numbers."""
    x, w = np.full((_SIZE, _SIZE), 255, np.uint8), np.full((_SIZE, _SIZE), 127, np.int8)
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "largest",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.INT32, x.shape)],
        [numpy_helper.from_array(w, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    try:
        got = run_model(load(model), {"x": x}, None, options, progress)["y"]
    except ModelError:
        return False
    return not np.array_equal(got, x.astype(np.int32) @ w)
