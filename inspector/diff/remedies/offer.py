"""The edits that the search may choose from, sorted by what they should cost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from inspector.diff.remedies.working_copy import Edit


@dataclass
class Offer:
    # Batches for what is proved wrong. Each stays unless it does harm.
    needed: list[list[Edit]] = field(default_factory=list)
    # One batch that quantises the model in another way. If it meets the goal, the search ends.
    dynamic: list[Edit] = field(default_factory=list)
    # Batches that cost no time, in the order in which to try them.
    free: list[list[Edit]] = field(default_factory=list)
    # Batches of the costly ones that take no layer out of integers, and are first tried whole.
    cheap: list[list[Edit]] = field(default_factory=list)
    costly: list[Edit] = field(default_factory=list)
    last_resort: list[Edit] = field(default_factory=list)
    # What changes no value and saves time.
    faster: list[Edit] = field(default_factory=list)


def joined_offers(offers: Sequence[Offer]) -> Offer:
    """Those for the branches of one model. An edit of a weight that they share comes once."""
    known: dict[object, Edit] = {}

    def once(lists: Iterable[list[Edit]]) -> list[Edit]:
        edits = (edit for each in lists for edit in each)
        firsts = (known.setdefault((type(e), e.nodes, e.detail, e.sides), e) for e in edits)
        return list(dict.fromkeys(firsts))

    def batches(each: Iterable[list[list[Edit]]]) -> list[list[Edit]]:
        return [once(alike) for alike in zip(*each, strict=True)]

    if len(offers) == 1:
        return offers[0]
    return Offer(
        batches(offer.needed for offer in offers),
        once(offer.dynamic for offer in offers),
        batches(offer.free for offer in offers),
        batches(offer.cheap for offer in offers),
        once(offer.costly for offer in offers),
        once(offer.last_resort for offer in offers),
        once(offer.faster for offer in offers),
    )
