"""The remedy of last resort, and for faults: the reference's own nodes. And applying them all."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from inspector.analysis.hierarchy import module_tree
from inspector.analysis.layers import WEIGHTED
from inspector.analysis.operands import plain_op
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.region import Region
from inspector.diff.regions.splice import with_regions_restored
from inspector.diff.remedies.dynamic import DynamicProducts
from inspector.diff.remedies.equalised import Equalised
from inspector.diff.remedies.ranges import FittedRange, FloatResidual, FloatTensor
from inspector.diff.remedies.weights import ChannelScales, CorrectedBias, MoreBits
from inspector.diff.remedies.working_copy import Edit, InPlace, WorkingCopy
from inspector.diff.results import Culprit
from inspector.edit.cleanup import tidied
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.storage.skeleton import model_from_skeleton, skeleton_of
from inspector.helpers.grids import Range
from inspector.runtime.bodies.patch import patched_together

# A region with such a fault has a remedy that keeps more of it.
_OF_PRECISION = frozenset({"range", "overflow", "kernel"})


@dataclass(frozen=True, eq=False)
class RestoredRegion(Edit):
    """A culprit's region, with the reference's nodes in the place of the candidate's."""

    kind = "reference"
    region: Region


class UndoneFault(RestoredRegion):
    """A region that is restored because a trial proved a fault in it."""

    kind = "undo"


class Roles:
    """The job that each node of the reference has in a model's repeated modules."""

    def __init__(self, reference: Model) -> None:
        self._tree = module_tree(reference)

    def of(self, node: Node) -> str:
        path = re.sub(r"(?<=[./])\d+\b", "*", self._tree.module_of(node).path)
        return f"{path.rstrip('/')}/{node.op}"

    def of_region(self, region: Region) -> str:
        """That of its node with a weight, if it has one."""
        nodes = sorted(region.reference_nodes, key=lambda node: plain_op(node.op) not in WEIGHTED)
        return self.of(nodes[0]) if nodes else region.candidate_nodes[0].op


def restored_region(
    culprit: Culprit, sides: ModelSides, role: str = "", delay: float = 0.0
) -> RestoredRegion:
    kind = (
        UndoneFault if culprit.kind == "fault" and not _is_of_precision(culprit) else RestoredRegion
    )
    about = culprit.candidate_nodes, role, culprit.cause
    return kind(*about, culprit._region, delay=delay, sides=sides)


def _is_of_precision(culprit: Culprit) -> bool:
    return culprit.proof is None or _OF_PRECISION.issuperset(culprit.proof.kinds)


def remedied(original: Model, edits: Collection[Edit]) -> Model:
    """The candidate with these edits."""
    edits = _applicable(edits)
    changed = []
    for sides in dict.fromkeys(filter(None, (edit.sides for edit in edits))):
        reference, flat = sides.reference.model, sides.candidate.flat
        own = [edit for edit in edits if edit.sides is sides]
        model = flat.model
        if regions := [edit.region for edit in own if isinstance(edit, RestoredRegion)]:
            model = tidied(with_regions_restored(reference, model, regions))
        if flat.is_original:
            return _edited(model, edits)
        changed.append((flat, _edited(model, own).copy()))
    model = patched_together(changed) if changed else original
    return _edited(model, [edit for edit in edits if edit.sides is None])


def _applicable(edits: Collection[Edit]) -> list[Edit]:
    """The edits that can stand together, with those that they need.

    Of those that fit one range, or quantise one weight, the last is kept.
    """
    restored = {node for edit in edits if isinstance(edit, RestoredRegion) for node in edit.nodes}
    weights, grids = _floated(edits)

    def has_its_integers(edit: Equalised) -> bool:
        read = (each.layer.node.inputs[1].name for each in edit.weights)
        return (
            edit.fit.old not in grids
            and weights.isdisjoint(read)
            and restored.isdisjoint(edit.nodes)
        )

    def place(edit: Edit) -> object:
        if isinstance(edit, ChannelScales):
            return edit.layer.weight.name
        if isinstance(edit, Equalised):
            return edit.fit.old
        return edit.old if isinstance(edit, FittedRange) else edit

    equalised = [edit for edit in edits if isinstance(edit, Equalised) and has_its_integers(edit)]
    dynamic = [
        edit
        for edit in edits
        if isinstance(edit, DynamicProducts)
        and edit.floated not in edits
        and restored.isdisjoint(edit.nodes)
    ]
    needed = [each for edit in equalised for each in edit.weights]
    needed += [each for edit in dynamic for each in edit.factors]
    others = (edit for edit in edits if not isinstance(edit, Equalised | DynamicProducts))
    return list({place(edit): edit for edit in (*needed, *others, *equalised, *dynamic)}.values())


def in_effect(edits: Collection[Edit]) -> list[Edit]:
    """Those that no other has replaced."""
    replaced = {n for e in edits if isinstance(e, MoreBits | RestoredRegion) for n in e.nodes}
    weights, grids = _floated(edits)

    def is_replaced(edit: Edit) -> bool:
        if isinstance(edit, FittedRange):
            return edit.old in grids or replaced.issuperset(edit.nodes)
        if isinstance(edit, FloatResidual):
            return edit.grid in grids
        return isinstance(edit, ChannelScales | CorrectedBias) and (
            replaced.issuperset(edit.nodes) or edit.layer.node.inputs[1].name in weights
        )

    return [edit for edit in _applicable(edits) if not is_replaced(edit)]


def _floated(edits: Collection[Edit]) -> tuple[set[str], set[Range]]:
    """The dequantised weights that the edits make float, and the ranges that they take out."""
    floats = [edit for edit in edits if isinstance(edit, FloatTensor)]
    weights = {name for edit in floats for name in edit.weights}
    floats += [edit.floated for edit in edits if isinstance(edit, DynamicProducts)]
    return weights, {edit.grid for edit in floats}


def in_one_file(model: Model) -> Model:
    """The model with its weights inside.

    So that it needs no data file of another model, and takes the size that was counted.
    """
    skeleton = skeleton_of(model)
    skeleton.blobs = {key: replace(blob, external=None) for key, blob in skeleton.blobs.items()}
    return model_from_skeleton(skeleton, like=model)


def _edited(model: Model, edits: Collection[Edit]) -> Model:
    in_place = [edit for edit in edits if isinstance(edit, InPlace)]
    if not in_place:
        return model
    working = WorkingCopy(model)
    for edit in in_place:
        edit.prepare(working)
    for edit in sorted(in_place, key=lambda edit: edit.stage):
        edit.apply(working)
    return tidied(working.finished())
