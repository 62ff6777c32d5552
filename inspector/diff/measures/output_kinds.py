"""What an output holds, and so which measures suit it: from its nodes, its values and its name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from inspector.analysis.caches import is_cache
from inspector.analysis.layouts import inverse
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import declared_type

# "odds" are probabilities that need not add up to 1, as a Sigmoid's. "classes" are already chosen.
Kind: TypeAlias = Literal[
    "logits", "probabilities", "odds", "classes", "features", "cache", "detections", "other"
]

_SCORES = re.compile(r"logit|score|prob|class|cls|mask|seg|pred")
_FEATURES = re.compile(r"hidden|embed|feat|pool|latent|state|audio|wav|mel|depth|image|box|attn")
_CLASSES = re.compile(r"label|class|pred|mask|seg|token|argmax")
_CONVERTERS = frozenset(("Identity", "Cast", "QuantizeLinear", "DequantizeLinear", "ZipMap"))
# These leave every axis where it is.
_KEEP_AXES = _CONVERTERS | {"Add", "Mul", "Div", "Relu", "Sigmoid", "Tanh", "Clip", "Resize", "Pad"}
_MOVERS = _CONVERTERS | {"Flatten", "Reshape", "Resize", "Squeeze", "Transpose", "Unsqueeze"}
_NORMALISERS = re.compile(r"Normalization|Pool")
_MIXERS = re.compile(r"MatMul|Gemm|Conv|Reduce")
_ACTIVATIONS = frozenset(("Relu", "LeakyRelu", "PRelu", "Elu", "Gelu", "HardSwish", "Tanh", "Clip"))
_FOLLOWED = 12


@dataclass(frozen=True)
class Reading:
    """What an output is taken to hold, such as logits or a cache."""

    kind: Kind
    # The axis of the classes, or of a feature vector.
    axis: int = -1
    # Whether it has a single score, and no Sigmoid shows what that is.
    is_assumed_binary: bool = False
    # Whether its only axis is the batch, so that each row has one score.
    is_column: bool = False
    # Whether nothing shows that it holds scores, and nothing that it does not.
    may_be_scores: bool = False

    @property
    def has_scores(self) -> bool:
        return self.kind in ("logits", "probabilities", "odds")


def reading_of(name: str, value: Any, tensor: Tensor | None, as_scores: bool) -> Reading:
    """What an output holds.

    `value` is the reference's on one sample. With `as_scores`, the user has said what it is.
    """
    if not isinstance(value, np.ndarray):
        return Reading("other")
    if is_cache(name, value.shape) and not as_scores:
        return Reading("cache")
    name, maker = name.lower(), maker_of(tensor)
    op = maker.op if maker else ""
    if value.dtype.kind in "ObU" or (value.dtype.kind in "iu" and value.itemsize > 1):
        is_chosen = op == "ArgMax" or "Classifier" in op or _CLASSES.search(name)
        return Reading("classes" if is_chosen or as_scores else "other")
    if value.ndim == 0 or value.dtype.kind == "c":
        return Reading("other")
    return _of_numbers(name, value, tensor, op, as_scores)


def _of_numbers(
    name: str, value: NDArray[Any], tensor: Tensor | None, op: str, as_scores: bool
) -> Reading:
    """Scores or features. `op` is that of the node that computes them."""
    axis = _class_axis(tensor, value.shape)
    axis = -1 if axis == value.ndim - 1 else axis
    moved = next((node.op for node in _makers(tensor) if node.op not in _MOVERS), "")
    declared = declared_type(tensor).shape if tensor is not None else None
    is_batch = value.ndim == 1 and (value.size == 1 or not isinstance((declared or [0])[0], int))
    if is_batch and moved == "Sigmoid" and declared and not isinstance(declared[0], int):
        return Reading("odds", is_column=True)
    if is_batch and as_scores:
        kind: Kind = "odds" if "prob" in name or moved == "Sigmoid" else "logits"
        return Reading(kind, is_assumed_binary=moved != "Sigmoid", is_column=True)
    is_named = as_scores or "Softmax" in op or re.search("logit|score|prob", name)
    is_hinted = is_named or _SCORES.search(name)
    # A value for each pixel or frame is a feature map far more often than it is a class's score.
    is_map = value.ndim > 2 and value.size > len(value) * value.shape[axis]
    is_sigmoid = (moved if value.ndim > 1 else op) == "Sigmoid"
    is_features = _FEATURES.search(name) or (is_map and not is_hinted)
    if is_sigmoid and (value.shape[axis] == 1 or as_scores or not is_features):
        return Reading("odds", axis)
    if value.shape[axis] == 1 and as_scores:
        return Reading("odds" if "prob" in name else "logits", axis, is_assumed_binary=True)
    may_be_scores = not (_FEATURES.search(name) or _NORMALISERS.search(op))
    if value.shape[axis] < 2:
        is_row = max(value.shape[1:], default=1) > 1
        return Reading("features" if is_row else "other", may_be_scores=may_be_scores)
    if not is_named and (not may_be_scores or "Regressor" in op):
        return Reading("features")
    if adds_up(value, axis) and (is_hinted or value.ndim > 1):
        return Reading("probabilities", axis)
    is_projected = value.ndim == 3 and any("MatMul" in n.op for n in islice(_makers(tensor), 2))
    last = next((node.op for node in _makers(tensor) if _MIXERS.search(node.op)), "")
    is_plain = value.ndim == 1 or op in _ACTIVATIONS or last.startswith("Reduce")
    if not is_hinted and (is_plain or (is_map and not is_projected)):
        return Reading("features", may_be_scores=True)
    return Reading("logits", axis)


def maker_of(tensor: Tensor | None) -> Node | None:
    """The node that computes its values, whatever converts them afterwards."""
    return next((node for node in _makers(tensor) if node.op not in _CONVERTERS), None)


def class_labels(tensor: Tensor | None, count: int) -> list[Any]:
    """The classes that a classifier node names for its `count` scores."""
    attributes = (both for node in _makers(tensor) for both in node.attrs.items())
    named = (list(value) for key, value in attributes if key.startswith("classlabels_"))
    return next((labels for labels in named if len(labels) == count), [])


def _makers(tensor: Tensor | None) -> Iterator[Node]:
    for _ in range(_FOLLOWED):
        if tensor is None or (node := tensor.producer) is None:
            return
        yield node
        tensor = next((read for read in node.inputs if read.producer is not None), None)


def _class_axis(tensor: Tensor | None, shape: tuple[int, ...]) -> int:
    """Where the last layer puts its channels. Failing that, a picture's are on its short axis."""
    rank = len(shape)
    axes = list(range(rank))
    for node in _makers(tensor) if rank > 2 else ():
        if node.op == "Transpose":
            order = node.attrs.get("perm", range(rank)[::-1])
            is_order = sorted(order) == sorted(axes)
            axes = [axes[i] for i in inverse(tuple(order)) or ()] if is_order else axes
        elif "Softmax" in node.op and abs(axis := node.attrs.get("axis", -1)) < rank:
            return int(axes[axis])
        elif "Conv" in node.op:
            return axes[1]
        elif "MatMul" in node.op:
            return axes[-1]
        elif node.op not in _KEEP_AXES:
            break
    return 1 if rank > 3 and (shape[1] <= shape[-1] or shape[-1] == shape[-2]) else rank - 1


def adds_up(value: NDArray[Any], axis: int) -> bool:
    """Loosely, since quantised probabilities lose their small ones."""
    if value.dtype.kind != "f" or not value.size or not value.min() >= 0:
        return False
    return bool(np.allclose(value.sum(axis, np.float64), 1, atol=0.05))
