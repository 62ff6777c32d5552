"""The regions of two whole models that hold regions of the flat ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from inspector.base.progress import Progress
from inspector.diff.bodies.inside import look_at_graphs
from inspector.diff.findings import Suspect
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.whole import ModelSides


def owning_suspects(
    sides: ModelSides, suspects: Sequence[Suspect], options: CompareOptions, progress: Progress
) -> tuple[ModelSides, list[Suspect]]:
    """The whole sides, and their suspects around these: each has an If, a loop or a call entire."""
    whole = replace(sides, reference=sides.reference.whole, candidate=sides.candidate.whole)
    found = look_at_graphs(whole, options, progress)
    wanted = {node for suspect in suspects for node in _main_nodes(sides, suspect)}
    return whole, [s for s in found.suspects if not wanted.isdisjoint(_main_nodes(whole, s))]


def _main_nodes(sides: ModelSides, suspect: Suspect) -> Iterator[tuple[int, str]]:
    """The side and the id of each node of a main graph that is in the region, or runs it."""
    region = suspect.region
    both = (region.reference_nodes, region.candidate_nodes) if region else ()
    for side, nodes in enumerate(both):
        places = (sides.reference, sides.candidate)[side].flat.places
        for node in nodes:
            place = places.get(node.name)
            while place and place.scope.owner:
                place = place.scope.owner
            yield side, (place or node).id
