"""Layouts: the order of a tensor's axes, and in particular where its channels are."""

from typing import TypeAlias, TypeVar

# The argument of a transposition. None: the axes stay as they are.
Axes: TypeAlias = tuple[int, ...] | None

_Size = TypeVar("_Size")


def channels_last(rank: int) -> tuple[int, ...]:
    """From NCHW to NHWC, at any rank."""
    return (0, *range(2, rank), 1)


def channels_first(rank: int) -> tuple[int, ...]:
    return (0, rank - 1, *range(1, rank - 1))


def channel_moves(rank: int) -> list[Axes]:
    """Both ways to move the channels. At rank 3 they are one."""
    return list(dict.fromkeys([channels_first(rank), channels_last(rank)])) if rank > 2 else []


def inverse(axes: Axes) -> Axes:
    return axes and tuple(map(axes.index, range(len(axes))))


def permuted(shape: tuple[_Size, ...], axes: Axes) -> tuple[_Size, ...]:
    return shape if axes is None or len(axes) != len(shape) else tuple(shape[a] for a in axes)
