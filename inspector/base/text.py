"""Untrusted text made harmless, and numbers made short."""

import difflib
import heapq
import math
from collections.abc import Iterable, Sequence

_NEAR_NAME_POOL = 200


def visible(text: str | bytes) -> str:
    """One line in which control characters and bytes that are not UTF-8 show as escapes."""
    if isinstance(text, bytes):
        text = text.decode("utf-8", "backslashreplace")
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shorten(text: str, width: int) -> str:
    """Cut from the left, because the end of a name says the most."""
    return text if len(text) <= width else "…" + text[len(text) - width + 1 :]


def cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def plural(count: int, noun: str, many: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def short_count(count: float) -> str:
    """22565888 gives "22.6 M"."""
    for size, unit in ((1e18, "E"), (1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g} {unit}"
    return f"{count:.0f}"


def short_bytes(count: float) -> str:
    """Decimal units: 90387606 gives "90.4 MB"."""
    number, _, unit = short_count(count).partition(" ")
    return f"{number} {unit}B"


def share_text(share: float | None, decimals: int = 0) -> str:
    """A share in percent. Only a whole is written as 100%."""
    if share is None:
        return "–"
    if share < -9.99 or math.isnan(share):
        return "worse"
    percent = round(share * 100, decimals) + 0.0
    if percent == 100 and share < 0.99995:
        return f">{100 - 10**-decimals:.{decimals}f}%"
    return f"{percent:.{decimals}f}%"


def small_share_text(share: float) -> str:
    """The same, with as many decimals as keep it from reading as nothing."""
    return share_text(share, -math.floor(math.log10(share * 100)) if 0 < share < 0.01 else 0)


def did_you_mean(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """A sentence that suggests near names, or `otherwise` when there are none."""
    wanted = name.casefold()
    pieces = {wanted[i : i + 2] for i in range(len(wanted))}
    # difflib is slow, so it sees only the names that share the most pairs of letters.
    pool = heapq.nsmallest(
        _NEAR_NAME_POOL,
        dict.fromkeys(known),
        key=lambda other: (-sum(map(other.casefold().__contains__, pieces)), len(other)),
    )
    holding = [other for other in pool if wanted in other.casefold()]
    near = list(dict.fromkeys(holding + difflib.get_close_matches(name, pool, 3)))[:3]
    return f"Did you mean {' or '.join(map(repr, near))}?" if near else otherwise


def listed(items: Sequence[str], most: int = 3) -> str:
    """As in "a, b, c and 9 more"."""
    rest = len(items) - most
    return ", ".join(items[:most]) + (f" and {rest:,} more" if rest > 0 else "")
