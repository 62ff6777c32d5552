"""CSV and TSV, as spreadsheets save them."""

import csv
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from inspector.base.errors import InputError
from inspector.runtime.inputs.data.texts import decoded

SUFFIXES = (".csv", ".tsv")

# Enough rows to tell the separator, the header and the kind of each column.
_GLANCE = 200
_MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"))
_WORDS = {"true": 1, "false": 0, "inf": math.inf, "-inf": -math.inf}
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*(e[+-]?\d+)?%?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
_COMMA = re.compile(r"[^.,]*(,[^.,]*)?")
# Accountants write a negative number in brackets.
_SIGNS = str.maketrans("−(", "--", ") \u00a0\u202f'’")
_UNIT = re.compile(r"[\[(]\D*[\])]|-|")
_SUMS = ("total", "totals", "sum", "average", "mean")


def plain_name(name: str) -> str:
    """A name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Table:
    """Rows of equal width, without titles, blank rows and blank columns."""

    path: Path
    # Empty strings if there is no header.
    header: tuple[str, ...]
    # The line of the file at which each row starts.
    lines: list[int]
    # Cells are joined, which takes a tenth of the memory.
    _rows: list[str]
    numeric: tuple[bool, ...]
    _decimal: str
    # The lines that were taken for titles, comments, units or totals.
    passed_over: list[int]

    def cells(self, row: int) -> list[str]:
        cells = self._rows[row].split("\0")
        if len(cells) != len(self.header):
            raise InputError(
                f"{self.place(row)}: has {len(cells)} cells, where the other rows have "
                f"{len(self.header)}. Mend the row."
            )
        return cells

    def place(self, row: int) -> str:
        return f"{self.path}:{self.lines[row]}"

    def title(self, column: int) -> str:
        return self.header[column] or f"column {column + 1}"

    def texts(self, row: int, columns: Sequence[int]) -> list[str]:
        cells = self.cells(row)
        if any("\ufffd" in cells[column] for column in columns):
            raise InputError(f"{self.place(row)}: is not UTF-8. Save the file as CSV UTF-8.")
        return [cells[column] for column in columns]

    def numbers(self, row: int, columns: Sequence[int]) -> list[float]:
        """A row's numbers in these columns. A missing value is NaN."""
        cells, found = self.cells(row), []
        for column in columns:
            if (number := _number(cells[column], self._decimal)) is None:
                raise InputError(
                    f"{self.place(row)}: {self.title(column)} holds {cells[column][:40]!r}, which "
                    "is not a number. Write a plain number."
                )
            found.append(number)
        return found


def read_table(path: Path, names: Collection[str] = ()) -> Table:
    """The table in a file.

    `names` are those that a header may have: they tell it from a row of words.
    """
    # Excel's older encodings differ only in letters. A cell that needs those is refused later.
    text = decoded(path, errors="replace").replace("\0", "")
    if declared := re.match(r'"?sep=(.)"?\r?(?=\n)', text):
        text, separator = text[declared.end() :], declared[1]
    else:
        separator = _separator(path, text)
    uncommented = (row for row in _rows(path, text, separator) if not _is_comment(row[1]))
    first = list(itertools.islice(uncommented, _GLANCE))
    if not first:
        raise InputError(f"{path}: holds no rows. Save it again.")
    width = Counter(len(cells) for _, cells in reversed(first)).most_common(1)[0][0]
    glance = [_fitted(cells, width) for _, cells in first]
    numeric = [_is_numeric([row[i] for row in glance if len(row) == width]) for i in range(width)]
    start, header = _head(glance, numeric, set(map(plain_name, names)))
    lines, rows, filled = [], [], {i for i in range(width) if header[i]}
    passed, above = [], first[start - 1][0] if start else 0
    for line, cells in _rows(path, text, separator):
        # A header comes again in joined files, but one of numbers may as well be a row.
        cells = _fitted(cells, width)
        if cells == header and (line <= above or not all(map(_is_number, header))):
            continue
        if line <= above or _is_comment(cells):
            passed.append(line)
        else:
            lines.append(line)
            rows.append("\0".join(cells))
            filled.update(i for i in range(min(width, len(cells))) if cells[i])
    if rows and any(header) and _is_units(rows[0].split("\0"), numeric):
        passed.append(lines.pop(0))
        del rows[0]
    if rows and any(numeric) and _ends_with_totals(rows):
        passed.append(lines.pop())
        del rows[-1]
    if not rows:
        raise InputError(f"{path}: has a header, but no rows. Save it again.")
    if len(kept := sorted(filled)) < width:
        split = (row.split("\0") for row in rows)
        rows = ["\0".join([c[i] for i in kept] if len(c) == width else c) for c in split]
    numeric = [numeric[i] for i in kept]
    decimal = _decimal_mark(path, lines, rows, numeric, separator)
    titles = tuple(header[i] for i in kept)
    return Table(path, titles, lines, rows, tuple(numeric), decimal, sorted(passed))


def _rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: is not CSV: {error}. Check its quotes.") from error


