"""The candidate with its most harmful regions restored."""

import math
from collections.abc import Sequence
from dataclasses import replace

from inspector.base.errors import EditError, InputError
from inspector.base.files import PathLike
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.options import DEFAULT_TRIALS, CompareOptions
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.remedies.restored import restored_region
from inspector.diff.repair.blame import Restorations
from inspector.diff.repair.outcome import written_repair
from inspector.diff.repair.owners import owning_culprits
from inspector.diff.results import Culprit, Repair
from inspector.runtime.bodies.patch import ControlFlowError
from inspector.runtime.connection import ModelError

# A smaller gain may be the luck of one sample's roundings.
_HELPS = 0.97


def check_repair(sides: ModelSides, culprits: Sequence[Culprit], count: int) -> None:
    """Refuse all that can be refused before the slow work."""
    if not culprits:
        raise InputError(f"{sides.candidate.name}: has no culprit, so there is none to repair.")
    if count < 1:
        raise InputError(f"{option('count', count)}: restores nothing. Give 1 or more.")


def restore_worst(
    sides: ModelSides,
    ranked: Sequence[Culprit],
    count: int,
    path: PathLike,
    generated: Sequence[str],
    options: CompareOptions,
    progress: Progress,
) -> Repair:
    chosen = list(ranked[:count])
    if 1 < count < len(ranked):
        chosen = _best_together(list(ranked), count, Restorations(sides, progress), progress)
    try:
        repair = _restored(sides, chosen, path, generated, progress)
    except ControlFlowError as refusal:
        whole, owners = owning_culprits(sides, chosen, options, progress)
        if not owners:
            raise
        repair = _restored(whole, owners, path, generated, progress)
        note = f"An If, a loop or a call was restored whole, since {refusal.reason}."
        repair = replace(repair, notes=(note, *repair.notes))
    return repair


def _restored(
    sides: ModelSides,
    culprits: Sequence[Culprit],
    path: PathLike,
    generated: Sequence[str],
    progress: Progress,
) -> Repair:
    edits = [restored_region(culprit) for culprit in culprits]
    return written_repair(sides, edits, path, sides.workload, generated, progress)


def _best_together(
    ranked: list[Culprit], count: int, runs: Restorations, progress: Progress
) -> list[Culprit]:
    """The first `count`, unless others do clearly better together.

    Errors hide each other: while one range saturates, restoring the next may recover nothing. So
    those that create most are tried too, and each region is judged on top of those before it.
    """

    def error_of(culprits: list[Culprit]) -> float:
        try:
            return runs.harm(culprits).smooth
        except (EditError, ModelError):
            return math.inf

    creating = sorted(ranked, key=lambda culprit: (culprit.expected, -culprit.created))
    alternating = (culprit for both in zip(ranked, creating, strict=True) for culprit in both)
    waiting = list({id(c): c for c in alternating}.values())[1 : min(3 * count, DEFAULT_TRIALS)]
    kept, error = ranked[:1], error_of(ranked[:1])
    for done, culprit in enumerate(waiting):
        progress.report("Combining regions", done, len(waiting))
        if len(kept) < count and (after := error_of([*kept, culprit])) < error * _HELPS:
            kept, error = [*kept, culprit], after
    kept += [culprit for culprit in creating if culprit not in kept][: count - len(kept)]
    best = min(((error_of(plan), plan) for plan in (kept, creating[:count])), key=lambda p: p[0])
    return best[1] if best[0] < error_of(ranked[:count]) * _HELPS else ranked[:count]
