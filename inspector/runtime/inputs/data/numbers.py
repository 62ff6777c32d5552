"""Numbers as spreadsheets write them."""

import math
import re

MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"))

_WORDS = {"true": 1, "false": 0, "inf": math.inf, "-inf": -math.inf}
# Accountants write a negative number in brackets.
_SIGNS = str.maketrans("−(", "--", ") \u00a0\u202f")
_GROUP_MARK = re.compile(r"(?<=\d)[\s'’](?=\d)")
_POINT = re.compile(r"[+-]?(?=\.?\d)(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?(e[+-]?\d+)?%?")
_SWAPPED = str.maketrans(",.", ".,")


def number_in(cell: str, decimal: str) -> float | None:
    """The number in a cell with this decimal mark. NaN if it is missing, and None if it is none."""
    text = cell if decimal == "." else cell.translate(_SWAPPED)
    try:
        return float(text)
    except ValueError:
        text = _GROUP_MARK.sub(",", text.lower()).translate(_SIGNS)
    if text in MISSING or text in _WORDS:
        return _WORDS.get(text, math.nan)
    if not _POINT.fullmatch(text):
        return None
    number = float(text.removesuffix("%").replace(",", ""))
    return number / 100 if text.endswith("%") else number


def marks_of(cell: str) -> list[str]:
    """The decimal marks with which a cell is a number."""
    return [mark for mark in ".," if number_in(cell, mark) is not None]


def is_number(cell: str) -> bool:
    return cell.lower() not in MISSING and bool(marks_of(cell))
