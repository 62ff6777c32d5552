"""The list of a screen. Only the rows that are asked for are made."""

from collections import defaultdict
from dataclasses import replace
from pathlib import PurePath
from weakref import WeakKeyDictionary

from inspector.base.names import Shortener
from inspector.base.text import plural, visible
from inspector.diff.results import Change, Culprit, Pair, SampleResult
from inspector.graph.node import Node
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.weights import element_count
from inspector.panels import rows
from inspector.panels.parts import Bar, Span, Tone, Words, spans
from inspector.session.entries import Branch, Entries, Outline
from inspector.session.questions import findings_of, measuring_question, shapes_of
from inspector.session.screen.module_figures import MEASURES, Total
from inspector.session.selection import cursor_of, entries_of, listed_graph
from inspector.session.state import Failure, Found, State

_COLUMNS = {
    "modules": rows.TREE_COLUMNS,
    "nodes": rows.ITEM_COLUMNS,
    "weights": rows.WEIGHT_COLUMNS,
    "culprits": rows.CULPRIT_COLUMNS,
    "pairs": rows.PAIR_COLUMNS,
    "changes": rows.CHANGE_COLUMNS,
    "samples": rows.SAMPLE_COLUMNS,
}
# In rows.
_TALLEST_SCREEN = 100
# Of an operator, this many are seen in any font.
_SURE_LETTERS = 9
_MOST_MEASURED = 2000
_SHORTENERS: WeakKeyDictionary[Entries, dict[int, dict[str, Shortener]]] = WeakKeyDictionary()


