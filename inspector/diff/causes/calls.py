"""Culprits in the terms of the PyTorch code that a recording is of."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from inspector.analysis.checks.training import is_training
from inspector.analysis.source_lines import Source, source_of
from inspector.base.text import listed
from inspector.diff.causes.norms import cause_in_fold
from inspector.diff.regions.culprits import Suspect
from inspector.diff.results import Culprit
from inspector.graph.node import Node
from inspector.runtime.flow import Flow
from inspector.runtime.recording import Recording

# These only carry a computed constant to where it is used.
_CARRIERS = ("Reshape", "Transpose", "Expand", "Cast", "Tile")


def in_source_terms(suspects: Sequence[Suspect], recording: Recording, flow: Flow) -> list[Suspect]:
    """Each has its call. A fault that several regions share, as its readers do, is one culprit."""
    merged: dict[Hashable, Suspect] = {}
    for suspect in suspects:
        culprit = _told(suspect, recording, flow)
        is_shared = culprit.source and culprit.proof and not culprit.expected
        key = (culprit.source, culprit.cause) if is_shared else id(suspect)
        first = merged.setdefault(key, suspect._replace(culprit=culprit))
        if first.region and suspect.region and first.region is not suspect.region:
            repeats = (*first.region.repeats, suspect.region)
            merged[key] = first._replace(region=replace(first.region, repeats=repeats))
    return list(merged.values())


def _told(suspect: Suspect, recording: Recording, flow: Flow) -> Culprit:
    culprit, region = suspect.culprit, suspect.region
    assert region is not None
    kinds = set(culprit.proof.kinds) if culprit.proof and not culprit.expected else set()
    proved = culprit.proof.nodes if culprit.proof else ()
    exported = [node for node in region.candidate_nodes if node.label in proved]
    if culprit.in_candidate or not culprit.node:
        return _of_added(culprit, exported, suspect, recording)
    node = recording.node(culprit.node)
    source, cause = source_of(node), None
    if "weight" in kinds and (fold := recording.folds.get(node.name)) is not None:
        in_norm, cause = cause_in_fold(fold, exported)
        source = fold.source if in_norm else source
    elif kinds == {"weight"} and (maker := _constant_maker(node, flow)) is not None:
        source = source_of(maker)
    elif kinds and kinds <= {"operator", "nodes"}:
        cause = _other_calls(suspect.at_fault, exported)
    elif kinds and is_training(node) and source is not None:
        cause = f"{_training(source)} {culprit.cause}"
    return replace(culprit, source=source, cause=cause or culprit.cause)


def _of_added(
    culprit: Culprit, exported: Sequence[Node], suspect: Suspect, recording: Recording
) -> Culprit:
    """PyTorch has no call here, unless it is one that did nothing."""
    region = suspect.region
    assert region is not None
    near = [node.outputs[0].name for node in region.reference_nodes]
    near += [link.reference for link in region.inputs]
    idle = [recording.idle[name] for name in near if name in recording.idle]
    if idle and any(map(is_training, exported)):
        cause = (
            f"Dropout is in training mode in the export ({exported[0].label}). Export after eval()."
        )
        return replace(culprit, source=idle[0], cause=cause)
    noted = next(filter(None, map(source_of, exported)), None)
    maker = recording.tensor(culprit.reference).producer
    if noted or culprit.expected or not (exported and maker):
        return replace(culprit, source=noted or (maker and source_of(maker)))
    where = "before" if region.reference_nodes else "after"
    cause = f"The export computes {_ops(exported)} {where} this call, and PyTorch does not."
    is_added = culprit.proof is not None and culprit.proof.kinds == ("operator",)
    return replace(culprit, source=source_of(maker), cause=cause if is_added else culprit.cause)


def _constant_maker(node: Node, flow: Flow) -> Node | None:
    """The call that computes a node's one operand that is neither live nor a plain weight."""
    makers = [t.producer for t in node.inputs if t.producer and t.name not in flow.level]
    if len(makers) != 1:
        return None
    maker = makers[0]
    while maker.op in _CARRIERS and (earlier := maker.inputs[0].producer) is not None:
        maker = earlier
    return maker


def _other_calls(missing: Sequence[Node], exported: Sequence[Node]) -> str | None:
    calls = list(dict.fromkeys(filter(None, map(source_of, missing))))
    if not calls:
        return None
    computes = f"PyTorch computes {listed(list(dict.fromkeys(call.op for call in calls)))} here"
    if exported:
        return f"{computes}. The export computes {_ops(exported)}."
    if is_training(missing[0]):
        return _training(calls[0])
    if any(node.op == "ScatterND" for node in missing):
        return "PyTorch writes through a view here, and the export lacks that write."
    around = (other for node in missing for other in _neighbours(node) if other not in missing)
    is_part_of_call = any(source_of(other) in calls for other in around)
    return None if is_part_of_call else f"{computes}, and the export does not."


def _training(call: Source) -> str:
    return f"PyTorch runs this {call.op} in training mode. Call eval() on the module."


def _neighbours(node: Node) -> Iterable[Node]:
    yield from (maker for tensor in node.inputs for maker in tensor.inputs)
    yield from (reader for tensor in node.outputs for reader in tensor.consumers)


def _ops(nodes: Sequence[Node]) -> str:
    return f"{listed([node.op for node in nodes], 5)} ({nodes[0].label}{' …' * (len(nodes) > 1)})"