def _separator(path: Path, text: str) -> str:
    """A comma comes last: between other separators, it is a decimal mark."""
    lines = [line for line in re.sub(r'"[^"]*"', "", text[: 10**6]).splitlines() if line.strip()]
    lines = lines[:_GLANCE]
    # One column with decimal commas has no separator at all.
    is_titled = bool(lines[1:]) and "," not in lines[0] and not _is_number(lines[0])
    if (
        is_titled
        and "," in text
        and all(_is_number(line) and _COMMA.fullmatch(line) for line in lines[1:])
    ):
        return ";"
    common = (mark for mark in "\t;|" if sum(mark in line for line in lines) * 2 > len(lines))
    return next(common, "\t" if path.suffix.lower() == ".tsv" else ",")


def _fitted(cells: list[str], width: int) -> list[str]:
    return cells[:width] if not any(cells[width:]) else cells


def _is_number(cell: str) -> bool:
    return cell.lower() in _WORDS or _NUMBER.fullmatch(cell.lower().translate(_SIGNS)) is not None


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith(("# ", "```"))


def _ends_with_totals(rows: list[str]) -> bool:
    """A word that starts an earlier row too is a category, as "average" may be."""
    firsts = (row.lstrip("\0").partition("\0")[0] for row in reversed(rows))
    return plain_name(last := next(firsts)) in _SUMS and last not in firsts


def _is_units(cells: list[str], numeric: list[bool]) -> bool:
    return any(numeric) and all(map(_UNIT.fullmatch, cells))


def _is_numbering(cells: list[str]) -> bool:
    """Whether it is the header that pandas writes for columns with no names."""
    titles = [cell for cell in cells if cell]
    return len(titles) > (2 if cells[0] else 1) and titles == list(map(str, range(len(titles))))


def _is_numeric(cells: list[str]) -> bool:
    """Whether a column holds numbers, by most of the cells from the first number on: a title and a
    header may come before.
    """
    given = [_is_number(cell) for cell in cells if cell.lower() not in _MISSING]
    return any(given[:20]) and sum(given) * 2 > len(given) - given.index(True)


def _head(rows: list[list[str]], numeric: list[bool], names: set[str]) -> tuple[int, list[str]]:
    """Where the data starts, and the header."""
    width = len(numeric)
    top = next((cells for cells in rows if sum(map(bool, cells)) * 2 > width), None)

    def known(cells: list[str]) -> int:
        return sum(plain_name(cell) in names for cell in cells)

    def is_data(cells: list[str]) -> bool:
        if len(cells) != width:
            return sum(map(_is_number, cells)) * 2 > max(len(cells), width - 1)
        filled = [cell for cell in cells if cell]
        if cells is top and _is_numbering(cells):
            return False
        if not any(numeric):
            return len(rows) > 1 and not known(cells) and len(filled) >= min(width, 2)
        given = [c for c, n in zip(cells, numeric, strict=True) if n and c.lower() not in _MISSING]
        return sum(map(_is_number, given)) * 2 > len(given) and len(filled) * 2 > width

    start = next((i for i, cells in enumerate(rows) if is_data(cells)), len(rows))
    above = [cells for cells in rows[:start] if len(cells) == width]
    above = [cells for cells in above if not _is_units(cells, numeric)]
    ranked = [(known(cells), sum(map(bool, cells)), i) for i, cells in enumerate(above)]
    header = above[max(ranked)[2]] if above else []
    if sum(map(bool, header)) < min(width - 1, 2) or not header:
        return start, [""] * width
    # What follows the header is data, even if it is too sparse to look like it.
    return rows.index(header) + 1, header


def _decimal_mark(
    path: Path, lines: list[int], rows: list[str], numeric: list[bool], separator: str
) -> str:
    """That of the first number which can be read in one way only."""
    doubtful = None
    for line, row in zip(lines, rows, strict=True):
        cells = itertools.compress(row.split("\0"), numeric) if "." in row or "," in row else ()
        for cell in cells:
            marks = re.findall("[.,]", cell) if _is_number(cell) else []
            if marks and not _GROUPED.fullmatch(cell.translate(_SIGNS).rstrip("%")):
                return str(marks[-1])
            if marks[1:]:
                return "," if marks[0] == "." else "."
            if marks and (marks == [","] or separator == ";"):
                doubtful = doubtful or (line, cell)
    if doubtful is not None:
        raise InputError(
            f"{path}:{doubtful[0]}: {doubtful[1]!r} may have decimals or thousands, and no other "
            "number tells. Save the file with commas between cells and no thousands separators."
        )
    return "."


def _number(cell: str, decimal: str) -> float | None:
    text = cell.lower().translate(_SIGNS)
    if text in _MISSING or text in _WORDS:
        return _WORDS.get(text, math.nan)
    whole, mark, rest = text.removesuffix("%").partition(decimal)
    if _GROUPED.fullmatch(whole):
        whole = re.sub("[.,]", "", whole)
    if not _NUMBER.fullmatch(text) or re.search("[.,]", whole + rest):
        return None
    number = int(whole) if not mark and "e" not in whole else float(f"{whole}{mark and '.'}{rest}")
    return number / 100 if text.endswith("%") else number
