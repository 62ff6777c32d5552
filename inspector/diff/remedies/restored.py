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
from inspector.diff.remedies.ranges import FittedRange
from inspector.diff.remedies.weights import ChannelScales
from inspector.diff.remedies.working_copy import Edit, InPlace, WorkingCopy
from inspector.diff.results import Culprit
from inspector.edit.cleanup import tidied
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.storage.skeleton import model_from_skeleton, skeleton_of
from inspector.runtime.bodies.patch import patched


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


def restored_region(culprit: Culprit, role: str = "") -> RestoredRegion:
    region = culprit._region
    return RestoredRegion(culprit.candidate_nodes, role, culprit.cause, region)


def remedied(sides: ModelSides, edits: Collection[Edit]) -> Model:
    """The candidate with these edits."""
    reference, flat = sides.reference.model, sides.candidate.flat
    if not edits:
        return flat.original
    regions = [edit.region for edit in edits if isinstance(edit, RestoredRegion)]
    model = tidied(with_regions_restored(reference, flat.model, regions)) if regions else flat.model
    others = sorted((e for e in latest(edits) if isinstance(e, InPlace)), key=lambda e: e.stage)
    if not flat.is_original:
        model = patched(flat, _edited(model, [edit for edit in others if edit.is_flat]).copy())
        others = [edit for edit in others if not edit.is_flat]
    return _edited(model, others)


def latest(edits: Collection[Edit]) -> list[Edit]:
    """Of the edits that fit one range, or quantise one weight, the last is kept."""

    def place(edit: Edit) -> object:
        if isinstance(edit, ChannelScales):
            return edit.layer.weight.name
        return edit.old if isinstance(edit, FittedRange) else edit

    return list({place(edit): edit for edit in edits}.values())


def in_one_file(model: Model) -> Model:
    """The model with its weights inside.

    So that it needs no data file of another model, and takes the size that was counted.
    """
    skeleton = skeleton_of(model)
    skeleton.blobs = {key: replace(blob, external=None) for key, blob in skeleton.blobs.items()}
    return model_from_skeleton(skeleton, like=model)


def _edited(model: Model, edits: list[InPlace]) -> Model:
    if not edits:
        return model
    working = WorkingCopy(model)
    for edit in edits:
        edit.apply(working)
    return tidied(working.finished())
