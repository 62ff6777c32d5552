"""The verdict's line and its reasons, as every report and view shows them."""

from typing import TYPE_CHECKING

from inspector.base.text import plural
from inspector.diff.results import Comparison
from inspector.panels.parts import Line, Part, Span, Words

if TYPE_CHECKING:
    from inspector.tasks.validate import Validation

# A table or a notice of their own tells these.
_TOLD_ELSEWHERE = ("output", "changes", "failure")


def verdict_line(result: "Comparison | Validation") -> Words:
    reference, candidate = result.reference, result.candidate
    if reference == candidate:
        reference, candidate = f"the reference ({reference})", "the candidate"
    skipped = f" ({plural(result.skipped, 'sample')} skipped)" if result.skipped else ""
    if result.match is None:
        return Span("? Not shown: ", "warning"), f"{candidate} against {reference}{skipped}"
    if result.match:
        return Span("✓ Match: ", "good"), f"{candidate} agrees with {reference}{skipped}"
    return Span("✗ Mismatch: ", "error"), f"{candidate} differs from {reference}{skipped}"


def reason_parts(result: "Comparison | Validation") -> list[Part]:
    reasons = (reason for reason in result.reasons if reason.kind not in _TOLD_ELSEWHERE)
    return [Line(reason.message, indent=2) for reason in reasons]