class RowList:
    def __init__(self, state: State) -> None:
        self._state = state
        self._entries = entries_of(state)
        listing = state.place.listing
        self.cursor = cursor_of(state)
        self.columns = rows.ITEM_COLUMNS if isinstance(listing, Found) else _COLUMNS[listing]
        self._has_kinds = self.columns[0] is rows.KIND_COLUMN
        # A search for one operator leaves more room for the names.
        if isinstance(listing, Found) and 0 < len(self) <= _MOST_MEASURED:
            kinds = (s.op if isinstance(s, Node) else "weight" for s in self._entries.subjects)
            width = min(rows.KIND_COLUMN.width, max(map(len, kinds)) + 1)
            self.columns = (replace(rows.KIND_COLUMN, width=width), *self.columns[1:])
        # Until blame has measured it, that column would only take room from the names.
        culprits = (c for c in self._entries.subjects[:1] if isinstance(c, Culprit))
        if any(culprit.recovered is None for culprit in culprits):
            self.columns = tuple(c for c in self.columns if c is not rows.RECOVERED_COLUMN)

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def title(self) -> Words:
        state = self._state
        side = "Candidate's " if state.place.in_candidate else ""
        match state.place.listing:
            case Found() as found:
                return found.title
            case "modules":
                title = f"modules by {MEASURES[state.measure].title}"
            case "nodes" if (graph := listed_graph(state)) is not state.document.model.graph:
                return f"{side}{'nodes' if side else 'Nodes'} of {PurePath(graph.name).name}"
            case "pairs":
                title = f"pairs by {state.pair_order}"
            case "samples":
                title = "samples, worst first"
            case tab:
                title = "weights, largest first" if tab == "weights" else tab
        return (side + title).capitalize()

    @property
    def note(self) -> str:
        """Where the cursor is, and how many rows the list leaves out."""
        hidden = self._entries.hidden
        place = f"{self.cursor + 1:,} of {len(self):,}" if len(self) else ""
        listing = self._state.place.listing
        if isinstance(listing, Found) and listing.query and len(self):
            nodes = plural(len(self) - listing.tensors, "node")
            place += f": {nodes}, {plural(listing.tensors, 'tensor')}"
        return f"{place}, {plural(hidden, 'node')} hidden" if hidden else place

    def shortener(self, index: int, row: rows.Row) -> Shortener:
        """For a row's name. It knows the rows like it that can be on a screen with that one."""
        known = _SHORTENERS.setdefault(self._entries, {})
        start = index - index % _TALLEST_SCREEN
        if start not in known:
            at = next(at for at, column in enumerate(self.columns) if not column.width)
            names = defaultdict(list)
            for other in self.window(start - _TALLEST_SCREEN, start + 2 * _TALLEST_SCREEN):
                names[self._kind(other)].append(_text(other[at]))
            known[start] = defaultdict(Shortener, {k: Shortener(n) for k, n in names.items()})
        return known[start][self._kind(row)]

    def _kind(self, row: rows.Row) -> str:
        """Rows with other operators differ already, and their names have room for the rest."""
        return _text(row[0])[:_SURE_LETTERS] if self._has_kinds else ""

    def window(self, start: int, stop: int) -> list[rows.Row]:
        return [self._row_or_failure(index) for index in range(max(start, 0), min(stop, len(self)))]

    def _row_or_failure(self, index: int) -> rows.Row:
        try:
            return self._row(index)
        except Exception as error:
            return rows.failed_row(self.columns, Failure.caught(error).message)

    def _row(self, index: int) -> rows.Row:
        entries, subject = self._entries, self._entries[index]
        if isinstance(entries, Outline) and isinstance(subject, Node | Branch):
            return self._tree_row(entries, subject, index)
        match subject:
            case Constant() if self.columns is rows.WEIGHT_COLUMNS:
                largest = entries[0]
                assert isinstance(largest, Constant)
                return rows.weight_row(subject, shapes_of(self._state), element_count(largest))
            case Node():
                module = rows.unspelt_module(self._state.document.tree, subject)
                return rows.item_row(subject, shapes_of(self._state), module)
            case Tensor():
                return rows.item_row(subject, shapes_of(self._state))
            case Pair():
                return rows.pair_row(subject)
            case SampleResult():
                return rows.sample_row(subject)
            case Culprit():
                row = rows.culprit_row(subject, index + 1, self._culprit_name(index))
                cells = zip(rows.CULPRIT_COLUMNS, row, strict=True)
                return tuple(cell for column, cell in cells if column in self.columns)
        assert isinstance(subject, Change)
        return rows.change_row(subject)

    def _culprit_name(self, index: int) -> str:
        """The report's, after its module where it is one such as node_linear_202."""
        from inspector.panels.diff.culprit import culprit_words

        findings, reference = findings_of(self._state), self._state.models.reference
        assert findings is not None
        comparison, culprit = findings.comparison, findings.comparison.culprits[index]
        op, name, _ = culprit_words(comparison, index)
        if culprit.source is not None:
            return f"{name.text} {op.text}"
        is_listed = comparison._reference_model is reference.model and not culprit.in_candidate
        if not (is_listed and culprit.node):
            return name.text
        module = rows.unspelt_module(reference.tree, reference.model.node(culprit.node))
        return f"{module} {name.text}".lstrip()

    def _tree_row(self, outline: Outline, subject: Node | Branch, index: int) -> rows.Row:
        depth = outline.depth(index)
        if isinstance(subject, Node):
            name = rows.leaf_words(subject, depth)
        else:
            name = rows.branch_words(subject, depth, outline.is_open(subject), index)
        total, of_model = self._total(subject), self._total(self._state.document.tree.root)
        if not total.amount:
            return name, "" if total.whole else Span("?", "muted"), Bar(0)
        figure = ("" if total.whole else "≥") + MEASURES[self._state.measure].text(total.amount)
        share = min(1, total.amount / (of_model.amount or total.amount))
        tone: Tone = "number" if self._state.measure == "parameters" else "warning"
        return name, Span(figure, tone), Bar(share, tone)

    def _total(self, subject: Node | Branch) -> Total:
        state = self._state
        if (question := measuring_question(state)) is not None:
            totals = question.known(state)
            return Total(0, whole=False) if totals is None else totals.of(subject, state.measure)
        if isinstance(subject, Node):
            return Total(sum(map(element_count, state.document.tree.constants.weights(subject))))
        return Total(subject.parameters)


def _text(cell: rows.Cell) -> str:
    return "" if isinstance(cell, Bar) else "".join(visible(span.text) for span in spans(cell))
