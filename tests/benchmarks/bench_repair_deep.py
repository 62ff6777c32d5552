"""`repair` on deep networks, asked for the KL that NNCF reaches on photographs it has not seen.

NNCF takes minutes, so its model and its time are kept in the cache.
"""

import json
import tempfile
import time
from pathlib import Path

import psutil

import inspector
from tests.benchmarks import unseen
from tests.benchmarks.bench_repair import quantised_by_nncf
from tests.benchmarks.harness import Result
from tests.support import conversions
from tests.support.cache import cached_folder
from tests.support.zoo.images import pixels

_GIVEN, _UNSEEN = range(48), range(200, 300)
# By name: the repository, the side of a picture, and the KL that NNCF is asked for.
NETWORKS = {
    "resnet50": ("microsoft/resnet-50", 128, 0.15),
    "dinov2": ("facebook/dinov2-small", 112, 0.1),
}


def benchmark():
    for name in NETWORKS:
        yield from beside_nncf(name)


def beside_nncf(name):
    reference, candidate = (converted(name) / file for file in ("float.onnx", "int8.onnx"))
    peer, others = peers(name) / "nncf.onnx", samples(name, _UNSEEN)
    expected = unseen.outputs(reference, others)
    goal = unseen.kl(expected, unseen.outputs(peer, others))
    with tempfile.TemporaryDirectory() as folder:
        ours, given = Path(folder, "repaired.onnx"), samples(name, _GIVEN)
        start = processor_seconds()
        repair = inspector.repair(reference, candidate, ours, given, max_kl=goal)
        seconds = processor_seconds() - start
        reached = unseen.kl(expected, unseen.outputs(ours, others))
        *both, original = unseen.latencies([ours, peer, reference], others[0])
        size = ours.stat().st_size
    peer_seconds = json.loads(peer.with_suffix(".json").read_text("utf-8"))["processor"]
    yield Result(f"{name}: unseen KL", reached, "number", goal, "NNCF", at_most=1)
    yield Result(f"{name}: held-out KL", repair.after.measures["kl"], "number", goal, "the goal")
    yield Result(f"{name}: latency", both[0], "s", both[1], "NNCF", at_most=0.8)
    yield Result(f"{name}: latency", both[0], "s", original, "in float")
    yield Result(f"{name}: size", size, "bytes", peer.stat().st_size, "NNCF")
    yield Result(f"{name}: processor time", seconds, "s", peer_seconds, "NNCF", at_most=0.5)


def samples(name, seeds):
    side = NETWORKS[name][1]
    return [{"pixel_values": pixels(seed, side, side)} for seed in seeds]


def converted(name) -> Path:
    """A folder with the float model, and what onnxruntime's defaults make of it."""

    def write(folder):
        from onnxruntime.quantization import CalibrationDataReader, quantize_static

        from tests.support.zoo.tracing import export_traced

        given = iter(samples(name, _GIVEN))

        class Reader(CalibrationDataReader):
            def get_next(self):
                return next(given, None)

        export_traced(_network(name), samples(name, [0])[0], ["logits"], folder / "float.onnx")
        with conversions.quietly():
            quantize_static(folder / "float.onnx", folder / "int8.onnx", Reader())

    return cached_folder(f"deep-{name}", write)


def _network(name):
    """DINOv2 has no classes, so its pooled features stand in for the logits."""
    from transformers import AutoModel, AutoModelForImageClassification

    if name == "resnet50":
        return AutoModelForImageClassification.from_pretrained(NETWORKS[name][0])
    network = AutoModel.from_pretrained(NETWORKS[name][0], attn_implementation="eager")
    network.register_forward_hook(lambda module, given, result: result.pooler_output)
    return network


def peers(name) -> Path:
    def write(folder):
        arguments = converted(name) / "float.onnx", folder / "nncf.onnx", samples(name, _GIVEN)
        start, wall = processor_seconds(), time.perf_counter()
        quantised_by_nncf(*arguments, unseen.kl, NETWORKS[name][2], name == "dinov2")
        times = {"processor": processor_seconds() - start, "wall": time.perf_counter() - wall}
        (folder / "nncf.json").write_text(json.dumps(times), "utf-8")

    return cached_folder(f"deep-{name}-nncf", write)


def processor_seconds() -> float:
    """Of this process and its children, those that still run too."""
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (own, *own.children(recursive=True)))
