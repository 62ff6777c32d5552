"""The regions of two whole models that hold regions of the flat ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from inspector.base.progress import Progress
from inspector.diff.look_inside import look_at_graphs
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.results import Culprit
from inspector.diff.wording.causes import culprits_of


def owning_culprits(
    sides: ModelSides, culprits: Sequence[Culprit], options: CompareOptions, progress: Progress
) -> tuple[ModelSides, list[Culprit]]:
    """The whole sides, and their culprits around these: each has an If, a loop or a call entire."""
    whole = replace(sides, reference=sides.reference.whole, candidate=sides.candidate.whole)
    found = culprits_of(look_at_graphs(whole, options, progress))
    wanted = {node for culprit in culprits for node in _main_nodes(sides, culprit)}
    return whole, [c for c in found if not wanted.isdisjoint(_main_nodes(whole, c))]


def _main_nodes(sides: ModelSides, culprit: Culprit) -> Iterator[tuple[int, str]]:
    """The side and the id of each node of a main graph that is in the region, or runs it."""
    region = culprit._region
    for side, nodes in enumerate((region.reference_nodes, region.candidate_nodes)):
        places = (sides.reference, sides.candidate)[side].flat.places
        for node in nodes:
            place = places.get(node.name)
            while place and place.scope.owner:
                place = place.scope.owner
            yield side, (place or node).id
