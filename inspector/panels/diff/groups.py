"""The groups of culprits that blame has restored together."""

from collections.abc import Sequence

from inspector.base.text import share_text
from inspector.diff.repair_results import CulpritGroup
from inspector.panels.parts import Column, Heading, Part, Span, Table

_GROUPS = 3


def group_parts(groups: Sequence[CulpritGroup]) -> list[Part]:
    rows = tuple(
        (
            share_text(group.recovered),
            Span(f"all {group.culprits:,}", "muted"),
            Span(group.role, "name"),
        )
        for group in groups[:_GROUPS]
        if group.recovered > 0
    )
    gist = Span("what is recovered if the same layer is put right in every block", "muted")
    columns = Column(align="right"), Column(), Column(shrinks=True)
    return [Heading(("Groups  ", gist)), Table(columns, rows)] if rows else []
