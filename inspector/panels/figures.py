"""Errors and shares, written alike wherever a comparison shows them."""

import math

from inspector.panels.parts import Span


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


def share_text(share: float | None) -> str:
    """Only a whole is written as 100%."""
    if share is None:
        return "–"
    if share < -9.99 or math.isnan(share):
        return "worse"
    percent = round(share * 100)
    return ">99%" if percent == 100 and share < 0.99995 else f"{percent}%"


def error_span(error: float | None) -> Span:
    return Span(error_text(error), "muted" if not error else "number")
