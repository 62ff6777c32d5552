"""The samples of a comparison: which inputs its figures are from, and how each did."""

import io
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from inspector.base.errors import InputError
from inspector.base.folders import SOUND_SUFFIXES
from inspector.base.text import cut, plural
from inspector.diff.results import Comparison, Decoding, SampleResult
from inspector.panels.diff.outputs import figure_column, measure_columns
from inspector.panels.diff.transcripts import transcript_parts, transcripts
from inspector.panels.figures import error_span, mark, measure_text, measure_title
from inspector.panels.parts import (
    Action,
    Clip,
    Column,
    Fields,
    Heading,
    Line,
    Panel,
    Part,
    Picture,
    Plot,
    Point,
    SideBySide,
    Span,
    Table,
    Words,
)
from inspector.runtime.inputs.data.pictures import open_picture
from inspector.runtime.inputs.data.sounds import read_sound
from inspector.runtime.inputs.entries import UNNAMED

_LISTED = 3
_TEXT_LENGTH = 130
_PICTURE_SIDE = 320
# What speech models hear of a clip.
_CLIP_RATE, _CLIP_SECONDS = 16_000, 30


def on_generated(comparison: Comparison) -> str:
    """The words that every figure from made-up inputs stands beside. Empty for real inputs."""
    if not comparison.generated:
        return ""
    is_whole = len(comparison.generated) >= len(comparison._reference_model.graph.inputs)
    return f"on {'' if is_whole else 'partly '}generated inputs"


def origin_text(comparison: Comparison) -> str:
    """What inner tensors were computed from, if there is any doubt."""
    if comparison.generated:
        return f"Figures are {on_generated(comparison)}."
    seen = (r for r in comparison.by_sample if r._index == comparison._worst_index)
    if (result := next(seen, None)) is None or result.sample == UNNAMED:
        return ""
    failed = comparison.decoding and comparison.decoding.first_mismatch
    return f"Figures are on {result.sample}{f', step {failed.step}' if failed else ''}."


def sample_parts(comparison: Comparison) -> list[Part]:
    """For the report: where decoding fails, or else the worst of the user's samples."""
    if comparison.by_sample and comparison.by_sample[0].reference_text is not None:
        return transcript_parts(comparison)
    if comparison.decoding is not None:
        return _decoding(comparison.decoding)
    failing = [result for result in comparison.by_sample if not result.match]
    if comparison.samples < 2 or comparison.generated or not failing:
        return []
    worst = failing[:_LISTED]
    figures: dict[str, list[Words]] = {
        "error": [error_span(result.error) for result in worst],
        **measure_columns([result.measures for result in worst]),
    }
    if all(result._classes for result in worst):
        figures.pop("top1", None)
        figures["class"] = list(map(_classes, worst))
    names = [Span(r.sample, "name", Action("sample", str(n))) for n, r in enumerate(worst)]
    columns = (Column(), Column("sample", shrinks=True), *map(figure_column, figures))
    rows = zip([mark(False)] * len(worst), names, *figures.values(), strict=True)
    gist = f"{len(failing):,} of {comparison.samples:,} differ"
    return [Heading(("Samples  ", Span(gist, "muted"))), Table(columns, tuple(rows))]


def sample_panel(comparison: Comparison, index: int, inside: Comparison) -> Panel:
    """`inside` is the comparison whose inner tensors are listed now."""
    result = comparison.by_sample[index]
    rows: list[tuple[str, Words]] = [("error", error_span(result.error))]
    for name, figure in result.measures.items():
        sides = Span("  reference → candidate" if isinstance(figure, Mapping) else "", "muted")
        rows.append((measure_title(name), (Span(measure_text(name, figure), "number"), sides)))
    rows += [("class", _classes(result))] if result._classes else []
    parts: list[Part] = [Line(Span(result.sample, "name")), Fields(tuple(rows))]
    if result.reference_text is not None:
        parts += [Line(), transcripts(result)]
    if inside._worst_index != result._index:
        parts.append(Line(Span("Look inside this sample", "op", Action("sample", str(index)))))
    elif inside.decoding is not None and result.reference_text is None:
        parts += [*_decoding(inside.decoding), *_by_step(inside.decoding)]
    else:
        parts.append(Line(Span("The culprits and pairs are those of this sample.", "muted")))
    is_quoted = inside.decoding and inside._worst_index == result._index
    is_quoted = is_quoted and result.reference_text is None
    if result._text is not None and not is_quoted:
        parts += [Heading("Text"), Line(result._text)]
    if result._file is not None and result._file.suffix.lower() in SOUND_SUFFIXES:
        parts[1:1] = filter(None, [_clip(result._file)])
    elif result._file is not None and (picture := _picture(result._file)) is not None:
        parts[1] = SideBySide((Panel("", (picture,)), Panel("", (parts[1],))))
    title = mark(result.match), f" Sample {index + 1:,} of {comparison.samples:,}"
    return Panel(title, tuple(parts))


def _classes(result: SampleResult) -> str:
    """From the reference's to the candidate's. ImageNet's names are lists of synonyms."""
    return " → ".join(str(name).partition(",")[0][:14] for name in dict.fromkeys(result._classes))


def _decoding(decoding: Decoding) -> list[Part]:
    first = decoding.first_mismatch
    gist = f"{plural(len(decoding.by_step) - 1, 'step')}; the worst is {decoding.sample}"
    if first is not None:
        place = f"step {first.step}" if first.step else "the prompt"
        gist = f"first fails at {place} of {first.sample}"
    is_same = decoding.reference_text == decoding.candidate_text
    texts = {"prompt": decoding.prompt and cut(decoding.prompt[::-1], _TEXT_LENGTH)[::-1]}
    if is_same:
        texts["both"] = cut(decoding.reference_text, _TEXT_LENGTH)
    else:
        texts["reference"] = cut(decoding.reference_text, _TEXT_LENGTH)
        texts["candidate"] = cut(decoding.candidate_text, _TEXT_LENGTH)
    rows = tuple((label, f"“{text}”") for label, text in texts.items() if text is not None)
    return [Heading(("Decoding  ", Span(gist, "muted"))), Fields(rows)]


def _by_step(decoding: Decoding) -> list[Part]:
    points = tuple(
        Point(step.measures.get("kl", step.error), f"step {step.step}", marked=not step.match)
        for step in decoding.by_step
    )
    return [
        Heading(f"{'KL' if 'kl' in decoding.by_step[0].measures else 'Error'} at each step"),
        Plot(points),
    ]


@lru_cache(maxsize=8)
def _clip(file: Path) -> Clip | None:
    import soundfile

    try:
        wave = read_sound(file, _CLIP_RATE)[: _CLIP_RATE * _CLIP_SECONDS]
    except (InputError, OSError):
        return None
    soundfile.write(content := io.BytesIO(), wave, _CLIP_RATE, format="WAV")
    return Clip(content.getvalue())


@lru_cache(maxsize=64)
def _picture(file: Path) -> Picture | None:
    try:
        image = open_picture(file, _PICTURE_SIDE)
    except InputError:
        # The user's own function may read any kind of file.
        return None
    image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    image.save(content := io.BytesIO(), "JPEG", quality=85)
    return Picture(content.getvalue())
