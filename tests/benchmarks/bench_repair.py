"""`repair` beside NNCF's quantisation with accuracy control, to one goal on the same samples."""

import os
import tempfile
import time
from pathlib import Path

import onnx

import inspector
from tests.benchmarks import unseen
from tests.benchmarks.harness import Result
from tests.support import models, zoo

_GIVEN = 100
_PEER = "NNCF"


def benchmark():
    images = [zoo.inputs("resnet18", seed) for seed in (*range(_GIVEN), *range(200, 300))]
    yield from _beside_nncf("resnet18", images, "max_kl", 0.02)
    texts = [models.sentences(text) for text in unseen.sentences(2 * _GIVEN)]
    yield from _beside_nncf("minilm", texts[::2] + texts[1::2], "min_cosine", 0.98)


def _beside_nncf(name, samples, keyword, bound):
    reference, candidate = zoo.model(name), zoo.model(name, "qdq")
    given, others = samples[:_GIVEN], samples[_GIVEN:]
    is_kl = keyword == "max_kl"
    measure, title = (unseen.kl, "KL") if is_kl else (unseen.cosine, "cosine")
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "repaired.onnx"), Path(folder, "nncf.onnx")
        start = time.perf_counter()
        inspector.repair(reference, candidate, paths[0], given, **{keyword: bound})
        seconds = time.perf_counter() - start
        harm = measure if is_kl else lambda *both: 1 - measure(*both)
        most, is_transformer = bound if is_kl else 1 - bound, name == "minilm"
        peer_seconds = quantised_by_nncf(reference, paths[1], given, harm, most, is_transformer)
        expected = unseen.outputs(reference, others)
        ours, peer = (measure(expected, unseen.outputs(path, others)) for path in paths)
        *both, original = unseen.latencies([*paths, reference], others[0])
    target = {"at_most" if is_kl else "at_least": bound}
    yield Result(f"{name}: unseen {title} after repair", ours, "number", **target)
    yield Result(f"{name}: unseen {title} after NNCF", peer, "number")
    yield Result(f"{name}: latency", both[0], "s", both[1], _PEER, at_most=1)
    yield Result(f"{name}: latency", both[0], "s", original, "in float")
    yield Result(f"{name}: time to the goal", seconds, "s", peer_seconds, _PEER, at_most=0.5)


def quantised_by_nncf(reference, target, samples, harm, most, is_transformer) -> float:
    """Its seconds. It starts from the float model, and is told each sample's right answer."""
    # Otherwise it sends telemetry.
    os.environ["NNCF_CI"] = "1"
    import nncf

    nncf.disable_logging()
    labelled = list(zip(samples, unseen.outputs(reference, samples), strict=True))
    data = nncf.Dataset(labelled, lambda both: both[0])

    def validate(model, loader):
        feeds, expected = zip(*loader, strict=True)
        got = unseen.outputs(model.SerializeToString(), feeds)
        each = [1 - harm([a], [b]) for a, b in zip(expected, got, strict=True)]
        return 1 - harm(expected, got), each

    start = time.perf_counter()
    model = onnx.load(reference)
    # Below 13 it has one scale for each weight, where `repair` raises the opset itself.
    if model.opset_import[0].version < 13:
        model = onnx.version_converter.convert_version(model, 13)
    quantised = nncf.quantize_with_accuracy_control(
        model,
        data,
        data,
        validate,
        max_drop=most,
        drop_type=nncf.DropType.ABSOLUTE,
        subset_size=len(samples),
        model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
    )
    onnx.save(quantised, target)
    return time.perf_counter() - start
