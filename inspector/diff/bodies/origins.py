"""A cause's tensors as the files name them. Laid flat, a body reads what its loop was given."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from inspector.diff.causes.cause import Cause
from inspector.diff.statement import Statement
from inspector.graph.node import Node
from inspector.runtime.bodies.flat import Flat, Place


def as_written(cause: Cause, flats: tuple[Flat, Flat]) -> Cause:
    """A wrong wire is told of the node that has it in the file, which may be a loop around it."""
    if len(cause.statements) != 1 or not (cause.reference and cause.candidate):
        return cause
    [said], nodes = cause.statements, (cause.reference[0], cause.candidate[0])
    if cause.proof and "operand" in said.figures and nodes[0].name in flats[0].glue:
        # The files lack the nodes that count the passes which are not laid out.
        wanted_passes, passes = map(_passes, flats, nodes)
        if passes != wanted_passes and None not in (passes, wanted_passes):
            said = Statement("passes", got=passes, wanted=wanted_passes)
            proof = cause.proof._replace(undone=Statement("passes_put_right"))
            return replace(cause, statements=[said], proof=proof)
    if cause.weights:
        # The node that shows it may read it through a Cast, or through other constants.
        closures = cause.region.reference_closure, cause.region.candidate_closure
        starts, others = map(_loops_given, flats, closures, (cause.weights[0],) * 2)
        return replace(cause, loop=next(zip(starts, others, strict=False), None))
    if said.kind not in ("reads", "comes_from"):
        return cause
    names = said.figures["wanted"], said.figures["got"]
    # A node may read a tensor twice, and only once wrongly.
    both = zip(*([tensor.name for tensor in node.inputs] for node in nodes), strict=False)
    slot = next((slot for slot, read in enumerate(both) if read == names), 0)
    readings = zip(*map(_readers, flats, nodes, names, (slot, slot)), strict=False)
    for depth, ((own, wanted), (other, got)) in enumerate(readings):
        loop = (own.address, other.address) if depth else None
        if got != wanted and (loop or said.kind == "reads"):
            op = flats[1].original.node(other.id).op
            said = Statement("reads", op=op, got=got, wanted=wanted)
            return replace(cause, statements=[said], loop=loop)
    return cause


def _loops_given(flat: Flat, nodes: Iterable[Node], name: str) -> Iterator[str]:
    """For each node that reads a flat tensor as a loop's start: the loop that names it."""
    for node in nodes:
        readers = [place for place, _ in _readers(flat, node, name, 0)]
        if len(readers) > 1:
            yield readers[-1].address


def _passes(flat: Flat, loop: Node) -> int | None:
    place = flat.places.get(loop.name)
    return flat.choices[place.key].outcome if place and place.key in flat.choices else None


def _readers(flat: Flat, node: Node, name: str, slot: int) -> Iterator[tuple[Place, str]]:
    """The nodes that are given a flat tensor, from this one outwards, and what each calls it."""
    place = flat.places.get(node.name)
    while place is not None:
        inputs = [tensor.name for tensor in flat.original.node(place.id).inputs]
        local = next(
            (n for n in inputs[slot:] + inputs if place.scope.names.get(n, n) == name), None
        )
        if local is None:
            return
        yield place, local
        # The body that has it as an input of its own.
        handed = (s for s in place.scope.chain if s.owner and local in s.names.maps[0])
        scope = next(handed, None)
        place = scope.owner if scope and not scope.is_call else None
