"""Findings on two flat models, told in terms of the originals."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from inspector.diff.causes.cause import Cause
from inspector.diff.findings import Findings
from inspector.diff.region import Region, labels
from inspector.diff.statement import Statement
from inspector.graph.node import Node, node_reads
from inspector.graph.tensor import Constant
from inspector.runtime.bodies.flat import Flat

# Over many passes, rounding may add up to this many times that of one.
_ADDING_UP = 10


def in_original_terms(findings: Findings, reference: Flat, candidate: Flat) -> Findings:
    """Nodes go by their own names, and a fault that many passes or calls repeat is one cause."""
    if reference.is_original and candidate.is_original:
        return findings
    flats = reference, candidate
    causes = [c for c in findings.causes if not _is_echo(c, findings.causes, candidate)]
    causes = [_as_written(cause, flats) for cause in causes]
    causes = [_merged(group, flats) for group in _groups(causes, flats)]
    ends = {cause.region.outputs[0].reference for cause in causes}
    pairs = [p for p in findings.pairs if p.reference in ends or reference.addresses(p.reference)]
    amplifiers = {}
    for amplifier in findings.amplifiers:
        own = reference.origins(amplifier.reference_nodes)
        other = candidate.origins(amplifier.candidate_nodes)
        amplifiers[own, other] = replace(amplifier, reference_nodes=own, candidate_nodes=other)
    return replace(
        findings, pairs=pairs, causes=causes, amplifiers=[*amplifiers.values()], flats=flats
    )


def _is_echo(cause: Cause, causes: Sequence[Cause], flat: Flat) -> bool:
    """Whether it only repeats, less exactly, what was found in other passes.

    The passes that are not laid out are one node, and so is an If where the models part ways.
    """
    closure = cause.region.candidate_closure if flat.places else ()
    late = [flat.places[node.name] for node in closure if node.name in flat.glue and node.subgraphs]
    unopened = [node for node in closure if node.op == "If" and cause.kind == "unexplained"]
    whole = {flat.places[node.name].id for node in unopened}
    for other in causes if late or whole else ():
        is_alike = cause.region.created < _ADDING_UP * other.region.created
        if other is not cause and (is_alike or cause.is_rounding or not other.is_rounding):
            places = [flat.places[node.name] for node in other.region.candidate_nodes]
            owners = [scope.owner for p in places for scope in p.scope.chain if scope.owner]
            if any(owner in late or owner.id in whole for owner in owners):
                return True
    return False


def _as_written(cause: Cause, flats: tuple[Flat, Flat]) -> Cause:
    """The cause without the names and nodes that only the flat models have."""
    if len(cause.statements) != 1 or not (cause.reference and cause.candidate and cause.proof):
        return cause
    [said], nodes = cause.statements, (cause.reference[0], cause.candidate[0])
    if not all(node.name in flat.places for flat, node in zip(flats, nodes, strict=True)):
        return cause
    if "operand" in said.figures and nodes[0].name in flats[0].glue:
        wanted_passes, passes = map(_passes, flats, nodes)
        if passes != wanted_passes and None not in (passes, wanted_passes):
            said = Statement("passes", got=passes, wanted=wanted_passes)
            proof = cause.proof._replace(undone=Statement("passes_put_right"))
            return replace(cause, statements=[said], proof=proof)
    if said.kind == "reads":
        wanted, got = map(_local_name, flats, nodes, (said.figures["wanted"], said.figures["got"]))
        if wanted and got and got != wanted:
            op = flats[1].original.node(flats[1].places[nodes[1].name].id).op
            return replace(cause, statements=[Statement("reads", op=op, got=got, wanted=wanted)])
    return cause


def _passes(flat: Flat, loop: Node) -> int | None:
    choice = flat.choices.get(flat.places[loop.name].key)
    is_start = choice and loop.outputs[0].name in choice.starts
    return choice.outcome if choice and not is_start else None


def _local_name(flat: Flat, node: Node, name: str) -> str | None:
    """What the original node calls a flat tensor that it reads."""
    place = flat.places[node.name]
    inputs = (tensor.name for tensor in flat.original.node(place.id).inputs)
    return next((local for local in inputs if place.scope.names.get(local, local) == name), None)


def _groups(causes: Iterable[Cause], flats: tuple[Flat, Flat]) -> list[list[Cause]]:
    """The causes, grouped by the node at which their regions end, or by what was proved of a node.

    Calls with weights of their own are layers, and stay apart unless their cause is the same.
    """
    groups: list[list[Cause]] = []
    known: dict[Hashable, list[Cause]] = {}
    for cause in causes:
        reference, candidate = _origins(cause.region, flats)
        end = candidate[-1:] or reference, cause.is_rounding
        keys: list[Hashable] = [(end, _weights(cause.region))]
        if not cause.is_rounding:
            keys.append((end, *cause.statements))
        group = next((known[key] for key in keys if key in known), [])
        if any(_pass_of(other.region, flats) == _pass_of(cause.region, flats) for other in group):
            group = []
        if cause.proof and not cause.is_rounding and (cause.reference or cause.candidate):
            # Where a region ends depends on the values, and so may differ from pass to pass.
            at_fault = map(Flat.origins, flats, map(labels, (cause.reference, cause.candidate)))
            keys.append((*at_fault, *cause.statements))
            group = known.get(keys[-1], group)
        if not group:
            groups.append(group)
        group.append(cause)
        known.update(dict.fromkeys(keys, group))
    return groups


def _weights(region: Region) -> frozenset[str]:
    """The names of a region's weights. A single number may be a pass's counter."""
    read = (tensor for node in region.candidate_closure for tensor in node_reads(node))
    return frozenset(t.name for t in read if isinstance(t, Constant) and t.shape not in ((), (1,)))


def _merged(group: Sequence[Cause], flats: tuple[Flat, Flat]) -> Cause:
    """One cause for a group: that of its worst."""
    worst, *others = regions = [cause.region for cause in group]
    # A region that starts elsewhere in one pass would be another change to the same body.
    repeats = (r for r in others if _origins(r, flats)[1] == _origins(worst, flats)[1])
    passes = tuple(filter(None, (_pass_of(region, flats) for region in regions)))
    return replace(group[0], region=replace(worst, repeats=tuple(repeats)), passes=passes)


def _pass_of(region: Region, flats: tuple[Flat, Flat]) -> str:
    sides = zip(flats, (region.reference_nodes, region.candidate_nodes), strict=True)
    places = (flat.places.get(node.label) for flat, nodes in sides for node in reversed(nodes))
    return next((place.scope.steps for place in places if place and place.scope.steps), "")


def _origins(region: Region, flats: tuple[Flat, Flat]) -> list[tuple[str, ...]]:
    sides = zip(flats, (region.reference_nodes, region.candidate_nodes), strict=True)
    return [flat.origins(labels(nodes)) for flat, nodes in sides]
