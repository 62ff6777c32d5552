"""Pairing for a candidate that has values but no nodes: by name, by value, or as the user says."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from inspector.diff.links import SAME, Link
from inspector.diff.pairing.pairing import Pairing
from inspector.diff.pairing.previews import Form, form_of, is_distinctive
from inspector.diff.pairing.proposals import Proposal, Unpaired
from inspector.diff.pairing.thresholds import CLOSE, LEAD
from inspector.diff.pairing.trace import Trace
from inspector.runtime.held import Held


def pair_by_value(trace: Trace, held: Mapping[str, Held], mapping: Mapping[str, str]) -> Pairing:
    """With no candidate to feed, the reference is fed the candidate's values to get `created`."""
    tensors = {key: Unpaired(trace, value, turned=True) for key, value in held.items()}
    links = _links(trace, tensors, mapping)
    pairing = Pairing({link.candidate: link for link in links.values()}, given={*mapping.values()})
    evaluation = trace.evaluation.restarted()
    for step in trace.flow.varying_steps:
        evaluation.advance(step, look=False)
        for name in step.outputs:
            if (link := links.get(name)) is None or (made := evaluation.made(name)) is None:
                continue
            got = link.relation.held_to_reference(held[link.candidate])
            pairing.errors[link.candidate] = made.error_of(got)
            if got.preview().shape == made.preview().shape:
                evaluation.replace(name, partial(got.converted, made.type))
    return pairing


def _links(
    trace: Trace, tensors: Mapping[str, Unpaired], mapping: Mapping[str, str]
) -> dict[str, Link]:
    """The links, by the reference's name. Each rule sees only what the surer ones have left."""
    pool: defaultdict[Form, list[str]] = defaultdict(list)
    for name in filter(trace.is_pairable, trace.flow.maker):
        pool[form_of(trace.preview(name))].append(name)
    left = {
        key: sorted(tensor.proposals(pool), key=lambda p: (not p.exact, p.exact or p.distance))
        for key, tensor in tensors.items()
    }
    links: dict[str, Link] = {}

    def pair(name: str, key: str, how: str) -> None:
        if name not in links and key in left and name in trace.flow.maker:
            relation = next((p.relation for p in left.pop(key) if p.reference == name), SAME)
            links[name] = Link(name, key, how, relation)

    def free(key: str) -> list[Proposal]:
        return [proposal for proposal in left.get(key, ()) if proposal.reference not in links]

    for name, key in mapping.items():
        pair(name, key, "map")
    for key, tensor in tensors.items():
        # A name gives way to another tensor that has exactly these values.
        exact = [p.reference for p in free(key) if p.exact and is_distinctive(tensor.preview)]
        fits = any(proposal.reference == key for proposal in free(key))
        if key in trace.flow.outputs or (fits and (key in exact or not exact)):
            pair(key, key, "name")
    for key, tensor in tensors.items():
        if is_distinctive(tensor.preview) and (best := _clear_winner(trace, free(key))):
            pair(best, key, "value")
    for name in trace.flow.outputs:
        fitting = [key for key in left if any(p.reference == name for p in left[key])]
        if len(fitting) == 1:
            pair(name, fitting[0], "type")
    return links


def _clear_winner(trace: Trace, proposals: list[Proposal]) -> str | None:
    if not proposals or proposals[0].distance >= CLOSE:
        return None
    best = proposals[0]
    rivals = [p for p in proposals if p.distance <= LEAD * best.distance or p.exact]
    outputs = [p.reference for p in rivals if p.reference in trace.flow.outputs]
    if best.exact or all(p.distance == best.distance for p in rivals):
        return outputs[0] if outputs else best.reference
    return None
