"""A figure of two graphs, in which partners share a row and what is equal folds."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from textwrap import wrap
from weakref import WeakKeyDictionary

from inspector.analysis.hierarchy import module_tree
from inspector.analysis.shapes import infer_shapes, input_symbols
from inspector.base.errors import InputError, UnknownNameError
from inspector.base.names import elide, file_names
from inspector.base.progress import Progress
from inspector.base.text import cut, plural
from inspector.diff.results import Change, Comparison
from inspector.graph.node import Node
from inspector.panels.drawing.colours import CULPRIT_COLOURS, MARK_COLOURS, ComparisonMarks, Paint
from inspector.panels.drawing.figure import SLOT_KEY, Arrow, Box, Figure, Role, candidate_key
from inspector.panels.drawing.groups import with_contents
from inspector.panels.drawing.labels import NAME_WIDTH, Labeller, TypeWriter, tooltip
from inspector.panels.drawing.options import DrawOptions
from inspector.panels.drawing.slots import Alignment, Item, Slot

_SIGNS = {"changed": "~ ", "fused": "» ", "replaced": "≠ ", "removed": "− ", "added": "+ "}
_DETAIL_WIDTH = 36
# The neighbours shown with a difference, and the slots that each end of a fold gives up.
_CONTEXT, _UNFOLDED = 8, 12
_CELLS_PER_BOX = 56


class _Basis:
    """All that is slow to find, and is the same for each figure of a comparison."""

    def __init__(self, comparison: Comparison, options: DrawOptions, progress: Progress) -> None:
        reference, candidate = comparison._reference_model, comparison._candidate_model
        if candidate is None:
            raise InputError(f"{comparison.candidate}: has no graph to draw beside the model's.")
        self.models = reference, candidate
        self.trees = module_tree(reference), module_tree(candidate)
        self.symbols = [input_symbols(model) for model in self.models]
        self.shapes = [
            infer_shapes(
                m, {n: s for n, s in (options.dims or {}).items() if n in own}, progress=progress
            )
            for m, own in zip(self.models, self.symbols, strict=True)
        ]
        self.alignment = Alignment(comparison, self.models, self.trees, options.plumbing, progress)


_BASES: WeakKeyDictionary[object, tuple[object, _Basis]] = WeakKeyDictionary()


def side_by_side(comparison: Comparison, options: DrawOptions, progress: Progress) -> Figure:
    """The focus and then the worst differences are opened, as far as `max_boxes` allows."""
    settings = options.plumbing, dict(options.dims or {})
    known = _BASES.get(comparison._investigation)
    if known is None or known[0] != settings:
        known = _BASES[comparison._investigation] = settings, _Basis(comparison, options, progress)
    return _PairComposer(comparison, known[1], options).figure()


class _PairComposer:
    def __init__(self, comparison: Comparison, basis: _Basis, options: DrawOptions) -> None:
        self._comparison, self._basis, self._options = comparison, basis, options
        self._slots = basis.alignment.slots
        self._index = {slot: at for at, slot in enumerate(self._slots)}
        self._types = [TypeWriter(*each) for each in zip(basis.shapes, basis.symbols, strict=True)]
        self._blames = [ComparisonMarks(model, comparison, beside=True) for model in basis.models]
        self._marked = self._named(0, [options.selected] if options.selected else [])

    def figure(self) -> Figure:
        groups = self._groups()
        group_of = {slot: at for at, group in enumerate(groups) for slot in group}
        edges = {
            (side, group_of[feeder], group_of[slot]): None
            for slot in self._slots
            for side, feeders in enumerate(slot.feeders)
            for feeder in feeders
            if group_of[feeder] != group_of[slot]
        }
        rows = self._rows(groups, list(edges))
        keys = [self._key(group) for group in groups]
        boxes = [
            replace(
                self._box(group, side),
                id=f"{'nc'[side]}{at}",
                partner=f"{'cn'[side]}{at}",
                target=keys[at],
                column=side,
                row=rows[at],
                selected=any(slot in self._marked for slot in group),
            )
            for side in (0, 1)
            for at, group in enumerate(groups)
            if _items(group, side)
        ]
        names = file_names(self._comparison.reference, self._comparison.candidate)
        meanings = CULPRIT_COLOURS | dict(MARK_COLOURS.values())
        # A culprit's box has the culprit's colour, and still the sign of its mark.
        signed = (group[0].mark for group in groups if not group[1:] and group[0].mark in _SIGNS)
        fills = {box.fill for box in boxes} | {MARK_COLOURS[mark][0] for mark in signed}
        census = self._census()
        return Figure(
            f"{names[0]} against {names[1]}",
            tuple(boxes),
            (),
            tuple(Arrow(f"{'nc'[side]}{a}", f"{'nc'[side]}{b}") for side, a, b in edges),
            tuple((fill, meaning) for fill, meaning in meanings.items() if fill in fills),
            tuple(
                filter(None, (census + self._asides(), *dict.fromkeys(t.key for t in self._types)))
            ),
            {name: keys[group_of[slot]] for slot in self._slots for name in _addresses(slot)},
            (f"Reference  {names[0]}", f"Candidate  {names[1]}"),
            {key: _change(group) for key, group in zip(keys, groups, strict=True)},
            census,
        )

    def _named(self, side: int, names: Sequence[str]) -> list[Slot]:
        found: list[Slot | None] = []
        for name in names:
            # A change may be about something that has no place, such as an opset.
            with suppress(UnknownNameError):
                found.append(self._basis.alignment.slot_of(self._basis.models[side].find(name)))
        return [slot for slot in found if slot is not None and slot in self._index]

    def _wanted(self) -> Iterator[list[Slot]]:
        """What to open, the most wanted first."""
        focus = self._options.focus
        yield (close := [*self._marked, *self._named(0, focus[0]), *self._named(1, focus[1])])
        if close and self._options.only_focus:
            return
        for culprit in self._comparison.culprits:
            ends = (culprit.reference_nodes or [culprit.reference], culprit.candidate_nodes)
            head = self._named(culprit.in_candidate, [culprit.node] if culprit.node else [])
            yield head + [slot for side in (0, 1) for slot in self._named(side, ends[side])]
        differing = (slot for slot in self._slots if slot.mark != "equal")
        for slot in sorted(differing, key=lambda slot: (slot.is_routine, not slot.details)):
            yield [slot]

    def _groups(self) -> list[list[Slot]]:
        """An open slot is a group of one. Those between make a fold."""
        opened: set[int] = set()
        folds, room = 1, self._options.max_boxes // 2

        def closed(at: int) -> bool:
            return 0 <= at < len(self._slots) and at not in opened

        for slots in self._wanted():
            near = (other for slot in slots for other in slot.neighbours[:_CONTEXT])
            for at in map(self._index.__getitem__, (*slots, *near)):
                more = closed(at - 1) + closed(at + 1) - 1
                if at not in opened and len(opened) + folds + more < room:
                    opened.add(at)
                    folds += more
            if len(opened) + folds >= room:
                break
        for key in self._options.unfolded:
            first, _, last = key.removeprefix(SLOT_KEY).partition("-")
            if key.startswith(SLOT_KEY) and first.isdigit() and last.isdigit():
                span = range(int(first), int(last) + 1)
                opened.update(span[:_UNFOLDED], span[-_UNFOLDED:])
        runs = groupby(self._slots, lambda slot: slot if self._index[slot] in opened else None)
        return [list(run) for _, run in runs]

    def _key(self, group: list[Slot]) -> str:
        first, last = self._index[group[0]], self._index[group[-1]]
        return f"{SLOT_KEY}{first}-{last}" if group[1:] else f"{SLOT_KEY}{first}"

    def _rows(self, groups: list[list[Slot]], edges: list[tuple[int, int, int]]) -> list[int]:
        """Each below its feeders, in the first row with room on its sides."""
        width = self._options.text_width
        across = 1 if self._options.narrow else 2
        across = across if width is None else max(1, width // _CELLS_PER_BOX)
        feeders: list[list[int]] = [[] for _ in groups]
        for _, source, target in edges:
            if source < target:
                feeders[target].append(source)
        rows: list[int] = []
        filled: Counter[tuple[int, int]] = Counter()
        for at, group in enumerate(groups):
            sides = [side for side in (0, 1) if _items(group, side)]
            # An input comes just before its first reader, and so belongs near the last row.
            row = max((rows[feeder] + 1 for feeder in feeders[at]), default=max(rows, default=1))
            while any(filled[row, side] == across for side in sides):
                row += 1
            filled.update((row, side) for side in sides)
            rows.append(row)
        return rows

    def _box(self, group: list[Slot], side: int) -> Box:
        if group[1:]:
            return self._fold(group, side)
        [slot], [item], types = group, _items(group, side), self._types[side]
        sign, fill = _SIGNS.get(slot.mark, ""), MARK_COLOURS[slot.mark][0]
        # What differs is said once, on the candidate's side.
        detail = slot.details[0] if side and slot.details else ""
        details = wrap(detail, _DETAIL_WIDTH, max_lines=2, placeholder="…")
        if not isinstance(item, Node):
            is_output = bool(slot.feeders[side]) or item.producer is not None
            lines = (*details, types.short(item))
            hint = tooltip([types.in_full(item)], slot.details)
            title = sign + elide(item.name, NAME_WIDTH)
            role: Role = "node" if sign else "output" if is_output else "input"
            return Box("", role, title, "", tuple(filter(None, lines)), fill if sign else "", hint)
        tree = self._basis.trees[side]
        labeller = Labeller(tree.constants, types, is_terse=False)
        paint = self._blames[side].verdict(with_contents([item], tree)) or Paint(fill)
        settings, result = labeller.node_lines(item)
        hint = tooltip(slot.details, [paint.remark] if paint.remark else [])
        lines = (self._name(item, side), settings, *details, paint.line, result)
        return Box(
            "",
            "node",
            sign + cut(item.op, NAME_WIDTH),
            lines=tuple(filter(None, lines)),
            fill=paint.fill,
            tooltip=f"{labeller.node_tooltip(item)}\n{hint}".strip(),
            stressed=paint.stressed,
            shape=labeller.shape([item]),
        )

    def _name(self, item: Item, side: int) -> str:
        if not isinstance(item, Node):
            return elide(item.name, NAME_WIDTH)
        module = self._basis.trees[side].module_of(item)
        return elide(item.name if module.parent is None else module.path[1:], _DETAIL_WIDTH - 6)

    def _fold(self, group: list[Slot], side: int) -> Box:
        items, differing = _items(group, side), sum(slot.mark != "equal" for slot in group)
        ops = Counter(item.op for item in items if isinstance(item, Node))
        title = plural(ops.total(), "node" if differing else "equal node")

        def place(item: Item) -> str:
            return self._name(item, side) or _label(item)

        first, last = place(items[0]), place(items[-1])
        is_one_place = first == last and all(place(item) == first for item in items)
        lines = [f"in {first}"] if is_one_place else [f"from {first}", f"to {last}"]
        marks = Counter(s.mark for s in group if s.mark != "equal" and s.items[side] is not None)
        summary = ", ".join(f"{count:,} {mark}" for mark, count in marks.most_common())
        return Box(
            "",
            "folded",
            title if ops else plural(len(items), "tensor"),
            lines=(*lines, *([cut(summary, _DETAIL_WIDTH)] if marks else [])),
            fill=MARK_COLOURS["mixed" if differing else "equal"][0],
            tooltip=tooltip(
                [summary] if marks else [], [f"{n:,} {op}" for op, n in ops.most_common()]
            ),
        )

    def _census(self) -> str:
        nodes = [slot for slot in self._slots if any(isinstance(i, Node) for i in slot.items)]
        marks: Counter[str] = Counter(slot.mark for slot in nodes)
        counts = (f"{marks[mark]:,} {mark}" for mark in ("equal", *_SIGNS) if marks[mark])
        return f"{plural(len(nodes), 'node')}: {', '.join(counts)}".removesuffix(": ")

    def _asides(self) -> str:
        text = ""
        if hidden := self._basis.alignment.hidden:
            text += f"; {hidden:,} more added or removed among constants and shape arithmetic"
        if self._basis.alignment.has_unread_weights:
            text += "; some weights could not be read, and were compared by their types alone"
        for change in self._basis.alignment.opset_changes:
            text += f"; {change.reference} is {change.detail}, so equal nodes may compute otherwise"
        return text


def _items(group: list[Slot], side: int) -> list[Item]:
    return [item for slot in group if (item := slot.items[side]) is not None]


def _label(item: Item) -> str:
    return item.label if isinstance(item, Node) else item.name


def _addresses(slot: Slot) -> Iterator[str]:
    """As a selection names it."""
    reference, candidate = slot.items
    if reference is not None:
        yield reference.id if isinstance(reference, Node) else reference.name
    if candidate is not None:
        yield candidate_key(_label(candidate))


def _change(group: list[Slot]) -> Change:
    """What a click on the group selects."""
    sides = ([*_items(group, side), group[0].stand_ins[side]][0] for side in (0, 1))
    reference, candidate = (None if item is None else _label(item) for item in sides)
    if group[1:]:
        return Change("folded", reference, candidate, "These are the first of the folded nodes.")
    [slot] = group
    return Change(
        slot.mark, reference, candidate, "; ".join(slot.details or [MARK_COLOURS[slot.mark][1]])
    )
