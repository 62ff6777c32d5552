"""The course of every repair to a goal: search, measure on held-out samples, and judge."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from inspector.base.errors import InputError, RunError, UnknownNameError
from inspector.base.progress import Cancelled, Progress
from inspector.diff.investigation import Investigation
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.outputs.workload import answered
from inspector.diff.remedies.offer import Offer
from inspector.diff.repair.before_after import MeasuredModel, standings
from inspector.diff.repair.branches import offer_for_branches
from inspector.diff.repair.destinations import Destination
from inspector.diff.repair.outcome import EditedFile, described
from inspector.diff.repair.samples import Split, held
from inspector.diff.repair.search import RemedySearch
from inspector.diff.repair.shortfalls import doubts, is_undone, shortfalls
from inspector.diff.repair_results import CurvePoint
from inspector.diff.results import Comparison, Reason, Repair
from inspector.diff.sides.onnx_model import ModelSide
from inspector.runtime.inputs.entries import Sample
from inspector.runtime.runs import keeping_sessions

_FAULT_LEFT = (
    "The remedy for a proved fault was left out: "
    "it made the model worse, too large or unable to run."
)


class RepairJob(ABC):
    """A subclass searches among the remedies, for a model of one file or of several."""

    def __init__(
        self,
        sides: ModelSides,
        files: Sequence[EditedFile],
        split: Split,
        options: CompareOptions,
        limit: float,
        progress: Progress,
    ) -> None:
        self._sides, self._split, self._options = sides, split, options
        self._limit, self._progress = limit, progress
        greedy, skip = sides.outputs.standard.greedy, split.given.skip
        # The samples for fitting and their decoded steps, with the reference's outputs.
        self._fitted = held(answered(sides.reference, split.fitted, progress, greedy, skip))
        self._edited = {file.candidate: file for file in files}
        # The last search for each file of the candidate, and whether the goal then held on those.
        self._searches: dict[ModelSide, RemedySearch] = {}
        self._passes = False
        self._curve: tuple[CurvePoint, ...] = ()
        self._notes: list[str] = []
        self._warnings: list[str] = []

    @abstractmethod
    def _search(self) -> None: ...

    @abstractmethod
    def _measured_models(self, files: Sequence[EditedFile]) -> list[MeasuredModel]: ...

    @abstractmethod
    def _diff(self, files: Sequence[EditedFile], path: Path, has_failed: bool) -> Comparison | None:
        """That of the repair against the reference, on all the samples."""

    def _files(self) -> list[EditedFile]:
        """All of the candidate's, with the best edits so far."""
        for file, search in self._searches.items():
            if self._edited[file].edits != search.best.edits:
                self._edited[file] = replace(self._edited[file], edits=search.best.edits)
        return list(self._edited.values())

    def run(self, destination: Destination) -> tuple[Repair, list[EditedFile]]:
        """The report, and what is to be written. If it is cancelled, its best goes elsewhere."""
        try:
            self._search()
            files = self._files()
            three = self._measured_models(files)
            result = self._measured(files, three, destination.path)
            return self._judged(result, files, three), files
        except (Cancelled, KeyboardInterrupt) as stop:
            note, files = "No remedy had helped yet, so nothing was written.", self._files()
            if any(file.edits for file in files):
                kept = destination.write_unjudged([file.mended.model for file in files])
                note = f"The best model so far is {kept}, and has not been judged."
                note = f"{destination.path} was not written. {note}"
            stop.add_note(note)
            raise

    def _measured(
        self, files: Sequence[EditedFile], three: Sequence[MeasuredModel], path: Path
    ) -> Repair:
        split, standard = self._split, self._sides.outputs.standard
        is_held_out = next(iter(split), None) is not None
        samples = split if is_held_out else split.fitted
        figures = standings(three, standard, samples, self._progress, split.skip)
        result = described(files, *figures, path, split.given.generated)
        return replace(
            result,
            fitted=sum(not sample.step for sample in self._fitted),
            held_out=result.samples if is_held_out else 0,
            curve=self._curve,
            notes=(*split.given.notes, *split.notes, *self._notes, *result.notes),
        )

    def _judged(
        self, result: Repair, files: Sequence[EditedFile], three: Sequence[MeasuredModel]
    ) -> Repair:
        """The goal is met only if `diff` of the new model, on all the samples, is a match too."""
        searches = self._searches.values()
        undone = is_undone(*(each.files for each in three))
        lacked_room = any(search.lacked_room and not search.best.met for search in searches)
        reasons = list(shortfalls(result, undone, self._passes, lacked_room, self._limit))
        warnings = [*self._warnings, *doubts(result, self._split)]
        if any(search.leaves_a_fault for search in searches):
            warnings.append(_FAULT_LEFT)
        try:
            found = self._diff(files, result.path, bool(reasons))
        except (InputError, UnknownNameError) as error:
            # A flag may name a node that a remedy has replaced.
            reasons.append(Reason("failure", str(error)))
        else:
            if found is not None:
                reasons += found.reasons
                warnings += found.warnings
        warnings += result.warnings
        return replace(result, met=not reasons, reasons=tuple(reasons), warnings=tuple(warnings))


def sides_from(found: Investigation) -> ModelSides:
    if found.evidence is None:
        raise RunError(found.comparison.failure)
    return found.model_sides("repair")


def offer_from(found: Investigation, samples: Sequence[Sample], progress: Progress) -> Offer:
    """The remedies for one file, in each branch that the samples run."""
    sides, culprits = sides_from(found), found.comparison.culprits
    assert found.evidence is not None
    # These runs show all inner tensors, and would hold on to the memory for them.
    with keeping_sessions(False):
        return offer_for_branches(found.evidence, sides, culprits, samples, found.options, progress)
