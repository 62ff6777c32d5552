"""A figure as Graphviz's DOT. Ids are generated, and a model's text goes only into labels."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise
from textwrap import wrap

from graphviz import Digraph

from inspector.panels.drawing.figure import Box, Figure, Frame
from inspector.render.html.markup import escaped

# What lies on the page and not in a box has one of these colours, so that a dark page can swap it.
PAPER, INK = "#fffffe", "#3d4451"
_TEXT, _OUTLINE, _FRAME = "#14171c", "#4a515e", "#8a93a3"
# These have the same widths, so text that was measured in one fits its box in another.
_FONT = "Liberation Sans,Arial,Helvetica,sans-serif"
_LEGEND_COLUMNS = 3
# No box is higher than this, with so much more for each of its lines.
_BOX_POINTS, _LINE_POINTS = 26, 13
# Past this, crossings are not worth the minutes that dot would spend on them.
_BOXES_LAID_OUT_WITH_CARE = 300

_PORT = {"style": "filled", "fillcolor": PAPER, "color": INK, "fontcolor": INK}
_SHAPES = {
    "node": {},
    "folded": {"penwidth": "1.5"},
    "repeat": {"peripheries": "2"},
    "input": _PORT,
    "output": _PORT,
    "stub": _PORT | {"style": "filled,dashed"},
    "connector": _PORT | {"shape": "circle", "margin": "0.01"},
}


def to_dot(figure: Figure) -> str:
    graph = Digraph("model")
    graph.attr(bgcolor=PAPER, fontname=_FONT, fontcolor=INK, pad="0.2")
    graph.attr(nodesep="0.22", ranksep="0.22", label=_caption(figure), labeljust="l")
    if len(figure.boxes) > _BOXES_LAID_OUT_WITH_CARE:
        graph.attr(nslimit="2", mclimit="0.5")
    graph.attr("node", shape="box", style="filled,rounded", fontname=_FONT, fontsize="11")
    graph.attr("node", color=_OUTLINE, fontcolor=_TEXT, penwidth="0.7")
    graph.attr("node", margin="0.13,0.035", width="0.2", height="0.2")
    graph.attr("edge", color=INK, arrowsize="0.6", penwidth="0.9")
    frames = {frame.id: frame for frame in figure.frames}
    columns = sorted({box.column for box in figure.boxes})
    if len(columns) > 1:
        # Each column is laid out on its own, and then they stand side by side.
        graph.attr(pack="16", packmode=f"array_tu{len(columns)}")
    seen: set[str] = set()
    for column in columns:
        with graph.subgraph(name=f"cluster_{column}") as cluster:
            cluster.attr(label="", peripheries="0", bgcolor="", id=f"column{column}", margin="4")
            cluster.attr(sortv=str(column))
            boxes = [box for box in figure.boxes if box.column == column]
            _add_boxes(cluster, boxes, frames, seen, depth=0)
            if figure.sides:
                _add_rows(cluster, figure, column)
    rows = {box.id: box.row for box in figure.boxes}
    for number, link in enumerate(figure.links):
        style = "dashed" if link.captured else None
        # Where the two graphs disagree about the order, an edge may point up.
        is_free = "false" if rows[link.source] >= rows[link.target] > 0 else None
        graph.edge(link.source, link.target, id=f"e{number}", style=style, constraint=is_free)
    return str(graph.source)


def _add_rows(cluster: Digraph, figure: Figure, column: int) -> None:
    """An unseen ladder, the same in both columns, holds partners at one height."""
    cluster.attr(label=f"<{_text(figure.sides[column], 12, 'B')}>", labelloc="t", margin="10")
    cluster.attr(peripheries="1", style="rounded", color=_FRAME, penwidth="0.7")
    rungs = []
    for row, boxes in groupby(sorted(figure.boxes, key=lambda box: box.row), lambda box: box.row):
        own = list(boxes)
        height = _BOX_POINTS + _LINE_POINTS * max(len(box.lines) for box in own)
        rungs.append(f"row{row}c{column}")
        with cluster.subgraph() as rank:
            rank.attr(rank="same")
            rank.node(
                rungs[-1], "", style="invis", width="0", margin="0", height=f"{height / 72:.3f}"
            )
            for box in own:
                if box.column == column:
                    rank.node(box.id)
    for upper, lower in pairwise(rungs):
        cluster.edge(upper, lower, style="invis")


def _add_boxes(
    graph: Digraph, boxes: Sequence[Box], frames: dict[str, Frame], seen: set[str], depth: int
) -> None:
    def frame_of(box: Box) -> str:
        return box.frames[depth] if depth < len(box.frames) else ""

    for frame_id, inside in groupby(sorted(boxes, key=frame_of), frame_of):
        if not frame_id:
            _add_own_boxes(graph, list(inside))
            continue
        frame, name = frames[frame_id], f"{frame_id}_{boxes[0].column}"
        with graph.subgraph(name=f"cluster_{name}") as cluster:
            cluster.attr(id=name, label=_frame_label(frame, is_continued=frame_id in seen))
            cluster.attr(peripheries="1", margin="8", color=_FRAME, fillcolor=f"{_FRAME}10")
            cluster.attr(
                style="rounded,filled" + (",dashed" if frame.inferred else ""), labelloc="t"
            )
            cluster.attr(penwidth="2" if frame.repeat_key else "0.7")
            seen.add(frame_id)
            _add_boxes(cluster, list(inside), frames, seen, depth + 1)


def _add_own_boxes(graph: Digraph, boxes: list[Box]) -> None:
    forks = defaultdict(list)
    for box in boxes:
        graph.node(box.id, _box_label(box), id=box.id, **_box_style(box))
        forks[box.fork].append(box.id)
    for fork, ids in forks.items():
        if fork and len(ids) > 1:
            with graph.subgraph() as row:
                row.attr(rank="same")
                for box_id in ids:
                    row.node(box_id)


def _box_style(box: Box) -> dict[str, str]:
    style = {"fillcolor": box.fill, **_SHAPES[box.role]}
    return style | {"penwidth": "2.2"} if box.stressed else style


def _box_label(box: Box) -> str:
    head = [_text(box.title, 11, "B"), _text(box.name, 10), _text(" ".join(box.tags), 9, "B")]
    rows = ["  ".join(filter(None, head)), *(_text(line, 9) for line in box.lines)]
    return f"<{_table(''.join(f'<TR><TD>{row}</TD></TR>' for row in rows), spacing=1)}>"


def _frame_label(frame: Frame, is_continued: bool) -> str:
    title = _text(frame.title, 13 if frame.repeat_key else 11, "B")
    note = _text("continued" if is_continued else frame.note, 9)
    return f"<{_table(_row(title) + (_row(note) if note else ''))}>"


def caption_notes(figure: Figure) -> list[str]:
    """The figure's own, and what each mark that it uses means."""
    boxes, roles = figure.boxes, {box.role for box in figure.boxes}
    marks = {
        "a heavier outline holds several nodes": "folded" in roles,
        "×N is one of N copies": "repeat" in roles or any(f.repeat_key for f in figure.frames),
        "dashed frames are found from structure": any(frame.inferred for frame in figure.frames),
        "dashed edges are outer values that a body reads": any(e.captured for e in figure.links),
        "dashed boxes lead to nodes that are not drawn": "stub" in roles,
        "an edge goes on at the circle with its number": "connector" in roles,
        "the box marked 1› makes a value that each box marked ›1 reads": any(b.tags for b in boxes),
        "the selection has a pink outline": any(box.selected for box in boxes),
    }
    return [*figure.notes, *filter(None, ["; ".join(m for m, is_used in marks.items() if is_used)])]


