"""Patterns in a region's result, which say more than the difference in its nodes does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from inspector.analysis.statistics import as_native
from inspector.diff.causes.trials import Alteration, Trial, Trials, fetched
from inspector.diff.differences.weights import Array
from inspector.diff.statement import Statement
from inspector.graph.node import Node
from inspector.helpers.masks import MASK
from inspector.runtime.worker.errors import relative_error

# A pattern must account for all but this share of the difference.
_UNEXPLAINED = 0.01
# Sorted, the values of a result in another order differ by rounding alone.
_ROUNDING = 1e-4
_MASKING = ("Add", "Where")
# Beside a mask, the scores must agree, but for the rounding of a narrow type.
_NARROW_ROUNDING = 0.02


def symptom_of(trials: Trials) -> Statement | None:
    expected, got = trials.array(trials.region.outputs[0].reference), trials.results_on({})[1]
    if not all(isinstance(v, np.ndarray) and v.dtype.kind in "fViu" for v in (expected, got)):
        return None
    x, y = (as_native(value).astype(np.float64) for value in (expected, got))
    if x.shape != y.shape:
        kind = "result_reshaped" if x.size == y.size and _are_reordered(x, y) else "result_shape"
        return Statement(kind, got=y.shape, wanted=x.shape)
    if not np.isfinite(x).all() or not x.any():
        return None
    if not np.isfinite(y).all():
        return Statement("result_not_finite")
    room = np.linalg.norm(y - x) * _UNEXPLAINED
    factor, shift = np.vdot(x, y) / np.vdot(x, x), np.mean(y - x)
    if np.linalg.norm(y - factor * x) < room:
        return Statement("result_scaled", factor=float(factor))
    if np.linalg.norm(y - x - shift) < room:
        return Statement("result_shifted", shift=shift)
    if room < _ROUNDING * np.linalg.norm(x) or not _are_reordered(x, y):
        return None
    axis = next((axis for axis in range(x.ndim) if _are_reordered(x, y, axis)), None)
    return Statement("result_reordered") if axis is None else Statement("axis_reordered", axis=axis)


def _are_reordered(expected: Array, got: Array, axis: int | None = None) -> bool:
    gap = np.linalg.norm(np.sort(got, axis) - np.sort(expected, axis))
    return bool(gap < _ROUNDING * np.linalg.norm(expected))


def mask_statement(
    trials: Trials, reference: Sequence[Node], candidate: Sequence[Node]
) -> Statement | None:
    """How the results of the nodes at fault differ, if only in what PyTorch and its export mask."""
    if trials.trace.recording is None:
        return None
    scores = _scores(trials, reference, candidate)
    are_tables = (isinstance(s, np.ndarray) and s.dtype.kind == "f" and s.ndim > 1 for s in scores)
    if not (scores and all(are_tables)) or scores[0].shape != scores[1].shape:
        return None
    if not all(np.all(values < -MASK) for values in scores):
        return None
    own, other = (values <= MASK for values in scores)
    kept = ~(own | other)
    if (own == other).all() or not kept.any():
        return None
    if relative_error(*(values[kept] for values in scores)) > _NARROW_ROUNDING:
        return None
    only_own, only_other = own & ~other, other & ~own
    if only_own.any() and only_other.any():
        how = Statement("other_masks", size=own.size, own=only_own.sum(), other=only_other.sum())
    elif only_own.any():
        how = _one_sided(own, other, in_export=False)
    else:
        how = _one_sided(other, own, in_export=True)
    return Statement("mask", how=how, is_vast=trials.region.created > 100)


def _scores(trials: Trials, reference: Sequence[Node], candidate: Sequence[Node]) -> list[Any]:
    """Each side's values after its nodes. A side with none has those that the other's read."""
    nodes = [*reference[-1:], *candidate[-1:]]
    if not nodes or any(node.op not in _MASKING for node in nodes):
        return []
    trial = Trial(trials.candidate, trials.candidate_steps, Alteration())
    sides = (trials.reference, reference, trials.reference), (trial, candidate, trials.candidate)
    after, before = [], None
    for values, own, side in sides:
        after.append(fetched(values.value(own[-1].outputs[0].name)) if own else None)
        live = [t.name for node in own[-1:] for t in node.inputs if t.name in side.flow.level]
        if len(nodes) == 1 and live:
            read = (fetched(values.value(name)) for name in live)
            before = next((v for v in read if v is not None and v.dtype.kind == "f"), None)
    return [before if value is None else value for value in after]


def _one_sided(more: Any, fewer: Any, in_export: bool) -> Statement:
    queries, keys = more.shape[-2:]
    later = np.triu(np.ones((queries, keys), bool), 1 + max(keys - queries, 0))
    if (more == (fewer | later)).all() and not (fewer & later).any():
        return Statement("causal_mask", in_export=in_export)
    count = int((more & ~fewer).sum())
    return Statement("wider_mask", in_export=in_export, count=count, size=more.size)
