"""Which roundings do the harm, found in a few runs by restoring many regions at once.

Blame loads a model for each region. Here one model is loaded, with a switch for each.
"""

import heapq
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from inspector.base.errors import EditError, RunError
from inspector.base.progress import Progress
from inspector.diff.evidence import Evidence
from inspector.diff.outputs.figures import tallied
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.results import Culprit, recovered_share
from inspector.runtime.runs import running

# The budget is counted, so that a busy machine gives the same ranking. Runs are fewer where each
# computes many elements. The one model holds the weights of both.
_MOST_RUNS, _MOST_ELEMENTS, _MOST_BYTES = 24, 10**9, 10**9
# Switches part fused nodes. If that moves the error by more than this factor, they mislead.
_FAITHFUL = 1.5
# A group that has less of the squared error is not worth more runs.
_SLIGHT = 0.1


def affordable_runs(evidence: Evidence, trials: int) -> int:
    """0 unless the outputs fail by rounding alone, and the budget can single out a region."""
    causes, sides = evidence.findings.causes, evidence.flat
    is_rounding = len(causes) > 1 and all(cause.is_meant for cause in causes)
    if sides is None or evidence.outputs.passes or not is_rounding:
        return 0
    if not (evidence.candidate.editable and sides.reference.knows_nodes):
        return 0
    blobs = (*sides.reference.skeleton.blobs.values(), *sides.candidate.skeleton.blobs.values())
    elements = sum(pair.n for pair in evidence.findings.pairs)
    runs = min(trials, _MOST_RUNS, int(_MOST_ELEMENTS / (1 + elements)))
    return runs if runs > math.log2(len(causes)) + 1 and sum(map(len, blobs)) <= _MOST_BYTES else 0


def ranked_by_harm(
    sides: ModelSides, culprits: Sequence[Culprit], runs: int, progress: Progress
) -> tuple[Culprit, ...]:
    """Those that were tried alone have `recovered`, and come first if they recover anything."""
    shares: dict[int, float] = {}
    # A ranking that nobody asked for must not cost them the report.
    with suppress(EditError, RunError):
        shares = _shares(sides, culprits, runs, progress)
    tried = [replace(c, recovered=shares.get(place)) for place, c in enumerate(culprits)]
    return tuple(sorted(tried, key=lambda culprit: -(culprit.recovered or 0)))


def _shares(
    sides: ModelSides, culprits: Sequence[Culprit], runs: int, progress: Progress
) -> dict[int, float]:
    from inspector.diff.regions.splice import with_switches

    outputs, candidate = sides.outputs, sides.candidate
    standard, aim = outputs.standard, replace(outputs.aim, goals=())
    regions = [culprit._region for culprit in culprits]
    skeleton, switches = with_switches(sides.reference.model, candidate.skeleton, regions)
    sample = sides.interface.for_candidate(outputs.worst)
    errors: dict[range, float] = {}
    with running(skeleton, candidate.options, progress) as run:

        def error(group: range) -> float:
            if group not in errors:
                progress.report("Ranking the culprits by harm", len(errors), runs + 1)
                thrown = {name: np.array(place in group) for place, name in enumerate(switches)}
                got = run(replace(sample, feeds={**sample.feeds, **thrown}))
                errors[group] = aim.loss(tallied(standard, outputs.worst, got))
            return errors[group]

        whole = aim.loss(tallied(standard, outputs.worst, outputs.got))
        before = error(range(0))
        if not whole / _FAITHFUL < before < whole * _FAITHFUL:
            return {}
        # Errors that are independent add up in their squares.
        _narrow(len(culprits), runs, lambda group: 1 - (error(group) / before) ** 2)
    alone = (group for group in errors if len(group) == 1)
    return {group[0]: recovered_share(before, errors[group]) for group in alone}


def _narrow(count: int, runs: int, harm: Callable[[range], float]) -> None:
    """Halves the most harmful group down to one region, for as long as the runs last."""
    if count <= runs:
        for place in range(count):
            harm(range(place, place + 1))
        return
    waiting = [(-1.0, 0, count)]
    while waiting and -waiting[0][0] > _SLIGHT:
        least, start, stop = heapq.heappop(waiting)
        share, runs = -least, runs - math.ceil(math.log2(stop - start)) - 1
        if runs < 0:
            return
        while stop - start > 1:
            middle = (start + stop) // 2
            first = harm(range(start, middle))
            halves = (-first, start, middle), (first - share, middle, stop)
            least, start, stop = min(halves)
            share = -least
            heapq.heappush(waiting, max(halves))
        harm(range(start, stop))
