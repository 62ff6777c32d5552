"""Real models on OpenVINO: no false alarm on sound ones, and a spoilt weight in each IR.

`python -m tests.benchmarks.bench_openvino [MODEL:FORM]...` prints a line for each comparison.
"""

import shutil
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from inspector import compare
from tests.benchmarks.harness import Result
from tests.support import zoo
from tests.support.zoo.openvino_ir import converted

_MODELS = {
    "resnet18": "qdq",
    "yolo": "qdq-products",
    "minilm": "qdq-products",
    "dinov2": "qdq-products",
}
_IR_FORMS = ("float16", "int8")
_FORMS = ("onnx", "onnx-int8", *_IR_FORMS)


def benchmark():
    sound = [soundness(name, form) for name in _MODELS for form in _FORMS]
    title = f"{len(sound)} sound models on OpenVINO"
    yield Result(f"{title}: with a fault", sum(bool(f) for f, _ in sound), "count", at_most=0)
    yield Result(f"{title}: least covered", min(c for _, c in sound), "share", at_least=0.9)
    found = [is_placed(name, form) for name in _MODELS for form in _IR_FORMS]
    yield Result(
        f"{len(found)} IRs with a spoilt weight: its layer alone is named", sum(found), "count"
    )


def soundness(name, form):
    """The nodes that are blamed, and the share of the reference that was compared."""
    reference, sample = zoo.model(name), zoo.inputs(name)
    if form in _IR_FORMS:
        found = compare(reference, converted(name, form), sample)
    else:
        candidate = reference if form == "onnx" else zoo.model(name, _MODELS[name])
        found = compare(reference, candidate, sample, candidate_runtime="openvino")
    faults = [(c.node, c.created, c.cause) for c in _faults(found)]
    print(f"{name}:{form}", f"{found.coverage.reference:.0%}", faults, file=sys.stderr)
    return faults, found.coverage.reference


def is_placed(name, form):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(shutil.copytree(converted(name, form).parent, Path(folder, "ir")), "model.xml")
        layer = _spoil_weight(path)
        faults = _faults(compare(zoo.model(name), path, zoo.inputs(name)))
    print(f"{name}:{form}", layer, [(c.node, c.cause) for c in faults], file=sys.stderr)
    return len(faults) == 1 and layer in faults[0].candidate_nodes


def _faults(comparison):
    return [c for c in comparison.culprits if c.kind in ("fault", "unexplained")]


def _spoil_weight(path):
    """Zeroes half of the middle product's weight, and returns the name of that layer."""
    root = ElementTree.parse(path).getroot()
    layers = {layer.get("id"): layer for layer in root.iter("layer")}
    sources = {
        (e.get("to-layer"), e.get("to-port")): e.get("from-layer") for e in root.iter("edge")
    }
    weighted = []
    for key, layer in layers.items():
        source = sources.get((key, "1"))
        while source and layers[source].get("type") in ("Convert", "Multiply", "Subtract"):
            source = sources[source, "0"]
        if layer.get("type") in ("Convolution", "MatMul") and layers[source].get("type") == "Const":
            weighted.append((layer.get("name"), layers[source].find("data")))
    name, data = weighted[len(weighted) // 2]
    with path.with_suffix(".bin").open("r+b") as file:
        file.seek(int(data.get("offset")))
        file.write(bytes(int(data.get("size")) // 2))
    return name


if __name__ == "__main__":
    for word in sys.argv[1:]:
        soundness(*word.split(":"))
