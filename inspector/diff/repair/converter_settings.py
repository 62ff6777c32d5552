"""What to tell onnxruntime's converters, so that they give what a repair gave."""

from collections.abc import Iterator, Sequence
from typing import Any

from inspector.analysis.layers import WEIGHTED
from inspector.analysis.operands import INT8_COMPUTE, is_quantised
from inspector.diff.remedies.overflow import WideStretch
from inspector.diff.remedies.ranges import FittedRange, FloatInput, FloatResidual, FloatTensor
from inspector.diff.remedies.restored import RestoredRegion
from inspector.diff.remedies.weights import ChannelScales, CorrectedBias, MoreBits
from inspector.diff.remedies.working_copy import Edit
from inspector.diff.repair.results import Setting
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.runtime.bodies.flat import Flat

# The fewest names that a list of operators has to replace.
_WORTH_SAVING = 20


def settings_for(edits: Sequence[Edit], reference: Flat, candidate: Model) -> tuple[Setting, ...]:
    ops = {node.op for node in candidate.graph.walk()}
    is_dynamic = any("DynamicQuantize" in op for op in ops)
    arguments: dict[str, Any] = {}
    if any(isinstance(edit, ChannelScales) for edit in edits):
        arguments["per_channel"] = True
    if any(isinstance(edit, ChannelScales) and edit.is_narrow for edit in edits):
        arguments["reduce_range"] = True
    widened = [reference.node_name(edit.source) for edit in edits if isinstance(edit, MoreBits)]
    excluded = _in_floats(edits, reference)
    if excluded or widened:
        arguments |= _exclusions([*excluded, *widened], reference.original, candidate)
    if giving_floats := {
        node.op for node in _products(edits) if reference.node_name(node.name) not in excluded
    }:
        arguments["extra_options"] = {"OpTypesToExcludeOutputQuantization": sorted(giving_floats)}
    function = "quantize_dynamic" if is_dynamic else "quantize_static"
    found = [Setting("MatMulNBitsQuantizer" if "MatMulNBits" in ops else function, arguments)]
    if widened:
        # A second pass, over what the first has left in float.
        wider = {"bits": 8, "accuracy_level": INT8_COMPUTE, "nodes_to_exclude": list(excluded)}
        found.append(Setting("MatMulNBitsQuantizer", {k: v for k, v in wider.items() if v}))
    names = {node.name for node in reference.original.graph.walk() if node.name}
    stretched = (name for edit in edits if isinstance(edit, WideStretch) for name in edit.nodes)
    if blocked := [name for name in stretched if name in names]:
        # The function of that name would round to float16 between the blocked nodes.
        found.append(Setting("OnnxModel.convert_float_to_float16", {"node_block_list": blocked}))
    return tuple(setting for setting in found if setting.arguments)


def settings_notes(edits: Sequence[Edit]) -> Iterator[str]:
    if any(isinstance(edit, FittedRange) for edit in edits):
        yield "For such ranges, calibrate on inputs like these."
    if any(isinstance(edit, ChannelScales) and edit.is_narrow for edit in edits):
        yield "This processor's int8 kernels overflow, so weights have 7 bits."
    if any(isinstance(edit, FloatInput) for edit in edits):
        yield "An excluded node has float weights too, so converting again gives a larger file."
    lacking = {CorrectedBias: "corrects biases", FloatResidual: "keeps a residual in float"}
    if whats := [what for kind, what in lacking.items() if any(type(e) is kind for e in edits)]:
        what = " or ".join(whats)
        yield f"onnxruntime has no setting that {what}, so converting again gains less."


def nodes_to_exclude(edits: Sequence[Edit], reference: Flat) -> tuple[str, ...]:
    """With no other setting, a product gives floats only if it is excluded too."""
    products = filter(None, (reference.node_name(node.name) for node in _products(edits)))
    return tuple(dict.fromkeys([*products, *_in_floats(edits, reference)]))


def _products(edits: Sequence[Edit]) -> list[Node]:
    return [node for edit in edits if isinstance(edit, FloatTensor) for node in edit.products]


def _exclusions(names: list[str], reference: Model, candidate: Model) -> dict[str, list[str]]:
    """Where most of a QDQ model is left in float, it is shorter to list the other operators."""
    excluded, ops = set(names), {node.name: node.op for node in reference.graph.walk()}
    twins = {node.name: node for node in candidate.graph.walk()}
    kept = {
        op
        for name, op in ops.items()
        if name not in excluded
        # A range stands in for the Relu or Clip that is gone.
        and (_is_between_ranges(twins[name]) if name in twins else op in ("Relu", "Clip"))
    }
    fewer = [name for name in names if ops.get(name) in kept]
    is_qdq = any(map(_is_between_ranges, twins.values()))
    are_named_alike = all(name in twins for name, op in ops.items() if op in WEIGHTED)
    if not (is_qdq and kept and are_named_alike) or len(names) - len(fewer) < _WORTH_SAVING:
        return {"nodes_to_exclude": names}
    return {"op_types_to_quantize": sorted(kept), **({"nodes_to_exclude": fewer} if fewer else {})}


def _is_between_ranges(node: Node) -> bool:
    return any(t.producer and t.producer.op == "DequantizeLinear" for t in node.inputs) and any(
        reader.op == "QuantizeLinear" for tensor in node.outputs for reader in tensor.consumers
    )


def _in_floats(edits: Sequence[Edit], reference: Flat) -> tuple[str, ...]:
    names: list[str] = []
    for edit in edits:
        if isinstance(edit, FloatTensor):
            names += filter(None, map(reference.node_name, edit.excluded))
        elif isinstance(edit, FloatInput):
            names += _names([edit.source], reference, is_dynamic=True)
        elif isinstance(edit, RestoredRegion):
            names += _of_region(edit, reference)
    return tuple(dict.fromkeys(names))


def _of_region(edit: RestoredRegion, reference: Flat) -> list[str]:
    region = edit.region
    ops = " ".join(node.op for node in region.candidate_closure)
    if not any(map(is_quantised, region.candidate_closure)):
        return []
    nodes = list(region.reference_nodes)
    if "DynamicQuantize" not in ops and "Integer" not in ops and "NBits" not in ops:
        # A tensor is quantised as long as one of the nodes at its ends is.
        for link in region.outputs:
            tensor = reference.model.graph.tensor(link.reference)
            nodes += [*tensor.inputs, *tensor.consumers]
    return _names(nodes, reference, is_dynamic="MatMulInteger" in ops)


def _names(nodes: list[Node], reference: Flat, *, is_dynamic: bool) -> list[str]:
    ops_by_name = {name: node.op for node in nodes if (name := reference.node_name(node.name))}
    names = list(ops_by_name)
    # The dynamic quantiser rewrites a Gemm, and knows it by the new name only.
    rewritten = [f"{name}_MatMul" for name, op in ops_by_name.items() if op == "Gemm"]
    return names + rewritten if is_dynamic else names
