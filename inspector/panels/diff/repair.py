"""What a repair did, and what a reproducer holds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from inspector.base.notes import Aside
from inspector.base.terms import command
from inspector.base.text import listed, plural, share_text, short_bytes
from inspector.diff.repair_results import Remedy
from inspector.diff.results import Repair, Reproducer
from inspector.panels.diff.outputs import figure_column, legend
from inspector.panels.figures import error_span, measure_text
from inspector.panels.model.times import latency_words, milliseconds
from inspector.panels.parts import (
    Action,
    Bar,
    Column,
    Heading,
    Line,
    Notice,
    Panel,
    Part,
    Span,
    Table,
    Words,
)

_KINDS = {
    "undo": "a fault undone",
    "range": "quantisation ranges fitted to the samples",
    "channels": "weights rounded again",
    "equalised": "channels brought to like sizes",
    "dynamic": "products quantised dynamically",
    "bias": "corrected biases",
    "unsigned": "uint8 in the place of int8",
    "bits": "8 bits",
    "float": "tensors left in float",
    "float32": "float32 where float16 overflows",
    "reference": "the reference's own nodes put back",
}
_SAID_BY_KIND = ("bias", "bits", "dynamic", "equalised")
_LISTED_REMEDIES = 4


def repair_panel(repair: Repair, *, on_command_line: bool = False, verbose: bool = False) -> Panel:
    """The command line prints the warnings apart."""
    parts: list[Part] = [Line(_basis(repair), indent=2)]
    parts += [Line(reason.message, indent=2) for reason in repair.reasons]
    standings = _standings(repair)
    parts += [Line(), standings, Line(Span(legend(standings), "muted"), indent=2)]
    parts += _remedies(repair.remedies, None if repair.fitted else len(repair.remedies))
    if not repair.remedies:
        parts.append(Heading("No remedy was applied"))
    if verbose and len(repair.curve) > 1:
        gist = Span(f"  on the {plural(repair.fitted, 'sample')} for fitting", "muted")
        parts += [Heading(("Accuracy against time", gist)), _curve(repair)]
    if repair.settings:
        parts.append(Heading(("In your own pipeline", Span("  with onnxruntime's tools", "muted"))))
        parts += [Line(Span(str(setting), "name")) for setting in repair.settings]
    notes = [text for text in repair.notes if verbose or not isinstance(text, Aside)]
    parts += ([Line()] if notes else []) + [Notice(text, "muted") for text in notes]
    if not repair.fitted and repair.recovered < 0.5 and repair.before.error:
        parts.append(Notice(f"Most of the error is left. {command('repair')} has other remedies."))
    parts += () if on_command_line else map(Notice, repair.warnings)
    return Panel(_title(repair), tuple(parts))


def _title(repair: Repair) -> Words:
    if not repair.fitted:
        nodes = {node for remedy in repair.remedies for node in remedy.nodes}
        restored = f"  the reference's nodes in the place of {plural(len(nodes), 'node')}"
        return f"Wrote {repair.path}", Span(restored, "muted")
    verdict = Span("✓ Goal met: ", "good") if repair.met else Span("✗ Goal not met: ", "error")
    if not repair.held_out:
        verdict = Span("? Goal not judged: ", "warning")
    return verdict, f"wrote {repair.path}"


def _basis(repair: Repair) -> Words:
    if not repair.fitted:
        gain = f"{share_text(repair.recovered)} recovered" if repair.recovered > 0 else ""
        return Span(gain, "good"), Span(
            f"{', on' if gain else 'On'} {plural(repair.samples, 'sample')}.", "muted"
        )
    where = f"judged on {repair.held_out:,} others" if repair.held_out else "and measured on it too"
    return Span(
        f"The goal is {repair.goal}. Fitted on {plural(repair.fitted, 'sample')}, {where}.", "muted"
    )


def _figures(measures: Mapping[str, Any], names: Sequence[str]) -> list[str]:
    return [measure_text(name, measures.get(name)) for name in names]


def _columns(names: Sequence[str], clock: str) -> list[Column]:
    return [figure_column(name) for name in ("error", *names, "size", clock)]


def _measure_names(measures: Mapping[str, Any]) -> list[str]:
    """The cosine says little beside the others."""
    return [name for name in measures if name != "cosine" or len(measures) < 4]


def _standings(repair: Repair) -> Table:
    names = _measure_names(repair.after.measures)
    rows: tuple[tuple[Words | Bar, ...], ...] = tuple(
        (
            title,
            error_span(each.error),
            *_figures(each.measures, names),
            short_bytes(each.bytes),
            *latency_words(each.latency),
        )
        for title in ("reference", "before", "after")
        for each in [getattr(repair, title)]
    )
    return Table((Column(), *_columns(names, "latency"), Column("noise", "right")), rows)


def _remedies(remedies: Sequence[Remedy], most: int | None) -> Iterator[Part]:
    if remedies:
        yield Heading(("Remedies", Span("  what was changed in the candidate", "muted")))
    by_kind = defaultdict(list)
    for remedy in remedies:
        by_kind[remedy.kind].append(remedy)
    most = most or _LISTED_REMEDIES
    for kind, alike in by_kind.items():
        nodes = {node for remedy in alike for node in remedy.nodes}
        where = Span(f", at {plural(len(nodes), 'node')}", "muted")
        yield Line((Span(_KINDS[kind], "strong"), where))
        for remedy in alike[:most]:
            detail = "" if kind in _SAID_BY_KIND else f": {remedy.detail}"
            first = remedy.nodes[0] if remedy.nodes else ""
            names = Span(
                listed(remedy.nodes, 1 if detail else 2), "name", Action("select-candidate", first)
            )
            yield Line((names, detail), indent=2)
        if len(alike) > most:
            yield Line(Span(f"and {len(alike) - most:,} more like these", "muted"), indent=2)


def _curve(repair: Repair) -> Table:
    names = [name for name in _measure_names(repair.after.measures) if name != "cosine"][:2]
    rows: tuple[tuple[Words | Bar, ...], ...] = tuple(
        (
            Span("▸" if point.chosen else "", "good"),
            f"{point.remedies:,}",
            error_span(point.error),
            *_figures(point.measures, names),
            short_bytes(point.bytes),
            milliseconds(point.seconds),
            "; ".join(_KINDS[kind] for kind in point.kinds),
        )
        for point in repair.curve
    )
    clock = "processor" if repair.curve[0]._on_processor else "time"
    columns = Column(), Column("edits", "right"), *_columns(names, clock), Column(shrinks=True)
    return Table(columns, rows)


def reproducer_panel(reproducer: Reproducer) -> Panel:
    gist = Span("  the culprit as two small models, with their inputs", "muted")
    return Panel(
        (f"Wrote {reproducer.folder}", gist),
        (Line(reproducer.command), *map(Notice, reproducer.warnings)),
    )
