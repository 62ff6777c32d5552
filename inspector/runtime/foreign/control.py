"""A model that any runtime gets right. On one that does not, no excerpt's result blames a node."""

import numpy as np
from onnx import ModelProto, TensorProto, helper

from inspector.graph.storage.skeleton import Skeleton
from inspector.runtime.connection import CrashError, ModelError
from inspector.runtime.foreign.child import ForeignChild
from inspector.runtime.foreign.setups import Setup

_INPUT = np.linspace(-1, 1, 192, dtype=np.float32).reshape(1, 3, 8, 8)
# There are two, since an operator of the first may be the very one that is wrong.
_CONTROLS = (
    {"Relu": np.maximum(_INPUT, 0), "Neg": -_INPUT},
    {"Tanh": np.tanh(_INPUT), "Abs": np.abs(_INPUT)},
)
# A runtime may compute in int8.
_ROOM = 0.05


def passes_control(child: ForeignChild, setup: Setup, like: ModelProto) -> bool:
    """Whether it loads the file that it is given, and tells the outputs apart.

    Beside a model of one output, it may refuse to give two.
    """
    for control in _CONTROLS:
        is_right = _is_right(child, setup, like, control)
        if is_right is None and len(like.graph.output) == 1:
            is_right = _is_right(child, setup, like, dict([*control.items()][:1]))
        if is_right:
            return True
    return False


def _is_right(
    child: ForeignChild, setup: Setup, like: ModelProto, expected: dict[str, np.ndarray]
) -> bool | None:
    """None if it does not run. The outputs are named for their operators, and are not sorted."""
    given, *results = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, _INPUT.shape)
        for name in ("control", *expected)
    )
    nodes = [helper.make_node(op, [given.name], [op], f"{op}_0") for op in expected]
    # A model may use none of ONNX's own operators.
    opsets = [opset for opset in like.opset_import if not opset.domain]
    proto = helper.make_model(
        helper.make_graph(nodes, "control", [given], results),
        ir_version=like.ir_version,
        opset_imports=opsets or [helper.make_opsetid("", 13)],
    )
    try:
        got = child.run_once(Skeleton(proto, {}), setup.settings, {given.name: _INPUT})
    except (ModelError, CrashError):
        return None
    return all(
        getattr(got[op], "shape", None) == _INPUT.shape and np.allclose(got[op], value, 0, _ROOM)
        for op, value in expected.items()
    )
