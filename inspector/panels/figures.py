"""Counts, errors and measures, written alike wherever a panel shows them."""

import math
from collections.abc import Mapping

from inspector.base.text import share_text
from inspector.panels.parts import Line, Part, Span, Words


def error_text(error: float | None) -> str:
    """Three digits, as a decimal while that is short."""
    if error is None:
        return "–"
    if not math.isfinite(error) or error == 0:
        return f"{error:g}"
    if 1e-3 <= error < 1e3:
        return f"{error:.3g}"
    mantissa, exponent = f"{error:.1e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def error_span(error: float | None) -> Span:
    return Span(error_text(error), "muted" if not error else "number")


def measure_text(name: str, figure: float | Mapping[str, float] | None) -> str:
    """One that each side has reads from the reference's to the candidate's."""
    if isinstance(figure, Mapping):
        return " → ".join(measure_text(name, figure[side]) for side in ("reference", "candidate"))
    if figure is None or not math.isfinite(figure):
        return error_text(figure)
    if name in ("top1", "boxes", "accuracy"):
        # Goals such as 99.5% need the decimal.
        return "100%" if figure == 1 else share_text(min(figure, 0.999), 1)
    if name == "wer":
        return f"{figure:.1%}"
    if name == "cosine":
        return f"{figure:.4f}"
    return ("-" if figure < 0 else "") + error_text(abs(figure))


def measure_title(name: str) -> str:
    return {"top1": "top-1", "kl": "KL", "wer": "WER"}.get(name, name)


def mark(match: bool, judged: bool = True) -> Span:
    return Span("·", "muted") if not judged else Span("✓", "good") if match else Span("✗", "error")


def figure_words(figure: str, aside: str = "") -> Words:
    return Span(figure, "number"), Span(aside, "muted")


def and_more(count: int) -> list[Part]:
    """What follows a list that leaves `count` out."""
    return [Line(Span(f"and {count:,} more", "muted"))] if count > 0 else []
