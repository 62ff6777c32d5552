"""Turns units and ports into boxes, and open groups into frames."""

import re
from collections import Counter
from collections.abc import Sequence

from inspector.analysis.hierarchy import ModuleTree
from inspector.analysis.modules import Module
from inspector.base.names import Shortener, elide
from inspector.base.text import plural, shorten
from inspector.graph.node import Node
from inspector.panels.drawing import labels
from inspector.panels.drawing.colours import Paint
from inspector.panels.drawing.edges import Terminal
from inspector.panels.drawing.figure import Box, Frame, Role
from inspector.panels.drawing.folds import Unit
from inspector.panels.drawing.groups import Group, all_copies_key
from inspector.panels.drawing.labels import NAME_WIDTH, Labeller, TypeWriter

# A smaller frame is so narrow that the edge into it would strike its note through.
_BOXES_UNDER_A_NOTE = 6


def frames_of(units: Sequence[Unit], is_overview: bool) -> dict[Group, Frame]:
    """Of nested groups that hold the same boxes only the innermost is framed. A lone box is not,
    nor the whole model. A repeat always is, to say how many copies there are.
    """
    sizes = Counter(group for unit in units for group in unit.path)
    frames: dict[Group, Frame] = {}
    for unit in units:
        outer = None
        for group, inner in zip(unit.path, [*unit.path[1:], None], strict=False):
            is_needed = sizes[group] > (1 if inner is None else sizes[inner]) or (
                inner is not None and inner.sort in ("run", "range") and sizes[group] > 1
            )
            is_needed &= not (is_overview and sizes[group] == len(units))
            is_module = group.sort == "module" and group.module.parent is not None
            if group.repeat is not None or (is_module and is_needed):
                if group not in frames:
                    frames[group] = _frame(f"f{len(frames)}", group, outer, sizes[group])
                outer = group.module
    return frames


def _frame(frame_id: str, group: Group, outer: Module | None, boxes: int) -> Frame:
    module, repeat = group.module, group.repeat
    note = labels.joined(labels.class_name(module), labels.size_text(group))
    return Frame(
        frame_id,
        labels.relative_name(module, outer, repeat.name if repeat else None),
        note if boxes >= _BOXES_UNDER_A_NOTE else "",
        labels.group_tooltip(group),
        group.key,
        module.inferred,
        all_copies_key(repeat) if repeat else "",
    )


class UnitBoxes:
    def __init__(
        self, tree: ModuleTree, frames: dict[Group, Frame], labeller: Labeller, is_close: bool
    ) -> None:
        self._tree, self._frames, self._labeller, self._is_close = tree, frames, labeller, is_close

    def box(self, box_id: str, unit: Unit, paint: Paint, selected: bool, is_centre: bool) -> Box:
        framed = [group for group in unit.path if group in self._frames]
        outer = framed[-1].module if framed else None
        piece, labeller = unit.piece, self._labeller
        role: Role
        if isinstance(piece, Node):
            title, lines = shorten(piece.op, NAME_WIDTH), labeller.node_lines(piece)
            name = labels.relative_name(self._tree.module_of(piece), outer)
            name = name or labels.own_name(piece, self._is_close)
            role, target, hint = "node", piece.id, labeller.node_tooltip(piece)
        else:
            last = piece.repeat.name if piece.repeat else None
            name = labels.relative_name(piece.module, outer, last)
            title, name, lines = labeller.group_words(
                piece, name or ("model" if piece.key == "/" else "")
            )
            role = "repeat" if piece.repeat else "folded"
            target, hint = piece.key, labels.group_tooltip(piece)
        return Box(
            box_id,
            role,
            title,
            "" if title.lower().startswith(name.lower()) else name,
            tuple(filter(None, (*lines, paint.line))),
            paint.fill,
            labels.joined(hint, labels.tooltip([paint.remark]), "\n"),
            target,
            tuple(self._frames[group].id for group in framed),
            selected=selected,
            stressed=paint.stressed or is_centre,
            run="".join(group.key for group in unit.path[-1:] if group.sort in ("run", "range")),
            shape=labeller.shape([piece] if isinstance(piece, Node) else piece.nodes),
        )


def stand_ins(
    tree: ModuleTree, units: Sequence[Unit], frames: dict[Group, Frame]
) -> dict[str, str]:
    """A module that has no frame is stood for by the first box that holds some of it."""
    keys = {group.module.path: group.key for group in frames}
    for unit in units:
        target = unit.piece.id if isinstance(unit.piece, Node) else unit.piece.key
        for node in unit.nodes:
            keys[node.id] = target
            module: Module | None = tree.module_of(node)
            while module is not None and module.path not in keys:
                first = module.repeat.members[0].path if module.repeat else ""
                is_rolled = module.repeat is not None and keys.get(first) == module.repeat.path
                keys[module.path] = keys[first] if is_rolled else target
                module = module.parent
    return keys | {key: key for key in keys.values()}


def port_box(
    box_id: str, port: Terminal, types: TypeWriter, selected: bool, among: Shortener
) -> Box:
    first, count = port.tensors[0], len(port.tensors)
    patterns = {re.sub(r"\d+", "*", tensor.name) for tensor in port.tensors}
    if count == 1:
        title = elide(first.name, NAME_WIDTH + 6, among)
    elif len(patterns) == 1:
        title = f"{shorten(patterns.pop(), NAME_WIDTH)} ×{count}"
    else:
        title = plural(count, "tensor" if port.role == "stub" else port.role)
    is_uniform = all(types.are_alike(first, tensor) for tensor in port.tensors)
    return Box(
        box_id,
        port.role,
        title,
        lines=tuple(filter(None, (types.short(first) if is_uniform else "", _far_end(port)))),
        tooltip=labels.tooltip([types.in_full(tensor) for tensor in port.tensors]),
        target=first.name,
        selected=selected,
    )


def _far_end(port: Terminal) -> str:
    if not port.beyond:
        return "not defined" if port.tensors[0].graph is None else ""
    others = len({id(node) for node in port.beyond}) - 1
    words = f"{'from' if port.enters else 'to'} {shorten(port.beyond[0].op, NAME_WIDTH)}"
    return f"{words} and {others:,} more" if others else words
