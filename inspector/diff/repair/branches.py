"""A look inside each branch that the samples run. A merged decoder has one for its first token."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from inspector.base.progress import Progress
from inspector.diff.bodies.alignment import flat_sides
from inspector.diff.bodies.culprits import in_original_terms
from inspector.diff.evidence import Evidence
from inspector.diff.look_inside import look_at_graphs
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.region import Region
from inspector.diff.remedies.catalogue import Look
from inspector.diff.results import Culprit
from inspector.diff.wording.causes import culprits_of
from inspector.runtime.inputs.entries import Sample

# Of the samples that set the switches alike, so many are asked which way they go.
_ASKED = 6
_MOST_LOOKS = 4
# The samples on which the reference's inner tensors are watched, for each look.
_OBSERVED = 32


def looks_at_branches(
    evidence: Evidence,
    sides: ModelSides,
    culprits: Sequence[Culprit],
    samples: Sequence[Sample],
    options: CompareOptions,
    progress: Progress,
) -> Iterator[Look]:
    """The look that the evidence is of, and one for each sample that runs a branch not yet seen."""
    seen, findings = _branches(sides), evidence.findings
    if not seen:
        prompts = [sample for sample in samples if not sample.step]
        yield Look(sides, culprits, findings.by_candidate, _allowed(evidence), prompts[:_OBSERVED])
        return
    alike = defaultdict(list)
    for sample in samples:
        alike[_switches(sample)].append(sample)
    own = alike.get(_switches(sides.worst)) or [sides.worst]
    yield Look(sides, culprits, findings.by_candidate, _allowed(evidence), own[:_OBSERVED])
    whole = replace(sides, reference=sides.reference.whole, candidate=sides.candidate.whole)
    # Where inputs switch, they are taken to decide.
    asked = [s for group in alike.values() for s in group[: 1 if len(alike) > 1 else _ASKED]]
    looks = 1
    for sample in asked:
        flat = flat_sides(replace(whole, outputs=replace(whole.outputs, worst=sample)), progress)
        if looks < _MOST_LOOKS and not seen.issuperset(_branches(flat)):
            seen, looks = seen | _branches(flat), looks + 1
            findings = look_at_graphs(flat, options, progress)
            findings = in_original_terms(findings, flat.reference.flat, flat.candidate.flat)
            allowed, own = _allowed(replace(evidence, findings=findings)), alike[_switches(sample)]
            yield Look(flat, culprits_of(findings), findings.by_candidate, allowed, own[:_OBSERVED])


def _allowed(evidence: Evidence) -> list[Region]:
    return [cause.region for cause in evidence.findings.causes if evidence.is_allowed(cause)]


def _branches(sides: ModelSides) -> set[str | None]:
    choices = sides.candidate.flat.choices.values()
    return {choice.taken for choice in choices if choice.op == "If"}


def _switches(sample: Sample) -> Hashable:
    flags = (v for v in sample.feeds.values() if isinstance(v, np.ndarray) and v.dtype == bool)
    return bool(sample.step), *(flag.item() for flag in flags if flag.size == 1)
