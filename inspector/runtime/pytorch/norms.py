"""A recording's batch norms, folded where its export's are, so that their weights compare."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

import numpy as np
from onnx import NodeProto, helper

from inspector.analysis.source_lines import source_in
from inspector.graph.model import Model
from inspector.runtime.folds import Fold
from inspector.runtime.recording import Draft, WeightSource

# With the axis of the weight that holds the output channels.
_PRODUCTS = {"Conv": 0, "Gemm": 0, "ConvTranspose": 1}


def fold_norms(draft: Draft, outputs: Iterable[str], export: Model) -> None:
    """An exporter folds all that it can after one kind of product, or none."""
    norms = (n for graph in export.graphs() for n in graph.nodes if n.op == "BatchNormalization")
    kept = {m.op for n in norms if len(n.inputs[0].consumers) == 1 for m in n.inputs[0].inputs}
    readers = Counter([*outputs, *(name for node in draft.nodes for name in node.input)])
    makers = {node.output[0]: node for node in draft.nodes if _can_fold(node, draft)}
    for norm in [node for node in draft.nodes if node.op_type == "BatchNormalization"]:
        product = makers.get(norm.input[0])
        if product is None or readers[norm.input[0]] > 1:
            continue
        if product.op_type not in kept and draft.weights.keys() >= set(norm.input[1:]):
            _fold(draft, product, norm)


def _can_fold(node: NodeProto, draft: Draft) -> bool:
    settings = _attributes(node)
    is_plain = {"Gemm": "transB" in settings, "ConvTranspose": settings.get("group") == 1}
    has_weights = node.op_type in _PRODUCTS and draft.weights.keys() >= set(node.input[1:])
    return has_weights and is_plain.get(node.op_type, True)


def _fold(draft: Draft, product: NodeProto, norm: NodeProto) -> None:
    scale, shift, mean, variance = (draft.value(n).astype(np.float64) for n in norm.input[1:])
    running = used = mean, variance
    if _attributes(norm).get("training_mode"):
        batch = np.moveaxis(draft.value(norm.input[0]), 1, 0).reshape(len(mean), -1)
        used = batch.mean(1, np.float64), batch.var(1, np.float64)
    name, own_bias = product.input[1], product.input[2:]
    source = source_in({entry.key: entry.value for entry in norm.metadata_props})
    assert source is not None
    fold = draft.folds[product.name] = Fold(
        partial(draft.value, name),
        _PRODUCTS[product.op_type],
        draft.value(own_bias[0]).astype(np.float64) if own_bias else np.zeros_like(mean),
        scale,
        shift,
        source,
        name,
        _attributes(norm)["epsilon"],
        running,
        used,
    )
    factors, dtype = fold.factors(used[1], fold.epsilon), fold.weight().dtype
    product.input[1:] = [
        draft.weight(f"{name}.folded", fold.folded_weight(factors).astype(dtype)),
        draft.weight(f"{norm.input[2]}.folded", fold.folded_bias(factors, used[0]).astype(dtype)),
    ]
    for folded, own in zip(product.input[1:], (name, norm.input[2]), strict=True):
        draft.origins[folded] = WeightSource("folded", [own])
    product.output[0] = norm.output.pop()  # With no output, the norm is dropped.


def _attributes(node: NodeProto) -> dict[str, float]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
