"""The candidate with its most harmful regions restored."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from inspector.base.errors import InputError
from inspector.base.files import PathLike
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.options import DEFAULT_TRIALS, CompareOptions
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.outputs.workload import answered
from inspector.diff.remedies.restored import restored_region
from inspector.diff.remedies.working_copy import Edit
from inspector.diff.repair.attempts import Attempts
from inspector.diff.repair.outcome import measured_repair, written
from inspector.diff.repair.owners import owning_culprits
from inspector.diff.repair.samples import held
from inspector.diff.repair.search import RemedySearch
from inspector.diff.results import Culprit, Repair
from inspector.graph.model import Model
from inspector.runtime.bodies.patch import ControlFlowError

# A goal's measure needs many samples, and an error only the worst.
_SAMPLES = 32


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
    chosen = _chosen(sides, ranked, count, progress) if 1 < count < len(ranked) else ranked[:count]
    try:
        repair, model = _restored(sides, chosen, path, generated, progress)
    except ControlFlowError as refusal:
        whole, owners = owning_culprits(sides, chosen, options, progress)
        if not owners:
            raise
        repair, model = _restored(whole, owners, path, generated, progress)
        note = f"An If, a loop or a call was restored whole, since {refusal.reason}."
        repair = replace(repair, notes=(note, *repair.notes))
    has_fault = any(culprit.kind == "fault" for culprit in ranked if culprit not in chosen)
    repair = replace(repair, met=repair.met and not has_fault)
    return written(repair, model, [options.inputs.source], progress)


def _restored(
    sides: ModelSides,
    culprits: Sequence[Culprit],
    path: PathLike,
    generated: Sequence[str],
    progress: Progress,
) -> tuple[Repair, Model]:
    edits = [restored_region(culprit, sides) for culprit in culprits]
    return measured_repair(sides, edits, path, sides.workload, generated, progress)


def _chosen(
    sides: ModelSides, ranked: Sequence[Culprit], count: int, progress: Progress
) -> list[Culprit]:
    samples, standard = [sides.worst], sides.outputs.standard
    if standard.aim.goals:
        first = islice(sides.workload, _SAMPLES)
        samples = held(answered(sides.reference, first, progress, standard.greedy))
    culprits: dict[Edit, Culprit] = {restored_region(c, sides): c for c in ranked}
    creating = sorted(culprits, key=lambda e: (culprits[e].expected, -culprits[e].created))
    search = RemedySearch(
        Attempts(sides, samples, False, progress), math.inf, DEFAULT_TRIALS, progress
    )
    return [culprits[edit] for edit in search.take(count, list(culprits), creating)]
