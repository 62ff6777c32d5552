"""The cases among onnx's node tests that OpenVINO gets wrong, each inside a larger model.

A case counts if plain runs of that model differ: one on onnxruntime, and one on OpenVINO in
float32. `diff` then gets OpenVINO's default settings, and must name the case's node alone.
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import inspector
from inspector.base.progress import SILENT
from inspector.runtime.connection import CrashError, ModelError
from inspector.runtime.foreign.child import ForeignChild
from inspector.runtime.foreign.setups import setup_of
from tests.benchmarks.harness import Result
from tests.support.backend import backend_models
from tests.support.building import value

_NODE = "the_case"
_PLAIN_TYPES = {*range(1, 8), *range(9, 14)}


def benchmark():
    outcomes = dict(named_nodes(backend_models()))
    right = sum(nodes == [(_NODE,)] for nodes in outcomes.values())
    work = f"wrong node tests on OpenVINO with that node alone named, of {len(outcomes)}"
    yield Result(work, right / len(outcomes), "share", at_least=1)


def named_nodes(cases):
    """For each case that OpenVINO gets wrong or crashes on, the nodes of each culprit."""
    setup = setup_of("openvino", None, {"INFERENCE_PRECISION_HINT": "f32"})
    with tempfile.TemporaryDirectory() as folder, ForeignChild(setup.runtime, SILENT) as child:
        for name, source in cases.items():
            path = Path(folder, f"{name}.onnx")
            if (feeds := _write_surrounded(source, path)) and _is_wrong(child, setup, path, feeds):
                found = inspector.compare(path, path, feeds, candidate_runtime="openvino")
                yield name, [c.reference_nodes for c in found.culprits if c.reference_nodes]


def _write_surrounded(source, path):
    """Returns the inputs, or None for a case that is not one node on plain tensors."""
    model, data = onnx.load(source), source.with_name("test_data_set_0")
    graph = model.graph
    types = {end.type.tensor_type.elem_type for end in (*graph.input, *graph.output)}
    if len(graph.node) != 1 or not types <= _PLAIN_TYPES or not (data / "input_0.pb").exists():
        return None
    if graph.node[0].op_type.startswith(("Random", "Bernoulli", "Dropout")):
        return None
    graph.node[0].name = _NODE
    feeds = {}
    for index, given in enumerate(graph.input):
        array = numpy_helper.to_array(onnx.load_tensor(data / f"input_{index}.pb"))
        if array.dtype == np.float32:
            inner, given.name = given.name, f"given_{given.name}"
            graph.node.insert(0, _node("Mul", [f"{inner}_turned", "minus_two"], inner))
            graph.node.insert(0, _node("Neg", [given.name], f"{inner}_turned"))
            array = np.asarray(array / 2, np.float32)
        feeds[given.name] = array
    for result in graph.output:
        if result.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            inner, result.name = result.name, f"final_{result.name}"
            graph.node.append(_node("Mul", [inner, "minus_two"], f"{inner}_scaled"))
            graph.node.append(_node("Add", [f"{inner}_scaled", inner], result.name))
    random = np.random.default_rng(0)
    feeds["image"] = random.standard_normal((1, 8, 12, 12), np.float32)
    weights = {
        "minus_two": np.float32(-2),
        "filters": random.random((8, 8, 3, 3), np.float32) - 0.5,
    }
    graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    graph.input.append(value("image", [1, 8, 12, 12]))
    graph.node.append(_node("Conv", ["image", "filters"], "filtered"))
    graph.node.append(_node("Tanh", ["filtered"], "squashed"))
    graph.node.append(_node("Conv", ["squashed", "filters"], "features"))
    graph.output.append(value("features", [1, 8, 8, 8]))
    if all(opset.domain for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", 17))
    model.ir_version = max(model.ir_version, 4)
    onnx.save(model, path)
    return feeds


def _node(op, inputs, output):
    return helper.make_node(op, inputs, [output], f"make_{output}")


def _is_wrong(child, setup, path, feeds):
    """A case that either runtime refuses is not one that OpenVINO gets wrong."""
    expected = None
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    with suppress(Exception):
        expected = onnxruntime.InferenceSession(path, options).run(None, feeds)
    if expected is None:
        return False
    try:
        child.load(path, setup.settings)
        got = child.run(feeds)
    except ModelError:
        return False
    except CrashError:
        return True
    return not all(map(_agree, expected, got))


def _agree(expected, got):
    """Rounding is not being wrong: a sum that cancels to 0 keeps a trace of its terms."""
    rtol = 1e-2 if expected.dtype == np.float16 else 1e-3
    atol = 1e-5 * np.abs(expected, dtype=float).max(initial=0, where=np.isfinite(expected))
    return expected.shape == got.shape and np.allclose(got, expected, rtol, atol, equal_nan=True)


if __name__ == "__main__":
    chosen = {k: v for k, v in backend_models().items() if k in sys.argv[1:] or not sys.argv[1:]}
    for outcome in named_nodes(chosen):
        print(*outcome, flush=True)
