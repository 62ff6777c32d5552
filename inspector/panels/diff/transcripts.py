"""The texts that both sides come to, side by side, with the words that differ marked."""

from inspector.base.text import plural
from inspector.diff.measures.words import aligned_words
from inspector.diff.results import Comparison, SampleResult
from inspector.panels.figures import measure_text
from inspector.panels.parts import Action, Heading, Line, Panel, Part, SideBySide, Span, Tone

_LISTED = 3
# In the report: the characters of a text, and the equal words before its first difference.
_LENGTH, _LEAD_WORDS = 100, 6


def transcript_parts(comparison: Comparison) -> list[Part]:
    """For the report: the worst samples."""
    results = comparison.by_sample
    differing = [(row, r) for row, r in enumerate(results) if r.measures.get("wer")]
    gist = f"{len(differing):,} of {len(results):,} differ; the reference is first"
    if not differing:
        gist = f"the same words in {plural(len(results), 'sample')}"
    parts: list[Part] = [Heading(("Texts  ", Span(gist, "muted")))]
    for row, result in differing[:_LISTED] or [(0, results[0])]:
        rate = Span(f"  WER {measure_text('wer', result.measures.get('wer'))}", "muted")
        name = Span(result.sample, "name", Action("sample", str(row)))
        parts += [Line((name, rate)), transcripts(result, is_brief=True)]
    return parts


def transcripts(result: SampleResult, is_brief: bool = False) -> SideBySide:
    stretches = aligned_words(result.reference_text or "", result.candidate_text or "")
    if is_brief and stretches[1:] and stretches[0][0] == stretches[0][1]:
        words = stretches[0][0].split()
        lead = " ".join(["…", *words[-_LEAD_WORDS:]] if words[_LEAD_WORDS:] else words)
        stretches[0] = lead, lead
    sides: tuple[tuple[str, Tone], ...] = ("reference", "good"), ("candidate", "error")
    panels = []
    for side, (title, tone) in enumerate(sides):
        # Brackets mark the words where there is no colour.
        spans = [
            Span(f"{both[side]} ") if both[0] == both[1] else Span(f"[{both[side]}] ", tone)
            for both in stretches
            if both[side]
        ] or [Span("no words", "muted")]
        line = Line(tuple(_cut(spans) if is_brief else spans))
        panels.append(Panel("" if is_brief else title, (line,)))
    return SideBySide(tuple(panels))


def _cut(spans: list[Span]) -> list[Span]:
    room = _LENGTH
    for place, span in enumerate(spans):
        if len(span.text) > room:
            return [*spans[:place], Span(f"{span.text[:room]}…", span.tone)]
        room -= len(span.text)
    return spans
