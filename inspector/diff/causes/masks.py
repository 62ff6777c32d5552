"""A proved difference that consists in which scores PyTorch and its export mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from inspector.diff.causes.trials import Alteration, Trial, Trials, fetched
from inspector.diff.statement import Statement
from inspector.graph.node import Node
from inspector.helpers.masks import MASK
from inspector.runtime.worker.errors import relative_error

_MASKING = ("Add", "Where")
# The other scores must agree, but for the rounding of a narrow type.
_ROUNDING = 0.02


def mask_statement(
    trials: Trials, reference: Sequence[Node], candidate: Sequence[Node]
) -> Statement | None:
    """How the results of the nodes at fault differ, if it is only in what they mask."""
    if trials.trace.recording is None:
        return None
    scores = _scores(trials, reference, candidate)
    if not all(isinstance(s, np.ndarray) and s.dtype.kind == "f" and s.ndim > 1 for s in scores):
        return None
    if (
        not scores
        or scores[0].shape != scores[1].shape
        or not all(np.all(s < -MASK) for s in scores)
    ):
        return None
    own, other = (values <= MASK for values in scores)
    kept = ~(own | other)
    if (own == other).all() or not kept.any():
        return None
    if relative_error(*(values[kept] for values in scores)) > _ROUNDING:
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
