"""The cost of a model, by operator and by module."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath

from inspector.analysis.cost.results import Cost, Figures, Latency, Uncounted, total
from inspector.analysis.modules import Module, modules_in
from inspector.base.names import file_names
from inspector.base.terms import in_shell, option
from inspector.base.text import plural, share_text, short_bytes, short_count
from inspector.panels.model.detail import node_link
from inspector.panels.model.layers import layer_parts
from inspector.panels.model.summary import operator_link
from inspector.panels.model.times import (
    at_least,
    kernel_table,
    kernels_beside,
    latency_words,
    milliseconds,
    noise_notice,
    phases,
    totals_table,
)
from inspector.panels.parts import (
    Action,
    Bar,
    Column,
    Fields,
    Heading,
    Line,
    Notice,
    Panel,
    Part,
    Span,
    Table,
    Words,
)

_OPERATOR_ROWS = 12
_MODULE_ROWS = 24
_CHILD_ROWS = 12
_NOTABLE_SHARE = 0.01
_NAMED_NODES = 3
_LISTED_REASONS = 12


def cost_panel(cost: Cost) -> Panel:
    if cost.against is not None:
        return _beside(cost, cost.against)
    parts: list[Part] = [*map(Notice, _assumptions(cost)), *noise_notice(_latencies(cost))]
    parts += [Fields(tuple(_totals(cost))), *(Line(Span(note, "muted")) for note in cost.notes)]
    if cost.by_op:
        parts += [Heading("By operator"), _table(cost, _operator_rows(cost))]
    if cost._root.children:
        parts += [Heading("By module"), _table(cost, _module_rows(cost))]
    if cost.seconds:
        parts += [Heading("Slowest kernels"), kernel_table(cost)]
    if (step := cost.step) is not None:
        parts += [Heading("One step, by operator"), _table(step, _operator_rows(step))]
        parts += [Heading("One step's slowest kernels"), kernel_table(step)]
    parts += _layers(cost)
    if cost.uncounted:
        parts += [Heading(f"Not counted: {plural(len(cost.uncounted), 'node')}")]
        parts += _uncounted(cost.uncounted)
    return Panel(f"Cost of {PurePath(cost.name).name}", tuple(parts))


def _beside(cost: Cost, other: Cost) -> Panel:
    def of_both(texts: Callable[[Cost], Sequence[str]]) -> Iterator[str]:
        """What holds for one model alone has its name."""
        own, others = texts(cost), texts(other)
        yield from (text for text in own if text in others)
        for name, mine, rest in zip(names, (own, others), (others, own), strict=True):
            yield from (f"{name}: {text}" for text in mine if text not in rest)

    names = file_names(cost.name, other.name)
    parts: list[Part] = [*map(Notice, of_both(_assumptions))]
    parts += [*noise_notice(_latencies(cost, other)), totals_table(cost, other)]
    parts += [Line(Span(note, "muted")) for note in of_both(lambda each: each.notes)]
    for title, first, second in (("", cost, other), ("One step, ", cost.step, other.step)):
        if first and second and first.kernels:
            parts += [Heading(f"{title}by kernel".capitalize()), kernels_beside(first, second)]
    parts += _layers(cost)
    return Panel("Cost of {} against {}".format(*names), tuple(parts))


def _layers(cost: Cost) -> list[Part]:
    return [] if cost.layers is None else [Heading("Layers"), *layer_parts(cost.layers)]


def _latencies(*costs: Cost) -> list[Latency | None]:
    return [each.latency for cost in costs for each in (cost, cost.step) if each is not None]


def _assumptions(cost: Cost) -> list[str]:
    if not cost.assumed:
        return []
    sizes = ", ".join(f"{name}={size}" for name, size in cost.assumed.items())
    return [f"Assumed {sizes}. Give real sizes with {option('dims')} or {option('inputs')}."]


def _totals(cost: Cost) -> Iterator[tuple[str, Words]]:
    def figure(field: str, text: str, *aside: str | Span) -> Words:
        return at_least(cost, field), Span(text, "number"), *aside

    def count(field: str, number: int) -> Words:
        return figure(
            field, short_count(number), Span(f"  {number:,}" if number > 999 else "", "muted")
        )

    if given := [f"{name}={n}" for name, n in cost.dims.items() if name not in cost.assumed]:
        yield "sizes", ", ".join(given)
    yield "multiply-accumulates", count("macs", cost.macs)
    yield "element-wise work", count("elementwise", cost.elementwise)
    yield "parameters", count("parameters", cost.parameters)
    yield "weights", Span(short_bytes(cost.weight_bytes), "number")
    place = () if cost._peak_node is None else (Span("  at ", "muted"), node_link(cost._peak_node))
    peak = short_bytes(cost.peak_activation_bytes)
    yield "peak activations", figure("activation_bytes", peak, *place)
    for title, timed in phases(cost):
        if timed.latency is not None:
            in_kernels = f", {milliseconds(timed.seconds or 0)} in kernels"
            yield title, (*latency_words(timed.latency), Span(in_kernels, "muted"))


def _measure(cost: Cost, figures: Figures) -> float:
    """What the bars show: time if it was measured, else the arithmetic that the model has."""
    if cost.seconds:
        return figures.seconds or 0
    return (figures.macs if cost.macs else figures.elementwise) or 0


def _table(cost: Cost, rows: Sequence[tuple[Words, Figures]]) -> Table:
    work = ("MACs", "macs") if cost.macs else ("element-wise", "elementwise")
    flagged = [("uncounted", "uncounted", "{:,}".format)] if cost.uncounted else []
    columns: list[tuple[str, str, Callable[[float], str]]] = [
        ("nodes", "nodes", "{:,}".format),
        *flagged,
        ("params", "parameters", short_count),
        ("weights", "weight_bytes", short_bytes),
        ("outputs", "activation_bytes", short_bytes),
        (*work, short_count),
    ]
    if cost.seconds:  # In the place of the parameters, to leave room for the names.
        columns = [column for column in columns if column[1] != "parameters"]
        columns.append(("time", "seconds", milliseconds))
    whole = _measure(cost, cost.by_scope[cost._root.path]) or 1
    lines = []
    for name, figures in rows:
        share = _measure(cost, figures) / whole
        cells = [_cell(figures, field, written) for _, field, written in columns]
        lines.append(
            (name, *cells, Span(share_text(share, 1) if share else "", "muted"), Bar(share))
        )
    titles = [Column(title, "right") for title, _, _ in columns]
    return Table((Column(shrinks=True), *titles, Column(align="right"), Column()), tuple(lines))


def _cell(figures: Figures, field: str, written: Callable[[float], str]) -> Span:
    if number := getattr(figures, field):
        return Span(written(number), "warning" if field == "uncounted" else "number")
    may_be_more = figures.uncounted and field in ("macs", "elementwise", "activation_bytes")
    return Span("?", "warning") if may_be_more else Span("·", "muted")


def _operator_rows(cost: Cost) -> list[tuple[Words, Figures]]:
    ranked = sorted(cost.by_op.items(), key=lambda item: -_measure(cost, item[1]))
    limit = len(ranked) if len(ranked) == _OPERATOR_ROWS + 1 else _OPERATOR_ROWS
    rows: list[tuple[Words, Figures]] = [(operator_link(op), each) for op, each in ranked[:limit]]
    if rest := [figures for _, figures in ranked[limit:]]:
        rows.append((Span(f"{len(rest)} others", "muted"), total(rest)))
    return rows


def _module_rows(cost: Cost) -> list[tuple[Words, Figures]]:
    """The tree, with repeats folded, opened where most of the cost is."""
    top = _ModuleRow([cost._root], "", cost)
    room, waiting = _MODULE_ROWS, [top]
    while waiting and room > 1:
        group = max(waiting, key=lambda group: group.share)
        waiting.remove(group)
        waiting += group.open(room)
        room -= len(group.children)
    return list(top.rows())


class _ModuleRow:
    """A row of the module table: one module, or the same module in each copy of a repeat."""

    def __init__(self, members: list[Module], name: str | None, cost: Cost) -> None:
        self.members, self.name, self._cost = members, name, cost
        self.figures = total(cost.by_scope[member.path] for member in members)
        self.children: list[_ModuleRow] = []
        whole = cost.by_scope[cost._root.path]
        self.share = max(
            _measure(cost, self.figures) / (_measure(cost, whole) or 1),
            self.figures.weight_bytes / (whole.weight_bytes or 1),
        )

    def open(self, room: int) -> list["_ModuleRow"]:
        """Gives the children that matter a row each, and the rest one together."""
        folded = [member.folded_children() for member in self.members]
        if len(set(map(len, folded))) > 1:
            return []
        groups = [
            _ModuleRow([m for copy in copies for m in modules_in(copy)], copies[0].name, self._cost)
            for copies in zip(*folded, strict=True)
        ]
        largest = heapq.nlargest(min(room - 1, _CHILD_ROWS), groups, lambda group: group.share)
        kept = [group for group in largest if group.share >= _NOTABLE_SHARE]
        rest = [group for group in groups if group not in kept]
        if not kept and self.members[0].parent is not None:
            return []
        if len(rest) <= 1:
            self.children = groups
        else:
            others = _ModuleRow([m for group in rest for m in group.members], None, self._cost)
            self.children = [*(group for group in groups if group in kept), others]
        return kept

    def rows(self, depth: int = 0) -> Iterator[tuple[Words, Figures]]:
        for child in self.children:
            name = Span(f"{len(child.members) // len(self.members):,} others", "muted")
            if child.name is not None:
                name = Span(child.name, "name", Action("module", child.members[0].path))
            yield (Span("  " * depth), name), child.figures
            yield from child.rows(depth + 1)


def _uncounted(uncounted: Sequence[Uncounted]) -> Iterator[Line]:
    by_reason = defaultdict(list)
    for node in uncounted:
        by_reason[node.reason].append(node)
    for reason, nodes in list(by_reason.items())[:_LISTED_REASONS]:
        yield Line((Span(plural(len(nodes), "node"), "warning"), f": {reason}"))
        for node in nodes[:_NAMED_NODES]:
            link = Span(node.name, "name", Action("select", node.id))
            yield Line((Span(node.op, "op"), " ", link), indent=2)
    if len(by_reason) > _LISTED_REASONS or max(map(len, by_reason.values())) > _NAMED_NODES:
        yield Line(
            Span(f"{'`cost --json`' if in_shell() else '`.by_node`'} lists them all.", "muted")
        )
