"""A look inside each branch that the samples run. A merged decoder has one for its first token."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from inspector.base.progress import Progress
from inspector.diff.bodies.alignment import flat_sides
from inspector.diff.bodies.culprits import in_original_terms
from inspector.diff.evidence import Evidence
from inspector.diff.look_inside import look_at_graphs
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.remedies.catalogue import Catalogue
from inspector.diff.remedies.offer import Offer, joined_offers
from inspector.diff.results import Culprit
from inspector.diff.wording.causes import culprits_of
from inspector.runtime.inputs.entries import Sample

# Of the samples that set the switches alike, so many are asked which way they go.
_ASKED = 6
_MOST_LOOKS = 4


def offer_for_branches(
    evidence: Evidence,
    sides: ModelSides,
    culprits: Sequence[Culprit],
    samples: Sequence[Sample],
    options: CompareOptions,
    progress: Progress,
) -> Offer:
    """The remedies for what the evidence is of, and for each other branch that a sample runs."""
    if not (seen := _branches(sides)):
        prompts = [sample for sample in samples if not sample.step]
        return Catalogue(sides, evidence, culprits, prompts, progress).offer
    alike = defaultdict(list)
    for sample in samples:
        alike[_switches(sample)].append(sample)
    own = alike.get(_switches(sides.worst)) or [sides.worst]
    offers = [Catalogue(sides, evidence, culprits, own, progress).offer]
    whole = replace(sides, reference=sides.reference.whole, candidate=sides.candidate.whole)
    # Where inputs switch, they are taken to decide.
    asked = [s for group in alike.values() for s in group[: 1 if len(alike) > 1 else _ASKED]]
    for sample in asked:
        flat = flat_sides(replace(whole, outputs=replace(whole.outputs, worst=sample)), progress)
        if len(offers) < _MOST_LOOKS and not seen.issuperset(_branches(flat)):
            seen |= _branches(flat)
            findings = look_at_graphs(flat, options, progress)
            findings = in_original_terms(findings, flat.reference.flat, flat.candidate.flat)
            found, own = replace(evidence, findings=findings), alike[_switches(sample)]
            offers.append(Catalogue(flat, found, culprits_of(findings), own, progress).offer)
    return joined_offers(offers)


def _branches(sides: ModelSides) -> set[str | None]:
    choices = sides.candidate.flat.choices.values()
    return {choice.taken for choice in choices if choice.op == "If"}


def _switches(sample: Sample) -> Hashable:
    flags = (v for v in sample.feeds.values() if isinstance(v, np.ndarray) and v.dtype == bool)
    return bool(sample.step), *(flag.item() for flag in flags if flag.size == 1)
