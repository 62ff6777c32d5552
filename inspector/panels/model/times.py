"""Measured times: of whole runs, of kernels, and of two models side by side."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from inspector.analysis.cost.results import Cost, Kernel, Latency
from inspector.base.names import file_names
from inspector.base.text import listed, share_text, short_bytes, short_count
from inspector.panels.model.detail import node_link
from inspector.panels.parts import Bar, Column, Notice, Span, Table, Tone, Words

_KERNEL_ROWS = 8
_BESIDE_ROWS = 14


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds >= 0.01 else 2 if seconds >= 1e-4 else 3}f} ms"


def spread(times: Latency | Kernel) -> Span:
    """Half the distance between the quartiles."""
    return Span(f" ±{share_text((times.high - times.low) / 2 / (times.seconds or 1))}", "muted")


def latency_words(latency: Latency) -> tuple[Span, ...]:
    tone: Tone = "warning" if latency.noisy else "number"
    return Span(milliseconds(latency.seconds), tone), spread(latency)


def noise_notice(latencies: Iterable[Latency | None]) -> list[Notice]:
    if not any(latency and latency.noisy for latency in latencies):
        return []
    return [Notice("The machine is too noisy for these times. Stop other programs, and run again.")]


def phases(cost: Cost) -> list[tuple[str, Cost]]:
    return (
        [("a run", cost)] if cost.step is None else [("the prompt", cost), ("one step", cost.step)]
    )


def kernel_table(cost: Cost) -> Table:
    rows = []
    for kernel in heapq.nlargest(_KERNEL_ROWS, cost.kernels, lambda kernel: kernel.seconds):
        dearest = max(kernel.nodes, key=lambda node: cost.by_node[node].seconds or 0, default=None)
        ops = list(dict.fromkeys(op for _, op in kernel._origins))
        share = kernel.seconds / (cost.seconds or 1)
        rows.append(
            (
                "" if dearest is None else node_link(cost._nodes[dearest]),
                Span(kernel.op, "op"),
                Span(listed(ops) if ops != [kernel.op] else "", "muted"),
                Span(milliseconds(kernel.seconds), "number"),
                spread(kernel),
                Bar(share),
            )
        )
    named = Column(shrinks=True), Column("kernel"), Column("from", shrinks=True)
    return Table((*named, Column("time", "right"), Column(align="right"), Column()), tuple(rows))


def at_least(cost: Cost, field: str) -> Span:
    """What stands before a total. It is empty if that figure is known of every node."""
    is_partial = any(getattr(each, field) is None for each in cost.by_node.values())
    return Span("at least " if is_partial else "", "warning")


def totals_table(cost: Cost, other: Cost) -> Table:
    # Each with the field of the whole, and that of a node.
    figures: list[tuple[str, str, str, Callable[[float], str]]] = [
        ("multiply-accumulates", "macs", "macs", short_count),
        ("weights", "weight_bytes", "weight_bytes", short_bytes),
        ("peak activations", "peak_activation_bytes", "activation_bytes", short_bytes),
    ]
    rows: list[tuple[Words, ...]] = []
    for title, field, of_node, written in figures:
        both = getattr(cost, field), getattr(other, field)
        hedges = at_least(cost, of_node), at_least(other, of_node)
        totals = ((h, Span(written(n), "number")) for h, n in zip(hedges, both, strict=True))
        rows.append((title, *totals, "" if any(h.text for h in hedges) else _ratio(*both)))
    for (title, first), (_, second) in zip(phases(cost), phases(other), strict=False):
        if first.latency and second.latency:
            cells = map(latency_words, (first.latency, second.latency))
            rows.append((title, *cells, _ratio(first.latency.seconds, second.latency.seconds)))
    return Table((Column(), *_titles(cost, other), Column(align="right")), tuple(rows))


def kernels_beside(cost: Cost, other: Cost) -> Table:
    counts = [Counter(kernel.op for kernel in each.kernels) for each in (cost, other)]
    times: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for side, each in enumerate((cost, other)):
        for kernel in each.kernels:
            times[kernel.op][side] += kernel.seconds

    def cell(op: str, side: int) -> Words:
        if not (count := counts[side][op]):
            return Span("·", "muted")
        return Span(f"{count:,} in ", "muted"), Span(milliseconds(times[op][side]), "number")

    slowest = heapq.nlargest(_BESIDE_ROWS, times, lambda op: max(times[op]))
    rows = tuple((Span(op, "op"), cell(op, 0), cell(op, 1)) for op in slowest)
    return Table((Column(), *_titles(cost, other)), rows)


def _titles(cost: Cost, other: Cost) -> list[Column]:
    return [Column(name, "right", shrinks=True) for name in file_names(cost.name, other.name)]


def _ratio(first: float, second: float) -> Span:
    return Span(f"×{first / second:.2f}" if second else "", "muted")
