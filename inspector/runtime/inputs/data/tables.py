"""CSV and TSV, as spreadsheets save them."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from inspector.base.errors import InputError
from inspector.base.text_files import read_text
from inspector.runtime.inputs.data.numbers import MISSING, is_number, marks_of, number_in

# The titles of a column of texts, or of the first texts of pairs.
TEXT_TITLE = re.compile(r"(text|prompt|query|question|premise|anchor|sentence)[1a]?")

# Enough rows to tell the separator, the header and the kind of each column.
_GLANCE = 200
# It stands for the separator of a table with one column.
_NONE = "\x1f"
_STRAY_QUOTES = re.compile(r'(?<![^\t]) *+(?!"(?:[^"\t]|"")*+"(?![^\t]))"[^\t]*')
_BLANK = re.compile(r"(?<![^\0])(?![^\0])")
_UNIT = re.compile(r"[\[(]\D*[\])]|-|")
_SUMS = ("total", "totals", "sum", "average", "mean")


def plain_name(name: str) -> str:
    """A name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Spreadsheet:
    """Rows of equal width, without titles, blank rows and blank columns."""

    path: Path
    # Empty strings if there is no header.
    header: tuple[str, ...]
    # The line of the file at which each row starts.
    lines: list[int]
    # Cells are joined, which takes a tenth of the memory.
    _rows: list[str]
    numeric: tuple[bool, ...]
    # Each column's decimal mark, and the refusal for each column that does not show its own.
    _decimals: list[str]
    _doubts: dict[int, str]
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

    def glance(self, column: int) -> list[str]:
        """A column's first cells."""
        rows = (row.split("\0") for row in self._rows[:_GLANCE])
        return [cells[column] for cells in rows if len(cells) == len(self.header)]

    def place(self, row: int) -> str:
        return f"{self.path!s}:{self.lines[row]}"

    def title(self, column: int) -> str:
        return self.header[column] or f"column {column + 1}"

    def texts(self, row: int, columns: Sequence[int]) -> list[str]:
        cells = self.cells(row)
        return [cells[column] for column in columns]

    def check_formats(self, columns: Sequence[int]) -> None:
        for column in self._doubts.keys() & columns if self._doubts else ():
            raise InputError(self._doubts[column])

    def numbers(self, row: int, columns: Sequence[int]) -> list[float]:
        """A row's numbers in these columns. A missing value is NaN."""
        self.check_formats(columns)
        cells, decimals = self.cells(row), self._decimals
        found: list[Any] = [number_in(cells[column], decimals[column]) for column in columns]
        if None in found:
            column = columns[found.index(None)]
            raise InputError(
                f"{self.place(row)}: {self.title(column)} holds {cells[column][:40]!r}, which "
                "is not a number. Write a plain number."
            )
        return found

    def plain_numbers(self, rows: range, columns: Sequence[int]) -> Any:
        """`numbers` of many rows at once, ten times as fast. None unless all are plain or blank."""
        self.check_formats(columns)
        lines, marks = self._rows[rows.start : rows.stop], {self._decimals[c] for c in columns}
        if not columns or {line.count("\0") for line in lines} != {len(self.header) - 1}:
            return None
        if "," in marks:
            # Beside decimal commas, a point is for thousands.
            if "." in marks or any("." in line for line in lines):
                return None
            lines = [line.replace(",", ".") for line in lines]
        read = partial(np.loadtxt, delimiter="\0", comments=None, usecols=columns, ndmin=2)
        with suppress(ValueError):
            return read(lines)
        with suppress(ValueError):
            return read([_BLANK.sub("nan", line) for line in lines])
        return None


