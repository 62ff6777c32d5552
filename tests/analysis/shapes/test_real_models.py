"""Coverage on real models, and every shape against real runs at two sizes."""

import numpy as np
import onnx
import onnxruntime
import pytest

from inspector.analysis.shapes import infer_shapes, input_symbols
from inspector.graph.loader import load
from tests.support import models


def minilm_feeds():
    return [models.sentences("A short one."), models.sentences(*models.SENTENCES[:3], length=21)]


def kokoro_feeds():
    return [models.kokoro_inputs(models.PHONEMES[:length]) for length in (3, 8)]


def piper_feeds():
    short, long = (models.piper_inputs(models.PHONEMES[:length]) for length in (4, 9))
    return [
        short,
        long | {name: np.repeat(long[name], 2, 0) for name in ("input", "input_lengths")},
    ]


def real_shapes(proto, names, samples):
    """From plain onnxruntime. A Shape node for each tensor saves keeping the tensors."""
    proto.graph.ClearField("output")
    for index, name in enumerate(names):
        proto.graph.node.append(onnx.helper.make_node("Shape", [name], [f"seen{index}"]))
        proto.graph.output.add(name=f"seen{index}")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    for feeds in samples:
        shapes = (tuple(shape.tolist()) for shape in session.run(None, feeds))
        yield dict(zip(names, shapes, strict=True)) | {n: v.shape for n, v in feeds.items()}


@pytest.mark.parametrize(
    ("path", "feeds", "in_input_symbols"),
    [
        (models.minilm, minilm_feeds, 490),
        (models.minilm_int8, minilm_feeds, 490),
        (models.piper, piper_feeds, 2936),
        (models.kokoro, kokoro_feeds, 1562),
    ],
)
def test_shapes_are_complete_and_agree_with_runs(path, feeds, in_input_symbols):
    proto = onnx.load(path())
    proto.graph.ClearField("value_info")
    model = load(proto)
    shapes = infer_shapes(model)
    made = [t for node in model.graph.nodes if node.op != "Constant" for t in node.outputs]
    inferred = {t.name: shapes.of(t).shape for t in (*model.graph.inputs, *made) if t.name}
    full = [inferred[t.name] for t in made if t.name and None not in (inferred[t.name] or ())]
    assert None not in full
    assert len(full) >= 0.97 * len(made)

    used = [
        {n for d in s for n in compile(str(d), "", "eval").co_names} - {"min", "max"} for s in full
    ]
    free = set(input_symbols(model))
    assert sum(names <= free for names in used) >= in_input_symbols
    assert len(set().union(*used) - free) <= 30

    for real in real_shapes(proto, [t.name for t in made if t.name], feeds()):
        sizes = {}
        for name, shape in inferred.items():
            for dim, size in zip(shape, real[name], strict=True):
                if isinstance(dim, str) and dim.isidentifier():
                    sizes.setdefault(dim, size)
            assert tuple(eval(str(dim), {}, sizes) for dim in shape) == real[name], name
        concrete = infer_shapes(model, sizes)
        assert all(concrete.of(t).shape == real[t.name] for t in made if t.name)
