"""The last runs before the verdict, which say why the outputs are as they are."""

import math
from collections.abc import Iterator
from dataclasses import replace

from inspector.base.progress import Progress
from inspector.diff.causes.fusions import Hiding, hiding_in, level_gap
from inspector.diff.evidence import Evidence
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.runtime.inputs.entries import Sample
from inspector.runtime.nonfinite import first_nonfinite, is_nonfinite


def explained(evidence: Evidence, progress: Progress) -> Evidence:
    reference, candidate = evidence.reference.editable, evidence.candidate.editable
    gap = None
    if reference and candidate:
        gap = level_gap(reference, candidate, evidence.outputs, progress)
    return replace(
        evidence,
        blank=_blank_outputs(evidence, progress),
        hiding=_hiding(evidence, progress),
        level_gap=gap,
        nonfinite=list(_nonfinite(evidence, progress)),
    )


def _blank_outputs(evidence: Evidence, progress: Progress) -> list[str]:
    """Those that were empty or not finite in every sample, so that nothing was compared.

    Equal nodes with equal weights, run the same way, need no values to be known to agree.
    """
    outputs = evidence.outputs
    blank = [p for p in outputs.pairs if p.judged and outputs.tallies[p.reference].is_empty]
    reference, candidate = evidence.reference.editable, evidence.candidate.editable
    if blank and reference and candidate and reference.runs_like(candidate):
        from inspector.diff.static.changes import changed_places

        interface = outputs.standard.interface
        changed = changed_places(reference.model, candidate.model, interface, progress)
        blank = [
            pair
            for pair in blank
            if _depends_on(reference, pair.reference, changed[0])
            or _depends_on(candidate, pair.candidate, changed[1])
        ]
    return [pair.reference for pair in blank]


def _depends_on(side: ModelSide, output: str, places: set[str]) -> bool:
    """A place that is no step of the main graph, as in a body or a function, may bear on any."""
    steps, _ = side.flow.ancestors([output], lambda _: False)
    apart = {step.node.id for step in side.flow.steps} - {step.node.id for step in steps}
    return not places <= apart | (set(side.flow.outputs) - {output})


def _hiding(evidence: Evidence, progress: Progress) -> Hiding | None:
    if evidence.flat is None or not evidence.is_hidden:
        return None
    if any(cause.overflowing for cause in evidence.findings.causes):
        return Hiding("float32")
    return hiding_in(evidence.flat, progress)


def _nonfinite(evidence: Evidence, progress: Progress) -> Iterator[tuple[str, str]]:
    """Where each side's NaNs and infinities come from. Those that both have are traced once."""

    def traced(side: Side, sample: Sample) -> Iterator[tuple[str, str]]:
        own = side.editable
        if own and (found := first_nonfinite(own.model, sample.feeds, own.options, progress)):
            yield side.name, found

    outputs = evidence.outputs
    is_spoilt = any(map(is_nonfinite, outputs.expected.values()))
    if is_spoilt and evidence.findings.nonfinite:
        yield evidence.reference.name, evidence.findings.nonfinite
    elif is_spoilt:
        yield from traced(evidence.reference, outputs.worst)
    is_own = not is_spoilt or any(pair.error == math.inf for pair in outputs.pairs)
    if is_own and any(map(is_nonfinite, outputs.got.values())):
        yield from traced(
            evidence.candidate, outputs.standard.interface.for_candidate(outputs.worst)
        )