def read_table(path: Path, names: Collection[str] = ()) -> Spreadsheet:
    """The table in a file.

    `names` are those that a header may have: they tell it from a row of words.
    """
    text, known = read_text(path), set(map(plain_name, names))
    if declared := re.match(r'"?sep=(.)"?(?=\n)', text):
        text, separator = text[declared.end() :], declared[1]
    else:
        separator = _separator(path, text)
    rest = _rows(path, text, separator)
    first = list(itertools.islice(rest, _GLANCE))
    if not (plain := [(line, row.split("\0")) for line, row in first if not _is_comment(row)]):
        raise InputError(f"{path}: holds no rows. Save it again.")
    width = Counter(len(cells) for _, cells in reversed(plain)).most_common(1)[0][0]
    glance = [_fitted(cells, width) for _, cells in plain]
    numeric = [_is_numeric([row[i] for row in glance if len(row) == width]) for i in range(width)]
    start, header = _head(glance, numeric, known)
    top = first[0][1].split("\0")
    if not any(header) and _is_comment(top[0]) and len(top) == width > 1 and all(numeric):
        # numpy writes its header as a comment.
        header, first = [top[0].removeprefix("# "), *top[1:]], first[1:]
    # Any words may be a text, so under a header of texts every line is a row.
    words = [plain_name(title) for title, n in zip(header, numeric, strict=True) if not n]
    has_texts = any(title in known or TEXT_TITLE.fullmatch(title) for title in words)
    has_texts &= sum(numeric) < 2 or any(map(TEXT_TITLE.fullmatch, words))
    # A header comes again in joined files, but one of numbers may as well be a row.
    may_repeat, heading = width > 1 and not all(map(is_number, header)), "\0".join(header)
    lines, rows, passed = [], [], []
    above = plain[start - 1][0] if start else 0
    for line, row in itertools.chain(first, rest):
        if row.endswith("\0"):
            row = "\0".join(_fitted(row.split("\0"), width))
        if row == heading and (may_repeat or line <= above):
            continue
        if line <= above or (not has_texts and _is_comment(row) and not _fills(row, numeric)):
            passed.append(line)
        else:
            lines.append(line)
            rows.append(row)
    blank = _blank_columns(header, rows)
    if rows and any(header) and not has_texts and _is_units(rows[0].split("\0"), numeric):
        passed.append(lines.pop(0))
        del rows[0]
    if rows and any(numeric) and not has_texts and _ends_with_totals(rows):
        passed.append(lines.pop())
        del rows[-1]
    if not rows:
        raise InputError(f"{path}: has a header, but no rows. Save it again.")
    kept = [i for i in range(width) if i not in blank]
    if blank:
        split = (row.split("\0") for row in rows)
        rows = ["\0".join([c[i] for i in kept] if len(c) == width else c) for c in split]
    titles, kinds = tuple(header[i] for i in kept), tuple(numeric[i] for i in kept)
    formats = _decimal_marks(path, lines, rows, len(kept), separator)
    return Spreadsheet(path, titles, lines, rows, kinds, *formats, sorted(passed))


