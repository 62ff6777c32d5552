"""Repair of an export: a search among each file's remedies, judged by what the whole then does."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

from inspector.analysis.cost.results import Latency
from inspector.base.errors import InputError, RunError
from inspector.base.files import PathLike
from inspector.base.progress import Cancelled, Progress
from inspector.base.terms import option
from inspector.base.text import listed, short_bytes
from inspector.diff.export_investigation import (
    ExportInvestigation,
    are_of_one_kind,
    fed_to,
    file_pairs,
    investigated,
    recorded_feeds,
)
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.whole import ModelSides, Outputs, judged, run_whole
from inspector.diff.outputs.workload import answered
from inspector.diff.remedies.catalogue import Catalogue
from inspector.diff.remedies.offer import Offer, joined_offers
from inspector.diff.remedies.restored import in_one_file, remedied
from inspector.diff.remedies.working_copy import Edit
from inspector.diff.repair.attempts import Attempts
from inspector.diff.repair.before_after import measured, skeleton_bytes
from inspector.diff.repair.branches import looks_at_branches
from inspector.diff.repair.converter_settings import nodes_to_exclude, settings_for
from inspector.diff.repair.files import with_long_lists_written
from inspector.diff.repair.folders import RepairFolder
from inspector.diff.repair.outcome import in_effect, remedies_of, speed_warnings
from inspector.diff.repair.samples import held, split_samples
from inspector.diff.repair.search import Attempt, RemedySearch
from inspector.diff.repair.shortfalls import doubts, faults_left, is_undone, shortfalls
from inspector.diff.repair_results import Standing
from inspector.diff.results import Repair
from inspector.diff.sides.export import Export, ExportSide, LoadedFiles, are_alike, generation_of
from inspector.diff.sides.onnx_model import ModelSide
from inspector.runtime.chain import LAST_RUN
from inspector.runtime.connection import open_worker
from inspector.runtime.inputs import InputOptions, Sample
from inspector.runtime.latency import latencies

# A sample is a whole text, with a figure at each token. Each attempt runs on the first few, and
# an encoder of sound takes as long for one as for fifty tokens.
_FITTED, _PROBED, _MOVES = 8, 2, 10
# A file that makes less than this share of the loss is good enough: the others count for more.
_SLIGHT = 0.3
# With no limit, a goal that is out of reach would be chased until the files are float again.
_GROWTH, _LEAST_ROOM = 1.2, 10**6


def repair_export(
    reference: Export,
    candidate: Export,
    path: PathLike,
    options: CompareOptions,
    limit: float,
    progress: Progress,
) -> Repair:
    if str(path).lower().endswith(".onnx"):
        raise InputError(f"{path}: the repair of a folder is a folder. Name one, such as mended.")
    reads = reference, candidate, options.inputs.source, options.run.custom_ops
    models = reference.files["encoder"].model, [file.model for file in candidate.distinct]
    folder = RepairFolder(path, *models, reads)
    # A very large model brings a file of that name.
    if taken := [data for file in folder.models if (data := Path(f"{file}.data")).exists()]:
        raise InputError(f"{taken[0]}: may be replaced. Move it, or choose another place.")
    if (size := _bytes(*candidate.distinct)) > limit:
        raise InputError(
            f"{option('max_size')}: {candidate.name} has {short_bytes(size)} already, "
            "and a repair does not shrink a model. Allow more."
        )
    if limit == math.inf:
        limit = max(size * _GROWTH, size + _LEAST_ROOM)
    generation = generation_of(reference, options)
    with open_worker(progress) as worker:
        loaded = LoadedFiles(worker)
        sides = ExportSide(reference, generation, loaded), ExportSide(candidate, generation, loaded)
        job = _ExportJob(*sides, options, limit, progress)
        try:
            job.run()
            mended = job.mended()
            result = job.judged(mended, folder)
        except (Cancelled, KeyboardInterrupt) as stop:
            if any(search.best.edits for search in job.searches.values()):
                kept = RepairFolder(f"{folder.path}.unjudged", *models, reads)
                _write(job.mended().export, kept)
                stop.add_note(f"The best models so far are in {kept.path}, and were not judged.")
            raise
    _write(mended.export, folder)
    settings = with_long_lists_written(result.settings, folder.path / "converter", reads)
    size = sum(file.stat().st_size for file in folder.models)
    return replace(result, after=replace(result.after, bytes=size), settings=settings)


def _write(export: Export, folder: RepairFolder) -> None:
    folder.write([in_one_file(file.model) for file in export.distinct])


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
        file: ModelSide,
        samples: Sequence[Sample],
        enough: float,
        progress: Progress,
    ) -> None:
        super().__init__(sides, samples, False, progress)
        self._whole, self._file, self._few = whole, file, _first_few(samples)
        self._enough, self._mended = enough, lru_cache(1)(partial(_remedied, file))
        # Those that meet the goal itself.
        self.passing: set[Attempt] = set()

    def probe(self, edits: Iterable[Edit]) -> Attempt:
        return self._attempt(tuple(edits), 0)

    def _run(self, edits: tuple[Edit, ...], samples: Sequence[Sample]) -> Attempt:
        """The loss is that of the first few. The `samples` run only to confirm a pass on those."""
        file = self._mended(edits)
        side = self._whole.replacing({self._file: file})
        standard = self._standard if samples else self._standard.by_scores()
        few = judged(side, self._few, standard, self._progress)
        passes = bool(samples) and few.passes
        passes = passes and judged(side, samples, standard, self._progress).passes
        attempt = Attempt(edits, few.loss, passes or few.loss < self._enough, 0.0, _bytes(file))
        if passes:
            self.passing.add(attempt)
        return attempt


def _first_few(steps: Sequence[Sample]) -> Sequence[Sample]:
    starts = [place for place, sample in enumerate(steps) if not sample.step]
    return steps[: starts[_PROBED]] if starts[_PROBED:] else steps


def _remedied(file: ModelSide, edits: tuple[Edit, ...]) -> ModelSide:
    if not edits:
        return file
    model = in_one_file(remedied(file.model, edits))
    model.name = file.name
    return ModelSide(model, file.options)


class _ExportJob:
    """One repair. It starts with the samples split, and the reference's steps on some."""

    def __init__(
        self,
        reference: ExportSide,
        candidate: ExportSide,
        options: CompareOptions,
        limit: float,
        progress: Progress,
    ) -> None:
        self._reference, self._candidate = reference, candidate
        self._options, self._limit, self._progress = options, limit, progress
        self._pairs = file_pairs(reference.export, candidate.export)
        options.tolerances.check([tensor.name for tensor in reference.model.graph.outputs])
        split = self._split = split_samples(reference, candidate, options, progress, _FITTED)
        interface, few = candidate.interface(reference, options, progress), split.fitted[:_PROBED]
        outputs = run_whole(reference, candidate, few, split.given, interface, options, progress)
        greedy, skip = outputs.standard.greedy, split.given.skip
        self._steps = held(answered(reference, split.fitted, progress, greedy, skip))
        self._sides = ModelSides(reference, candidate, interface, few, outputs)
        # By the candidate's files that differ: the reference's, the remedies and the last search.
        self._sound = {file: own for own, file in self._pairs.values() if not are_alike(own, file)}
        self._offers: dict[ModelSide, Offer] = {}
        self.searches: dict[ModelSide, RemedySearch] = {}
        # Whether the goal holds on the samples for fitting.
        self._passes = False
        self._remedied = lru_cache(len(self._sound))(_remedied)

    def mended(self, but: ModelSide | None = None) -> ExportSide:
        """With the best that each search has found so far."""
        edits = {file: s.best.edits for file, s in self.searches.items() if file is not but}
        return self._candidate.replacing({f: self._remedied(f, own) for f, own in edits.items()})

    def run(self) -> None:
        """The most harmful file is first, with the reference's standing in for the next."""
        files = set(self._sound)
        harm = {
            file: self._loss(self._candidate.swapping(files - {file}, self._reference))
            for file in self._sound
        }
        order = sorted(harm, key=harm.__getitem__, reverse=True)
        harmful = [file for file in order if harm[file] >= _SLIGHT * sum(harm.values())]
        for file in order:
            self._mend(file, harmful[order.index(file) + 1 :])
        # What was good enough beside the next file may no longer be, now that it is mended.
        for file in order[:-1]:
            if not self._passes and file in self.searches and self.searches[file].best.met:
                self._mend(file, [])

    def _mend(self, file: ModelSide, waiting: Sequence[ModelSide]) -> None:
        earlier = self.searches.get(file)
        whole = self.mended(but=file)
        room = self._limit - _bytes(*whole.export.distinct) + _bytes(file)
        whole = whole.swapping(waiting, self._reference)
        enough = self._loss(whole.swapping([file], self._reference)) / (1 - _SLIGHT)
        attempts = _FileAttempts(self._sides, whole, file, self._steps, enough, self._progress)
        if earlier:
            offer = replace(self._offers[file], free=[])
        elif found := self._offer((self._sound[file], file), attempts.judge(()).met):
            offer = self._offers[file] = found
        else:
            self._passes = attempts.judge(()) in attempts.passing
            return
        moves = min(_MOVES, self._options.trials or 1)
        start = earlier.best.edits if earlier else ()
        search = self.searches[file] = RemedySearch(attempts, room, moves, self._progress, start)
        search.run(offer)
        self._passes = search.best in attempts.passing

    def _loss(self, side: ExportSide) -> float:
        standard = self._sides.outputs.standard.by_scores()
        return judged(side, _first_few(self._steps), standard, self._progress).loss

    def _offer(self, pair: tuple[ModelSide, ModelSide], is_needless: bool) -> Offer | None:
        """A file that needs no remedy for the goal's sake may still have a fault to undo."""
        export, options, progress = self._candidate.export, self._options, self._progress
        feeds = recorded_feeds(export, pair[1], self._sides.worst, self._steps)
        if not (feeds and are_of_one_kind(*pair)):
            return None
        found = investigated(pair, feeds, options, False, progress)
        if found.evidence is None:
            raise RunError(found.comparison.failure)
        sides, culprits = found.model_sides("repair"), found.comparison.culprits
        if is_needless and all(culprit.kind != "fault" for culprit in culprits):
            return None
        # Step by step, so that the first few are of different samples.
        fed = fed_to(export, pair[1], sorted(self._steps, key=lambda sample: sample.step))
        samples = [replace(sample, index=index) for index, (_, sample) in enumerate(fed)]
        looks = looks_at_branches(found.evidence, sides, culprits, samples, found.options, progress)
        return joined_offers([Catalogue(look, progress).offer for look in looks])

    def judged(self, mended: ExportSide, folder: RepairFolder) -> Repair:
        """The goal is met only if it holds on the held-out samples, and `diff` on all agrees."""
        split = self._split
        exports = [side.export for side in (self._reference, self._candidate, mended)]
        is_held_out = next(iter(split), None) is not None
        samples = split if is_held_out else split.fitted
        figures, outputs = measured(self._sides, mended, samples, self._progress, split.skip)
        sizes = (_bytes(*export.distinct) for export in exports)
        times = self._latencies([self._reference, self._candidate, mended])
        standings = (
            Standing(*figure, size, time.seconds, time)
            for figure, size, time in zip(figures, sizes, times, strict=True)
        )
        result = self._described(outputs, folder, *standings)
        result = replace(result, held_out=outputs.samples if is_held_out else 0)
        undone = is_undone(*([file.model for file in export.distinct] for export in exports))
        searches = (s for s in self.searches.values() if s.best.met == self._passes)
        telling = max(searches, key=lambda search: search.lacked_room, default=None)
        reasons = tuple(shortfalls(result, undone, telling, self._limit))
        slow = speed_warnings(result.reference, result.before, result.after)
        warnings = *doubts(result, split), *slow
        for file, search in self.searches.items():
            warnings += tuple(faults_left(search, self._offers[file]))
        if not reasons:
            options = self._options
            if split.given.is_passing:
                options = replace(options, inputs=InputOptions([s.feeds for s in split.samples]))
            named = exports[2]._replace(name=str(folder.path))
            found = ExportInvestigation(exports[0], named, options, self._progress).comparison
            reasons, warnings = found.reasons, (*warnings, *found.warnings)
        return replace(result, met=not reasons, reasons=reasons, warnings=warnings)

    def _described(self, outputs: Outputs, folder: RepairFolder, *standings: Standing) -> Repair:
        changed = [
            (name, reference.flat, file.model, in_effect(self.searches[file].best.edits))
            for name, (reference, file) in self._pairs.items()
            if file in self.searches and self.searches[file].best.edits
        ]
        names = listed([name for name, *_ in changed]) or "no file"
        note = f"Changed {names}. A latency is that of the encoder and one token."
        return Repair(
            path=folder.path,
            nodes_to_exclude=tuple(
                node for _, flat, _, own in changed for node in nodes_to_exclude(own, flat)
            ),
            met=outputs.passes,
            goal=str(outputs.standard),
            samples=outputs.samples,
            reference=standings[0],
            before=standings[1],
            after=standings[2],
            remedies=tuple(
                replace(remedy, file=name)
                for name, *_, own in changed
                for remedy in remedies_of(own)
            ),
            settings=tuple(
                replace(call, model=name)
                for name, flat, model, own in changed
                for call in settings_for(own, flat, model)
            ),
            fitted=sum(not sample.step for sample in self._steps),
            notes=(*self._split.given.notes, *self._split.notes, note),
        )

    def _latencies(self, sides: Sequence[ExportSide]) -> Iterator[Latency]:
        jobs = []
        greedy = self._sides.outputs.standard.greedy
        for side in sides:
            export = side.export
            steps = list(islice(answered(side, self._split.fitted, self._progress, greedy), 4))
            for file in (
                export.files["encoder"],
                export.files[(steps[-1].expected or {})[LAST_RUN].role],
            ):
                feeds = recorded_feeds(export, file, steps[-1], steps)[0]
                jobs.append((file.skeleton, file.options, feeds))
        times = latencies(jobs, self._progress)
        for first, second in zip(times[::2], times[1::2], strict=True):
            sums = {n: getattr(first, n) + getattr(second, n) for n in ("seconds", "low", "high")}
            yield Latency(**sums, runs=first.runs, noisy=first.noisy or second.noisy)
