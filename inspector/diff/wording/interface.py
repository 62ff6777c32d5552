"""The warnings and notes on how inputs and outputs found their partners."""

from collections.abc import Iterator, Sequence

from inspector.base.terms import option
from inspector.base.text import listed
from inspector.diff.interface.interface import Interface
from inspector.diff.links import Link


def interface_warnings(interface: Interface) -> Iterator[str]:
    if interface.unused:
        yield f"The candidate has no input for {listed(interface.unused)}."
    links = (*interface.inputs, *interface.outputs)
    if guessed := [arrow(link) for link in links if link.paired_by == "order"]:
        advice = f"If that is wrong, use {option('mapping')}."
        yield f"Only their order pairs {listed(guessed)}. {advice}"


def interface_notes(interface: Interface) -> Iterator[str]:
    yield from _conversions("Inputs", interface.inputs)
    yield from _conversions("Outputs", interface.outputs)
    if interface.counted:
        yield f"The candidate takes no {listed(interface.counted)}."
    if interface.told:
        yield f"The candidate gets {listed(interface.told)} to suit its tokens and its cache."
    if interface.added:
        yield f"Only the candidate has the output {listed(interface.added)}."


def arrow(link: Link) -> str:
    is_same = link.reference == link.candidate
    return link.reference if is_same else f"{link.reference} → {link.candidate}"


def _conversions(title: str, links: Sequence[Link]) -> Iterator[str]:
    items = []
    # A side with no graph declares no types, and says itself how it was matched.
    for link in (link for link in links if link.candidate_type.dtype or link.reference_type.dtype):
        reference, candidate = link.reference_type.dtype, link.candidate_type.dtype
        facts = []
        if link.reference != link.candidate:
            facts.append(f"by {link.paired_by}")
        if reference and candidate and reference != candidate:
            facts.append(f"{reference} as {candidate}")
        if link.relation.axes:
            facts.append("channels moved")
        if facts:
            items.append(f"{arrow(link)} ({', '.join(facts)})")
    if items:
        yield f"{title} matched: {listed(items)}."