def _rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, str]]:
    """Each row that is not blank, with the line at which it starts. Zeros part its cells."""
    if text.isascii() and not any(mark in text for mark in '" \t'):
        # As a program writes numbers. No cell need be looked at.
        numbered = enumerate(text.replace(separator, "\0").split("\n"), 1)
        yield from ((line, row) for line, row in numbered if row.strip("\0"))
        return
    lines = text.split("\n")
    below_title = itertools.dropwhile(lambda line: "\t" not in line, filter(str.strip, lines))
    if separator == "\t" and len({line.count("\t") for line in below_title}) <= 1:
        # Tabs need no quotes, so one that does not close within its line belongs to the text.
        lines = [_STRAY_QUOTES.sub(_quoted, line) if '"' in line else line for line in lines]
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    ended = (f"{line}\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cells := list(map(str.strip, cells))):
                yield line, "\0".join(cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: is not CSV: {error}. Check its quotes.") from error


def _quoted(cell: re.Match[str]) -> str:
    return '"' + cell[0].replace('"', '""') + '"'


def _separator(path: Path, text: str) -> str:
    """A comma comes last: between other separators, it is a decimal mark."""
    lines = [line for line in text[: 10**6].split("\n") if line.strip()][:_GLANCE] or [""]
    # Texts hold all kinds of marks, so their header decides.
    for mark in (_NONE, *"\t;|,"):
        titles = lines[0].split(mark)
        is_split = len(titles) > 1 or mark == _NONE
        if is_split and any(TEXT_TITLE.fullmatch(plain_name(title)) for title in titles):
            return mark
    lines = [re.sub(r'"[^"]*"', "", line) for line in lines]
    # One column with decimal commas has no separator at all.
    is_titled = "," not in lines[0] and not is_number(lines[0]) and "," in "".join(lines)
    if is_titled and all("," in marks_of(line) for line in lines[1:]):
        return ";"
    common = (mark for mark in "\t;|" if sum(mark in line for line in lines) * 2 > len(lines))
    return next(common, "\t" if path.suffix.lower() == ".tsv" else ",")


def _fitted(cells: list[str], width: int) -> list[str]:
    return cells[:width] if not any(cells[width:]) else cells


def _blank_columns(header: list[str], rows: list[str]) -> set[int]:
    blank = {i for i, title in enumerate(header) if not title}
    for row in rows:
        if not blank:
            break
        cells = row.split("\0")
        blank = {i for i in blank if i >= len(cells) or not cells[i]}
    return blank


def _fills(row: str, numeric: list[bool]) -> bool:
    """Whether a row has a number wherever one belongs."""
    cells = row.split("\0")
    return len(cells) == len(numeric) and all(map(is_number, itertools.compress(cells, numeric)))


def _is_comment(row: str) -> bool:
    return row.startswith(("# ", "```"))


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
    given = [is_number(cell) for cell in cells if cell.lower() not in MISSING]
    return any(given[:20]) and sum(given) * 2 > len(given) - given.index(True)


def _head(rows: list[list[str]], numeric: list[bool], names: set[str]) -> tuple[int, list[str]]:
    """Where the data starts, and the header."""
    width = len(numeric)
    top = next((cells for cells in rows if sum(map(bool, cells)) * 2 > width), None)

    def known(cells: list[str]) -> int:
        titles = map(plain_name, cells)
        return sum(title in names or bool(TEXT_TITLE.fullmatch(title)) for title in titles)

    def is_data(cells: list[str]) -> bool:
        if len(cells) != width:
            return sum(map(is_number, cells)) * 2 > max(len(cells), width - 1)
        filled = [cell for cell in cells if cell]
        if cells is top and _is_numbering(cells):
            return False
        if not any(numeric):
            return len(rows) > 1 and not known(cells) and len(filled) >= min(width, 2)
        given = [c for c, n in zip(cells, numeric, strict=True) if n and c.lower() not in MISSING]
        return sum(map(is_number, given)) * 2 > len(given) and len(filled) * 2 > width

    start = next((i for i, cells in enumerate(rows) if is_data(cells)), len(rows))
    above = [cells for cells in rows[:start] if len(cells) == width]
    above = [cells for cells in above if not _is_units(cells, numeric)]
    # A title stands above the header, and a text such as "Prompt 1" below it.
    above = above if any(map(known, above)) else above[::-1]
    header = max(above, key=lambda cells: (known(cells), sum(map(bool, cells))), default=[])
    if sum(map(bool, header)) < min(width - 1, 2) or not header:
        return start, [""] * width
    # What follows the header is data, even if it is too sparse to look like it.
    return rows.index(header) + 1, header


def _decimal_marks(
    path: Path, lines: list[int], rows: list[str], width: int, separator: str
) -> tuple[list[str], dict[int, str]]:
    """In each column, the mark of the first number that can be read in one way only."""
    decimals, doubts, undecided = ["."] * width, {}, set(range(width))
    # In a file with no comma in any cell, 1.234 is what it seems, unless it has semicolons.
    if separator != ";" and not any("," in row for row in rows):
        return decimals, {}
    is_european = separator == ";"
    for line, row in zip(lines, rows, strict=True):
        cells = row.split("\0")
        for column in list(undecided) if len(cells) == width else ():
            cell = cells[column]
            marks = marks_of(cell) if "." in cell or "," in cell else []
            is_european |= marks == [","]
            if len(marks) == 1:
                decimals[column] = marks[0]
                undecided.remove(column)
            elif marks and ("," in cell or column not in doubts):
                doubts[column] = line, cell
    return decimals, {
        column: f"{path}:{line}: {cell!r} may have decimals or thousands, and no other number in "
        "its column tells. Save the file with commas between cells and no thousands separators."
        for column, (line, cell) in doubts.items()
        if column in undecided and (is_european or "," in cell)
    }
