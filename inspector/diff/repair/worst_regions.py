"""The candidate with its most harmful regions restored."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from inspector.base.errors import InputError
from inspector.base.files import PathLike
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.look_inside import look_at_graphs
from inspector.diff.options import DEFAULT_TRIALS, CompareOptions
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.outputs.workload import answered, never
from inspector.diff.remedies.restored import restored_region
from inspector.diff.remedies.working_copy import Edit
from inspector.diff.repair.attempts import Attempts
from inspector.diff.repair.before_after import standings
from inspector.diff.repair.destinations import RepairFile
from inspector.diff.repair.outcome import EditedFile, described, measured_models, written
from inspector.diff.repair.samples import held
from inspector.diff.repair.search import RemedySearch
from inspector.diff.results import Culprit, Repair
from inspector.diff.wording.causes import culprits_of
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
    destination, notes = RepairFile(path, [options.inputs.source]), []
    chosen = _chosen(sides, ranked, count, progress) if 1 < count < len(ranked) else ranked[:count]
    file = _restoring(sides, chosen)
    try:
        mended = file.mended
    except ControlFlowError as refusal:
        file = _restoring_whole(sides, chosen, options, progress)
        if not file.edits:
            raise
        mended = file.mended
        notes.append(f"An If, a loop or a call was restored whole, since {refusal.reason}.")
    three = measured_models(sides, mended, next(iter(sides.workload)))
    figures = standings(three, sides.outputs.standard, sides.workload, progress, never)
    repair = described([file], *figures, destination.path, generated)
    has_fault = any(culprit.kind == "fault" for culprit in ranked if culprit not in chosen)
    repair = replace(repair, met=repair.met and not has_fault, notes=(*notes, *repair.notes))
    return written(repair, [file], destination, progress)


def _restoring(sides: ModelSides, culprits: Sequence[Culprit]) -> EditedFile:
    edits = tuple(restored_region(culprit, sides) for culprit in culprits)
    return EditedFile(sides.reference, sides.candidate, edits)


def _restoring_whole(
    sides: ModelSides, culprits: Sequence[Culprit], options: CompareOptions, progress: Progress
) -> EditedFile:
    """The regions of the whole models around these: each has an If, a loop or a call entire."""
    whole = replace(sides, reference=sides.reference.whole, candidate=sides.candidate.whole)
    found = culprits_of(look_at_graphs(whole, options, progress))
    wanted = {node for culprit in culprits for node in _main_nodes(sides, culprit)}
    return _restoring(whole, [c for c in found if not wanted.isdisjoint(_main_nodes(whole, c))])


def _main_nodes(sides: ModelSides, culprit: Culprit) -> Iterator[tuple[int, str]]:
    """The side and the id of each node of a main graph that is in the region, or runs it."""
    region = culprit._region
    for side, nodes in enumerate((region.reference_nodes, region.candidate_nodes)):
        places = (sides.reference, sides.candidate)[side].flat.places
        for node in nodes:
            place = places.get(node.name)
            while place and place.scope.owner:
                place = place.scope.owner
            yield side, (place or node).id


def _chosen(
    sides: ModelSides, ranked: Sequence[Culprit], count: int, progress: Progress
) -> list[Culprit]:
    samples, standard = [sides.worst], sides.outputs.standard
    if standard.aim.goals:
        first = islice(sides.workload, _SAMPLES)
        samples = held(answered(sides.reference, first, progress, standard.greedy))
    culprits: dict[Edit, Culprit] = {restored_region(c, sides): c for c in ranked}
    creating = sorted(culprits, key=lambda e: (culprits[e].expected, -culprits[e].created))
    attempts = Attempts(sides, _restoring(sides, []), samples, 0, progress)
    search = RemedySearch(attempts, math.inf, DEFAULT_TRIALS, progress)
    return [culprits[edit] for edit in search.take(count, list(culprits), creating)]
