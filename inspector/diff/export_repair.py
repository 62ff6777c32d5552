"""Repair of an export: one search among the remedies of all its files, judged by the whole."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from inspector.analysis.cost.results import Latency
from inspector.base.errors import InputError, RunError
from inspector.base.files import PathLike
from inspector.base.progress import Cancelled, Progress
from inspector.base.terms import option
from inspector.base.text import listed, short_bytes
from inspector.diff.export_investigation import (
    ExportInvestigation,
    fed_to,
    file_pairs,
    investigated,
    obstacle_to,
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
from inspector.diff.repair.before_after import file_bytes, measured, model_bytes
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
from inspector.runtime.inputs.entries import Values
from inspector.runtime.latency import latencies

# A sample is a whole text, with a figure at each token, and each attempt runs an encoder on it.
_FITTED, _PROBED, _MOVES = 12, 3, 24


def repair_export(
    reference: Export,
    candidate: Export,
    path: PathLike,
    options: CompareOptions,
    limit: float,
    progress: Progress,
) -> Repair:
    reads = reference, candidate, options.inputs.source, options.run.custom_ops
    models = reference.files["encoder"].model, [file.model for file in candidate.distinct]
    folder = RepairFolder(path, *models, reads)
    if (size := _bytes(candidate)) > limit:
        raise InputError(
            f"{option('max_size')}: {candidate.name} has {short_bytes(size)} already, "
            "and a repair does not shrink a model. Allow more."
        )
    generation = generation_of(reference, options)
    with open_worker(progress) as worker:
        loaded = LoadedFiles(worker)
        sides = ExportSide(reference, generation, loaded), ExportSide(candidate, generation, loaded)
        job = _ExportJob(*sides, options, progress)
        search = RemedySearch(job.attempts, limit, min(_MOVES, options.trials or 1), progress)
        try:
            search.run(job.offer)
            result = job.judged(search, folder, limit)
        except (Cancelled, KeyboardInterrupt) as stop:
            if search.best.edits:
                kept = RepairFolder(f"{folder.path}.unjudged", *models, reads)
                _write(job.attempts.mended(search.best.edits).export, kept)
                stop.add_note(f"The best models so far are in {kept.path}, and were not judged.")
            raise
    _write(job.attempts.mended(search.best.edits).export, folder)
    settings = with_long_lists_written(result.settings, folder.path / "converter", reads)
    size = sum(file.stat().st_size for file in folder.models)
    return replace(result, after=replace(result.after, bytes=size), settings=settings)


def _write(export: Export, folder: RepairFolder) -> None:
    with folder.writing():
        for file, path in zip(export.distinct, folder.models, strict=True):
            in_one_file(file.model).save(path)


def _bytes(export: Export) -> int:
    return sum(file_bytes(file.model) for file in export.distinct)


class _ExportAttempts(Attempts):
    """A file that an attempt leaves as it was stays loaded, and an encoder is not run again."""

    def __init__(
        self,
        sides: ModelSides,
        candidate: ExportSide,
        owners: Mapping[Edit, ModelSide],
        samples: Sequence[Sample],
        progress: Progress,
    ) -> None:
        super().__init__(sides, samples, False, progress)
        starts = [place for place, sample in enumerate(samples) if not sample.step]
        self._probed = [*starts, len(samples)][min(_PROBED, len(starts))]
        self._candidate, self._owners = candidate, owners
        # The best so far and the last, of each file.
        self._file = lru_cache(2 * len(candidate.export.distinct))(_remedied)

    def by_file(self, edits: Iterable[Edit]) -> dict[ModelSide, tuple[Edit, ...]]:
        files = self._candidate.export.distinct
        return {file: tuple(e for e in edits if self._owners[e] is file) for file in files}

    def mended(self, edits: Sequence[Edit]) -> ExportSide:
        files = self.by_file(edits).items()
        return self._candidate.replacing({f: self._file(f, own) for f, own in files if own})

    def _run(self, edits: tuple[Edit, ...], samples: Sequence[Sample]) -> Attempt:
        side, is_probe = self.mended(edits), len(samples) < len(self._samples)
        standard = self._standard.by_scores() if is_probe else self._standard
        outputs = judged(side, samples, standard, self._progress)
        size = sum(model_bytes(file.model) for file in side.export.distinct)
        return Attempt(edits, outputs.loss, outputs.passes, 0.0, size)


def _remedied(file: ModelSide, edits: tuple[Edit, ...]) -> ModelSide:
    model = in_one_file(remedied(file.model, edits))
    model.name = file.name
    return ModelSide(model, file.options)


class _ExportJob:
    """It starts with the samples split, and each file looked into for remedies."""

    def __init__(
        self,
        reference: ExportSide,
        candidate: ExportSide,
        options: CompareOptions,
        progress: Progress,
    ) -> None:
        self._reference, self._candidate = reference, candidate
        self._options, self._progress = options, progress
        self._pairs = file_pairs(reference.export, candidate.export)
        options.tolerances.check([tensor.name for tensor in reference.model.graph.outputs])
        split = self._split = split_samples(reference, candidate, options, progress, _FITTED)
        interface, few = candidate.interface(reference, options, progress), split.fitted[:_PROBED]
        outputs = run_whole(reference, candidate, few, split.given, interface, options, progress)
        greedy, skip = outputs.standard.greedy, split.given.skip
        self._steps = held(answered(reference, split.fitted, progress, greedy, skip))
        offers = {}
        for pair in self._pairs.values():
            feeds = recorded_feeds(candidate.export, pair[1], outputs.worst, self._steps)
            if not (are_alike(*pair) or obstacle_to(pair, feeds)):
                offers[pair[1]] = self._offer(pair, feeds)
        self.offer = joined_offers(list(offers.values()), of_one_model=False)
        owners = {edit: file for file, offer in offers.items() for edit in offer.edits}
        self._sides = ModelSides(reference, candidate, interface, few, outputs)
        self.attempts = _ExportAttempts(self._sides, candidate, owners, self._steps, progress)

    def _offer(self, pair: tuple[ModelSide, ModelSide], feeds: Sequence[Values]) -> Offer:
        export, options, progress = self._candidate.export, self._options, self._progress
        found = investigated(pair, feeds, options, False, progress)
        if found.evidence is None:
            raise RunError(found.comparison.failure)
        # Step by step, so that the first few are of different samples.
        fed = fed_to(export, pair[1], sorted(self._steps, key=lambda sample: sample.step))
        samples = [replace(sample, index=index) for index, (_, sample) in enumerate(fed)]
        sides, culprits = found.model_sides("repair"), found.comparison.culprits
        looks = looks_at_branches(found.evidence, sides, culprits, samples, found.options, progress)
        return joined_offers([Catalogue(look, progress).offer for look in looks])

    def judged(self, search: RemedySearch, folder: RepairFolder, limit: float) -> Repair:
        """The goal is met only if it holds on the held-out samples, and `diff` on all agrees."""
        split, mended = self._split, self.attempts.mended(search.best.edits)
        exports = [side.export for side in (self._reference, self._candidate, mended)]
        is_held_out = next(iter(split), None) is not None
        samples = split if is_held_out else split.fitted
        figures, outputs = measured(self._sides, mended, samples, self._progress, split.skip)
        sizes = *map(_bytes, exports[:2]), search.best.bytes
        times = self._latencies([self._reference, self._candidate, mended])
        standings = (
            Standing(*figure, size, time.seconds, time)
            for figure, size, time in zip(figures, sizes, times, strict=True)
        )
        result = self._described(search.best.edits, outputs, folder, *standings)
        result = replace(result, held_out=outputs.samples if is_held_out else 0)
        options = self._options
        if split.given.is_passing:
            options = replace(options, inputs=InputOptions([s.feeds for s in split.samples]))
        named = exports[2]._replace(name=str(folder.path))
        found = ExportInvestigation(exports[0], named, options, self._progress).comparison
        undone = is_undone(*([file.model for file in export.distinct] for export in exports))
        reasons = *shortfalls(result, undone, search, limit), *found.reasons
        warnings = *doubts(result, split, search, self.offer), *found.warnings
        return replace(result, met=not reasons, reasons=reasons, warnings=warnings)

    def _described(
        self, edits: Sequence[Edit], outputs: Outputs, folder: RepairFolder, *standings: Standing
    ) -> Repair:
        by_file = self.attempts.by_file(edits)
        changed = [
            (name, reference.flat, file.model, in_effect(by_file[file]))
            for name, (reference, file) in self._pairs.items()
            if by_file[file]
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
