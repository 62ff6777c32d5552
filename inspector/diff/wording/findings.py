"""The warnings and notes that tell findings other than culprits."""

from collections.abc import Iterator, Sequence

from inspector.base.notes import Aside
from inspector.base.text import listed, plural
from inspector.diff.bodies.alignment import counterparts, go_alike
from inspector.diff.evidence import Evidence
from inspector.diff.findings import Findings, UnexercisedDifference
from inspector.diff.wording.causes import node_of
from inspector.diff.wording.statements import words
from inspector.runtime.bodies.flat import Flat, branch_name

# Of each kind.
_MOST = 3


def findings_warnings(evidence: Evidence, match: bool | None) -> Iterator[str]:
    findings = evidence.findings
    yield from _branches(findings)
    if findings.unexercised and match is False:
        yield f"These inputs do not bring out a difference at {_unexercised(findings.unexercised)}"
    yield from _failures(evidence)


def findings_notes(evidence: Evidence, match: bool | None) -> Iterator[str]:
    findings = evidence.findings
    if match is not False:
        unreached = "No input was found on which an output shows the difference at"
        for cause in evidence.open_faults[:_MOST] if match else ():
            yield f"{unreached} {node_of(cause, findings)}: {words(*cause.statements)}"
        if findings.unexercised and not any(evidence.allowed):
            yield f"{unreached} {_unexercised(findings.unexercised)}"
    faults = (cause for cause in findings.causes if cause.kind == "fault")
    if allowed := [node_of(cause, findings) for cause in faults if evidence.is_allowed(cause)]:
        yield f"Allowed, and so judged by the tolerance: {listed(allowed)}."
    yield from map(Aside, _loops(findings))
    for remark in findings.remarks:
        yield Aside(words(remark)) if remark.kind == "looked_with" else words(remark)


def _failures(evidence: Evidence) -> Iterator[str]:
    findings, outputs = evidence.findings, evidence.outputs
    if findings.error is not None:
        yield f"Inner tensors could not be compared: {findings.error}."
    # The verdict has onnxruntime's reason for a sample that was refused.
    is_refused = any(sample.index == outputs.worst.index for sample, _ in outputs.refused)
    for failure in findings.failures:
        reason = "" if is_refused and failure.in_candidate else f" ({failure.reason})"
        yield (
            f"{failure.model}: {failure.node} does not run on its own{reason}, so little that "
            "depends on it was compared."
        )


def _branches(findings: Findings) -> Iterator[str]:
    if findings.flats is not None:
        yield from _other_ways(*findings.flats)[:_MOST]
    for choice in findings.fixed_branches:
        yield (
            f"The reference's {choice.title} {choice.deed}, but the candidate computes its "
            f"{branch_name(not choice.outcome)}: forced that way, the reference agrees. "
            "Tracing keeps only the branch that its example takes."
        )


def _loops(findings: Findings) -> list[str]:
    choices = next((flat.choices for flat in findings.flats or () if flat.choices), {})
    notes = {
        c.place.id: f"{c.title} {c.deed}. Inner tensors were compared in {c.opened} of them."
        for c in choices.values()
        if c.op != "If" and c.opened < c.outcome
    }
    return list(notes.values())[:_MOST]


def _unexercised(differences: Sequence[UnexercisedDifference]) -> str:
    found, *others = differences
    more = f" And {plural(len(others), 'more place')} like it." if others else ""
    place = f"the input {found.place}" if found.statement.kind == "unread_input" else found.place
    shown = f" That shows with {words(found.shown_by)}." if found.shown_by else ""
    return f"{place or 'an output'}: {words(found.statement)}{shown}{more}"


def _other_ways(reference: Flat, candidate: Flat) -> list[str]:
    """Where the two models go different ways: for each node, the first time."""
    found: dict[str, str] = {}
    for choice, partner in counterparts(reference, candidate):
        if not go_alike((reference, candidate), choice, partner):
            ways = f"{choice.deed} in the reference, and {partner.deed} in the candidate"
            found.setdefault(choice.place.id, f"{choice.title} {ways}.")
    return list(found.values())
