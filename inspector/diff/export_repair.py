"""Repair of an export: a search among each file's remedies, judged by what the whole then does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice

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
from inspector.diff.repair.outcome import in_effect, remedies_of
from inspector.diff.repair.samples import held, split_samples
from inspector.diff.repair.search import Attempt, RemedySearch
from inspector.diff.repair.shortfalls import doubts, is_undone, shortfalls
from inspector.diff.repair_results import Standing
from inspector.diff.results import Repair
from inspector.diff.sides.export import Export, ExportSide, LoadedFiles, are_alike, generation_of
from inspector.diff.sides.onnx_model import ModelSide
from inspector.runtime.chain import LAST_RUN
from inspector.runtime.connection import open_worker
from inspector.runtime.inputs import InputOptions, Sample
from inspector.runtime.latency import latencies

# A sample is a whole text, with a figure at each token, and each attempt runs an encoder on it.
_FITTED, _PROBED, _MOVES = 8, 2, 20
# A file that alone makes less than this share of the loss is left as it is.
_SLIGHT = 0.25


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
    if (size := _bytes(*candidate.distinct)) > limit:
        raise InputError(
            f"{option('max_size')}: {candidate.name} has {short_bytes(size)} already, "
            "and a repair does not shrink a model. Allow more."
        )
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
    with folder.writing():
        for file, path in zip(export.distinct, folder.models, strict=True):
            in_one_file(file.model).save(path)


def _bytes(*files: ModelSide) -> int:
    return sum(skeleton_bytes(file.skeleton.copy()) for file in files)


class _FileAttempts(Attempts):
    """Edits of one file, judged in `whole`. The other files stay loaded, and so do encodings."""

    def __init__(
        self,
        sides: ModelSides,
        whole: ExportSide,
        file: ModelSide,
        samples: Sequence[Sample],
        progress: Progress,
    ) -> None:
        super().__init__(sides, samples, False, progress)
        self._whole, self._file, self._probed = whole, file, len(_first_few(samples))
        self._mended = lru_cache(1)(partial(_remedied, file))

    def _run(self, edits: tuple[Edit, ...], samples: Sequence[Sample]) -> Attempt:
        file, is_probe = self._mended(edits), len(samples) < len(self._samples)
        standard = self._standard.by_scores() if is_probe else self._standard
        side = self._whole.replacing({self._file: file})
        outputs = judged(side, samples, standard, self._progress)
        return Attempt(edits, outputs.loss, outputs.passes, 0.0, _bytes(file))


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
        # By the candidate's file.
        self.searches: dict[ModelSide, RemedySearch] = {}

    def mended(self) -> ExportSide:
        """With the best that each search has found so far."""
        files = {file: _remedied(file, s.best.edits) for file, s in self.searches.items()}
        return self._candidate.replacing(files)

    def run(self) -> None:
        """The most harmful file is mended first, with the reference's standing in for the next."""
        sound = {file: own for own, file in self._pairs.values() if not are_alike(own, file)}
        harm = {
            file: self._loss(self._candidate.swapping(sound.keys() - {file}, self._reference))
            for file in sound
        }
        waiting = sorted(harm, key=harm.__getitem__)
        while waiting:
            file, whole = waiting.pop(), self.mended()
            least = _SLIGHT * self._loss(whole)
            room = self._limit - _bytes(*whole.export.distinct) + _bytes(file)
            whole = whole.swapping([f for f in waiting if harm[f] > least], self._reference)
            attempts = _FileAttempts(self._sides, whole, file, self._steps, self._progress)
            is_met = any(search.best.met for search in self.searches.values())
            is_needless = harm[file] <= least or (is_met and attempts.judge(()).met)
            if offer := self._offer((sound[file], file), is_needless):
                moves = min(_MOVES, self._options.trials or 1)
                self.searches[file] = RemedySearch(attempts, room, moves, self._progress)
                self.searches[file].run(offer)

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
        options = self._options
        if split.given.is_passing:
            options = replace(options, inputs=InputOptions([s.feeds for s in split.samples]))
        named = exports[2]._replace(name=str(folder.path))
        found = ExportInvestigation(exports[0], named, options, self._progress).comparison
        undone = is_undone(*([file.model for file in export.distinct] for export in exports))
        last = next(reversed(self.searches.values()), None)
        reasons = *shortfalls(result, undone, last, self._limit), *found.reasons
        warnings = *doubts(result, split), *found.warnings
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
