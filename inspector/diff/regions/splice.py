"""The candidate with some regions replaced by the reference's nodes."""

from collections.abc import Callable, Iterable, Sequence
from weakref import WeakKeyDictionary

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from inspector.base.new_names import unused
from inspector.diff.region import Region
from inspector.diff.regions.opsets import under_opsets
from inspector.diff.regions.skeletons import Port, embed, reference_skeleton
from inspector.graph.model import Model
from inspector.graph.operators import opsets_of
from inspector.graph.protos import all_nodes, given_names
from inspector.graph.storage.skeleton import Skeleton, model_from_skeleton, skeleton_of
from inspector.graph.writer.declarations import IR_WITH_PLAIN_INITIALIZERS
from inspector.runtime.recording import put_in_recorded_values

# A region is tried at the candidate's opset once, however often it is restored.
_RESTORED: WeakKeyDictionary[Region, Skeleton] = WeakKeyDictionary()


def with_regions_restored(reference: Model, candidate: Model, regions: Sequence[Region]) -> Model:
    """The restored candidate.

    It runs as it is, but its nodes are out of order and the replaced ones are still there.
    """
    regions = [each for region in regions for each in (region, *region.repeats)]
    skeleton = skeleton_of(candidate)
    proto = skeleton.proto
    suffix = _set_aside(proto, regions)
    dequantised = {n.output[0] for n in proto.graph.node if n.op_type == "DequantizeLinear"}
    # Between restored neighbours, values do not pass through the candidate's narrower type.
    unconverted: dict[str, str] = {}
    for number, region in enumerate(_in_running_order(candidate, regions)):
        restored = _restored(reference, region, proto)
        inputs = [
            Port(border.reference, unconverted[border.candidate])
            if border.candidate in unconverted
            else Port.from_reference(border)
            for border in region.inputs
        ]
        outputs = [Port.from_reference(border) for border in region.outputs]
        unconverted |= embed(
            restored.proto.graph, inputs, outputs, _apart(restored, suffix, number)
        )
        _keep_in_float(restored.proto.graph, dequantised)
        _merge(restored, skeleton, suffix)
    return model_from_skeleton(skeleton, like=candidate)


def with_switches(
    reference: Model, candidate: Skeleton, regions: Sequence[Region]
) -> tuple[Skeleton, list[str]]:
    """The candidate with a boolean input for each region, which restores it, and their names."""
    skeleton = candidate.copy()
    proto = skeleton.proto
    places = [(place, each) for place, r in enumerate(regions) for each in (r, *r.repeats)]
    suffix = _set_aside(proto, [region for _, region in places])
    switches = [f"switch{suffix}.{place}" for place in range(len(regions))]
    proto.graph.input.extend(
        helper.make_tensor_value_info(s, TensorProto.BOOL, []) for s in switches
    )
    for number, (place, region) in enumerate(places):
        restored = _restored(reference, region, proto)
        graph, ends = restored.proto.graph, [border.candidate for border in region.outputs]
        ports = map(Port.from_reference, region.outputs)
        outputs = [port._replace(outer=f"{port.outer}{suffix}.new") for port in ports]
        inputs = [Port.from_reference(border) for border in region.inputs]
        embed(graph, inputs, outputs, _apart(restored, suffix, number))
        # An If for each end, since the candidate may make one end from another.
        choices = [_choice(switches[place], graph.node, end, suffix) for end in ends]
        del graph.node[:]
        graph.node.extend(choices)
        _merge(restored, skeleton, suffix)
    return skeleton, switches


def _choice(switch: str, restored: Iterable[NodeProto], end: str, suffix: str) -> NodeProto:
    def branch(nodes: Iterable[NodeProto], result: str) -> GraphProto:
        return helper.make_graph(list(nodes), result, [], [ValueInfoProto(name=result)])

    kept = helper.make_node("Identity", [f"{end}{suffix}.old"], [f"{end}{suffix}.kept"])
    then, otherwise = branch(restored, f"{end}{suffix}.new"), branch([kept], kept.output[0])
    return helper.make_node("If", [switch], [end], then_branch=then, else_branch=otherwise)


