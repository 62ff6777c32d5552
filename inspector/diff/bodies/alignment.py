"""Two flat models that open the same branches and passes, so that their tensors can pair."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import replace
from functools import partial

from inspector.base.progress import Progress
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.sides.onnx_model import FlatSide
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.weights import constant_of
from inspector.runtime.bodies.flat import Choice, Flat
from inspector.runtime.bodies.flattener import Plan
from inspector.runtime.connection import ModelError
from inspector.runtime.flow import Flow, Step

Flatten = Callable[[Plan], Flat]


def flat_sides(whole: ModelSides, progress: Progress, closed: Collection[str] = ()) -> ModelSides:
    """A side with no bodies and no functions stays as it is. `closed` are keys of the reference."""
    reference, candidate, sample = whole.reference, whole.candidate, whole.worst
    try:
        flats = _aligned(
            partial(reference.flattened, sample, progress),
            partial(candidate.flattened, whole.interface.for_candidate(sample), progress),
            closed,
        )
    except ModelError:
        # A side fails on this sample. Node by node, the whole model shows where.
        return whole
    kept = _asked_conditions(*flats)
    return replace(
        whole,
        reference=reference if flats[0].is_original else FlatSide(reference, flats[0], kept),
        candidate=candidate if flats[1].is_original else FlatSide(candidate, flats[1]),
    )


def _asked_conditions(reference: Flat, candidate: Flat) -> list[Tensor]:
    """The reference's tensors that an If of the candidate still reads.

    One that is laid flat drops its condition, which another If may have been wired to.
    """
    names = {node.inputs[0].name for node in candidate.model.graph.nodes if node.op == "If"}
    return [t for t in reference.model.graph.tensors() if t.name in names] if names else []


def _aligned(reference: Flatten, candidate: Flatten, closed: Collection[str]) -> tuple[Flat, Flat]:
    """Where the two go different ways, the node stays whole, and so its condition is compared.

    Of two loops, the passes before the shorter one's last are still laid out. What both start
    from gets a node, where it can pair.
    """
    flats = reference(Plan()), candidate(Plan())
    plans = [Plan({key: choice.outcome for key, choice in flat.choices.items()}) for flat in flats]
    plans[0].cuts.update(dict.fromkeys(closed, 0))
    for choice, partner in counterparts(*flats):
        opened = min(choice.opened, partner.opened)
        for plan, key in zip(plans, (choice.key, partner.key), strict=True):
            if choice.op != "If":
                plan.starts.add(key)
            if _settings(flats[0], choice) != _settings(flats[1], partner):
                plan.cuts[key] = 0
            elif not go_alike(flats, choice, partner):
                plan.cuts[key] = max(0, min(opened, choice.outcome - 1, partner.outcome - 1))
            elif choice.opened != partner.opened:
                plan.limits[key] = opened
    is_changed = plans[0].cuts or plans[0].limits or plans[0].starts
    return (reference(plans[0]), candidate(plans[1])) if is_changed else flats


def counterparts(reference: Flat, candidate: Flat) -> Iterator[tuple[Choice, Choice]]:
    """The If, Loop and Scan nodes that stand for each other.

    There are none unless both models have the same control flow. The outermost go by their names,
    if both sides have the same, since a converter may sort them otherwise. The others go by order.
    """
    outermost, partners = _outermost(reference), _outermost(candidate)
    if Counter(c.op for c in outermost) != Counter(c.op for c in partners):
        return
    starts = {choice.route: choice.route for choice in outermost}
    for name_of in (_node_name, _output_names):
        named = {(c.op, name_of(reference, c)): c.route for c in outermost}
        others = {(c.op, name_of(candidate, c)): c.route for c in partners}
        if len(named) == len(outermost) and named.keys() == others.keys():
            starts = {route: others[name] for name, route in named.items()}
    by_route = {choice.route: choice for choice in candidate.choices.values()}
    for choice in reference.choices.values():
        if other := by_route.get(starts[choice.route[:2]] + choice.route[2:]):
            yield choice, other


def go_alike(flats: tuple[Flat, Flat], choice: Choice, partner: Choice) -> bool:
    """Whether counterparts went the same way. One If may ask the other's question turned round."""
    if choice.op != "If" or choice.outcome == partner.outcome:
        return choice.outcome == partner.outcome
    nodes = flats[0].original.node(choice.place.id), flats[1].original.node(partner.place.id)
    own, other = map(_branch_outlines, nodes)
    if (own == other) != (own == other[::-1]):
        return own != other
    return _is_negated(nodes[0]) != _is_negated(nodes[1])


def _branch_outlines(node: Node) -> list[Counter[tuple[str, ...]]]:
    """The operators of each branch, with the names of their weights."""
    return [
        Counter(
            (inner.op, *(t.name for t in inner.inputs if constant_of(t) is not None))
            for inner in node.subgraphs[name].nodes
        )
        for name in ("then_branch", "else_branch")
    ]


def _is_negated(node: Node) -> bool:
    maker = node.inputs[0].producer
    if maker is None or maker.op not in ("Not", "Identity", "Cast"):
        return False
    return _is_negated(maker) != (maker.op == "Not")


def pass_borders(sides: ModelSides) -> Iterator[str]:
    """What a pass hands to the next, and what its counter picks, where both sides call it the same.

    Left to values, a region could reach over passes, and a wrong index pair with another pass.
    """
    flat, flow, other = sides.reference.flat, sides.reference.flow, sides.candidate.flow
    loops = {choice.place for choice, _ in counterparts(flat, sides.candidate.flat)}
    for scope in flat.scopes:
        if scope.owner not in loops or not scope.varying:
            continue
        own = set(scope.names.maps[0].values())
        for name in sorted(n for n in own if _is_computed(flow, n) and _is_computed(other, n)):
            step = flow.maker[name]
            home = flat.places[step.node.name].scope
            is_handed_on = scope not in home.chain and any(
                s.owner == scope.owner for s in home.chain
            )
            is_picked = (
                home is scope
                and own.isdisjoint(step.live_reads)
                and not scope.varying.isdisjoint(_constants_behind(flow, step))
            )
            is_looped = any(
                s.node.name in flat.glue and s.node.subgraphs
                for s in (step, *flow.readers.get(name, ()))
            )
            if is_handed_on or is_picked or is_looped:
                yield name


def _is_computed(flow: Flow, name: str) -> bool:
    return name in flow.level and name in flow.maker and name not in flow.outputs


def _constants_behind(flow: Flow, step: Step) -> list[str]:
    fixed = [name for name in step.reads if name not in flow.level]
    return (
        fixed + flow.ancestors(fixed, lambda name: name in flow.level or name in flow.constants)[1]
    )


def _settings(flat: Flat, choice: Choice) -> dict[str, object]:
    """A Scan's axes and directions. Laid flat, they would be lost among its Gather nodes."""
    attributes = flat.original.node(choice.place.id).attrs
    return {k: v for k, v in attributes.items() if isinstance(v, list) and any(v)}


def _outermost(flat: Flat) -> list[Choice]:
    """The nodes outside all bodies. Calls do not count, as one side may have them inlined."""
    return [choice for choice in flat.choices.values() if not choice.place.scope.route]


def _node_name(flat: Flat, choice: Choice) -> Hashable:
    return flat.original.node(choice.place.id).name, choice.place.scope.steps


def _output_names(flat: Flat, choice: Choice) -> Hashable:
    outputs = flat.original.node(choice.place.id).outputs
    return *(tensor.name for tensor in outputs), choice.place.scope.steps
