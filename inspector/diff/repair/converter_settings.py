"""What to tell onnxruntime's converters, so that they give what a repair gave."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from onnx import TensorProto

from inspector.analysis.layers import WEIGHTED, layers_of
from inspector.analysis.operands import INT8_COMPUTE, is_quantised
from inspector.diff.remedies.dynamic import DynamicProducts
from inspector.diff.remedies.equalised import Equalised
from inspector.diff.remedies.overflow import WideStretch
from inspector.diff.remedies.ranges import (
    FittedRange,
    FloatInput,
    FloatResidual,
    FloatTensor,
    UnsignedRanges,
)
from inspector.diff.remedies.restored import RestoredRegion
from inspector.diff.remedies.weights import ChannelScales, CorrectedBias, MoreBits
from inspector.diff.remedies.working_copy import Edit
from inspector.diff.repair_results import ConverterCall
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.runtime.bodies.flat import Flat

# The fewest names that a list of operators has to replace.
_WORTH_SAVING = 20


def settings_for(
    edits: Sequence[Edit], reference: Flat, candidate: Model
) -> tuple[ConverterCall, ...]:
    ops = {node.op for node in candidate.graph.walk()}
    is_dynamic = any("DynamicQuantize" in op for op in ops)
    arguments: dict[str, Any] = {}
    if any(isinstance(edit, ChannelScales) for edit in edits):
        arguments["per_channel"] = True
    if any(isinstance(edit, ChannelScales) and edit.is_narrow for edit in edits):
        arguments["reduce_range"] = True
    if any(isinstance(edit, DynamicProducts) for edit in edits):
        return (_dynamic_call(arguments, _in_floats(edits, reference), candidate),)
    if any(isinstance(edit, UnsignedRanges) for edit in edits):
        # The converter takes an element type in the place of a QuantType, and JSON can hold that.
        arguments["activation_type"] = TensorProto.UINT8
    wider = [edit for edit in edits if isinstance(edit, MoreBits)]
    widened = [reference.node_name(name) for edit in wider for name in edit.sources]
    excluded = _in_floats(edits, reference)
    if excluded or widened:
        arguments |= _exclusions([*excluded, *widened], reference.original, candidate)
    extra: dict[str, Any] = {}
    products = (n for n, name in _products(edits) if name not in excluded)
    if giving_floats := sorted({node.op for node in products}):
        extra["OpTypesToExcludeOutputQuantization"] = giving_floats
    inner = (node for node in candidate.graph.walk() if node.graph is not candidate.graph)
    if "MatMulNBits" not in ops and (arguments or extra) and any(map(is_quantised, inner)):
        extra["EnableSubgraph"] = True
    if extra:
        arguments["extra_options"] = extra
    function = "quantize_dynamic" if is_dynamic else "quantize_static"
    found = [ConverterCall("MatMulNBitsQuantizer" if "MatMulNBits" in ops else function, arguments)]
    if wider:
        left = [k.node.name for k in layers_of(candidate) if k.node.op == "MatMul" and k.node.name]
        found.append(_second_pass(wider[0], [*excluded, *left]))
    names = {node.name for node in reference.original.graph.walk() if node.name}
    stretched = (name for edit in edits if isinstance(edit, WideStretch) for name in edit.nodes)
    if blocked := [name for name in stretched if name in names]:
        # The function of that name would round to float16 between the blocked nodes.
        found.append(
            ConverterCall("OnnxModel.convert_float_to_float16", {"node_block_list": blocked})
        )
    return tuple(setting for setting in found if setting.arguments)


def _dynamic_call(
    arguments: Mapping[str, Any], in_float: Collection[str], candidate: Model
) -> ConverterCall:
    """In the place of `quantize_static`. It leaves convolutions alone, since they would be slow."""
    layers = [layer for layer in layers_of(candidate) if layer.quantisation]
    ops = {"MatMul", *(layer.node.op for layer in layers if layer.is_look_up)}
    arguments = {**arguments, "op_types_to_quantize": sorted(ops)}
    if excluded := [k.node.name for k in layers if k.node.op in ops and k.node.name in in_float]:
        arguments["nodes_to_exclude"] = excluded
    return ConverterCall("quantize_dynamic", arguments)


def _second_pass(edit: MoreBits, in_float: list[str]) -> ConverterCall:
    """Over the result of the first, for what that has left in float but is not to stay so."""
    arguments = {
        "bits": 8,
        "block_size": edit.layer.node.attrs["block_size"],
        "is_symmetric": True,
        "accuracy_level": INT8_COMPUTE,
    }
    if in_float:
        arguments["nodes_to_exclude"] = in_float
    return ConverterCall("MatMulNBitsQuantizer", arguments)


def settings_notes(edits: Sequence[Edit]) -> Iterator[str]:
    if any(isinstance(edit, DynamicProducts) for edit in edits):
        yield "Call quantize_dynamic in the place of quantize_static. It needs no calibration."
    elif any(isinstance(edit, FittedRange) for edit in edits):
        yield "To get the ranges that were fitted here, calibrate on inputs like these."
    if any(isinstance(edit, ChannelScales) and edit.is_narrow for edit in edits):
        yield "This processor's int8 kernels overflow, so weights have 7 bits."
    if any(isinstance(edit, FloatInput) for edit in edits):
        yield "An excluded node has float weights too, so converting again gives a larger file."
    lacking = {
        CorrectedBias: "corrects biases",
        Equalised: "equalises channels",
        DynamicProducts: "smooths a product's input",
        FloatResidual: "keeps a residual in float",
    }
    if whats := [what for kind, what in lacking.items() if any(type(e) is kind for e in edits)]:
        what = " or ".join(whats)
        yield f"onnxruntime has no setting that {what}, so converting again gains less."


def nodes_to_exclude(edits: Sequence[Edit], reference: Flat) -> tuple[str, ...]:
    """With no other setting, a product gives floats only if it is excluded too."""
    products = (name for _, name in _products(edits) if name)
    return tuple(dict.fromkeys([*products, *_in_floats(edits, reference)]))


def _products(edits: Sequence[Edit]) -> list[tuple[Node, str]]:
    """Those that stay in integers and give floats, with what the converter calls them."""
    return [
        (node, edit.sides.reference.flat.node_name(node.name))
        for edit in edits
        if isinstance(edit, FloatTensor) and edit.sides
        for node in edit.products
    ]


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
        flat = edit.sides.reference.flat if edit.sides else reference
        if isinstance(edit, FloatTensor):
            names += filter(None, map(flat.node_name, edit.excluded))
        elif isinstance(edit, FloatInput):
            names += _names(list(edit.sources), flat, is_dynamic=True)
        elif isinstance(edit, RestoredRegion):
            names += _of_region(edit, flat)
    return tuple(dict.fromkeys(names))


def _of_region(edit: RestoredRegion, reference: Flat) -> list[str]:
    region = edit.region
    ops = " ".join(node.op for node in region.candidate_closure)
    if not any(map(is_quantised, region.candidate_closure)):
        return []
    nodes = list(region.reference_nodes)
    if "DynamicQuantize" not in ops and "Integer" not in ops and "NBits" not in ops:
        # A tensor is quantised as long as one of the nodes at its ends is.
        for pair in region.outputs:
            tensor = reference.model.graph.tensor(pair.reference)
            nodes += [*tensor.inputs, *tensor.consumers]
    return _names(nodes, reference, is_dynamic="MatMulInteger" in ops)


def _names(nodes: list[Node], reference: Flat, *, is_dynamic: bool) -> list[str]:
    ops_by_name = {name: node.op for node in nodes if (name := reference.node_name(node.name))}
    names = list(ops_by_name)
    # The dynamic quantiser rewrites a Gemm, and knows it by the new name only.
    rewritten = [f"{name}_MatMul" for name, op in ops_by_name.items() if op == "Gemm"]
    return names + rewritten if is_dynamic else names
