"""Numpy-style slices. They are parsed, never evaluated."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from inspector.base.errors import InputError

Index: TypeAlias = tuple[int | range, ...]

_NUMBER = r"\s*([+-]?[0-9]{1,18})?\s*"
_ITEM = re.compile(f"{_NUMBER}(:{_NUMBER}(?::{_NUMBER})?)?")


def parse_index(text: str, shape: Sequence[int]) -> Index:
    """What `array[text]` keeps of each axis."""
    inner = text.strip().removeprefix("[").removesuffix("]").strip().removesuffix(",")
    items = [item.strip() for item in inner.split(",")] if inner else []
    if "..." not in items:
        items.append("...")
    if len(items) - 1 > len(shape):
        raise _refusal(text, shape, "has more indices than there are axes")
    gap = items.index("...")
    items[gap : gap + 1] = [":"] * (len(shape) - len(items) + 1)
    return tuple(
        _parse_item(item, size, text, shape) for item, size in zip(items, shape, strict=True)
    )


def _parse_item(item: str, size: int, text: str, shape: Sequence[int]) -> int | range:
    found = _ITEM.fullmatch(item)
    if not item or found is None:
        raise _refusal(text, shape, f"has {item!r}, which is no integer or range")
    start, stop, step = (None if part is None else int(part) for part in found.group(1, 3, 4))
    if start is not None and not found[2]:
        if not -size <= start < size:
            raise _refusal(text, shape, f"has {start}, which is outside an axis of {size}")
        return start % size
    if step == 0:
        raise _refusal(text, shape, "has a step of 0")
    if not (kept := range(size)[start:stop:step]):
        raise _refusal(text, shape, f"has {item!r}, which selects nothing")
    return kept


def _refusal(text: str, shape: Sequence[int], cause: str) -> InputError:
    return InputError(
        f"The slice {text!r} {cause}. The shape is {list(shape)}; write it as in 0, :, 2:10."
    )


def index_text(index: Index, shape: Sequence[int]) -> str:
    """The reverse of `parse_index`."""
    return ", ".join(_item_text(item, size) for item, size in zip(index, shape, strict=True))


def _item_text(item: int | range, size: int) -> str:
    if isinstance(item, int):
        return str(item)
    start = "" if item.start == (0 if item.step > 0 else size - 1) else item.start
    stop = item.stop if 0 <= item.stop < size else ""
    return f"{start}:{stop}" + ("" if item.step == 1 else f":{item.step}")


@dataclass(frozen=True)
class Plane:
    """What fits on a page: an index with at most two ranges. `focus` is an element to point at."""

    shape: tuple[int, ...]
    index: Index
    focus: tuple[int, ...] | None = None

    @classmethod
    def parse(cls, text: str, shape: tuple[int, ...], preferred: Sequence[int]) -> "Plane":
        """`preferred` lists all axes, with the best ones to spread over the page first.

        Of more than two ranges, the others are held at their first position. The index of a
        single element gives the plane that it lies in.
        """
        index = parse_index(text, shape)
        fixed = tuple(item for item in index if isinstance(item, int))
        focus = fixed if shape and len(fixed) == len(shape) else None
        if focus is not None:
            index = tuple(map(range, shape))
        ranges = {axis: item for axis in preferred if isinstance(item := index[axis], range)}
        spread = [axis for axis in ranges if len(ranges[axis]) > 1][:2] or list(ranges)[:1]
        held = focus or [item if isinstance(item, int) else item[0] for item in index]
        return cls(
            shape, tuple(ranges[a] if a in spread else held[a] for a in range(len(shape))), focus
        )

    @property
    def text(self) -> str:
        return index_text(self.index, self.shape)

    @property
    def spread(self) -> dict[int, range]:
        return {axis: item for axis, item in enumerate(self.index) if isinstance(item, range)}

    @property
    def axes(self) -> list[range]:
        return [item if isinstance(item, range) else range(item, item + 1) for item in self.index]

    def replacing(self, items: dict[int, int] | dict[int, range]) -> "Plane":
        index = tuple(items.get(axis, item) for axis, item in enumerate(self.index))
        return Plane(self.shape, index, self.focus)

    def window(self, rows: int, columns: int) -> "Plane":
        """The first corner, or the surroundings of the focus. One axis wraps over the rows."""
        spread, cut = self.spread, {}
        for axis, size in zip(spread, (rows, columns), strict=False):
            size = size if len(spread) == 2 else rows * columns
            centre = 0 if self.focus is None else self.focus[axis]
            start = max(0, min(centre - size // 2, len(spread[axis]) - size))
            cut[axis] = spread[axis][start : start + size]
        return self.replacing(cut)
