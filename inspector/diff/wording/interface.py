"""The warnings and notes on how inputs and outputs found their partners."""

from collections.abc import Iterator, Sequence

from inspector.base.terms import option
from inspector.base.text import listed
from inspector.diff.interface.interface import Interface
from inspector.diff.pairs import TensorPair


def interface_warnings(interface: Interface) -> Iterator[str]:
    if interface.unused:
        yield f"The candidate has no input for {listed(interface.unused)}."
    pairs = (*interface.inputs, *interface.outputs)
    if guessed := [str(pair) for pair in pairs if pair.paired_by == "order"]:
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


def _conversions(title: str, pairs: Sequence[TensorPair]) -> Iterator[str]:
    items = []
    # A side with no graph declares no types, and says itself how it was matched.
    for pair in (pair for pair in pairs if pair.candidate_type.dtype or pair.reference_type.dtype):
        reference, candidate = pair.reference_type.dtype, pair.candidate_type.dtype
        facts = []
        if pair.reference != pair.candidate:
            facts.append(f"by {pair.paired_by}")
        if reference and candidate and reference != candidate:
            facts.append(f"{reference} as {candidate}")
        if pair.relation.axes:
            facts.append("channels moved")
        if facts:
            items.append(f"{pair} ({', '.join(facts)})")
    if items:
        yield f"{title} matched: {listed(items)}."