def _set_aside(proto: ModelProto, regions: Sequence[Region]) -> str:
    """Renames what the candidate makes at the regions' ends. Gives a suffix that no name has."""
    names = "\n".join(str(name) for node in proto.graph.node for name in node.input)
    suffix = unused(".restored", names, "_")
    replaced = {border.candidate for region in regions for border in region.outputs}
    for node in proto.graph.node:
        if not replaced.isdisjoint(node.output):
            node.output[:] = [f"{n}{suffix}.old" if n in replaced else n for n in node.output]
    return suffix


def _apart(restored: Skeleton, suffix: str, number: int) -> Callable[[str], str]:
    """New names for a region's tensors. Regions share their weights."""
    weights = given_names(restored.proto.graph) - {
        value.name for value in restored.proto.graph.input
    }
    return lambda name: f"{name}{suffix}" if name in weights else f"{name}{suffix}.{number}"


def _in_running_order(candidate: Model, regions: Sequence[Region]) -> list[Region]:
    if len(regions) == 1:
        return list(regions)
    order = {id(node): index for index, node in enumerate(candidate.graph.sorted_nodes())}
    return sorted(
        regions, key=lambda r: max((order[id(node)] for node in r.candidate_closure), default=-1)
    )


def _keep_in_float(graph: GraphProto, dequantised: set[str]) -> None:
    """Stop restored products from being quantised again.

    onnxruntime would quantise the restored weight of a product that reads DequantizeLinear. A Sum
    of one input changes no value, and is not optimised away as an Identity is.
    """
    for node in list(graph.node):
        if node.op_type in ("Conv", "ConvTranspose", "Gemm") and node.input[0] in dequantised:
            passed = f"{node.output[0]}.input"
            graph.node.append(helper.make_node("Sum", node.input[:1], [passed]))
            node.input[0] = passed


def _restored(reference: Model, region: Region, host: ModelProto) -> Skeleton:
    """A region's reference side, at the host's opsets.

    Quantisers often raise the opset, under which the reference's nodes may mean otherwise.
    """
    if region not in _RESTORED:
        restored = reference_skeleton(reference, region)
        put_in_recorded_values(restored.proto.graph)
        _RESTORED[region] = under_opsets(restored, opsets_of(host), reference)
    return _RESTORED[region].copy()


def _merge(restored: Skeleton, host: Skeleton, suffix: str) -> None:
    source, target = restored.proto, host.proto
    # The candidate's function of the same name may be the very fault.
    called = {(function.domain, function.name) for function in source.functions}
    for node in all_nodes(source) if called else ():
        if (node.domain, node.op_type) in called:
            node.op_type += suffix
    present = {(function.domain, function.name) for function in target.functions}
    for function in source.functions:
        function.name += suffix
        if (function.domain, function.name) not in present:
            target.functions.append(function)
    domains = {opset.domain for opset in target.opset_import}
    used = {node.domain for node in all_nodes(source)}
    target.opset_import.extend(o for o in source.opset_import if o.domain in used - domains)
    target.ir_version = max(target.ir_version, source.ir_version, IR_WITH_PLAIN_INITIALIZERS)

    taken = {node.name for node in target.graph.node}
    for node in source.graph.node:
        if node.name and node.name in taken:
            node.name = unused(node.name, taken, suffix)
    target.graph.node.extend(source.graph.node)
    stored = given_names(target.graph)
    target.graph.initializer.extend(t for t in source.graph.initializer if t.name not in stored)
    target.graph.sparse_initializer.extend(
        sparse for sparse in source.graph.sparse_initializer if sparse.values.name not in stored
    )
    host.blobs.update(restored.blobs)
