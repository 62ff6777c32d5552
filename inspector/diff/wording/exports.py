"""What there is to say about two exports, beyond what is said of any two models."""

from collections.abc import Iterator

from inspector.base.terms import option
from inspector.base.text import listed
from inspector.diff.evidence import Evidence
from inspector.diff.options import CompareOptions
from inspector.diff.results import Comparison, Reason
from inspector.diff.wording.comparison import warnings_of
from inspector.runtime.generation import Generation


def in_file(name: str, reason: Reason) -> Reason:
    return Reason(reason.kind, f"{name}: {reason.message}")


def file_warnings(name: str, alone: Comparison, evidence: Evidence | None) -> Iterator[str]:
    warnings = warnings_of(evidence, alone.match, is_whole=False) if evidence else alone.warnings
    return (f"{name}: {text}" for text in warnings)


def of_another_kind(name: str) -> str:
    return f"{name} was not looked inside. For that, give both decoders merged, or both apart."


def export_notes(generation: Generation, options: CompareOptions) -> Iterator[str]:
    if not options.decodes:
        yield f"Only the first tokens were decoded. {option('max_wer')} goes to the end."
    if generation.unfollowed:
        yield f"Decoding is greedy, and passes over {listed(generation.unfollowed)}."
