"""The outputs of a comparison, with the measures that suit each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from inspector.analysis.caches import folded
from inspector.base.text import shorten
from inspector.diff.measures.goals import BUILT_IN
from inspector.diff.measures.tally import Measures
from inspector.diff.results import OutputPair
from inspector.graph.value_type import shape_text
from inspector.panels.figures import error_span, error_text, mark, measure_text, measure_title
from inspector.panels.parts import Action, Column, Line, Part, Span, Table, Words

_SHOWN = 5
_MEANINGS = {
    "error": "the distance from the reference, relative to its size",
    "top1": "how often both choose the same class",
    "kl": "how far apart the probabilities are",
    "cosine": "1 if all rows point alike",
    "boxes": "the share that both find",
    "accuracy": "reference → candidate",
    "perplexity": "reference → candidate, lower is better",
    "abs": "the largest difference of one number",
    "rel": "the largest relative one, so large near 0",
    "n": "the numbers compared",
    "dnan": "NaNs on one side only",
}


def output_parts(outputs: Sequence[OutputPair], samples: int) -> list[Part]:
    """Those that fail come first. A cache has one row, after the others."""
    by_name = {pair.reference: pair for pair in outputs if not pair._is_blank}
    if not by_name:
        return []
    groups = folded({name: pair.reference_shape for name, pair in by_name.items()})
    rows = [_as_one(title, [by_name[name] for name in names]) for title, names in groups.items()]
    rows.sort(key=lambda row: (row.reference not in by_name, not row.judged, row.match, -row.error))
    shown, hidden = rows[:_SHOWN], rows[_SHOWN:]
    table = _table(shown, by_name)
    parts: list[Part] = [Line(), table]
    if hidden:
        differing = sum(not pair.match for pair in hidden)
        state = {0: "all match", len(hidden): "all differ"}.get(differing, f"{differing:,} differ")
        parts.append(Line(Span(f"and {len(hidden):,} more: {state}", "muted"), indent=3))
    for pair in [pair for pair in shown if _shapes_differ(pair)][:1]:
        got, expected = shape_text(pair.candidate_shape), shape_text(pair.reference_shape)
        words = f"{shorten(pair.key or pair.reference, 30)} has shape {got} instead of {expected}."
        parts.append(Line(words, indent=3))
    pooled = " The error is the worst sample's, and the rest are pooled." if samples > 1 else ""
    return [*parts, Line(Span(legend(table) + pooled, "muted"), indent=3)]


def legend(table: Table) -> str:
    return " ".join(f"{c.title}: {c.meaning}." for c in table.columns if c.meaning)


def figure_column(name: str) -> Column:
    return Column(measure_title(name), "right", meaning=_MEANINGS.get(name, ""))


def measure_columns(rows: Sequence[Measures], sided: bool = False) -> dict[str, list[Words]]:
    """By name. `sided` takes in those that have a figure for each side."""
    names = dict.fromkeys((*BUILT_IN, *(name for measures in rows for name in measures)))
    return {
        name: [measure_text(name, measures.get(name)) for measures in rows]
        for name in names
        if any(name in m and (sided or not isinstance(m[name], Mapping)) for m in rows)
    }


def _as_one(title: str, pairs: Sequence[OutputPair]) -> OutputPair:
    """With the worst of each figure. A click leads to the worst pair."""
    if not pairs[1:]:
        return pairs[0]
    worst = max(pairs, key=lambda pair: (pair.judged and not pair.match, pair.error))
    return replace(
        worst,
        reference=f"{title} ×{len(pairs)}",
        candidate=worst.reference,
        key=None,
        abs=max(pair.abs for pair in pairs),
        rel=max(pair.rel for pair in pairs),
        n=sum(pair.n for pair in pairs),
        dnan=sum(pair.dnan for pair in pairs),
    )


def _table(rows: Sequence[OutputPair], outputs: Mapping[str, OutputPair]) -> Table:
    """The columns from `abs` on are those of `max_diff`. They give way to the measures."""
    figures: dict[str, Sequence[Words]] = {
        "error": [error_span(pair.error) for pair in rows],
        **measure_columns([pair.measures for pair in rows], sided=True),
    }
    if not figures.keys() & {"accuracy", "perplexity"}:
        figures["abs"] = [error_text(pair.abs) for pair in rows]
        figures["rel"] = [error_text(pair.rel) for pair in rows]
        figures["n"] = [f"{pair.n:,.0f}" if pair.n < float("inf") else "–" for pair in rows]
    figures["dnan"] = [Span(f"{p.dnan:,.0f}", "error") if _has_nan(p) else "–" for p in rows]
    shown = {name: cells for name, cells in figures.items() if set(cells) != {"–"}}
    names = [
        Span(
            _title(p),
            "name",
            Action("pair", p.reference if p.reference in outputs else p.candidate),
        )
        for p in rows
    ]
    marks = [mark(pair.match, pair.judged) for pair in rows]
    columns = (Column(), Column("output", shrinks=True), *map(figure_column, shown))
    return Table(columns, tuple(zip(marks, names, *shown.values(), strict=True)))


def _title(pair: OutputPair) -> str:
    return f"{pair.key} ({pair.reference})" if pair.key else pair.reference


def _has_nan(pair: OutputPair) -> bool:
    return 0 < pair.dnan < float("inf")


def _shapes_differ(pair: OutputPair) -> bool:
    return pair.n == float("inf") and pair.reference_shape != pair.candidate_shape
