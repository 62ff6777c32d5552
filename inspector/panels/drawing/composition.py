"""From a model and options to a figure."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath

from inspector.analysis.hierarchy import ModuleTree, module_tree
from inspector.analysis.selection import Selector, neighbourhood, select
from inspector.analysis.shapes import infer_shapes, input_symbols
from inspector.base.collector import paused_collector
from inspector.base.errors import UnknownNameError
from inspector.base.names import Shortener
from inspector.base.progress import SILENT, Progress
from inspector.base.text import cut, plural, short_count, shorten
from inspector.diff.results import Comparison
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.panels.drawing.boxes import UnitBoxes, frames_of, port_box, stand_ins
from inspector.panels.drawing.colours import (
    Colouring,
    ComparisonMarks,
    by_cost,
    by_kind,
    is_candidate,
)
from inspector.panels.drawing.columns import tidy
from inspector.panels.drawing.edges import Terminal, Wiring
from inspector.panels.drawing.figure import Arrow, Box, Figure
from inspector.panels.drawing.folds import Folding, Unit
from inspector.panels.drawing.groups import Group, with_contents
from inspector.panels.drawing.labels import Labeller, TypeWriter, tooltip
from inspector.panels.drawing.options import DrawOptions


@paused_collector()
def compose(model: Model, options: DrawOptions, progress: Progress = SILENT) -> Figure:
    """At most `max_boxes` boxes, ports and connectors included, plus what was unfolded by hand."""
    comparison = options.comparison
    # With no run there are no errors to colour one graph by.
    if comparison is not None and (options.side_by_side or comparison.static):
        return _both(model, comparison, options, progress)
    composer = _Composer(model, options, progress)
    budget = options.max_boxes - 2
    while True:
        progress.report("Folding modules")
        folding = composer.fold(budget)
        figure = composer.figure(folding)
        excess = len(figure.boxes) - options.max_boxes
        if excess <= 0 or len(folding.units) > folding.chosen_count or budget == 1:
            return figure
        budget = max(1, folding.chosen_count - excess, folding.chosen_count * 2 // 3)


def _both(model: Model, comparison: Comparison, options: DrawOptions, progress: Progress) -> Figure:
    from inspector.panels.drawing.side_by_side import side_by_side

    if not options.selector.is_empty:
        ids = [
            node.id for node in select(model, options.selector, options.tree or module_tree(model))
        ]
        focus = ([], ids) if is_candidate(model, comparison) else (ids, [])
        options = replace(options, focus=focus, only_focus=True)
    return side_by_side(comparison, options, progress)


class _Composer:
    def __init__(self, model: Model, options: DrawOptions, progress: Progress) -> None:
        self._model, self._options, self._selector = model, options, options.selector
        progress.report("Finding modules")
        self._tree = options.tree or module_tree(model)
        self._nodes, self._hidden = _chosen(model, self._tree, options)
        self._shapes = options.shapes or infer_shapes(model, options.dims, progress=progress)
        self._blame = (
            None if options.comparison is None else ComparisonMarks(model, options.comparison)
        )
        self._cost = options.cost
        if self._cost is None and options.colour_by != "kind":
            from inspector.tasks.cost import cost

            profile = options.colour_by == "time"
            self._cost = cost(model, options.dims, profile=profile, progress=progress)
        self._centre = _boxed(model, self._selector.around)
        self._marked = _boxed(model, options.selected)

    def fold(self, budget: int) -> Folding:
        focus = self._blame.worst_nodes if self._blame else []
        if self._selector.around is not None:
            focus = neighbourhood(self._model.find(self._selector.around), 0) + focus
        # Copies of a block differ in their error, and a close view is of particular nodes.
        rolls = self._blame is None and (self._selector.is_empty or len(self._nodes) > budget)
        return Folding(self._tree, self._nodes, budget, self._options, focus, rolls)

    def figure(self, folding: Folding) -> Figure:
        units = folding.units
        wiring = Wiring(self._model, self._tree, units, self._hidden is not None)
        if self._selector.is_empty:
            wiring.add_idle_ports()
        ports = wiring.ports(max(2, self._options.max_boxes // 3))
        types = TypeWriter(self._shapes, input_symbols(self._model))
        frames, colouring = frames_of(units, self._selector.is_empty), self._colouring(units)
        labeller = Labeller(self._tree.constants, types, is_terse=not folding.fits)
        maker = UnitBoxes(self._tree, frames, labeller, is_close=not self._selector.is_empty)
        among = Shortener(port.tensors[0].name for port in ports)
        placed: list[tuple[float, Box]] = [
            (
                port.place(len(units)),
                port_box(f"p{at}", port, types, _holds(port.tensors, self._marked), among),
            )
            for at, port in enumerate(ports)
        ]
        for at, (unit, paint) in enumerate(zip(units, colouring.paints, strict=True)):
            marks = self._is_selected(unit), _holds(unit.nodes, self._centre)
            placed.append((at, maker.box(f"n{at}", unit, paint, *marks)))
        links = tuple(_links(wiring, ports, types))
        census = plural(len(self._nodes) + (self._hidden or 0), "node")
        if self._selector.is_empty:
            census += f", {short_count(self._tree.root.parameters)} parameters"
        aside = (
            f"; {self._hidden:,} hidden as constants and shape arithmetic" if self._hidden else ""
        )
        notes = (census + aside, colouring.note, types.key)
        figure = Figure(
            _title(self._model, self._selector),
            tuple(box for _, box in sorted(placed, key=lambda pair: pair[0])),
            tuple(frames.values()),
            links,
            colouring.legend,
            tuple(filter(None, notes)),
            stand_ins(self._tree, units, frames),
            census=census,
        )
        columns = self._options.columns
        is_close = self._selector.around is not None and columns is None
        return figure if is_close or self._options.text_width else tidy(figure, columns)

    def _colouring(self, units: list[Unit]) -> Colouring:
        if self._blame is not None:
            return self._blame.colouring(units)
        if self._cost is not None and self._options.colour_by != "kind":
            return by_cost(units, self._cost, self._options.colour_by, self._tree.constants)
        return by_kind(units, self._tree.constants)

    def _is_selected(self, unit: Unit) -> bool:
        is_named = isinstance(unit.piece, Group) and unit.piece.key == self._options.selected
        return is_named or _holds(unit.nodes, self._marked)


def _chosen(model: Model, tree: ModuleTree, options: DrawOptions) -> tuple[list[Node], int | None]:
    """The nodes to draw, with those of their bodies and functions, and how many are hidden.

    That is None if plumbing shows, as it does unasked where it is the very thing that was chosen.
    """
    selector, plumbing = options.selector, tree.constants
    chosen = select(model, selector, tree)
    shown = [node for node in chosen if node not in plumbing]
    is_asked_for = options.plumbing or not shown
    if selector.around is not None:
        centre = model.find(selector.around)
        is_asked_for |= all(node in plumbing for node in neighbourhood(centre, 0))
        shown = neighbourhood(centre, selector.hops, tree.constants)
    if is_asked_for:
        return with_contents(chosen, tree), None
    hidden = sum(node in plumbing for node in with_contents(chosen, tree))
    return [node for node in with_contents(shown, tree) if node not in plumbing], hidden


def _links(wiring: Wiring, ports: list[Terminal], types: TypeWriter) -> Iterator[Arrow]:
    def hint(tensors: Iterable[Tensor]) -> str:
        return tooltip([types.in_full(tensor) for tensor in tensors])

    for (source, target), tensors in wiring.links.items():
        captured = (source, target) in wiring.captured
        yield Arrow(f"n{source}", f"n{target}", hint(tensors.values()), captured)
    for at, port in enumerate(ports):
        carried = hint(port.tensors)
        for unit in port.units:
            start, end = (f"p{at}", f"n{unit}") if port.enters else (f"n{unit}", f"p{at}")
            yield Arrow(start, end, carried, unit in port.captured)


def _title(model: Model, selector: Selector) -> str:
    return f"{shorten(PurePath(model.name).name, 44)} {cut(selector.words(model), 100)}".strip()


def _holds(items: Iterable[Node | Tensor], wanted: Node | Tensor | None) -> bool:
    return wanted is not None and any(item is wanted for item in items)


def _boxed(model: Model, name: str | None) -> Node | Tensor | None:
    """A computed tensor has no box of its own, so its producer is marked."""
    with suppress(UnknownNameError):  # It may be a module's path.
        if name:
            item = model.find(name)
            return item if isinstance(item, Node) else item.producer or item
    return None
