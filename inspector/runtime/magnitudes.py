"""How large each computed tensor gets, from a run that keeps none of them."""

from collections.abc import Mapping
from typing import Any

from onnx import helper

from inspector.analysis.shapes import infer_shapes
from inspector.base.progress import Progress
from inspector.graph.model import Model
from inspector.graph.storage.skeleton import model_from_skeleton, skeleton_of
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import run_samples


def largest_magnitudes(
    model: Model, samples: tuple[Mapping[str, Any], ...], options: RunOptions, progress: Progress
) -> dict[str, float]:
    """By name, for the float32 tensors that the main graph is fed or computes, over all samples."""
    shapes = infer_shapes(model, progress=progress)
    made = (t for node in model.graph.nodes if node.op != "Constant" for t in node.outputs)
    names = [t.name for t in (*model.graph.inputs, *made) if shapes.of(t).dtype == "float32"]
    if not names:
        return {}
    skeleton = skeleton_of(model)
    graph = skeleton.proto.graph
    del graph.output[:]
    for name in names:
        unsigned, largest = f"{name} unsigned", f"{name} at its largest"
        graph.node.append(helper.make_node("Abs", [name], [unsigned]))
        graph.node.append(helper.make_node("ReduceMax", [unsigned], [largest], keepdims=0))
        graph.output.add(name=largest)
    runs = run_samples(model_from_skeleton(skeleton, like=model), samples, None, options, progress)
    return {name: max(float(run[f"{name} at its largest"]) for run in runs) for name in names}
