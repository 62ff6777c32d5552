"""A comparison as one HTML page that needs nothing else, fit to attach to a bug report."""

from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from string import Template
from typing import cast

from inspector.base.errors import InspectorError
from inspector.base.files import PathLike, write_atomically
from inspector.base.guard import PAGE, Target, guard
from inspector.base.progress import SILENT, Progress
from inspector.base.version import VERSION
from inspector.diff.investigation import Investigation
from inspector.diff.results import Comparison
from inspector.panels.diff.background import circumstances, glossary
from inspector.panels.diff.changes import static_changes_table
from inspector.panels.diff.comparison import comparison_panel
from inspector.panels.diff.culprit import culprit_entries
from inspector.panels.diff.error_plot import error_plot
from inspector.panels.diff.privacy import without_data
from inspector.panels.parts import Fields, Heading, Line, Notice, Panel, Part, Span
from inspector.render.drawing.drawing import draw
from inspector.render.html.markup import escaped
from inspector.render.html.panels import panel_html, style_sheet

_MOST_LISTED = 200
_BOXES_SIDE_BY_SIDE = 40


def write_report(comparison: Comparison, path: PathLike, progress: Progress = SILENT) -> None:
    guard(Target(path, PAGE), reads=[comparison])
    with_data = cast(Investigation, comparison._investigation).options.with_data
    both = comparison, comparison.in_file()
    whole, comparison = both if with_data else map(without_data, both)
    template = (files("inspector.render.html") / "report.html").read_text(encoding="utf-8")
    page = Template(template).substitute(
        title=escaped(f"{comparison.reference} against {comparison.candidate}"),
        style=style_sheet(),
        body=panel_html(comparison_panel(whole))
        + _appendices_html(comparison)
        + _section("How it was compared", Fields(tuple(circumstances(comparison))))
        + _section("What the words mean", glossary(comparison))
        + _plot_html(comparison)
        + _drawings_html(comparison, progress),
        version=VERSION,
    )
    write_atomically(path, page)


def _section(title: str, *parts: Part) -> str:
    return panel_html(Panel("", (Heading(title), *parts)))


def _plot_html(comparison: Comparison) -> str:
    if not comparison.pairs:
        return ""
    caption = "Relative L2 distance of each pair, first to last."
    return _section("Error along the graph", error_plot(comparison), Line(Span(caption, "muted")))


def _appendices_html(comparison: Comparison) -> str:
    """The verdict keeps to a screenful, and whoever reads the page has no other output."""
    places = range(min(len(comparison.culprits), _MOST_LISTED))
    entries = culprit_entries(comparison, places) if places else ()
    culprits = [part for entry in entries for part in entry]
    if (rest := len(comparison.culprits) - _MOST_LISTED) > 0:
        culprits.append(Line(f"and {rest:,} more"))
    appendices: dict[str, Sequence[Part]] = {
        "All culprits": culprits,
        "All changes": [static_changes_table(comparison.changes)] if comparison.changes else [],
        "All warnings and notes": [
            *map(Notice, comparison.warnings),
            *(Notice(note, "muted") for note in comparison.notes),
        ],
    }
    return "".join(
        f"<details><summary>{title}</summary>{panel_html(Panel('', tuple(parts)))}</details>"
        for title, parts in appendices.items()
        if parts
    )


def _drawings_html(comparison: Comparison, progress: Progress) -> str:
    picture = partial(draw, comparison._reference_model, against=comparison, progress=progress)
    drawings = {}
    if comparison._candidate_model is not None:
        both = partial(picture, side_by_side=True, max_boxes=_BOXES_SIDE_BY_SIDE)
        drawings["The two graphs, around their differences"] = both
    if comparison.pairs or not drawings:
        drawings["The reference, coloured by error"] = picture
    html = ""
    for title, drawing in drawings.items():
        try:
            html += f'{_section(title)}<div class="oi-drawing">{drawing().svg}</div>'
        except InspectorError as error:
            # The verdict is worth having without its picture.
            html += _section(title, Notice(str(error)))
    return html
