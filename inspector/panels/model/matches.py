"""What a search found, a line for each."""

from collections.abc import Iterator, Sequence
from itertools import islice

from inspector.analysis.search import Finder, Matches
from inspector.base.text import plural, short_count
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.panels.parts import Line, Panel, Span, Tone

_LINES_IN_A_PANEL = 60
# A longer cell pushes its own line to the right, and not every line.
_WIDEST_COLUMN = 64


def match_lines(matches: Matches) -> Iterator[Line]:
    finder = matches._finder
    if not (matches.nodes or matches.tensors):
        yield Line("Nothing matches.")
    if matches.nodes:
        yield Line(Span(plural(len(matches.nodes), "node"), "strong"))
        rows = [(n.id, n.op, n.name, *_facts(n, finder)) for n in matches.nodes]
        yield from _aligned(rows, ("muted", "op", "name", "type", "number"))
    if matches.tensors:
        yield Line(Span(plural(len(matches.tensors), "tensor"), "strong"))
        cells = [(tensor.name, *_facts(tensor, finder)) for tensor in matches.tensors]
        yield from _aligned(cells, ("name", "type", "number"))


def matches_panel(matches: Matches) -> Panel:
    lines = match_lines(matches)
    shown = list(islice(lines, _LINES_IN_A_PANEL))
    if next(lines, None) is not None:
        shown.append(Line(Span("… all are in .nodes and .tensors", "muted")))
    counts = f"{plural(len(matches.nodes), 'node')}, {plural(len(matches.tensors), 'tensor')}"
    return Panel(counts, tuple(shown))


def _facts(item: Node | Tensor, finder: Finder) -> tuple[str, str]:
    """The type of a tensor or of a node's first result, and its figures."""
    results = item.outputs[:1] if isinstance(item, Node) else [item]
    parameters, error = finder.parameters(item), finder.error(item)
    figures = [] if parameters is None else [f"{short_count(parameters)} params"]
    figures += [] if error is None else [f"error {error:.3g}"]
    return "".join(str(finder.shapes.of(tensor)) for tensor in results), "  ".join(figures)


def _aligned(rows: Sequence[tuple[str, ...]], tones: tuple[Tone, ...]) -> Iterator[Line]:
    widths = [min(_WIDEST_COLUMN, max(map(len, column))) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [text.ljust(width) + "  " for text, width in zip(row, widths, strict=True)]
        while cells and not cells[-1].strip():
            cells.pop()
        cells[-1] = cells[-1].rstrip()
        yield Line(tuple(map(Span, cells, tones)), indent=2)