def _caption(figure: Figure) -> str:
    is_wide = any(box.column for box in figure.boxes) and not figure.sides
    per_row = _LEGEND_COLUMNS * (2 if is_wide else 1)
    keys = [
        f'<TD BGCOLOR="{fill}" WIDTH="12" HEIGHT="12" FIXEDSIZE="TRUE" BORDER="1" COLOR="{_FRAME}">'
        f'</TD><TD ALIGN="LEFT">{_text(meaning + "  ", 10)}</TD>'
        for fill, meaning in figure.legend
    ]
    legend = [f"<TR>{''.join(keys[at : at + per_row])}</TR>" for at in range(0, len(keys), per_row)]
    notes = [line for note in caption_notes(figure) for line in wrap(note, 28 * per_row)]
    rows = [_text(figure.title, 12, "B"), *(_text(note, 10) for note in notes)]
    rows += [_table("".join(legend), spacing=3)] if legend else []
    return f"<{_table(''.join(map(_row, rows)), spacing=2)}>"


def _row(content: str) -> str:
    return f'<TR><TD ALIGN="LEFT">{content}</TD></TR>'


def _table(rows: str, spacing: int = 0) -> str:
    return f'<TABLE BORDER="0" CELLSPACING="{spacing}" CELLPADDING="0">{rows}</TABLE>'


def _text(text: str, size: int, style: str = "") -> str:
    """Graphviz refuses an empty element, and reads `\\N` as the node's name even here."""
    if not text.strip():
        return ""
    words = escaped(text).replace("\\", "\\\\").replace("]", "&#93;")
    words = f"<{style}>{words}</{style}>" if style else words
    return f'<FONT POINT-SIZE="{size}">{words}</FONT>'
