"""Findings on two flat models, told in terms of the originals."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from inspector.diff.findings import Findings, Suspect
from inspector.diff.regions.region import Region
from inspector.diff.results import Amplifier, Culprit
from inspector.graph.node import node_reads
from inspector.graph.tensor import Constant
from inspector.runtime.bodies.flat import Flat

# Over many passes, rounding may add up to this many times that of one.
_ADDING_UP = 10

_Named = TypeVar("_Named", Culprit, Amplifier)


def in_original_terms(findings: Findings, reference: Flat, candidate: Flat) -> Findings:
    """The findings, told of the original models.

    Nodes go by their own names, and a fault that many passes or calls repeat is one culprit.
    """
    if reference.is_original and candidate.is_original:
        return findings
    flats = reference, candidate
    suspects = [s for s in findings.suspects if not _is_echo(s, findings.suspects, candidate)]
    suspects = [_merged(group, flats) for group in _groups(suspects, flats)]
    amplifiers = [_renamed(amplifier, flats) for amplifier in findings.amplifiers]
    ends = {suspect.culprit.reference for suspect in suspects}
    return replace(
        findings,
        pairs=[
            p for p in findings.pairs if p.reference in ends or reference.addresses(p.reference)
        ],
        suspects=suspects,
        amplifiers=list({(a.reference_nodes, a.candidate_nodes): a for a in amplifiers}.values()),
    )


def _is_echo(suspect: Suspect, suspects: Sequence[Suspect], flat: Flat) -> bool:
    """Whether it only repeats, less exactly, what was found in other passes.

    The passes that are not laid out are one node. And in a first pass, what is computed from a
    constant start is a constant too, so the region has the next node as well.
    """
    closure = suspect.region.candidate_closure if suspect.region and flat.places else ()
    late = [flat.places[node.name] for node in closure if node.name in flat.glue and node.subgraphs]
    first = {p.id for node in closure if (p := flat.places[node.name]).scope.route[-1:] == (0,)}
    own = {flat.places[name].id for name in suspect.culprit.candidate_nodes} if first else set()
    for other in suspects if late or first else ():
        is_alike = suspect.culprit.created < _ADDING_UP * other.culprit.created
        if is_alike or suspect.culprit.expected or not other.culprit.expected:
            places = [flat.places[name] for name in other.culprit.candidate_nodes]
            if any(scope.owner in late for place in places for scope in place.scope.chain):
                return True
            ids = {place.id for place in places if place.scope.route[-1:] != (0,)}
            if ids and ids <= first and ids != own:
                return True
    return False


def _groups(suspects: Iterable[Suspect], flats: tuple[Flat, Flat]) -> list[list[Suspect]]:
    """The suspects, grouped by the node at which they end.

    Calls with weights of their own are layers, and stay apart unless their cause is the same.
    """
    groups: list[list[Suspect]] = []
    known: dict[Hashable, list[Suspect]] = {}
    for suspect in suspects:
        culprit = _renamed(suspect.culprit, flats)
        end = culprit.candidate_nodes[-1:] or culprit.reference_nodes, culprit.expected
        marks: list[Hashable] = [(end, _weights(suspect.region))]
        marks += [] if culprit.expected else [(end, culprit.cause)]
        group = next((known[mark] for mark in marks if mark in known), [])
        if any(_steps(other.culprit, flats) == _steps(suspect.culprit, flats) for other in group):
            group = []
        if not group:
            groups.append(group)
        group.append(suspect)
        known.update(dict.fromkeys(marks, group))
    return groups


def _weights(region: Region | None) -> frozenset[str]:
    """The names of a region's weights. A single number may be a pass's counter."""
    nodes = region.candidate_closure if region else ()
    read = (tensor for node in nodes for tensor in node_reads(node))
    return frozenset(t.name for t in read if isinstance(t, Constant) and t.shape not in ((), (1,)))


def _merged(group: Sequence[Suspect], flats: tuple[Flat, Flat]) -> Suspect:
    """One suspect for a group. It has the figures and the cause of the worst."""
    worst = group[0]
    node, proof = worst.culprit.node, worst.culprit.proof
    node = node and flats[worst.culprit.in_candidate].origins([node])[0]
    proof = proof and replace(proof, nodes=flats[1].origins(proof.nodes))
    steps = tuple(filter(None, (_steps(suspect.culprit, flats) for suspect in group)))
    # A region that starts elsewhere in one pass would be another change to the same body.
    nodes = [flats[1].origins(suspect.culprit.candidate_nodes) for suspect in group]
    repeats = tuple(
        s.region
        for s, its in zip(group[1:], nodes[1:], strict=True)
        if s.region and its == nodes[0]
    )
    return worst._replace(
        culprit=replace(_renamed(worst.culprit, flats), steps=steps, node=node, proof=proof),
        region=worst.region and replace(worst.region, repeats=repeats),
    )


def _steps(culprit: Culprit, flats: tuple[Flat, Flat]) -> str:
    sides = zip(flats, (culprit.reference_nodes, culprit.candidate_nodes), strict=True)
    places = (flat.places.get(name) for flat, names in sides for name in reversed(names))
    return next((place.scope.steps for place in places if place and place.scope.steps), "")


def _renamed(item: _Named, flats: tuple[Flat, Flat]) -> _Named:
    return replace(
        item,
        reference_nodes=flats[0].origins(item.reference_nodes),
        candidate_nodes=flats[1].origins(item.candidate_nodes),
    )
