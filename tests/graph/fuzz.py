"""Feeds the reader mutated files. For a long run: python -m tests.graph.fuzz SECONDS"""

import faulthandler
import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import inspector
from inspector.graph.weights import constant_of, read_range
from inspector.render.json import attribute_json, dumps
from tests.support.building import make_model, parse_model

_SEEDS = (
    """main (bool c, float[n,2] x, seq(float[2]) s) => (float[n,2] y) <int64[1] k = {1}> {
        a = Unsqueeze(x, k)
        y = If(c) <then_branch = t () => (float[n,2] p) { p = local.F<alpha = 0.5>(x) },
                   else_branch = e () => (float[n,2] q) { q = Constant<value = float[1] {1}>() }>
    }
    <domain: "local", opset_import: ["": 21]>
    F <alpha> (i) => (o) { o = Elu<alpha: float = @alpha>(i) }""",
)


def _originals(folder: Path) -> list[bytes]:
    ramp = np.arange(300, dtype=np.float32)
    weights = [
        numpy_helper.from_array(ramp, "raw"),
        helper.make_tensor("typed", TensorProto.FLOAT, [300], ramp),
        helper.make_tensor("narrow", TensorProto.INT4, [5], [1, 2, 3, 4, 5]),
        helper.make_tensor("text", TensorProto.STRING, [1], [b"word"]),
    ]
    entries = numpy_helper.from_array(ramp[:2], "sparse"), numpy_helper.from_array(np.int64([0, 3]))
    sparse = helper.make_sparse_tensor(*entries, [2, 2])
    add = helper.make_node("Add", ["raw", "typed"], ["y"], "add")
    weighted = make_model([add], {}, {"y": [300]}, weights, sparse_initializer=[sparse])
    files = [parse_model(text).SerializeToString() for text in _SEEDS]
    files.append(weighted.SerializeToString())
    del weighted.graph.initializer[1]
    onnx.save(weighted, folder / "seed.onnx", save_as_external_data=True, location="data")
    return [*files, (folder / "seed.onnx").read_bytes()]


def _mutated(data: bytes, rng: random.Random) -> bytes:
    changed = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at = rng.randrange(len(changed) or 1)
        match rng.randrange(8):
            case 0:
                del changed[at : at + rng.choice([1, 8, len(data)])]
            case 1:
                changed[at:at] = rng.choice(
                    [b"\xff" * 9 + b"\x01", data[rng.randrange(len(data)) :][:20]]
                )
            case 2 | 3 | 4:
                changed[at : at + 1] = bytes(
                    [rng.choice([0, 1, 2, 8, 0x7F, 0xFF, rng.randrange(256)])]
                )
            case _:
                changed[at : at + 1] = bytes(
                    b ^ 1 << rng.randrange(8) for b in changed[at : at + 1]
                )
    return bytes(changed)


def _exercise(path: Path) -> None:
    model = inspector.load(path)
    str(inspector.summarize(model))
    for graph in model.graphs():
        for node in graph.sorted_nodes():
            assert model.node(node.id) is node or "/" in "".join(graph.parent.subgraphs)
            with suppress(inspector.InspectorError):
                dumps([attribute_json(value) for value in node.attrs.values()])
        for tensor in graph.tensors():
            str(tensor)
            if (constant := constant_of(tensor)) is not None:
                with suppress(inspector.InspectorError):
                    read_range(constant, 0, 1000)
    model.copy().to_proto()


def fuzz(folder: Path, seeds: Iterable[int]) -> Counter:
    """Any error but an InspectorError passes through, with a note of its seed."""
    originals, path = _originals(folder), folder / "mutant.onnx"
    outcomes = Counter()
    for seed in seeds:
        rng = random.Random(seed)
        path.write_bytes(_mutated(rng.choice(originals), rng))
        try:
            _exercise(path)
            outcomes["opened"] += 1
        except inspector.InspectorError:
            outcomes["refused"] += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    return outcomes


def _seeds_for(seconds: float) -> Iterable[int]:
    end = time.process_time() + seconds
    for seed in itertools.takewhile(lambda _: time.process_time() < end, itertools.count()):
        faulthandler.dump_traceback_later(30, exit=True)
        yield seed


if __name__ == "__main__":
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as scratch:
        print(dict(fuzz(Path(scratch), _seeds_for(float(sys.argv[1])))))
