"""Repair of an export: a search among each file's remedies, judged by what the whole then does."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from inspector.base.progress import Progress
from inspector.base.text import listed
from inspector.diff.export_investigation import (
    ExportInvestigation,
    are_of_one_kind,
    fed_to,
    file_pairs,
    has_fault,
    investigated,
    recorded_feeds,
)
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.whole import ModelSides, judged, run_whole
from inspector.diff.outputs.workload import answered
from inspector.diff.remedies.offer import Offer
from inspector.diff.remedies.working_copy import Edit
from inspector.diff.repair.attempts import Attempt, Attempts
from inspector.diff.repair.before_after import MeasuredModel, skeleton_bytes
from inspector.diff.repair.outcome import EditedFile
from inspector.diff.repair.samples import split_samples
from inspector.diff.repair.search import RemedySearch
from inspector.diff.repair_job import RepairJob, offer_from
from inspector.diff.results import Comparison
from inspector.diff.sides.export import (
    Export,
    ExportSide,
    LoadedFiles,
    are_alike,
    generation_of,
    with_steps,
)
from inspector.diff.sides.onnx_model import ModelSide
from inspector.runtime.chain import LAST_RUN
from inspector.runtime.connection import Worker
from inspector.runtime.inputs import Sample

# A sample is a whole text, with a figure at each token. Each attempt runs on the first few, and
# an encoder of sound takes as long for one as for fifty tokens.
_FITTED, _PROBED, _MOVES = 8, 2, 10
# A file that makes less than this share of the loss is good enough: the others count for more.
_SLIGHT = 0.3
# With no limit, a goal that is out of reach would be chased until the files are float again.
_GROWTH, _LEAST_ROOM = 1.2, 10**6


def _bytes(*files: ModelSide) -> int:
    return sum(skeleton_bytes(file.skeleton.copy()) for file in files)


class _FileAttempts(Attempts):
    """Edits of one file, judged in `whole`. The other files stay loaded, and so do encodings.

    An attempt has also `met` its aim if its loss is `enough`.
    """

    def __init__(
        self,
        sides: ModelSides,
        whole: ExportSide,
        file: EditedFile,
        samples: Sequence[Sample],
        enough: float,
        progress: Progress,
    ) -> None:
        super().__init__(sides, file, samples, 1, progress)
        self._whole, self._few, self._enough = whole, _first_few(samples), enough

    def probe(self, edits: Iterable[Edit]) -> Attempt:
        return self._attempt(tuple(edits), 0)

    def _run(self, edits: tuple[Edit, ...], samples: Sequence[Sample]) -> Attempt:
        """The loss is that of the first few. The `samples` run only to confirm a pass on those."""
        edited = self.edited(edits)
        file = edited.mended if edits else edited.candidate
        side = self._whole.replacing({edited.candidate: file})
        standard = self._standard if samples else self._standard.by_scores()
        few = judged(side, self._few, standard, self._progress)
        passes = bool(samples) and few.passes
        passes = passes and judged(side, samples, standard, self._progress).passes
        met = passes or few.loss < self._enough
        return Attempt(edits, few.loss, met, 0.0, _bytes(file), passes=passes)


def _first_few(steps: Sequence[Sample]) -> Sequence[Sample]:
    starts = [place for place, sample in enumerate(steps) if not sample.step]
    return steps[: starts[_PROBED]] if starts[_PROBED:] else steps


class ExportRepair(RepairJob):
    """That of an encoder and its decoders, which all stay loaded in the `worker`."""

    def __init__(
        self,
        reference: Export,
        candidate: Export,
        worker: Worker,
        options: CompareOptions,
        limit: float,
        progress: Progress,
    ) -> None:
        if limit == math.inf:
            size = _bytes(*candidate.distinct)
            limit = max(size * _GROWTH, size + _LEAST_ROOM)
        shared = generation_of(reference, options), LoadedFiles(worker)
        self._reference = ExportSide(reference, *shared)
        self._candidate = ExportSide(candidate, *shared)
        both, decoding = (self._reference, self._candidate), with_steps(options)
        options.tolerances.check([tensor.name for tensor in both[0].model.graph.outputs])
        split = split_samples(*both, decoding, progress, _FITTED)
        interface, few = both[1].interface(both[0], options, progress), split.fitted[:_PROBED]
        outputs = run_whole(*both, few, split.given, interface, decoding, progress)
        sides = ModelSides(*both, interface, few, outputs)
        pairs = file_pairs(reference, candidate)
        files = [EditedFile(*pair, name=name) for name, pair in pairs.items()]
        super().__init__(sides, files, split, options, limit, progress)
        self._offers: dict[ModelSide, Offer] = {}

    def _with(self, files: Iterable[EditedFile]) -> ExportSide:
        return self._candidate.replacing({f.candidate: f.mended for f in files if f.edits})

    def _search(self) -> None:
        """The most harmful file is first, with the reference's standing in for the next."""
        files = [f.candidate for f in self._files() if not are_alike(f.reference, f.candidate)]
        harm = {
            file: self._loss(self._candidate.swapping(set(files) - {file}, self._reference))
            for file in files
        }
        order = sorted(harm, key=harm.__getitem__, reverse=True)
        harmful = [file for file in order if harm[file] >= _SLIGHT * sum(harm.values())]
        for file in order:
            self._mend(file, harmful[order.index(file) + 1 :])
        # What was good enough beside the next file may no longer be, now that it is mended.
        for file in order[:-1]:
            if not self._passes and file in self._searches and self._searches[file].best.met:
                self._mend(file, [])
        names = listed([str(file.name) for file in self._files() if file.edits]) or "no file"
        self._notes.append(f"Changed {names}. A latency is that of the encoder and one token.")

    def _mend(self, file: ModelSide, waiting: Sequence[ModelSide]) -> None:
        whole = self._with(other for other in self._files() if other.candidate is not file)
        room = self._limit - _bytes(*whole.export.distinct) + _bytes(file)
        whole = whole.swapping(waiting, self._reference)
        enough = self._loss(whole.swapping([file], self._reference)) / (1 - _SLIGHT)
        edited, progress = self._edited[file], self._progress
        attempts = _FileAttempts(self._sides, whole, edited, self._fitted, enough, progress)
        if file in self._offers:
            offer = replace(self._offers[file], free=[])
        elif found := self._offer(edited, attempts.judge(()).met):
            offer = self._offers[file] = found
        else:
            self._passes = attempts.judge(()).passes
            return
        moves = min(_MOVES, self._options.trials or 1)
        search = self._searches[file] = RemedySearch(attempts, room, moves, progress, edited.edits)
        search.run(offer)
        self._passes = search.best.passes

    def _loss(self, side: ExportSide) -> float:
        standard = self._sides.outputs.standard.by_scores()
        return judged(side, _first_few(self._fitted), standard, self._progress).loss

    def _offer(self, file: EditedFile, is_needless: bool) -> Offer | None:
        """A file that needs no remedy for the goal's sake may still have a fault to undo."""
        export, pair = self._candidate.export, (file.reference, file.candidate)
        feeds = recorded_feeds(export, file.candidate, self._sides.worst, self._fitted)
        if not (feeds and are_of_one_kind(*pair)):
            return None
        found = investigated(pair, feeds, self._options, False, self._progress)
        if is_needless and found.evidence and not has_fault(found):
            return None
        # Step by step, so that the first few are of different samples.
        fed = fed_to(export, file.candidate, sorted(self._fitted, key=lambda sample: sample.step))
        samples = [replace(sample, index=index) for index, (_, sample) in enumerate(fed)]
        return offer_from(found, samples, self._progress)

    def _measured_models(self, files: Sequence[EditedFile]) -> list[MeasuredModel]:
        sides = self._reference, self._candidate, self._with(files)
        return [self._measured_model(side) for side in sides]

    def _measured_model(self, side: ExportSide) -> MeasuredModel:
        export, greedy = side.export, self._sides.outputs.standard.greedy
        steps = list(islice(answered(side, self._split.fitted, self._progress, greedy), 4))
        last = export.files[(steps[-1].expected or {})[LAST_RUN].role]
        timed = [(f, recorded_feeds(export, f, steps[-1], steps)[0]) for f in (side.encoder, last)]
        return MeasuredModel(side, [file.model for file in export.distinct], timed)

    def _diff(self, files: Sequence[EditedFile], path: Path, has_failed: bool) -> Comparison | None:
        """It takes long, and cannot save a goal that has failed."""
        if has_failed:
            return None
        mended = self._with(files).export._replace(name=str(path))
        arguments = self._options, self._progress, self._split.spent
        return ExportInvestigation(self._reference.export, mended, *arguments).comparison
