"""Causes as users see them: culprits, each with its sentence."""

from inspector.diff.causes.cause import Cause
from inspector.diff.findings import Findings
from inspector.diff.results import Culprit, Proof
from inspector.diff.wording.statements import words


def culprits_of(findings: Findings) -> tuple[Culprit, ...]:
    return tuple(_culprit(cause, findings) for cause in findings.causes)


def node_of(cause: Cause, findings: Findings) -> str:
    return "" if cause.node is None else findings.labels([cause.node], cause.in_candidate)[0]


def _culprit(cause: Cause, findings: Findings) -> Culprit:
    region, proof = cause.region, None
    if (trial := cause.proof) is not None:
        altered = tuple(dict.fromkeys(findings.labels(trial.nodes, in_candidate=True)))
        proof = Proof(words(trial.undone), trial.created, trial.kinds, altered)
    return Culprit(
        reference_nodes=findings.labels(region.reference_nodes, in_candidate=False),
        candidate_nodes=findings.labels(region.candidate_nodes, in_candidate=True),
        created=region.created,
        recovered=None,
        cause=words(*filter(None, (*cause.statements, cause.symptom))),
        expected=cause.is_rounding,
        kind=cause.kind,
        reference=region.outputs[0].reference,
        candidate=region.outputs[0].candidate,
        steps=cause.passes,
        source=cause.source,
        node=node_of(cause, findings),
        in_candidate=cause.in_candidate,
        proof=proof,
        untested=tuple(map(words, cause.untested)),
        _region=region,
    )
