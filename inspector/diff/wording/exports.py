"""What there is to say about two exports, beyond what is said of any two models."""

from collections.abc import Iterator

from inspector.base.terms import option
from inspector.base.text import listed
from inspector.diff.options import CompareOptions
from inspector.diff.results import Reason
from inspector.runtime.generation import Generation


def in_file(name: str, reason: Reason) -> Reason:
    return Reason(reason.kind, f"{name}: {reason.message}")


def export_notes(generation: Generation, options: CompareOptions) -> Iterator[str]:
    if not options.decodes:
        yield f"Only the first tokens were decoded. {option('max_wer')} goes to the end."
    if generation.unfollowed:
        yield f"Decoding is greedy, and passes over {listed(generation.unfollowed)}."
