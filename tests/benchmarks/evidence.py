"""What plain onnxruntime and numpy show of a pair, to hold the tool's claims against."""

import re
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as native

from tests.support.models import Feeds

CANNOT_RUN = (
    native.Fail,
    native.InvalidArgument,
    native.InvalidGraph,
    native.NotImplemented,
    native.RuntimeException,
)
_WEIGHT_AND_ZERO_POINT = {
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), (1, 3)),
    **dict.fromkeys(("QGemm", "QLinearConv", "QLinearMatMul"), (3, 5)),
}
_FLOAT16_MAX = 65504
# A channel with fewer elements can be constant by chance.
_SMALLEST_CHANNEL = 8


def plain_run(
    model: onnx.ModelProto, folder: Path, feeds: Feeds, optimised: bool = False
) -> dict[str, np.ndarray]:
    """The outputs of a model whose external data is in the folder."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, str(folder))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    values = session.run(None, {given.name: feeds[given.name] for given in session.get_inputs()})
    return dict(zip((output.name for output in session.get_outputs()), values, strict=True))


def graph_only(path: Path) -> onnx.ModelProto:
    return onnx.load(path, load_external_data=False)


def differ(first: dict[str, np.ndarray], second: dict[str, np.ndarray]) -> bool:
    """By the default tolerance of `compare`."""
    return any(
        value.shape != second[name].shape or not np.allclose(second[name], value, 1e-3, 1e-4)
        for name, value in first.items()
        if isinstance(value, np.ndarray)
    )


def flattens(before: np.ndarray | None, after: np.ndarray | None) -> bool:
    """Whether a channel that varied has become constant. `after` may be integers."""
    if before is None or after is None or before.shape != after.shape or before.ndim < 2:
        return False
    for axis in {1, before.ndim - 1}:
        if before.size >= _SMALLEST_CHANNEL * before.shape[axis]:
            others = tuple(other for other in range(before.ndim) if other != axis)
            if np.any((np.ptp(before, others) > 0) & (np.ptp(after, others) == 0)):
                return True
    return False


class _Side:
    def __init__(self, path: Path, feeds: Feeds) -> None:
        self._path, self._feeds = path, feeds

    @cached_property
    def nodes(self) -> dict[str, onnx.NodeProto]:
        return {node.name: node for node in self._as_run().graph.node}

    @cached_property
    def outputs(self) -> dict[str, np.ndarray]:
        return plain_run(graph_only(self._path), self._path.parent, self._feeds, optimised=True)

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """Every tensor of the main graph, from a run with no optimisation."""
        model = self._as_run()
        made = {name for node in model.graph.node for name in node.output if name}
        inner = made - {output.name for output in model.graph.output}
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        values = self._feeds | plain_run(model, self._path.parent, self._feeds)
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    @property
    def depends_on_optimisation(self) -> bool:
        return differ(self.outputs, self.values)

    def depends_on_sign(self, node: onnx.NodeProto) -> bool:
        if node.op_type not in _WEIGHT_AND_ZERO_POINT:
            return False
        whole, values = self._as_run(), dict(self.values)
        for tensor in whole.graph.initializer:
            if tensor.name in node.input:
                values[tensor.name] = numpy_helper.to_array(tensor, str(self._path.parent))
        feeds = {name: np.asarray(values[name]) for name in node.input if name}
        for slot in _WEIGHT_AND_ZERO_POINT[node.op_type]:
            if feeds[name := node.input[slot]].dtype == np.int8:
                feeds[name] = np.asarray(feeds[name].astype(int) + 128, np.uint8)
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for name, v in feeds.items()
        ]
        alone = helper.make_graph(
            [node], "alone", inputs, [onnx.ValueInfoProto(name=node.output[0])]
        )
        whole.graph.CopyFrom(alone)
        [got] = plain_run(whole, self._path.parent, feeds).values()
        return bool(np.abs(got.astype(float) - values[node.output[0]]).max() > 1)

    @property
    def has_branches(self) -> bool:
        return any(node.op_type == "If" for node in graph_only(self._path).graph.node)

    def _as_run(self) -> onnx.ModelProto:
        """A model that is one If on an input, as a merged decoder is, gives way to its branch."""
        model = graph_only(self._path)
        graph, node = model.graph, model.graph.node[-1]
        if len(graph.node) == 1 and node.op_type == "If" and node.input[0] in self._feeds:
            name = "then_branch" if self._feeds[node.input[0]].all() else "else_branch"
            branch = helper.get_node_attr_value(node, name)
            ends = zip(branch.output, node.output, strict=True)
            moves = [helper.make_node("Identity", [end.name], [output]) for end, output in ends]
            graph.initializer.extend(branch.initializer)
            graph.node.extend([*branch.node, *moves])
            del graph.node[0]
        return model


class Evidence:
    """A claim is confirmed only by a calculation. One that none of them fits is false."""

    def __init__(self, reference: Path, candidate: Path, feeds: Feeds) -> None:
        self._reference, self._candidate = _Side(reference, feeds), _Side(candidate, feeds)

    @property
    def largest_error(self) -> float:
        """The largest relative distance of an output that has one shape on both sides."""
        expected, got = self._reference.outputs, self._candidate.outputs
        errors = [
            np.linalg.norm(got[name] - value.astype(float)) / (np.linalg.norm(value) or 1)
            for name, value in expected.items()
            if isinstance(value, np.ndarray) and np.shape(got.get(name)) == value.shape
        ]
        return float(max(errors, default=0))

    @property
    def box_agreement(self) -> float | None:
        """The share of both sides' boxes that pair off, by label and an overlap of a half."""
        sides = self._reference.outputs, self._candidate.outputs
        if not {"boxes", "labels"} <= sides[0].keys():
            return None
        own, other = sides[0]["boxes"][:, None], sides[1]["boxes"][None]
        starts, ends = np.maximum(own, other)[..., :2], np.minimum(own, other)[..., 2:]
        shared = (ends - starts).clip(0).prod(-1)
        areas = sum((boxes[..., 2:] - boxes[..., :2]).prod(-1) for boxes in (own, other))
        fits = (shared >= (areas - shared) / 2) & (
            sides[0]["labels"][:, None] == sides[1]["labels"]
        )
        pairs = min(fits.any(0).sum(), fits.any(1).sum())
        return float(2 * pairs / sum(fits.shape))

    def confirms_failure(self) -> bool:
        """Whether onnxruntime, as it is set by default, cannot run the candidate."""
        try:
            return not self._candidate.outputs
        except CANNOT_RUN:
            return True

    def confirms_fault(self, culprit) -> bool:
        """The harm that a correct converter can do: a flattened channel, or an overflow."""
        kinds = culprit.proof.kinds if culprit.proof else ()
        if kinds == ("kernel",):
            return self.confirms_kernel(culprit)
        if kinds == ("range",):
            return self._is_flattened(culprit)
        return kinds == ("overflow",) and self._overflows(culprit.reference_nodes)

    def confirms_kernel(self, culprit) -> bool:
        """Whether one of its products changes when its weight and zero point are 128 higher."""
        nodes = filter(None, map(self._candidate.nodes.get, culprit.candidate_nodes))
        return any(map(self._candidate.depends_on_sign, nodes))

    def refutes_saturation(self, culprit) -> bool:
        """A range that starts at zero loses nothing of a tensor that only Relu reads."""
        if not re.search(r"range \[0, .* saturates.* as far as -", culprit.cause):
            return False
        nodes = self._reference.nodes.values()
        return {node.op_type for node in nodes if culprit.reference in node.input} == {"Relu"}

    def confirms_warning(self, warning: str, result) -> bool:
        sides = reference, candidate = self._reference, self._candidate
        tests = {
            "flatten": lambda: any(map(self._is_flattened, _named_in(warning, result.culprits))),
            "overflow": lambda: self._overflows(reference.nodes),
            "NaN|infinit": lambda: any(
                not np.isfinite(value).all() for side in sides for value in side.values.values()
            ),
            "Shapes first diverge": lambda: any(
                reference.values[pair.reference].shape != candidate.values[pair.candidate].shape
                for pair in _named_in(warning, result.pairs)
            ),
            "one node at a time|optimiser": lambda: any(s.depends_on_optimisation for s in sides),
            # One sample takes one branch.
            "branch": lambda: any(side.has_branches for side in sides),
            "empty": lambda: any(np.size(value) == 0 for value in reference.outputs.values()),
            "best class agrees": lambda: f"only {self._top1(warning.split()[0]):.0%} " in warning,
            "No region creates more": lambda: differ(reference.outputs, candidate.outputs),
        }
        return any(test() for pattern, test in tests.items() if re.search(pattern, warning))

    def _top1(self, name: str) -> float:
        own, other = (side.outputs[name].argmax(-1) for side in (self._reference, self._candidate))
        return float(np.mean(own == other))

    def _is_flattened(self, culprit) -> bool:
        """At the region's end, or by one of its quantisers."""
        values, nodes = self._candidate.values, self._candidate.nodes
        ends = [(self._reference.values.get(culprit.reference), values.get(culprit.candidate))]
        for node in filter(None, map(nodes.get, culprit.candidate_nodes)):
            if node.op_type in ("QuantizeLinear", "DynamicQuantizeLinear"):
                ends.append((values.get(node.input[0]), values[node.output[0]]))
        return any(flattens(*pair) for pair in ends)

    def _overflows(self, names) -> bool:
        """Whether these nodes of the reference make a value that float16 cannot hold."""
        nodes = filter(None, map(self._reference.nodes.get, names))
        made = (self._reference.values.get(name) for node in nodes for name in node.output)
        # Masks are negative, and huge on purpose.
        return any(v is not None and v.dtype.kind == "f" and np.any(v > _FLOAT16_MAX) for v in made)


def _named_in(sentence: str, things) -> list:
    """The pairs or culprits of which the sentence names a tensor or a node."""
    words = {word.strip("'\".,:;()") for word in sentence.split()}
    return [
        thing
        for thing in things
        if words & {thing.reference, thing.candidate, *getattr(thing, "candidate_nodes", ())}
    ]
