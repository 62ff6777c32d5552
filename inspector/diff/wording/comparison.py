"""The evidence and the verdict as the caller gets them: the last stage, which makes the words."""

from dataclasses import replace

from inspector.base.notes import private
from inspector.diff.evidence import Evidence
from inspector.diff.results import Comparison
from inspector.diff.verdict import Verdict
from inspector.diff.wording.causes import culprits_of
from inspector.diff.wording.findings import findings_notes, findings_warnings
from inspector.diff.wording.interface import interface_warnings
from inspector.diff.wording.outputs import outputs_notes, outputs_warnings
from inspector.diff.wording.pairs import pairs_notes, pairs_warnings
from inspector.diff.wording.reasons import reasons_of


def worded(start: Comparison, evidence: Evidence, verdict: Verdict) -> Comparison:
    """`start` has the names of the sides, and what there is to say of their interface."""
    outputs, findings, keys = evidence.outputs, evidence.findings, evidence.reference.keys
    ends = tuple(
        replace(
            pair,
            created=findings.created.get(pair.candidate),
            key=keys.get(pair.reference),
            _is_blank=pair.reference in evidence.blank,
        )
        for pair in outputs.pairs
    )
    # An output keeps the figures of the whole runs.
    pairs = {(pair.reference, pair.candidate): pair for pair in (*findings.pairs, *ends)}
    if verdict.match:
        # A difference that reaches no output is no culprit. A note tells of it.
        harmless = evidence.open_faults
        findings = replace(findings, causes=[c for c in findings.causes if c not in harmless])
    notes = (
        *map(private, evidence.inputs.notes),
        *start.notes,
        *outputs_notes(evidence),
        *findings_notes(evidence, verdict.match),
        *pairs_notes(evidence),
    )
    return replace(
        start,
        match=verdict.match,
        reasons=reasons_of(verdict),
        criterion=outputs.standard.text(keys),
        outputs=ends,
        pairs=tuple(pairs.values()),
        culprits=culprits_of(findings),
        amplifiers=tuple(findings.amplifiers),
        coverage=findings.coverage,
        samples=outputs.samples,
        skipped=evidence.skipped,
        worst_sample=sum(result._index < outputs.worst.index for result in outputs.by_sample),
        by_sample=outputs.by_sample,
        decoding=outputs.decoding,
        generated=evidence.inputs.generated,
        warnings=warnings_of(evidence, verdict.match),
        notes=tuple(dict.fromkeys(notes)),
        _worst_index=outputs.worst.index,
    )


def warnings_of(evidence: Evidence, match: bool | None, is_whole: bool = True) -> tuple[str, ...]:
    """How well the outputs agree says nothing unless the model `is_whole`, and no file of one."""
    warnings = (
        *interface_warnings(evidence.outputs.standard.interface),
        *outputs_warnings(evidence, is_whole),
        *findings_warnings(evidence, match),
        *pairs_warnings(evidence),
    )
    return tuple(dict.fromkeys(warnings))
