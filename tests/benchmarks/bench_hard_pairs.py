"""Real pairs on which a plausible guess is wrong. Each counts the ways in which `compare` errs.

`python -m tests.benchmarks.bench_hard_pairs [NAME]...` runs some, and prints what it said.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx
from onnx import helper

import inspector
from tests.benchmarks.harness import Result
from tests.benchmarks.sound_conversions import described, outcome
from tests.support import zoo
from tests.support.building import parse_model, saved

# Texts past 64 tokens attend only to their start.
_WINDOW = """
window (int64[batch,length] attention_mask) => (int64[batch,length] windowed)
<int64 zero = {0}, int64 one = {1}, int64 most = {64}>
{
    shape = Shape(attention_mask)
    length = Gather(shape, one)
    is_long = Greater(length, most)
    windowed = If(is_long) <
        then_branch = long () => (int64[batch,length] cut) {
            places = Range(zero, length, one)
            early = Less(places, most)
            kept = Cast<to=7>(early)
            cut = Mul(attention_mask, kept)
        },
        else_branch = short () => (int64[batch,length] whole) { whole = Identity(attention_mask) }
    >
}
"""


def _sound(name: str) -> Iterator[str]:
    found = outcome(name, seed=0)
    yield from found.false_faults + found.false_warnings
    if found.verdict == "WRONG":
        yield f"{found.coverage:.0%} of the nodes lie in small regions"


def _mispacked() -> Iterator[str]:
    pair = zoo.model("smollm2"), zoo.model("smollm2", "int4-mispacked")
    result = inspector.compare(*pair, zoo.inputs("smollm2"))
    yield from _unless_top_is(result, "mispacked", "weight")
    yield from (described(culprit) for culprit in result.culprits[1:] if not culprit.expected)


def _flattened_scores() -> Iterator[str]:
    pair = zoo.model("yolo"), zoo.model("yolo", "qdq")
    result = inspector.compare(*pair, zoo.inputs("yolo"), max_error=0.1)
    if result.match and not result.warnings:
        yield "a match with no warning"
    join = inspector.load(pair[0]).graph.outputs[0].producer.name
    yield from _unless_top_is(result, join, "range", "output0_QuantizeLinear")


def _saturated_float8() -> Iterator[str]:
    """onnxruntime's scales clip outliers, in weights and in values, and ruin MiniLM."""
    pair = zoo.model("minilm"), zoo.model("minilm", "float8")
    result = inspector.compare(*pair, zoo.inputs("minilm"), min_cosine=0.9)
    if result.match is not False:
        yield f"match is {result.match}"
    yield from (described(c) for c in result.culprits if c.kind == "unexplained")
    yield from (described(c) for c in result.culprits[:5] if "clipped" not in c.cause)


def _lost_ceil_mode() -> Iterator[str]:
    """ResNet-18 for images of any size, with a pool that drops an odd last row."""
    model = onnx.load(zoo.model("resnet18"))
    height, width = model.graph.input[0].type.tensor_type.shape.dim[2:]
    height.dim_param, width.dim_param = "height", "width"
    [pool] = (node for node in model.graph.node if node.op_type == "MaxPool")
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for ceil_mode in (1, 0):
            settings = {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": ceil_mode}
            pool.CopyFrom(helper.make_node("MaxPool", pool.input, pool.output, "pool", **settings))
            paths.append(saved(model, Path(folder, f"{ceil_mode}.onnx")))
        yield from _unless_top_is(inspector.compare(*paths), "pool", "attribute")


def _fixed_branch() -> Iterator[str]:
    """MiniLM is what tracing on a short text leaves of a model with a window."""
    model, window = onnx.load(zoo.model("minilm")), parse_model(_WINDOW).graph
    for node in model.graph.node:
        node.input[:] = ["windowed" if name == "attention_mask" else name for name in node.input]
    for index, node in enumerate(window.node):
        model.graph.node.insert(index, node)
    model.graph.initializer.extend(window.initializer)
    with tempfile.TemporaryDirectory() as folder:
        result = inspector.compare(saved(model, Path(folder, "window.onnx")), zoo.model("minilm"))
    if result.match is not False:
        yield f"match is {result.match}, with the warnings {result.warnings}"


def _unless_top_is(result, node: str, kind: str, *others: str) -> Iterator[str]:
    if not result.culprits:
        yield f"no culprit, and match is {result.match}"
        return
    top = result.culprits[0]
    holds = {node, *others} & {*top.reference_nodes, *top.candidate_nodes}
    if not (holds and not top.expected and top.proof and kind in top.proof.kinds):
        yield f"the top culprit is {described(top)}"


_PAIRS = {
    "resnet18-qoperator": lambda: _sound("resnet18-qoperator"),
    "smollm2-genai-int4": lambda: _sound("smollm2-genai-int4"),
    "detr-float16": lambda: _sound("detr-float16"),
    "mispacked": _mispacked,
    "flattened-scores": _flattened_scores,
    "saturated-float8": _saturated_float8,
    "lost-ceil-mode": _lost_ceil_mode,
    "fixed-branch": _fixed_branch,
}


def benchmark(names=_PAIRS):
    for name in names:
        errors = list(_PAIRS[name]())
        print(f"{name}: {len(errors) or 'right'}", *errors[:5], sep="\n    ", file=sys.stderr)
        yield Result(f"wrong statements on {name}", len(errors), "count", at_most=0)


if __name__ == "__main__":
    sys.exit(sum(result.ours for result in benchmark(sys.argv[1:] or _PAIRS)) > 0)
