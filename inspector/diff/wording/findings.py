"""The warnings and notes that tell findings other than culprits."""

from collections.abc import Iterator

from inspector.base.terms import option
from inspector.base.text import plural
from inspector.diff.bodies.alignment import counterparts
from inspector.diff.findings import Findings, NodeFailure, UnexercisedDifference, UnrunBranch
from inspector.diff.wording.statements import words
from inspector.runtime.bodies.flat import Flat, branch_name

# Of each kind.
_MOST = 3


def hidden_differences(findings: Findings) -> Iterator[str]:
    """What a passing verdict would not show."""
    for cause in [cause for cause in findings.causes if cause.flattens][:1]:
        yield (
            f"{words(*cause.statements)} That alone ruins channels of the output "
            f"{cause.flattens!r}, however small the overall error is."
        )
    if findings.unexercised:
        first, *others = findings.unexercised
        more = f" And {plural(len(others), 'more place')} like it." if others else ""
        yield f"These inputs do not bring out a difference at {_unexercised(first)}{more}"


def failure_sentence(failure: NodeFailure, with_reason: bool = True) -> str:
    reason = f" ({failure.reason})" if with_reason else ""
    return (
        f"{failure.model}: {failure.node} does not run on its own{reason}, so little that depends "
        "on it was compared."
    )


def branch_warnings(findings: Findings) -> Iterator[str]:
    if findings.flats is not None:
        yield from _other_ways(*findings.flats)[:_MOST]
    yield from map(_unrun, findings.unrun_branches)
    for choice in findings.fixed_branches:
        yield (
            f"The reference's {choice.title} {choice.deed}, but the candidate computes its "
            f"{branch_name(not choice.outcome)}: forced that way, the reference agrees. "
            "Tracing keeps only the branch that its example takes."
        )


def loop_notes(findings: Findings) -> list[str]:
    choices = next((flat.choices for flat in findings.flats or () if flat.choices), {})
    notes = {
        c.place.id: f"{c.title} {c.deed}. Inner tensors were compared in {c.opened} of them."
        for c in choices.values()
        if c.op != "If" and c.opened < c.outcome
    }
    return list(notes.values())[:_MOST]


def _unexercised(found: UnexercisedDifference) -> str:
    place = f"the input {found.place}" if found.statement.kind == "unread_input" else found.place
    shown = f" That shows with {words(found.shown_by)}." if found.shown_by else ""
    return f"{place or 'an output'}: {words(found.statement)}{shown}"


def _unrun(branch: UnrunBranch) -> str:
    none = "No sample" if branch.samples is None else f"None of the first {branch.samples} samples"
    shown = ""
    if branch.error is not None:
        shown = f": forced to run it, they have an error of {branch.error:.2g}"
    return (
        f"{none} ran the {branch.graph} of {branch.choice.title}, and the models differ "
        f"there{shown}. Give inputs that lead there, with {option('inputs')}."
    )


def _other_ways(reference: Flat, candidate: Flat) -> list[str]:
    """Where the two models go different ways: for each node, the first time."""
    found: dict[str, str] = {}
    for choice, partner in counterparts(reference, candidate):
        if choice.outcome != partner.outcome:
            ways = f"{choice.deed} in the reference, and {partner.deed} in the candidate"
            found.setdefault(choice.place.id, f"{choice.title} {ways}.")
    return list(found.values())
