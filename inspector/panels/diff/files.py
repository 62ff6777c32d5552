"""The files of two exports: which were taken, and which does the harm."""

from inspector.base.text import plural, share_text
from inspector.diff.results import Comparison, FileResult
from inspector.panels.parts import Action, Column, Heading, Part, Span, Table, Words


def file_parts(comparison: Comparison) -> list[Part]:
    if not comparison.files:
        return []
    rows = [_row(file) for file in comparison.files]
    columns = [Column("recovered", "right"), Column("candidate"), Column("reference", shrinks=True)]
    gist = "the error that goes when one is swapped for the reference's"
    if all(file.recovered is None for file in comparison.files):
        rows, columns = [row[1:] for row in rows], columns[1:]
        gist = f"{plural(len(rows), 'file')} taken from each folder"
    return [Heading(("Files  ", Span(gist, "muted"))), Table(tuple(columns), tuple(rows))]


def _row(file: FileResult) -> tuple[Words, ...]:
    if not file.differs:
        return "", file.file, (file.reference, Span("  the same bytes", "muted"))
    share = Span(share_text(max(file.recovered or 0, 0)), "number")
    return share, Span(file.file, "name", Action("file", file.file)), file.reference
