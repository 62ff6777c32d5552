"""Keeps a deep model from becoming a ribbon, and a shared value from becoming a web.

A tall figure is cut into columns, as text is, and a number joins the ends of each cut edge.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, count

from inspector.panels.drawing.figure import Arrow, Box, Figure

# Estimates in points, from before layout.
_BOX_HEIGHT, _LINE_HEIGHT, _COLUMN_WIDTH = 40, 12, 380
_TALLEST = 1300
_ASPECT = 1.3
# What a cut costs, in points of uneven height.
_PER_CUT_VALUE, _PER_CUT_FRAME, _PER_CUT_REPEAT = 110, 60, 300
# A value is shared when so many of its readers stand so far below it.
_FAR_READERS, _FAR = 3, 6 * _BOX_HEIGHT


def tidy(figure: Figure, columns: int | None) -> Figure:
    """The boxes of `figure` must be in flow order."""
    far = list(_far_links(figure))
    figure = tagged(_mark_forks(figure), far)
    numbers = map(str, count(1 + len({link.source for link in far})))
    return _wrap(figure, _cuts(figure, columns), numbers)


def _mark_forks(figure: Figure) -> Figure:
    """Query, key and value belong in one row, but dot would let the shortest branch sink."""
    feeds = Counter(link.target for link in figure.links)
    forks = {link.target: link.source for link in figure.links if feeds[link.target] == 1}
    boxes = (replace(box, fork=forks.get(box.id, "") if box.frames else "") for box in figure.boxes)
    return replace(figure, boxes=tuple(boxes))


def _depths(figure: Figure) -> dict[str, float]:
    """How far down each box ends."""
    sources, _ = figure.ends()
    depths: dict[str, float] = {}
    for box in figure.boxes:
        above = max((depths.get(source, 0) for source in sources[box.id]), default=0)
        depths[box.id] = above + _BOX_HEIGHT + _LINE_HEIGHT * len(box.lines)
    return depths


def _far_links(figure: Figure) -> Iterator[Arrow]:
    """Those of the values that many boxes read."""
    depths = _depths(figure)
    leaving = defaultdict(list)
    for link in figure.links:
        leaving[link.source].append(link)
    for links in leaving.values():
        nearest = min(depths[link.target] for link in links)
        far = [link for link in links if depths[link.target] > nearest + _FAR and not link.captured]
        if len(far) >= _FAR_READERS:
            yield from far


def tagged(figure: Figure, links: Sequence[Arrow]) -> Figure:
    """With a number at both ends of these links, in their place."""
    numbers = {source: at for at, source in enumerate(dict.fromkeys(e.source for e in links), 1)}
    tags = defaultdict(list, {source: [f"{number}›"] for source, number in numbers.items()})
    for link in links:
        tags[link.target].append(f"›{numbers[link.source]}")
    dropped = set(links)
    return replace(
        figure,
        boxes=tuple(replace(box, tags=tuple(tags[box.id])) for box in figure.boxes),
        links=tuple(link for link in figure.links if link not in dropped),
    )


def _wrap(figure: Figure, cuts: list[int], numbers: Iterator[str]) -> Figure:
    boxes = {
        box.id: replace(box, column=sum(cut <= index for cut in cuts))
        for index, box in enumerate(figure.boxes)
    }
    links: dict[tuple[str, str], Arrow] = {}
    ends: dict[str, Box] = {}
    for link in figure.links:
        source, target = boxes[link.source], boxes[link.target]
        if source.column == target.column:
            links[source.id, target.id] = link
            continue
        # An input is simply drawn again. Anything else gets a number at both ends of the cut.
        if source.role != "input" and source.id not in ends:
            end = Box(f"{source.id}out", "connector", next(numbers), tooltip=link.tooltip)
            ends[source.id] = boxes[end.id] = replace(end, column=source.column)
            links[source.id, end.id] = replace(link, target=end.id)
        again = f"{source.id}in{target.column}"
        boxes[again] = replace(ends.get(source.id, source), id=again, column=target.column)
        links[again, target.id] = replace(link, source=again)
    return replace(figure, boxes=tuple(boxes.values()), links=tuple(links.values()))


def _cuts(figure: Figure, columns: int | None) -> list[int]:
    """The index of the first box of each column but the first."""
    reached = list(accumulate(_depths(figure).values(), max))
    if not reached or (columns is None and reached[-1] <= _TALLEST):
        return []
    columns = min(columns or round(math.sqrt(_ASPECT * reached[-1] / _COLUMN_WIDTH)), len(reached))
    costs = _cut_costs(figure)
    cuts = [0]
    for left in range(columns, 1, -1):
        done = reached[cuts[-1] - 1] if cuts[-1] else 0
        ideal = done + (reached[-1] - done) / left
        least = reached[-1] / columns / 3
        places = [
            at
            for at in range(cuts[-1] + 1, len(reached))
            if done + least <= reached[at - 1] <= reached[-1] - least and costs[at] < math.inf
        ]
        if places:
            cuts.append(min(places, key=lambda at: costs[at] + abs(reached[at - 1] - ideal)))
    return cuts[1:]


def _cut_costs(figure: Figure) -> list[float]:
    """For each box, what it costs to start a column there."""
    index = {box.id: at for at, box in enumerate(figure.boxes)}
    last_reader: dict[int, int] = defaultdict(int)
    for link in figure.links:
        last_reader[index[link.source]] = max(last_reader[index[link.source]], index[link.target])
    changes = [0] * (len(index) + 1)
    for source, reader in last_reader.items():
        if reader > source:
            changes[source + 1] += 1
            changes[reader + 1] -= 1
    frame_costs = {f.id: _PER_CUT_REPEAT if f.repeat_key else _PER_CUT_FRAME for f in figure.frames}
    costs = [math.inf]
    crossing = list(accumulate(changes))
    for at, (before, after) in enumerate(zip(figure.boxes, figure.boxes[1:], strict=False), 1):
        frames = sum(frame_costs[frame] for frame in before.frames if frame in after.frames)
        frames += _PER_CUT_FRAME * 2 * bool(frames)
        # A port stays with the box that it serves.
        is_torn = (
            before.role == "input" or after.role == "output" or "stub" in (before.role, after.role)
        )
        costs.append(math.inf if is_torn else _PER_CUT_VALUE * crossing[at] + frames)
    return costs
