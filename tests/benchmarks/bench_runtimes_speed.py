"""The time to find a fault on another runtime, beside `diff` with an int8 twin."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from inspector import compare
from tests.benchmarks.bench_litert import conversion, faults_of
from tests.benchmarks.harness import Result, inspector, measure
from tests.benchmarks.lite_faults import planted
from tests.support import zoo


def benchmark():
    yield _on_litert()
    yield _on_openvino()


def _on_litert() -> Result:
    case = conversion("resnet50", "float32")
    with tempfile.TemporaryDirectory() as folder:
        np.savez(sample := Path(folder, "sample.npz"), **case.sample)
        _, _, file = next(planted(case.file, Path(folder)))
        ours, peer = measure(
            *(
                inspector("diff", case.reference, candidate, "--inputs", sample, exits=(1,))
                for candidate in (file, zoo.model("resnet50", "qdq"))
            ),
            repeats=3,
        )
    work = "find a fault in ResNet-50's .tflite"
    return Result(work, ours.seconds, "s", peer.seconds, "diff with its int8 twin", at_most=2)


def _on_openvino():
    """ResNet-50, with a Resize before its last pooling that OpenVINO gets wrong."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(sample := Path(folder, "sample.npz"), **zoo.inputs("resnet50"))
        _write_with_resize(zoo.model("resnet50"), path := Path(folder, "model.onnx"))
        found = compare(path, path, sample, candidate_runtime="openvino")
        assert [culprit.node for culprit in faults_of(found)] == ["planted"]
        pair = zoo.model("resnet50"), zoo.model("resnet50", "qdq")
        on_openvino = "--candidate-runtime", "openvino"
        ours, peer = measure(
            inspector("diff", path, path, *on_openvino, "--inputs", sample, exits=(1,)),
            inspector("diff", *pair, "--inputs", sample, exits=(1,)),
            repeats=3,
        )
    work = "find a fault of OpenVINO in ResNet-50"
    return Result(work, ours.seconds, "s", peer.seconds, "diff with its int8 twin", at_most=4)


def _write_with_resize(source, target):
    model = onnx.version_converter.convert_version(onnx.load(source), 18)
    nodes = model.graph.node
    place = max(i for i, node in enumerate(nodes) if node.op_type == "Relu")
    result, nodes[place].output[0] = nodes[place].output[0], "large"
    settings = {"mode": "linear", "antialias": 1}
    resize = helper.make_node("Resize", ["large", "", "scales"], [result], "planted", **settings)
    nodes.insert(place + 1, resize)
    model.graph.initializer.append(numpy_helper.from_array(np.float32([1, 1, 0.5, 0.5]), "scales"))
    del model.graph.value_info[:]
    onnx.save(model, target)
